"""One step of sequential Monte Carlo: reweight, resample, move.

Independent replicates of a population follow a path of densities (Del Moral, Doucet and
Jasra, 2006). Each step goes as far along it as keeps a share of the particles effective
(Ching and Chen, 2007), and the mean weight is the step's ratio of evidences.
"""

import math
from collections.abc import Callable

import numpy as np

from ..._numerics import weights
from ..base import Info, Rng, Value
from . import kernels, langevin
from .kernels import Particles, Tuning
from .paths import Bridge, Ends, Path, Tempering

# The share of effective particles that a step keeps, unless a user chooses another.
ESS = 0.4
# A replicate this far behind in log evidence no longer sets the pace. It keeps moving,
# because later data may favour its mode.
_BEHIND = 25.0
_MOST_DOUBLINGS = 7
_MOST_CATCH_UPS = 30
_MOST_BRIDGE_STAGES = 40


class Replicates(Value, tag="replicates"):
    """Independent populations on a path.

    Attributes:
        particles: Equally weighted.
        tempering: Where on the path they are.
        log_evidence: Each replicate's estimate there.
        tuning: Of the moves.
        stages: The steps so far.
    """

    particles: Particles
    tempering: Tempering
    log_evidence: np.ndarray
    tuning: Tuning
    stages: int = 0

    @property
    def watched(self) -> np.ndarray:
        return self.log_evidence >= self.log_evidence.max() - _BEHIND

    @property
    def extinct(self) -> bool:
        """Whether every particle has met a zero likelihood."""
        return not np.isfinite(self.log_evidence).any()

    def ended(self, path: Path) -> bool:
        return self.extinct or self.tempering.whole == path.length


def population_size(dimension: int, per_parameter: int = 32) -> int:
    """The default number of particles, which must grow for proposals to be learnt."""
    return 32 * math.ceil(per_parameter * max(dimension, 8) / 32)


def start(
    rng: Rng,
    draw: Callable[[Rng, int], np.ndarray],
    shape: tuple[int, int],
    path: Path,
    tempering: Tempering,
) -> Replicates:
    """`shape = (replicates, particles)` first draws, all with some likelihood."""
    evaluate, thetas, columns = path.evaluator(tempering), [], []
    for doubling in range(1 + _MOST_DOUBLINGS):
        count = shape[1] * 2 ** max(doubling - 1, 0)
        thetas.append(draw(rng, shape[0] * count).reshape(shape[0], count, -1))
        columns.append(evaluate(thetas[-1]))
        theta, values = np.hstack(thetas), np.hstack(columns)
        possible = np.isfinite(values).all(-1) & np.isfinite(theta).all(-1)
        if possible.sum(-1).min() >= shape[1] / 2 or doubling == _MOST_DOUBLINGS:
            log_weights = np.where(possible, 0.0, -np.inf)
            finite = Particles(np.where(np.isfinite(theta), theta, 0.0), values)
            particles = finite.take(weights.resample(rng, log_weights, shape[1]))
            tuning = Tuning(kernels.move_limit(theta.shape[-1]))
            return Replicates(particles, tempering, weights.log_mean(log_weights), tuning)
    raise AssertionError


def step(
    rng: Rng, state: Replicates, path: Path, ess: float = ESS, resample: bool = True
) -> tuple[Replicates, Info]:
    """Without `resample` every particle stays, and weights only shape the proposals."""
    tempering, particles, log_weights = path.advance(
        state.tempering, state.particles, state.watched, ess
    )
    kept = weights.effective_size(log_weights[state.watched]).min()
    survivors = np.isfinite(log_weights[state.watched]).sum(-1).min()
    log_evidence = state.log_evidence + weights.log_mean(log_weights)
    state = Replicates(particles, tempering, log_evidence, state.tuning, state.stages + 1)
    if state.extinct:
        return state, {}
    chosen = particles.take(weights.resample(rng, log_weights))
    state = state.replace(particles=chosen) if resample else state
    state, info = move(rng, state, path, chosen)
    return state, {"ess": kept / max(survivors, 1), "log_evidence": log_evidence, **info}


def carry(rng: Rng, theta: np.ndarray, ends: Ends) -> tuple[np.ndarray, bool]:
    """Draws `(n, d)` of one density, taken over to another; and whether any survived."""
    path, tempering = Bridge(ends), Tempering(0, 1)
    particles = Particles(theta[None], path.evaluator(tempering)(theta[None]))
    tuning = Tuning(kernels.move_limit(theta.shape[1]))
    state = Replicates(particles, tempering, np.zeros(1), tuning)
    while not state.ended(path):
        # A bridge that will not end is cut short; the checks on the run then see that.
        state, _ = step(rng, state, path, ESS * (state.stages < _MOST_BRIDGE_STAGES))
    return state.particles.theta[0], not state.extinct


def move(
    rng: Rng, state: Replicates, path: Path, guides: Particles
) -> tuple[Replicates, Info]:
    """Plain moves, learnt from the `guides`; and where those stall, Langevin's.

    In equilibrium, moves leave the mean log density as it is. Where it rises the
    particles lag behind in a funnel, so the moves go on.
    """
    evaluate, surface = path.evaluator(state.tempering), path.guide(state.tempering)
    particles, tuning, score = state.particles, state.tuning, state.tempering.score
    info = {"moves": 0, "acceptance": 0.0}
    for errors in (3, *[1] * _MOST_CATCH_UPS):
        before = score(guides.values[state.watched])
        particles, tuning, made, acceptance = kernels.move(
            rng,
            particles,
            evaluate,
            score,
            tuning,
            state.watched,
            guides.theta[kernels.donors(state.watched)],
        )
        if tuning.stalled and surface:
            particles, length = langevin.move(
                rng, particles, evaluate, score, surface, tuning.langevin
            )
            tuning = tuning.replace(langevin=length)
        guides, info = (
            particles,
            {"moves": info["moves"] + made, "acceptance": acceptance},
        )
        if not _rose(before, score(particles.values[state.watched]), errors):
            break
    return state.replace(particles=particles, tuning=tuning), info


def _rose(before: np.ndarray, after: np.ndarray, errors: float) -> bool:
    """Whether any replicate's log density rose by so many standard errors."""
    if not (np.abs(after) < 1e100).all():
        return False
    # The earlier particles are resampled, so they count for a share of their number.
    error = after.std(-1) * np.sqrt((1 + 1 / ESS) / after.shape[-1])
    return bool((after.mean(-1) - before.mean(-1) > errors * error).any())
