"""The evidence, and exact posterior draws, by importance sampling.

With draws from a proposal q and weights w = prior x likelihood / q, the mean weight is an
unbiased evidence, and its error follows from the weights' scatter. A proposal is a blend
of parts, and every draw is weighed against the whole blend, so that a part which is wide
or minor bounds the weights (Hesterberg, 1995).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ..._dynamics.control import Resolution
from ..._numerics import mixture, weights
from ..._numerics.mixture import Mixture
from ..._numerics.reparameterisation import Reparameterisation, fit_reparameterisations
from ..base import Outcome, Rng

# The unnormalised log posterior of each row.
type LogDensity = Callable[[np.ndarray], np.ndarray]

_ADAPTATION_DRAWS, _MOST_ADAPTATIONS = 768, 6
# An efficiency beyond which further adaptation would cost more than it saves.
_EFFICIENT = 0.45
# Particles are correlated, so each is worth this share of an independent draw.
_PARTICLE_WORTH = 0.3
_MOST_DRAWS, _FITTED_ROWS = 2**17, 8192
# The effective size of a reliable estimate: its log evidence is then good to 0.04.
ENOUGH = 600


class Part(Protocol):
    """A normalised density. A draw that is not finite lies beyond the bounds."""

    def sample(self, rng: Rng, count: int) -> np.ndarray: ...

    def log_density(self, x: np.ndarray) -> np.ndarray: ...


class Reparameterised(NamedTuple):
    """A mixture in other coordinates."""

    density: Mixture
    coordinates: Reparameterisation

    def sample(self, rng: Rng, count: int) -> np.ndarray:
        theta, log_jacobian = self.coordinates.restore(self.density.sample(rng, count))
        return np.where(np.isfinite(log_jacobian)[:, None], theta, np.nan)

    def log_density(self, x: np.ndarray) -> np.ndarray:
        straight, log_jacobian = self.coordinates.straighten(x)
        return self.density.log_density(straight) - log_jacobian


# Parts with their shares, which add up to one.
type Blend = Sequence[tuple[float, Part]]


class Estimate(NamedTuple):
    """Independent weighted draws from a posterior, and its evidence."""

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
    def efficiency(self) -> float:
        return self.effective_size / len(self.theta)

    @property
    def truncated(self) -> "Estimate":
        """With no weight above sqrt(n) times the mean (Ionides, 2008). That is biased,
        but a lone outlier no longer hides what the other draws can teach a proposal."""
        most = self.log_evidence + np.log(len(self.theta)) / 2
        return self._replace(log_weights=np.minimum(self.log_weights, most))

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
        return self.effective_size >= ENOUGH and tame

    @property
    def attrs(self) -> dict[str, float]:
        return {"pareto_k": self.pareto_k, "importance_ess": self.effective_size}

    def draws(self, rng: Rng, chains: int, count: int) -> np.ndarray:
        """Equally weighted, `(chains, count, d)`. No two chains share a weighted draw."""
        rows = np.arange(len(self.theta) // chains * chains).reshape(-1, chains).T
        # Resampling is systematic, so in this order it keeps the share of every depth.
        rows = np.take_along_axis(rows, self.log_density[rows].argsort(1), 1)
        chosen = weights.resample(rng, self.log_weights[rows], count)
        return self.theta[np.take_along_axis(rows, rng.permuted(chosen, axis=1), 1)]

    def outcome(self, rng: Rng, resolution: Resolution, *shape: int) -> Outcome:
        evidence = self.log_evidence, self.standard_error
        return Outcome(self.draws(rng, *shape), resolution, "", *evidence, self.attrs)


def draw(rng: Rng, log_density: LogDensity, proposal: Blend, count: int) -> Estimate:
    counts = rng.multinomial(count, [share for share, _ in proposal])
    pairs = zip(proposal, counts, strict=True)
    theta = np.concatenate([part.sample(rng, int(n)) for (_, part), n in pairs if n])
    theta = rng.permutation(theta)
    inside = np.isfinite(theta).all(1)
    density, proposed = np.full(count, -np.inf), np.zeros(count)
    if inside.any():
        density[inside] = log_density(theta[inside])
        proposed[inside] = _log_proposal(proposal, theta[inside])
    theta[~inside] = 0
    return Estimate(theta, weights.difference(density, proposed), density)


def extend(
    rng: Rng,
    log_density: LogDensity,
    proposal: Blend,
    found: Estimate,
    effective_size: float,
    most: float = _MOST_DRAWS,
) -> Estimate:
    """More draws until the estimate has this size, or would need more than `most`."""
    while (count := len(found.theta)) < most:
        needed = count * effective_size / max(found.effective_size, 1)
        hopeless = needed > 2 * most and count > most / 8
        if hopeless or (needed <= count and (found.reliable or effective_size < ENOUGH)):
            break
        more = int(np.clip(1.02 * needed - count, count / 16, 8 * count))
        extra = draw(rng, log_density, proposal, min(more, _FITTED_ROWS))
        found = Estimate(*map(np.concatenate, zip(found, extra, strict=True)))
    return found


def estimate(
    rng: Rng,
    log_density: LogDensity,
    particles: np.ndarray,
    effective_size: float,
    defence: Blend = (),
    most: int = _MOST_DRAWS,
) -> tuple[Estimate, Blend]:
    """Draws from a mixture that is fitted to the rows `particles`; and that proposal.

    The parts of the `defence` keep their shares, and the mixture gets the rest.
    """
    proposal, trial = _adapt(rng, log_density, particles, effective_size, defence)
    return extend(rng, log_density, proposal, trial, effective_size, most), proposal


def missed(
    log_density: LogDensity, proposal: Blend, found: Estimate, particles: np.ndarray
) -> float:
    """The share of posterior `particles` that would outweigh every draw.

    Weights cannot show a part of the posterior that no draw has reached. This can.
    """
    log_weights = log_density(particles) - _log_proposal(proposal, particles)
    return float(np.mean(log_weights > found.log_weights.max()))


def _log_proposal(proposal: Blend, theta: np.ndarray) -> np.ndarray:
    return np.logaddexp.reduce(
        [np.log(share) + q.log_density(theta) for share, q in proposal]
    )


def _adapt(
    rng: Rng,
    log_density: LogDensity,
    particles: np.ndarray,
    effective_size: float,
    defence: Blend,
) -> tuple[Blend, Estimate]:
    """Fit a mixture, and then again to its own draws; with the last of those."""
    (coordinates,) = fit_reparameterisations([particles])
    rest = 1 - sum(share for share, _ in defence)

    def blend(density: Mixture) -> Blend:
        return [(rest, Reparameterised(density, coordinates)), *defence]

    rows = coordinates.straighten(particles)[0]
    mass = np.full(len(rows), _PARTICLE_WORTH)
    count = int(max(min(_ADAPTATION_DRAWS, effective_size), 4 * rows.shape[1] ** 2))
    best, best_efficiency = None, -1.0
    for _ in range(_MOST_ADAPTATIONS):
        fitted = mixture.fit_best(rng, *_thinned(rng, rows, mass)).widened()
        trial = draw(rng, log_density, blend(fitted), min(count, 2 * _FITTED_ROWS))
        stalled = _EFFICIENT / 2 < trial.efficiency < 1.2 * best_efficiency
        if trial.efficiency > _EFFICIENT * rest or stalled:
            return blend(fitted), trial
        if trial.efficiency > best_efficiency:
            best, best_efficiency = fitted, trial.efficiency
        # A lone huge weight marks a place that the proposal misses. It should draw a
        # component there, without taking over the whole fit.
        size = max(trial.effective_size, len(trial.theta) / 20)
        worth = weights.normalise(trial.log_weights) * size
        rows = np.concatenate([rows, coordinates.straighten(trial.theta)[0]])
        mass, count = np.concatenate([mass, np.minimum(worth, 4.0)]), int(1.6 * count)
    assert best is not None
    last = mixture.fit_best(rng, *_thinned(rng, rows, mass)).widened()
    proposal = blend(mixture.pool([best, last], [0.3, 0.7]))
    return proposal, draw(rng, log_density, proposal, min(count, 2 * _FITTED_ROWS))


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
        outside = draw(rng, log_density, [(1, proposal)], 8 * len(own)).log_weights
        log_z = float(np.median(inside))
        for _ in range(200):
            upper = outside - np.logaddexp(outside, np.log(8) + log_z)
            lower = -np.logaddexp(inside, np.log(8) + log_z)
            log_z = float(weights.log_mean(upper) - weights.log_mean(lower))
        estimates.append(log_z)
    # With so few populations the plain standard error is too often too small.
    error = np.std(estimates, ddof=1) / np.sqrt(len(estimates) - 1)
    return float(np.mean(estimates)), 1.5 * float(error)


def _thinned(
    rng: Rng, rows: np.ndarray, mass: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fewer rows with the same distribution: light ones are kept only by chance."""
    floor = mass.sum() / _FITTED_ROWS
    kept = rng.random(len(mass)) * floor < mass
    mass = np.maximum(mass[kept], floor)
    return rows[kept], mass / mass.sum()
