"""Choose the solver's step, and a periodic record's lead-in, by their effect.

Doubling either changes the log likelihood of each posterior draw a little. The spread
of that change is the shift of the posterior in standard deviations, and its mean is the
change in the log evidence.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from ..._dynamics.control import Resolution
from ..._target.target import Target
from ..base import Outcome, Rng
from . import leap, populations, weights
from .bridge import bridge
from .moves import Cloud
from .populations import Populations

LIMIT = Resolution(substeps=256, lead_in=256)

# The change that is allowed on the way, and at the end.
ROUGH, QUIET = 0.5, 0.07
_PROBES = 64
_OPENING_TERMS = 64


def initial(target: Target, rng: Rng) -> Resolution:
    """The coarsest step at which few prior draws fail only because of the step."""
    resolution = Resolution()
    if "substeps" not in target.program.adjustable:
        return resolution
    theta = target.draw_prior(rng, 4 * _PROBES)
    opening = [min(_OPENING_TERMS, target.length)]

    @cache
    def sound(substeps: int) -> float:
        values = target.evaluate(theta, resolution._replace(substeps=substeps), opening)
        return float(np.isfinite(values[:, 1]).mean())

    substeps = next(
        (n for n in (1, 4, 16) if sound(n) >= 0.8 or sound(n) >= 0.8 * sound(64)), 64
    )
    return resolution._replace(substeps=substeps)


def adjust(target: Target, state: Populations, rng: Rng, ess: float) -> Populations:
    """Keep the resolution adequate, and no more than that, while annealing."""
    for knob in target.program.adjustable:
        change = _change_in(target, state, knob)
        count = getattr(state.resolution, knob)
        if count < getattr(LIMIT, knob) and change(2)[1] > ROUGH:
            state = _carry(target, state, rng, ess, _scaled(state.resolution, knob, 2))
        elif count > 1 and state.level.terms > _OPENING_TERMS and change(0.5)[1] < QUIET:
            state = _carry(target, state, rng, ess, _scaled(state.resolution, knob, 0.5))
    return state


def settle(
    target: Target, state: Populations, rng: Rng, ess: float
) -> tuple[Populations, float]:
    """Refine until two doublings in a row are quiet; also return the change left.

    One doubling is not enough, since fields with kinks converge unevenly. The change is
    above `QUIET` only if the limit was reached.
    """
    left = 0.0
    for knob in target.program.adjustable:
        while not state.extinct:
            change, factor = _change_in(target, state, knob), 1
            room = getattr(LIMIT, knob) // getattr(state.resolution, knob)

            # A smooth pulse in the field may hide from all but the finest step.
            timed = any(x.timed for x in target.program.simulations)
            finest = room if timed and knob == "substeps" else 1

            def size(base: int, change: Change = change, finest: int = finest) -> float:
                largest = 0.0
                for finer in (2 * base, 4 * base, max(finest, base)):
                    if largest <= QUIET:
                        largest = max(largest, *change(finer, base))
                return largest

            # Small changes are judged on the present draws, with one bridge at the end.
            while factor < room and size(factor) > QUIET and change(factor)[1] < ROUGH:
                factor *= 2
            remaining: float = size(factor)
            far = change(factor)[1] >= ROUGH
            if factor > 1:
                finer = _scaled(state.resolution, knob, factor)
                state = _carry(target, state, rng, ess, finer)
            if not far:
                left = max(left, remaining)
                break
    return state, left


def settle_draws(
    target: Target, theta: np.ndarray, resolution: Resolution, rng: Rng
) -> tuple[np.ndarray, Resolution, float]:
    """`settle` for posterior draws `(n, d)` that some other method has made."""
    state = populations.of_draws(target, theta, resolution)
    state, error = settle(target, state, rng, 0.4)
    return state.cloud.theta[0], state.resolution, error


def with_solver_error(outcome: Outcome, error: float) -> Outcome:
    """Put the change that `settle` left into the error bar, or fail if it is large."""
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


type Change = Callable[..., tuple[float, float]]


def _change_in(target: Target, state: Populations, knob: str) -> Change:
    """`change(factor, base=1)`: the size of the mean, and the spread, of the change."""
    leader = int(np.argmax(state.log_evidence))
    every = max(1, state.cloud.theta.shape[1] // _PROBES)
    probes = state.cloud.theta[leader, ::every]
    known = {1.0: state.level.log_likelihood(state.cloud.values[leader, ::every])}

    def at(factor: float) -> np.ndarray:
        if factor not in known:
            resolution = _scaled(state.resolution, knob, factor)
            values = target.evaluate(probes, resolution, state.level.edges)
            known[factor] = state.level.log_likelihood(values)
        return known[factor]

    def change(factor: float, base: float = 1.0) -> tuple[float, float]:
        # Clipped, so that one draw at the edge of stability cannot ask for more steps.
        shift = weights.difference(at(factor), at(base))
        middle = max(np.median(shift), -1e100)
        spread = float(np.clip(shift - middle, -5, 5).std())
        return abs(float(middle)), spread if middle > -1e100 else np.inf

    return change


def _scaled(resolution: Resolution, knob: str, factor: float) -> Resolution:
    return resolution._replace(**{knob: int(factor * getattr(resolution, knob))})


def _carry(
    target: Target, state: Populations, rng: Rng, ess: float, resolution: Resolution
) -> Populations:
    """The populations at another resolution. Plain reweighting would collapse them."""
    if landed := leap.to_goal(target, state.replace(resolution=resolution), rng, ess):
        return landed

    def density(resolution: Resolution) -> Callable[[np.ndarray], np.ndarray]:
        edges = state.level.edges
        return lambda theta: state.level.score(target.evaluate(theta, resolution, edges))

    old, new = density(state.resolution), density(resolution)
    state = bridge(rng, state, old, new, ess).replace(resolution=resolution)
    theta = state.cloud.theta
    return state.replace(cloud=Cloud(theta, state.evaluator(target)(theta)))
