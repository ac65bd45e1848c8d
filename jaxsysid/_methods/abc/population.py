"""Weighted samples of the prior within a tolerance, and how they are drawn.

Every population is an importance sample of `prior(x) * [distance(x) <= tolerance]`. Its
weights add up to the prior mass of that region, which is the model's ABC evidence.
"""

import math
from functools import cached_property

import numpy as np

from ..._dynamics.control import Resolution
from ..._numerics import weights
from ..base import Rng, Value
from .proposal import Proposal
from .trials import BudgetSpent, Particles, Trial, draw_seeds, join

_SMALLEST_BATCH, _LARGEST_BATCH = 16, 2**15
# A proposal that needs more particles than this for each effective one is given up.
_WASTE = 8


class Population(Value, tag="abc population"):
    """One model's particles at one tolerance.

    Attributes:
        particles: All within the tolerance.
        log_weights: Their sum is the prior mass within the tolerance.
        tolerance: The largest distance that was accepted.
        error: The relative standard error of that mass.
        simulated: The simulations that drew the new particles.
        accepted: How many of those were within the tolerance.
        efficiency: The effective particles that one such simulation gave.
    """

    particles: Particles
    log_weights: np.ndarray
    tolerance: float
    error: float
    simulated: int
    accepted: int
    efficiency: float

    @cached_property
    def log_volume(self) -> float:
        return float(np.logaddexp.reduce(self.log_weights, initial=-np.inf))

    @cached_property
    def ess(self) -> float:
        return _effective_size(self.log_weights)

    @property
    def entropy(self) -> float:
        """The differential entropy in the parameters' own units, in nats."""
        mean = weights.normalise(self.log_weights) @ self.particles.log_natural
        return self.log_volume - float(mean)

    def below(self, tolerance: float) -> "Population":
        """The particles that are also within a smaller tolerance."""
        rows = self.particles.within(tolerance)
        found = self.replace(
            particles=self.particles[rows],
            log_weights=self.log_weights[rows],
            tolerance=tolerance,
        )
        added = max(1 / max(found.ess, 1) - 1 / max(self.ess, 1), 0)
        return found.replace(error=math.sqrt(self.error**2 + added))

    def thinned(self, rng: Rng, share: float) -> "Population":
        """A random share of the particles, chosen blindly, with the same volume."""
        count = math.ceil(share * len(self.particles))
        rows = rng.permutation(len(self.particles))[:count]
        kept = self.replace(
            particles=self.particles[rows], log_weights=self.log_weights[rows]
        )
        gain = self.log_volume - kept.log_volume
        return kept.replace(log_weights=kept.log_weights + gain)


def from_draws(
    particles: Particles, log_ratios: np.ndarray, tolerance: float, drawn: int, cost: int
) -> Population:
    """The accepted `particles` of `drawn` proposals, of which `cost` were simulated."""
    ess = _effective_size(log_ratios)
    error = math.sqrt(max(1 / max(ess, 1) - 1 / drawn, 0))
    log_weights = log_ratios - math.log(drawn)
    return Population(
        particles, log_weights, tolerance, error, cost, len(particles), ess / cost
    )


def sample(
    rng: Rng,
    trial: Trial,
    proposal: Proposal,
    resolution: Resolution,
    tolerance: float,
    size: float,
    efficiency: float,
) -> Population:
    """Simulate until `size` effective particles are within the tolerance.

    It returns fewer if the proposal proves poor. `efficiency` is the expected number
    of effective particles per simulation, and sizes the batches.
    """
    parts, log_ratios = [], np.empty(0)
    drawn = cost = 0
    ess, reach = 0.0, min(size / efficiency, 8 * size) / 2
    while ess < size and len(log_ratios) < _WASTE * size:
        if trial.room < 1:
            raise BudgetSpent
        count = min(max(math.ceil(reach), _SMALLEST_BATCH), _LARGEST_BATCH, trial.room)
        x = proposal.sample(rng, trial.simulator, count)
        x, drawn = x[trial.simulator.inside(x)], drawn + count
        if len(x):
            new = trial.run(x, draw_seeds(rng, len(x)), resolution)
            new, cost = new[new.within(tolerance)], cost + len(x)
            ratios = new.log_prior - proposal.log_density(new.x, new.log_prior)
            parts.append(new)
            log_ratios = np.append(log_ratios, ratios)
            ess = _effective_size(log_ratios)
        reach = drawn * min(size / max(ess, 1e-9) - 1, 1.5)
    return from_draws(join(*parts), log_ratios, tolerance, drawn, cost)


def _effective_size(log_weights: np.ndarray) -> float:
    return float(weights.effective_size(log_weights)) if len(log_weights) else 0.0


def merge(old: Population, new: Population, share: float) -> Population:
    """Two samples of one region as one, in which `old` has this share of the weight."""
    log_weights = [
        old.log_weights + math.log(share),
        new.log_weights + math.log1p(-share),
    ]
    return new.replace(
        particles=join(old.particles, new.particles),
        log_weights=np.concatenate(log_weights),
        error=math.hypot(share * old.error, (1 - share) * new.error),
    )


def quantile(distances: np.ndarray, log_weights: np.ndarray, share: float) -> float:
    """The distance within which lies a `share` of the weight, and below the largest.

    Where distances tie, the plain quantile could be the largest and bring no progress.
    """
    order = np.argsort(distances)
    ordered, cumulative = distances[order], weights.normalise(log_weights[order]).cumsum()
    lower = max(int(np.searchsorted(ordered, ordered[-1])) - 1, 0)
    return float(ordered[min(int(np.searchsorted(cumulative, share)), lower)])
