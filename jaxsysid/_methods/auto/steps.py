"""The solver's step on the way: judged at the peaks, as there are no draws yet."""

from functools import cache

import numpy as np

from ..._dynamics.control import Resolution
from ..._dynamics.refinement import refine, scaled
from ..._numerics import weights
from ..._numerics.gauss_newton import Peaks, climb
from ..._target.target import Target
from ..resolution import QUIET, STALE
from ..surfaces import posterior
from .policy import POLICY

# In standard deviations. Differences over this distance see past the roughness that a
# kink in the field gives to exact derivatives.
_STENCIL = 0.3


def good_enough(
    target: Target, peaks: Peaks, resolution: Resolution, terms: int, coarsen: bool
) -> Resolution:
    """A resolution whose doubling would shift the best peak by less than its width."""
    axes = np.vstack([0 * peaks.theta[0], peaks.factors[0].T])

    @cache
    def heights(at: Resolution) -> np.ndarray:
        return posterior(target, at, terms).height(peaks.theta[0] + _STENCIL * axes)

    def shift(coarse: Resolution, fine: Resolution) -> float:
        # A step that leaves the peak, as along a curved ridge, says nothing of it.
        inside = heights(resolution) > heights(resolution)[0] - POLICY.notable
        change = weights.difference(heights(fine), heights(coarse))[inside]
        sound = len(change) and (abs(change) < 1e100).all()
        return float(np.linalg.norm(change - change[0]) / _STENCIL) if sound else np.inf

    found, _ = refine(resolution, target.adjustable, shift, STALE, stale=STALE)
    # A short record may have wanted a step that a longer one does not.
    for knob in target.adjustable if coarsen and found == resolution else ():
        if getattr(found, knob) > 1:
            coarser = scaled(found, knob, 0.5)
            found = coarser if shift(coarser, found) < QUIET else found
    return found


def without_artefacts(target: Target, peaks: Peaks, resolution: Resolution) -> Peaks:
    """Leave out the peaks that a solver makes at the edge of its stability.

    There a fast system decays as slowly as the true one. Halving the step changes a real
    peak less each time; such a one moves on for ever, or ends at a real one.
    """
    if len(peaks) < 2 or "substeps" not in target.adjustable:
        return peaks
    finer, finest = (posterior(target, scaled(resolution, "substeps", n)) for n in (2, 4))
    real = np.ones(len(peaks), bool)
    rows = np.flatnonzero(mattering(peaks))[1:]
    changes = (
        abs(finer.height(peaks.theta[rows]) - peaks.height[rows]) if len(rows) else []
    )
    for row, change in zip(rows, changes, strict=True):
        if change > POLICY.notable:
            moved = climb(
                finer, peaks.theta[row, None], POLICY.steps[0], POLICY.tolerance
            )
            real[row] = (
                len(moved)
                and moved.height[0] > peaks.height[row] - POLICY.behind
                and not np.delete(moved.near(peaks)[0], row).any()
                and abs(finest.height(moved.theta)[0] - moved.height[0]) < change / 4
            )
    return peaks[real]


def mattering(peaks: Peaks) -> np.ndarray:
    """Which may hold some of the mass, allowing for the errors of their Gaussians."""
    gaps = peaks.log_evidence.max() - peaks.log_evidence
    return gaps < POLICY.negligible + peaks.theta.shape[1] / 2
