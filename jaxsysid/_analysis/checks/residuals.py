"""Whether what a model leaves unexplained looks like its noise."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from ..._driver.series import residual_series
from ..._numerics import whiteness

_LEVEL = 0.01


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
    for name, (_, series, inputs) in residual_series(fit).items():
        span = whiteness.span(series, lags)
        values[name], auto[name] = series, whiteness.correlation(series, series, span)[1:]
        row = {"lag_1": auto[name][0], "whiteness_p": whiteness.ljung_box(series, span).p}
        row |= {"input_correlation": np.nan, "input_p": np.nan}
        if inputs:
            curves = [whiteness.correlation(series, u, span) for u in inputs]
            cross[name] = max(curves, key=lambda curve: np.abs(curve).max())
            row["input_correlation"] = np.abs(cross[name]).max()
            row["input_p"] = whiteness.input_test(series, inputs, span).p
        failed = row["whiteness_p"] < _LEVEL or row["input_p"] < _LEVEL
        rows[name] = row | {"passed": not failed}
    if not rows:
        raise ValueError(
            "The fit has no residuals: that takes a likelihood method, and a series of "
            "plain data observed under a distribution with a mean and a variance."
        )
    return Residuals(pd.DataFrame.from_dict(rows, orient="index"), values, auto, cross)
