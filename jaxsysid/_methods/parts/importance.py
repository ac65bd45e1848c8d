"""The evidence, and exact posterior draws, from a mixture fitted to rough ones.

Annealing finds the posterior, but its evidence scatters by half a nat or more. Fresh
draws from a fixed proposal give an unbiased one with an honest error bar.
"""

from collections.abc import Callable

import numpy as np

from ..._dynamics.control import Resolution
from ..base import Outcome, Rng, Value
from . import mixture, weights
from .chart import fit_charts
from .mixture import Mixture

# The unnormalised log posterior of each row.
type LogDensity = Callable[[np.ndarray], np.ndarray]

_ADAPTATION_DRAWS = 768
_MOST_ADAPTATIONS = 6
_MOST_DRAWS = 2**17
_FITTED_ROWS = 8192
_POOR = 0.01
# The effective size of a reliable estimate.
_ENOUGH = 600


class Estimate(Value):
    """Weighted draws from a posterior, and its evidence."""

    theta: np.ndarray
    log_weights: np.ndarray
    log_density: np.ndarray

    @property
    def log_evidence(self) -> float:
        return float(weights.log_mean(self.log_weights))

    @property
    def effective_size(self) -> float:
        return float(weights.effective_size(self.log_weights))

    @property
    def standard_error(self) -> float:
        excess = 1 / max(self.effective_size, 1) - 1 / len(self.theta)
        return float(np.sqrt(max(excess, 0)))

    @property
    def pareto_k(self) -> float:
        return weights.pareto_k(self.log_weights)

    @property
    def reliable(self) -> bool:
        # A steep tail does no harm while even the largest weight is a small share.
        tame = self.pareto_k < 0.7 or weights.normalise(self.log_weights).max() < 0.005
        return self.effective_size >= _ENOUGH and tame

    @property
    def attrs(self) -> dict[str, float]:
        return {"pareto_k": self.pareto_k, "importance_ess": self.effective_size}

    def draws(self, rng: Rng, *shape: int) -> np.ndarray:
        """Equally weighted draws in random order, `(*shape, d)`."""
        rows = weights.resample(rng, self.log_weights, int(np.prod(shape)))
        return self.theta[rng.permutation(rows)].reshape(*shape, -1)

    def outcome(self, rng: Rng, resolution: Resolution, *shape: int) -> Outcome:
        evidence = self.log_evidence, self.standard_error
        return Outcome(self.draws(rng, *shape), resolution, "", *evidence, self.attrs)


def draw(rng: Rng, log_density: LogDensity, proposal: Mixture, count: int) -> Estimate:
    theta = proposal.sample(rng, count)
    density = log_density(theta)
    return Estimate(theta, density - proposal.log_density(theta), density)


def estimate(
    rng: Rng,
    log_density: LogDensity,
    particles: np.ndarray,
    effective_size: int,
    rough: bool = False,
    most: int = _MOST_DRAWS,
) -> Estimate:
    """Adapt a proposal, starting from the rows `particles`, and then draw from it.

    `rough` particles are only near the posterior. They give way to the first draws, and
    if those are poor it ends at once, with an unreliable estimate.
    The final proposal makes about `most` draws at most.
    """
    (chart,) = fit_charts([particles])

    def density(straight: np.ndarray) -> np.ndarray:
        theta, gain = chart.restore(straight)
        return log_density(theta) + gain

    count = max(min(_ADAPTATION_DRAWS, effective_size), 4 * particles.shape[1] ** 2)
    proposal, found = _adapt(rng, density, chart.straighten(particles)[0], rough, count)
    if found.effective_size >= rough * _POOR * len(found.theta):
        found = _extend(rng, density, proposal, found, effective_size, most)
    theta, gain = chart.restore(found.theta)
    return Estimate(theta, found.log_weights, weights.difference(found.log_density, gain))


def _extend(
    rng: Rng,
    log_density: LogDensity,
    proposal: Mixture,
    found: Estimate,
    effective_size: int,
    most: int,
) -> Estimate:
    while len(found.theta) < most:
        count = len(found.theta)
        needed = count * effective_size / max(found.effective_size, 1)
        hopeless = needed > 20 * most and count > most / 8
        if hopeless or (needed <= count and (found.reliable or effective_size < _ENOUGH)):
            break
        more = _whole_calls(np.clip(1.05 * needed - count, count / 8, 2 * count))
        extra = draw(rng, log_density, proposal, more)
        found = Estimate(
            np.concatenate([found.theta, extra.theta]),
            np.concatenate([found.log_weights, extra.log_weights]),
            np.concatenate([found.log_density, extra.log_density]),
        )
    return found


def bridge_evidence(
    rng: Rng, log_density: LogDensity, populations: np.ndarray
) -> tuple[float, float]:
    """The log evidence and its error by Meng and Wong's (1996) bridge sampling.

    It needs draws `(C, P, d)` from the posterior itself, and in return it still works
    in dimensions where importance weights collapse. Each population is bridged to a
    mixture fitted to the others.
    """
    estimates = []
    for index, own in enumerate(populations):
        others = np.delete(populations, index, 0).reshape(-1, own.shape[-1])
        proposal = mixture.fit_best(rng, others)
        inside = log_density(own) - proposal.log_density(own)
        outside = draw(rng, log_density, proposal, 8 * len(own)).log_weights
        log_z = float(np.median(inside))
        for _ in range(200):
            upper = outside - np.logaddexp(outside, np.log(8) + log_z)
            lower = -np.logaddexp(inside, np.log(8) + log_z)
            log_z = float(weights.log_mean(upper) - weights.log_mean(lower))
        estimates.append(log_z)
    # With so few populations the plain standard error is too often too small.
    error = np.std(estimates, ddof=1) / np.sqrt(len(estimates) - 1)
    return float(np.mean(estimates)), 1.5 * float(error)


def _adapt(
    rng: Rng, log_density: LogDensity, particles: np.ndarray, rough: bool, count: int
) -> tuple[Mixture, Estimate]:
    """Refit the mixture to its own weighted draws until it is efficient.

    It comes with first draws, to which it was not fitted.
    """
    # Every row's mass is its worth in independent draws; particles are correlated.
    rows, mass = particles, np.full(len(particles), 0.3)
    count = _whole_calls(count)
    best, best_efficiency = None, -1.0
    for _ in range(_MOST_ADAPTATIONS):
        proposal = mixture.fit_best(rng, *_thinned(rng, rows, mass)).widened()
        trial = draw(rng, log_density, proposal, count)
        efficiency = trial.effective_size / count
        stalled = 0.2 < efficiency < 1.2 * best_efficiency
        hopeless = rough and max(efficiency, best_efficiency) < _POOR
        if efficiency > (0.65 if rough else 0.45) or stalled or hopeless:
            return proposal, trial
        if efficiency > best_efficiency:
            best, best_efficiency = proposal, efficiency
        # A lone huge weight marks a place that the proposal misses. It should draw a
        # component there, without taking over the whole fit.
        worth = weights.normalise(trial.log_weights) * max(
            trial.effective_size, count / 20
        )
        if rough and len(rows) == len(particles):
            mass = mass * min(1, 0.1 * worth.sum() / mass.sum())
        rows = np.concatenate([rows, trial.theta])
        mass = np.concatenate([mass, np.minimum(worth, 4.0)])
        count = min(_whole_calls(1.6 * count), 2**14)
    assert best is not None
    last = mixture.fit_best(rng, *_thinned(rng, rows, mass)).widened()
    proposal = mixture.pool([best, last], [0.3, 0.7])
    return proposal, draw(rng, log_density, proposal, count)


def _thinned(
    rng: Rng, rows: np.ndarray, mass: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fewer rows with the same distribution: light ones are kept only by chance."""
    floor = mass.sum() / _FITTED_ROWS
    kept = rng.random(len(mass)) * floor < mass
    mass = np.maximum(mass[kept], floor)
    return rows[kept], mass / mass.sum()


def _whole_calls(count: float) -> int:
    return 256 * int(np.ceil(count / 256))
