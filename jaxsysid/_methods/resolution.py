"""Judge the solver's resolution by its effect on a posterior.

Refining changes the log likelihood of each draw a little. The spread of that change is
the shift of the posterior in standard deviations, and its mean is the change in the log
evidence.
"""

from functools import cache

import numpy as np

from .._dynamics.control import Resolution
from .._dynamics.refinement import LIMIT, refine
from .._numerics import weights
from .._target.target import Target
from .base import Outcome, Rng
from .smc.step import carry

# The change that is allowed at the end, which is half the accuracy that is promised for
# an evidence; and one that leaves the draws in the wrong place.
QUIET, STALE = 0.07, 1.0
# These give a change to within a seventh of its spread.
_PROBES = 48
_OPENING_TERMS = 64


def initial(target: Target, rng: Rng) -> Resolution:
    """The coarsest step at which few prior draws fail only because of the step."""
    if "substeps" not in target.adjustable:
        return Resolution()
    theta = target.draw_prior(rng, 2 * _PROBES)
    opening = [min(_OPENING_TERMS, target.length)]

    @cache
    def sound(substeps: int) -> float:
        values = target.evaluate(theta, Resolution(substeps), opening)
        return float(np.isfinite(values[:, 1]).mean())

    enough = (n for n in (1, 4, 16) if sound(n) >= 0.8 or sound(n) >= 0.8 * sound(64))
    return Resolution(next(enough, 64))


def judge(
    target: Target, theta: np.ndarray, resolution: Resolution
) -> tuple[Resolution, float]:
    """As `refine`, for posterior draws `(n, d)` in random order."""

    @cache
    def likelihoods(at: Resolution) -> np.ndarray:
        return target.evaluate(theta[:_PROBES], at)[:, 1]

    def change(coarse: Resolution, fine: Resolution) -> float:
        # Clipped, so that one draw at the edge of stability cannot ask for more steps.
        shift = weights.difference(likelihoods(fine), likelihoods(coarse))
        middle = max(float(np.median(shift)), -1e100)
        return max(abs(middle), float(np.clip(shift - middle, -5, 5).std()))

    # A smooth pulse in the field may hide from all but the finest step.
    factors = (2, 4, LIMIT.substeps) if target.timed else (2, 4)
    return refine(resolution, target.adjustable, change, QUIET, factors, STALE)


def settle(
    target: Target, theta: np.ndarray, resolution: Resolution, rng: Rng
) -> tuple[np.ndarray, Resolution, float]:
    """The draws at the resolution that they need, with the change that is left."""
    while True:
        finer, error = judge(target, theta, resolution)
        if finer == resolution:
            return theta, resolution, error

        def ends(
            x: np.ndarray, pair: tuple[Resolution, ...] = (resolution, finer)
        ) -> list:
            return [target.evaluate(x, at).sum(-1) for at in pair]

        theta, resolution = rng.permutation(carry(rng, theta, ends)[0]), finer


def with_solver_error(outcome: Outcome, error: float) -> Outcome:
    """Put the change that is left into the error bar, or fail if it is large."""
    if error > 3 * QUIET:
        failure = (
            f"the log likelihood still changes by {error:.2g} when the solver's step is "
            "halved or the lead-in doubled; smooth the field, use an implicit solver if "
            "it is stiff, or fit a shorter record if it is chaotic"
        )
        return outcome.replace(failure=outcome.failure or failure)
    if outcome.log_evidence_se is None:
        return outcome
    return outcome.replace(
        log_evidence_se=float(np.hypot(outcome.log_evidence_se, error))
    )
