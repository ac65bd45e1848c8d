"""Signs that a converged posterior is not to be believed, since the model is wrong."""

from collections.abc import Iterator, Mapping

import numpy as np
import xarray as xr
from scipy import special

from .._numerics import whiteness
from .._target.program import Program
from .._target.summary import Summary
from .layout import entry_name, stored_name
from .series import Residual, residual_series

# A true model must almost never be accused, over many channels and many fits.
_FALSE_ALARM = 1e-5
# On a long record, a pattern this small is significant, but hardly changes an interval.
_MATERIAL_SHARE = 0.03
# Errors under half the stated noise leave the intervals too wide, if anything.
_HARMLESS_VARIANCE = 0.25
_LAGS, _MOST_SAMPLES = 20, 20_000

# A bound confines a posterior that lies within this share of the prior beside it.
_CONFINED = 0.25
# The share of draws within a tenth of their mean distance from the bound: 4 % if a
# normal's peak is one sd inside it, 6 % if on it, and 10 % if far beyond.
_CROWDED = 0.05
# An absent term rightly peaks at zero. There, the distances must vary as an exponential's
# do (sd / mean = 1), not as a half-normal's (0.76): the peak is over 3 sd beyond.
_EXPONENTIAL = 0.94
# Against such a bound the log likelihood falls by one nat over the mean distance.
_LEAST_FALL = 0.5


def residual_causes(fit: xr.DataTree, program: Program) -> list[str]:
    """What the one-step residuals show that the noise model rules out."""
    pointwise, normal = (
        set(map(stored_name, sites)) for sites in (program.pointwise, program.normal)
    )
    channels: dict[str, list[str]] = {}
    for name, residual in residual_series(fit).items():
        site = residual.site
        if site in pointwise and (pattern := _pattern(residual, site in normal)):
            channels.setdefault(pattern, []).append(name)
    return [f"the residuals of {_listed(names)} {x}" for x, names in channels.items()]


def _pattern(residual: Residual, normal: bool) -> str:
    series, known = residual.values.copy(), np.isfinite(residual.values)
    squares = series[known] ** 2
    if squares.mean() < _HARMLESS_VARIANCE and normal:
        return ""
    # Normal scores keep an outlier, or skewed noise, from passing for a pattern. Equal
    # values share one, since counts may hold many.
    ordered = np.sort(series[known])
    ranks = sum(
        np.searchsorted(ordered, series[known], side) for side in ("left", "right")
    )
    series[known] = special.ndtri(ranks / 2 / len(ordered))
    start = max(0, min(int(known.argmax()), len(series) - _MOST_SAMPLES))
    series, *inputs = (x[start:][:_MOST_SAMPLES] for x in (series, *residual.inputs))
    inputs, lags = [u for u in inputs if np.ptp(u)], whiteness.span(series, _LAGS)
    if not np.nanstd(series):
        return ""
    if inputs and _shows(whiteness.input_test(series, inputs, lags)):
        return "follow the input, so the dynamics are incomplete or the input is noisy"
    if _shows(whiteness.ljung_box(series, lags)):
        return "are coloured, so the dynamics are incomplete or the noise model is wrong"
    excess = whiteness.Test(
        special.chdtrc(len(squares), squares.sum()), squares.mean() - 1
    )
    return "are larger than the noise model allows" if normal and _shows(excess) else ""


def _shows(test: whiteness.Test) -> bool:
    return test.p < _FALSE_ALARM and test.share > _MATERIAL_SHARE


def bound_causes(
    summary: Summary, prior: Mapping[str, np.ndarray], program: Program
) -> list[str]:
    """The parameters that the data would take beyond their priors."""
    pressed = [
        f"{name} against {bound:g}"
        for site in program.latents
        if site not in program.unbounded
        for name, draws, before, bound in _bounded_entries(site, summary, prior[site])
        if _pressed(draws, before, bound, summary.log_likelihood.ravel())
    ]
    cause = f"the posterior is pressed against a prior's bound ({_listed(pressed)})"
    return [cause + ", so widen that prior"] if pressed else []


def _bounded_entries(
    site: str, summary: Summary, prior: np.ndarray
) -> Iterator[tuple[str, np.ndarray, np.ndarray, float]]:
    draws = summary.values[site]
    for bounds in summary.bounds[site]:
        # One that moves with another parameter is the model's structure, not a limit.
        if np.isfinite(bounds).any() and (bounds == bounds[0, 0]).all():
            for index, bound in np.ndenumerate(
                np.broadcast_to(bounds[0, 0], draws.shape[2:])
            ):
                if np.isfinite(bound):
                    entry = (..., *index)
                    yield entry_name(site, index), draws[entry], prior[entry], bound


def _pressed(
    draws: np.ndarray, prior: np.ndarray, bound: float, log_likelihood: np.ndarray
) -> bool:
    distances = np.abs(draws.ravel() - bound)
    mean, reach = distances.mean(), np.quantile(distances, 0.9)
    if np.mean(np.abs(prior - bound) < reach) > _CONFINED or not distances.std():
        return False
    if abs(bound) > mean:
        return bool(np.mean(distances < mean / 10) > _CROWDED)
    fall = -np.cov(distances, log_likelihood)[0, 1] / distances.var() * mean
    return bool(distances.std() > _EXPONENTIAL * mean and fall > _LEAST_FALL)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 6} more" if len(names) > 6 else ""
    return ", ".join(names[:6]) + more
