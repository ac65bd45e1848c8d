"""One model's way down the tolerances, a population at a time."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..._dynamics.control import Resolution
from ..._numerics import weights
from ..._numerics.mixture import Mixture
from ..base import Rng
from .method import Standing
from .population import Population, merge, quantile, sample
from .proposal import Density, Outline, blend, outline
from .resolution import QUIET, ROUGH, refine
from .trials import Trial

# A region that is this shallow beside the way still to go has reached its floor, if
# it has kept getting shallower. A plateau with a way out gets deeper.
_SHALLOW, _STALLS = 0.05, 3
# The solver's step is checked whenever the depth has fallen by this factor.
_CHECK_EVERY = 8
_EFFICIENT = 0.4


class Strategy(NamedTuple):
    """What sets one sequential method apart.

    Attributes:
        survive: The share of a population that is within the next tolerance.
        reuse: The share of the next population that these survivors may make up.
        cover: Gives densities that cover a region, each with its least share.
    """

    survive: float
    reuse: float
    cover: Callable[[Rng, Outline], Sequence[tuple[Density, float]]]


class Descent(Standing, tag="abc descent"):
    """A model's standing, and what it has learnt on the way.

    Attributes:
        trail: Covers the best fit that the pilot found.
        promised: A typical distance there.
        best: The smallest distance so far.
        checked: The depth at which the solver's step was last checked.
        depths: Of the last few populations.
    """

    trail: Mixture | None = None
    promised: float = np.inf
    best: float = np.inf
    checked: float = np.inf
    depths: tuple[float, ...] = ()

    def stalled_above(self, tolerance: float) -> bool:
        """Whether the distance has stopped falling short of `tolerance`."""
        depths = np.array(self.depths)
        rounding = 1e-9 * abs(self.best)
        return bool(
            len(depths) == _STALLS
            and self.best > tolerance
            and depths.max() <= max(_SHALLOW * (self.best - tolerance), rounding)
            and (np.diff(depths) <= rounding).all()
        )


def early_size(dimension: int) -> int:
    """The effective particles of a population that only shows the way."""
    return min(max(160, 16 * dimension**2), 100 * dimension + 60)


def furthest(population: Population, strategy: Strategy, dimension: int) -> float:
    """The smallest next tolerance whose survivors still outline their region."""
    distances = population.particles.distances
    by_weight = quantile(distances, population.log_weights, strategy.survive / 2)
    return max(by_weight, np.sort(distances)[: 4 * (dimension + 2)][-1].item())


def descend(
    rng: Rng,
    trial: Trial,
    state: Descent,
    strategy: Strategy,
    tolerance: float,
    size: float,
    exact: bool,
) -> Descent:
    """The next population: `size` particles at `tolerance`, or a step towards it.

    `exact` asks for the finest check of the solver's step. If the step changes, the
    population is only a guide, at no particular tolerance.
    """
    old = state.population
    if tolerance < (limit := furthest(old, strategy, trial.dimension)):
        distances = old.particles.distances
        step = max(quantile(distances, old.log_weights, strategy.survive), limit)
        # Where distances tie, only a larger population shows the way down.
        size = 2 * len(distances) if step >= distances.max() else 0
        tolerance, size, exact = step, max(size, early_size(trial.dimension)), False
    survivors, depth = old.below(tolerance), tolerance - state.best
    if exact or depth < state.checked / _CHECK_EVERY:
        allowed = QUIET if exact else ROUGH
        probes = survivors.particles
        finer = refine(rng, trial, probes, state.resolution, depth, allowed)
        state = state.replace(checked=depth)
        if finer != state.resolution:
            return _resimulate(rng, trial, state.replace(resolution=finer), strategy)
    # Survivors are no sample of a region that has grown.
    reuse = strategy.reuse if tolerance <= old.tolerance else 0
    new = _next(rng, trial, state, strategy, survivors, size, reuse)
    best = min(state.best, _floor(trial, new, state.resolution))
    depths = (*state.depths, tolerance - best)[-_STALLS:]
    return state.replace(population=new, best=best, depths=depths)


def _floor(trial: Trial, population: Population, resolution: Resolution) -> float:
    """The smallest distance. In many dimensions no particle is as good as their mean."""
    particles = population.particles
    mean = weights.normalise(population.log_weights) @ particles.x
    centre = trial.run(mean[None], particles.seeds[:1], resolution)
    return min(particles.distances.min(), centre.distances[0])


def _next(
    rng: Rng,
    trial: Trial,
    state: Descent,
    strategy: Strategy,
    survivors: Population,
    size: float,
    reuse: float,
) -> Population:
    particles = survivors.particles
    region = outline(rng, particles.x, survivors.log_weights, particles.log_prior)
    # Few acceptances mean noisy distances, whose best proposal is wider than the
    # posterior, or a shape that the fit has missed. Either way, look further afield.
    wide = 0.5 - 0.45 * min(survivors.efficiency / _EFFICIENT, 1)
    # With noise, acceptance fades gradually, and a few draws in the tails weigh heavily.
    wide = 0.5 if trial.simulator.noisy else wide
    cover = [*strategy.cover(rng, region), (region.surroundings(), wide)]
    proposal = blend(region, cover, state.trail)
    # A small population would lose parts of a region that takes many clusters.
    least = early_size(trial.dimension)
    if size >= least and survivors.efficiency < _EFFICIENT:
        size = max(size, least * min(len(region.clusters.shares) / 2, 4))
    share = min(reuse, survivors.ess / size)
    wanted, tolerance = (1 - share) * size, survivors.tolerance
    new = sample(
        rng, trial, proposal, state.resolution, tolerance, wanted, survivors.efficiency
    )
    if not share:
        return new
    return merge(survivors.thinned(rng, share * size / survivors.ess), new, share)


def _resimulate(rng: Rng, trial: Trial, state: Descent, strategy: Strategy) -> Descent:
    """A new population at a finer resolution, where the region may have moved."""
    old = state.population
    particles = trial.run(old.particles.x, old.particles.seeds, state.resolution)
    finite = particles.within(np.inf)
    if not finite.any():
        raise ValueError(
            "Every simulation that fitted the data blows up at a finer step. Check the "
            "field, or use an implicit solver."
        )
    tolerance = max(old.tolerance, float(np.median(particles.distances[finite])))
    guides = old.replace(particles=particles).below(tolerance)
    size = early_size(trial.dimension)
    new = _next(rng, trial, state, strategy, guides, size, reuse=0)
    best = _floor(trial, new, state.resolution)
    return state.replace(population=new, best=best, checked=np.inf, depths=())
