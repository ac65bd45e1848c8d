"""Whether what a model leaves unexplained looks like its noise."""

from collections.abc import Container
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

_LEVEL = 0.01
_WHITENING_ORDER = 8


@dataclass(frozen=True, eq=False, repr=False)
class Residuals:
    """The residual tests of a fit, by output channel.

    Attributes:
        table: `lag_1` autocorrelation and Ljung and Box's `whiteness_p`; the largest
            `input_correlation` and `input_p`; and `passed`, if no p is below 0.01.
        values: The residuals in standard deviations, NaN where a sample is missing.
        autocorrelation: By lag, from 1.
        input_correlation: With the input `lag` samples earlier, for the input channel
            that correlates most.
    """

    table: pd.DataFrame
    values: dict[str, np.ndarray]
    autocorrelation: dict[str, np.ndarray]
    input_correlation: dict[str, np.ndarray]

    @property
    def passed(self) -> bool:
        return bool(self.table["passed"].to_numpy().all())

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.3g}".format)


def residuals(fit: xr.DataTree, lags: int = 20) -> Residuals:
    """Test a fit's one-step residuals for whiteness and for correlation with the input.

    Coloured residuals call for a noise model, as the posterior is otherwise too narrow.
    Residuals that follow the input mean that the dynamics are incomplete.

    Args:
        fit: A result of a method that has a likelihood.
        lags: How many lags to test; fewer on a short record.
    """
    rows, values, auto, cross = {}, {}, {}, {}
    for name, (series, inputs) in _series(fit).items():
        count = int(np.isfinite(series).sum())
        span = max(1, min(lags, count // 5))
        values[name], auto[name] = series, _correlation(series, series, span)[1:]
        pairs = count - 1 - np.arange(span)
        statistic = count * (count + 2) * (auto[name] ** 2 / pairs).sum()
        row = {"lag_1": auto[name][0], "whiteness_p": special.chdtrc(span, statistic)}
        row |= {"input_correlation": np.nan, "input_p": np.nan}
        if inputs:
            curves = [_correlation(series, u, span) for u in inputs]
            cross[name] = max(curves, key=lambda curve: np.abs(curve).max())
            row["input_correlation"] = np.abs(cross[name]).max()
            row["input_p"] = _input_test(series, inputs, span)
        failed = row["whiteness_p"] < _LEVEL or row["input_p"] < _LEVEL
        rows[name] = row | {"passed": not failed}
    if not rows:
        raise ValueError(
            "The fit has no residuals: that takes a likelihood method, and a series of "
            "plain data observed under a distribution with a mean and a variance."
        )
    return Residuals(pd.DataFrame.from_dict(rows, orient="index"), values, auto, cross)


def _series(fit: xr.DataTree) -> dict[str, tuple[np.ndarray, list[np.ndarray]]]:
    """Each channel's standardised residuals, with the input channels of its record."""
    groups = {name: child.to_dataset() for name, child in fit.children.items()}
    fitted, data = groups.get("fitted", {}), groups.get("observed_data", {})
    records = groups.get("constant_data", {})
    sites = [str(name) for name in data if name in fitted]
    found = {}
    for index, site in enumerate(sites):
        mean, sd = fitted[site].to_numpy()
        # Heavy tails may leave a noise model without a variance.
        errors = (data[site].to_numpy() - mean) / np.where(np.isfinite(sd), sd, 1.0)
        if errors.ndim == 0 or max(errors.shape) < 5:
            continue
        channels = by_channel(errors)
        length, driven = channels.shape[1], "u" + record_suffix(records, index)
        inputs = []
        if driven in records and len(u := records[driven].to_numpy()) >= length:
            # A site shorter than its record is taken to have dropped the first samples.
            inputs = [x for x in u.reshape(len(u), -1)[-length:].T if np.ptp(x)]
        for channel, series in enumerate(channels):
            name = f"{site}[{channel}]" if len(channels) > 1 else site
            if np.isfinite(series).sum() >= 5:
                found[name] = series, inputs
    return found


def by_channel(values: np.ndarray) -> np.ndarray:
    """A site's values as `(channels, time)`. Time is its longest axis."""
    time = int(np.argmax(values.shape))
    return np.moveaxis(values, time, -1).reshape(-1, values.shape[time])


def record_suffix(records: Container[str], site: int) -> str:
    """How `constant_data` marks the record of the observed site at this position."""
    return f"@{site}" if f"t@{site}" in records else ""


def _correlation(later: np.ndarray, earlier: np.ndarray, lags: int) -> np.ndarray:
    a, b = (np.nan_to_num(x - np.nanmean(x)) for x in (later, earlier))
    products = np.array([a[lag:] @ b[: len(b) - lag] for lag in range(lags + 1)])
    return products / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-300)


def _lagged(x: np.ndarray, lags: int) -> np.ndarray:
    """Columns of `x` delayed by 0 to `lags` samples, for the rows that have them all."""
    return np.lib.stride_tricks.sliding_window_view(x, lags + 1)[:, ::-1]


def _input_test(series: np.ndarray, inputs: list[np.ndarray], lags: int) -> float:
    """An F test of the lagged inputs, beyond what the residuals' own past explains.

    Including that past keeps coloured noise from passing for a dependence on the input.
    """
    own = _lagged(series, lags)[:, : 1 + _WHITENING_ORDER]
    rows = np.isfinite(own).all(1)
    present, past = own[rows, 0], np.column_stack([own[rows, 1:], np.ones(rows.sum())])
    driven = np.hstack([past, *(_lagged(u / u.std(), lags)[rows] for u in inputs)])
    if len(present) <= driven.shape[1]:
        return np.nan

    def unexplained(design: np.ndarray) -> tuple[float, int]:
        coefficients, _, rank, _ = np.linalg.lstsq(design, present, rcond=1e-9)
        return float(((present - design @ coefficients) ** 2).sum()), int(rank)

    (before, small), (after, large) = unexplained(past), unexplained(driven)
    added, left = max(large - small, 1), len(present) - large
    statistic = max(before - after, 0) / added / (after / left)
    return float(special.fdtrc(added, left, statistic))
