"""Tests of whether a series is white noise, and free of an input. NaN is a gap."""

from typing import NamedTuple

import numpy as np
from scipy import special

_WHITENING_ORDER = 8


class Test(NamedTuple):
    """A p-value, and the share of the series' variance that the pattern accounts for."""

    p: float
    share: float


def span(series: np.ndarray, lags: int) -> int:
    """The lags that a series is long enough for."""
    return max(1, min(lags, int(np.isfinite(series).sum()) // 5))


def correlation(later: np.ndarray, earlier: np.ndarray, lags: int) -> np.ndarray:
    """By lag, from 0."""
    a, b = (np.nan_to_num(x - np.nanmean(x)) for x in (later, earlier))
    products = np.array([a[lag:] @ b[: len(b) - lag] for lag in range(lags + 1)])
    return products / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-300)


def ljung_box(series: np.ndarray, lags: int) -> Test:
    """Ljung and Box's (1978) test of the autocorrelations."""
    count, squares = np.isfinite(series).sum(), correlation(series, series, lags)[1:] ** 2
    statistic = count * (count + 2) * (squares / (count - 1 - np.arange(lags))).sum()
    return Test(float(special.chdtrc(lags, statistic)), float(squares.sum()))


def input_test(series: np.ndarray, inputs: list[np.ndarray], lags: int) -> Test:
    """An F test of the lagged inputs, beyond what the residuals' own past explains.

    Including that past keeps coloured noise from passing for a dependence on the input.
    """
    own = _lagged(series, lags)[:, : 1 + _WHITENING_ORDER]
    rows = np.isfinite(own).all(1)
    present, past = own[rows, 0], np.column_stack([own[rows, 1:], np.ones(rows.sum())])
    driven = np.hstack([past, *(_lagged(u / u.std(), lags)[rows] for u in inputs)])
    if len(present) <= driven.shape[1]:
        return Test(np.nan, 0.0)

    def unexplained(design: np.ndarray) -> tuple[float, int]:
        coefficients, _, rank, _ = np.linalg.lstsq(design, present, rcond=1e-9)
        return float(((present - design @ coefficients) ** 2).sum()), int(rank)

    (before, small), (after, large) = unexplained(past), unexplained(driven)
    added, left = max(large - small, 1), len(present) - large
    statistic = max(before - after, 0) / added / (after / left)
    return Test(float(special.fdtrc(added, left, statistic)), 1 - after / before)


def _lagged(x: np.ndarray, lags: int) -> np.ndarray:
    """Columns of `x` delayed by 0 to `lags` samples, for the rows that have them all."""
    return np.lib.stride_tricks.sliding_window_view(x, lags + 1)[:, ::-1]
