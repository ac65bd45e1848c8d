"""The residuals of a fit, and the history of its run."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from ..._analysis.checks.residuals import Residuals
from .marks import ACCENT, COLOURS, REFERENCE, Chart, Mark, Panel

_MOST_CHANNELS = 8
# Columns of a history that have a better name than their own, in the order shown.
_TITLES = {
    "terms": "samples included",
    "tolerance": "tolerance",
    "threshold": "threshold",
    "probability": "model probability",
    "log_evidence": "log evidence so far",
    "log_volume": "log prior volume",
    "log_likelihood": "mean log likelihood",
    "log_density": "log posterior density",
    "peak": "log density at the best peak",
    "modes": "peaks followed",
    "efficiency": "efficiency of the weights",
    "acceptance": "acceptance rate",
    "ess": "effective sample size",
    "substeps": "solver steps per sample",
}


def residuals(found: Residuals) -> Chart:
    """For each channel: autocorrelation, correlation with the input, and distribution."""
    panels = []
    for name, series in list(found.values.items())[:_MOST_CHANNELS]:
        values = series[np.isfinite(series)]
        # Each correlation of white noise stays within this 99 times in 100.
        bound = 2.576 / np.sqrt(len(values))
        own = f"{name}: " if len(found.values) > 1 else ""
        auto = found.autocorrelation[name]
        panels.append(_correlation(own + "Autocorrelation", auto, 1, bound))
        if name in found.input_correlation:
            title = own + "Correlation with the input"
            panels.append(_correlation(title, found.input_correlation[name], 0, bound))
        panels.append(_histogram(own + "Distribution", values))
    return Chart(tuple(panels), 3 if found.input_correlation else 2)


def history(fit: xr.DataTree, models: Sequence[str] = ()) -> Chart:
    """Every column of `stages`. `models` names the lines of a joint run's columns."""
    if "stages" not in getattr(fit, "children", {}):
        raise ValueError("This fit has no history of stages.")
    stages = {str(n): x.to_numpy() for n, x in fit["stages"].to_dataset().items()}
    joint = any(name.startswith("probabilit") for name in stages)
    panels = []
    for name in dict.fromkeys([*(n for n in _TITLES if n in stages), *stages]):
        values = stages[name].reshape(len(stages[name]), -1)
        values = np.where(np.isfinite(values), values, np.nan)
        known = values[np.isfinite(values)]
        if not known.size or (not np.ptp(known) and len(values) > 1):
            continue
        title, values = _readable(_TITLES.get(name, name.replace("_", " ")), values)
        named = joint and len(models) == values.shape[1] > 1
        marks = tuple(
            Mark(
                "line" if np.isfinite(column).sum() > 1 else "points",
                np.arange(1, len(values) + 1),
                column,
                colour=COLOURS[index % len(COLOURS)],
                label=models[index] if named else "",
            )
            for index, column in enumerate(values.T)
        )
        panels.append(Panel(marks, title, "stage"))
    if not panels:
        raise ValueError("Nothing changed over the stages of this fit.")
    return Chart(tuple(panels), 3, 1.9)


def _readable(title: str, values: np.ndarray) -> tuple[str, np.ndarray]:
    """Take logarithms of a column whose first values would make the rest look flat."""
    least, middle, most = np.nanquantile(values, [0, 0.5, 1])
    if least > 0 and most > 300 * least and "log" not in title:
        return f"{title} (log₁₀)", np.log10(values)
    if least < -1000 and most - least > 100 * (most - middle):
        return f"{title}: log₁₀ of the gap to its top", np.log10(1 + most - values)
    return title, values


def _correlation(title: str, values: np.ndarray, first: int, bound: float) -> Panel:
    lags = first + np.arange(len(values))
    chance = Mark("band", lags, 0.0, bound, REFERENCE, "chance, 99%")
    marks = chance, Mark("line", lags, values, label="residuals")
    return Panel(marks, title, "lag (samples)")


def _histogram(title: str, values: np.ndarray) -> Panel:
    reach = max(4.0, float(np.quantile(abs(values), 0.999)))
    bins = int(np.clip(np.sqrt(len(values)), 8, 60))
    density, edges = np.histogram(values, bins, (-reach, reach), density=True)
    heights, grid = np.repeat(density, 2) / 2, np.linspace(-reach, reach, 101)
    normal = np.exp(-(grid**2) / 2) / np.sqrt(2 * np.pi)
    marks = (
        Mark("band", np.repeat(edges, 2)[1:-1], heights, heights),
        Mark("dashes", grid, normal, colour=ACCENT, label="normal"),
    )
    return Panel(marks, title, "standard deviations", y_ticks=False)
