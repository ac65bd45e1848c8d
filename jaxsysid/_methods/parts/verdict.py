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
from .moves import Cloud, Tuning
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


def judge(
    target: Target,
    rng: Rng,
    finishers: Sequence[Finisher],
    resolution: Resolution,
    shape: tuple[int, int],
) -> tuple[Outcome, Mixture]:
    """The posterior as `shape = (chains, draws)`, and a rough density of the best modes.

    It has converged if as many populations found it as there are chains.
    """
    chains, draws = shape

    def log_density(theta: np.ndarray) -> np.ndarray:
        return target.evaluate(theta, resolution).sum(-1)

    leaders = _leaders(rng, log_density, finishers)
    best = mixture.pool([mixture.single(f.theta) for f in leaders], [1.0] * len(leaders))
    # A loose comparison first, as importance sampling is wasted on scattered populations.
    alike = max(sum(agrees(a.table, b.table, 0.4) for a in leaders) for b in leaders)
    if alike < chains:
        theta = np.stack([rng.choice(leaders[0].theta, draws)] * chains)
        return Outcome(theta, resolution, _too_few(alike, len(finishers))), best
    particles = np.concatenate([leader.theta for leader in leaders])
    found = importance.estimate(
        rng, log_density, particles, 2 * max(chains * draws, 2000)
    )
    if not found.reliable:
        return _by_bridge(rng, log_density, leaders, resolution, chains, draws), best
    densities = found.log_weights + found.proposal.log_density(found.theta)
    rows = weights.resample(rng, found.log_weights, 2000)
    reference = with_density(found.theta[rows], densities[rows])
    agreeing = [leader for leader in leaders if agrees(leader.table, reference)]
    failure = _too_few(len(agreeing), len(finishers)) if len(agreeing) < chains else ""
    # The error bar cannot see mass that the proposal misses, but annealing may have.
    annealed = float(np.median([leader.log_evidence for leader in agreeing or leaders]))
    if annealed > found.log_evidence + 2 + target.dimension / 2:
        failure = failure or "annealing found more evidence than importance sampling did"
    attrs = {
        "annealed_log_evidence": annealed,
        "pareto_k": found.pareto_k,
        "importance_ess": found.effective_size,
    }
    theta = found.draws(rng, chains, draws)
    evidence = found.log_evidence, found.standard_error
    # The draws may have strayed into a better mode than any population holds.
    best = mixture.pool([best, mixture.single(found.theta[rows])], [1.0, 1.0])
    return Outcome(theta, resolution, failure, *evidence, attrs), best


def _leaders(
    rng: Rng, log_density: LogDensity, finishers: Sequence[Finisher]
) -> list[Finisher]:
    """The populations whose modes hold a share of the evidence, best first."""
    scores = np.array([finisher.log_evidence for finisher in finishers])
    if np.ptp(scores) > _NEGLIGIBLE:
        # A population that was slow to find a good mode underrates it. Both estimates
        # are rarely too high, so the larger is the better.
        proposals = (mixture.fit(rng, finisher.theta, 2) for finisher in finishers)
        direct = [
            importance.draw(rng, log_density, q, 512).log_evidence for q in proposals
        ]
        scores = np.maximum(scores, direct)
    order = np.argsort(-scores).tolist()
    return [
        finishers[i]
        for i in order
        if scores[i] > scores.max() - _NEGLIGIBLE - finishers[i].theta.shape[1] / 2
    ]


def _by_bridge(
    rng: Rng,
    log_density: LogDensity,
    leaders: Sequence[Finisher],
    resolution: Resolution,
    chains: int,
    draws: int,
) -> Outcome:
    """For posteriors that no mixture fits: the particles themselves, moved further."""
    largest = sorted(leaders, key=lambda leader: -len(leader.theta))[:chains]
    size = max(len(largest[0].theta), draws)
    theta = np.stack([np.resize(f.theta, (size, f.theta.shape[1])) for f in largest])

    def evaluate(theta: np.ndarray) -> np.ndarray:
        return log_density(theta)[..., None]

    cloud, tuning = Cloud(theta, evaluate(theta)), Tuning(16 + 2 * theta.shape[-1])
    before = with_density(cloud.theta, cloud.values[..., 0])
    for _ in range(6):
        cloud, tuning, *_ = moves.move(rng, cloud, evaluate, lambda v: v[..., 0], tuning)
    tables = with_density(cloud.theta, cloud.values[..., 0])
    pooled = np.concatenate(tables)
    # With no exact reference, the populations must agree closely and have stopped moving.
    count = sum(agrees(table, pooled, 0.1) for table in tables)
    failure = _too_few(count, chains) if count < chains else ""
    if not agrees(np.concatenate(before), pooled, 0.1):
        failure = failure or "the populations were still drifting at the end"
    log_evidence, error = importance.bridge_evidence(rng, log_density, cloud.theta)
    if error > 0.5:
        failure = failure or f"the evidence is uncertain by {error:.2g}"
    theta = rng.permuted(np.arange(size))[:draws]
    return Outcome(cloud.theta[:, theta], resolution, failure, log_evidence, error)


def _too_few(count: int, total: int) -> str:
    return f"only {count} of {total} independent populations agree on the best posterior"
