"""From finished populations to one posterior, and whether to believe it."""

from collections.abc import Sequence

import numpy as np

from ..._dynamics.control import Resolution
from ..._target.target import Target
from ..base import Outcome, Rng, Value
from . import importance, mixture, moves, weights
from .agreement import agrees, with_density
from .importance import LogDensity
from .mixture import Mixture
from .moves import Cloud, Tuning, move_limit
from .populations import Populations

# A population this far below the best evidence is in a mode that does not matter.
_NEGLIGIBLE = 12.0


class Finisher(Value):
    """One population that has reached the posterior."""

    theta: np.ndarray
    log_density: np.ndarray
    log_evidence: float
    resolution: Resolution

    @property
    def table(self) -> np.ndarray:
        return with_density(self.theta, self.log_density)


def finishers(state: Populations) -> list[Finisher]:
    """The populations that have survived."""
    columns = state.cloud.theta, state.level.score(state.cloud.values), state.log_evidence
    return [
        Finisher(theta, log_density, float(log_evidence), state.resolution)
        for theta, log_density, log_evidence in zip(*columns, strict=True)
        if np.isfinite(log_evidence)
    ]


def leaders(
    target: Target,
    rng: Rng,
    finishers: Sequence[Finisher],
    resolution: Resolution,
    needed: int,
) -> tuple[list[Finisher], str]:
    """The populations whose modes matter, best first; a failure if too few are alike."""
    scores = np.array([finisher.log_evidence for finisher in finishers])
    if np.ptp(scores) > _NEGLIGIBLE:
        # A population that was slow to find a good mode underrates it. Both estimates
        # are rarely too high, so the larger is the better.
        density = log_posterior(target, resolution)
        proposals = (mixture.fit(rng, finisher.theta, 2) for finisher in finishers)
        direct = [importance.draw(rng, density, q, 512).log_evidence for q in proposals]
        scores = np.maximum(scores, direct)
    least = scores.max() - _NEGLIGIBLE - target.dimension / 2
    best = [finishers[i] for i in np.argsort(-scores).tolist() if scores[i] > least]
    # Only a loose comparison, to save the cost of finishing with scattered populations.
    alike = max(sum(agrees(a.table, b.table, 0.4) for a in best) for b in best)
    return best, _too_few(alike, needed)


def cover(populations: Sequence[np.ndarray]) -> Mixture:
    """A rough density with one component for each population."""
    return mixture.pool(list(map(mixture.single, populations)), [1.0] * len(populations))


def log_posterior(target: Target, resolution: Resolution) -> LogDensity:
    return lambda theta: target.evaluate(theta, resolution).sum(-1)


def by_importance(
    target: Target,
    rng: Rng,
    leaders: Sequence[Finisher],
    resolution: Resolution,
    shape: tuple[int, int],
) -> Outcome:
    """The evidence, and the posterior as `shape = (chains, draws)`.

    It has converged if as many populations agree with it as there are chains.
    """
    (chains, draws), density = shape, log_posterior(target, resolution)
    particles = np.concatenate([leader.theta for leader in leaders])
    found = importance.estimate(rng, density, particles, max(chains * draws, 600))
    if not found.reliable:
        outcome = by_moves(target, rng, leaders, resolution, shape)
        log_evidence, error = importance.bridge_evidence(rng, density, outcome.theta)
        failure = f"the evidence is uncertain by {error:.2g}" if error > 0.5 else ""
        return Outcome(
            outcome.theta, resolution, outcome.failure or failure, log_evidence, error
        )
    rows = weights.resample(rng, found.log_weights, 2000)
    reference = with_density(found.theta[rows], found.log_density[rows])
    agreeing = [leader for leader in leaders if agrees(leader.table, reference)]
    failure = _too_few(len(agreeing), chains)
    # The error bar cannot see mass that the proposal misses, but annealing may have.
    annealed = float(np.median([leader.log_evidence for leader in agreeing or leaders]))
    if annealed > found.log_evidence + 2 + target.dimension / 2:
        failure = failure or "annealing found more evidence than importance sampling did"
    outcome = found.outcome(rng, resolution, chains, draws)
    attrs = {"annealed_log_evidence": annealed, **outcome.attrs}
    return outcome.replace(failure=failure, attrs=attrs)


def by_moves(
    target: Target,
    rng: Rng,
    leaders: Sequence[Finisher],
    resolution: Resolution,
    shape: tuple[int, int],
) -> Outcome:
    """The particles themselves as the posterior, after further moves."""
    chains, draws = shape
    largest = sorted(leaders, key=lambda leader: -len(leader.theta))[:chains]
    size = max(len(largest[0].theta), draws)
    theta = np.stack([np.resize(f.theta, (size, target.dimension)) for f in largest])

    def evaluate(theta: np.ndarray) -> np.ndarray:
        return target.evaluate(theta, resolution)

    cloud, tuning = Cloud(theta, evaluate(theta)), Tuning(move_limit(target.dimension))
    rounds = []
    for _ in range(8):
        cloud, tuning, *_ = moves.move(rng, cloud, evaluate, lambda v: v.sum(-1), tuning)
        rounds.append(with_density(cloud.theta, cloud.values.sum(-1)))
    # With no exact reference, the populations must agree closely and have stopped moving.
    pooled, tolerance = np.concatenate(rounds[-1]), 0.05 + 2 / np.sqrt(size)
    failure = _too_few(sum(agrees(x, pooled, tolerance) for x in rounds[-1]), chains)
    if not agrees(np.concatenate(rounds[2]), pooled, tolerance):
        failure = failure or "the populations were still drifting at the end"
    return Outcome(cloud.theta[:, rng.permutation(size)[:draws]], resolution, failure)


def _too_few(count: int, needed: int) -> str:
    if count >= needed:
        return ""
    return f"only {count} independent populations agree on the posterior, not {needed}"
