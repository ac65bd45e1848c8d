"""Where new particles come from: a method's own densities, with a safety net."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ..._numerics import mixture, weights
from ..._numerics.mixture import Mixture
from ..._target.simulator import Simulator
from ..base import Rng

# The least shares of the prior, which bounds the weights, and of the pilot's trail.
_PRIOR, _TRAIL = 0.02, 0.05


class Density(Protocol):
    def sample(self, rng: Rng, count: int) -> np.ndarray: ...

    def log_density(self, x: np.ndarray) -> np.ndarray: ...


class Outline(NamedTuple):
    """The shape of a region, as its particles show it.

    Attributes:
        x: Particles that fill the region about evenly in prior mass.
        mass: Their weights, which add up to one.
        log_prior: Their prior density.
        clusters: A mixture fitted to them.
    """

    x: np.ndarray
    mass: np.ndarray
    log_prior: np.ndarray
    clusters: Mixture

    def membership(self) -> tuple[np.ndarray, np.ndarray]:
        """Each particle's cluster, and its squared standard distance from the centre."""
        squares = (self.clusters.whiten(self.x) ** 2).sum(-1)
        offsets = np.log(self.clusters.shares) - self.clusters.log_volumes
        cluster = (offsets[:, None] - squares / 2).argmax(0)
        return cluster, squares[cluster, np.arange(len(cluster))]

    def surroundings(self) -> Mixture:
        """The clusters with twice their covariance, and a wider one around them all."""
        whole, d = mixture.single(self.x, self.mass), self.x.shape[1]
        near = self.clusters.replace(factors=self.clusters.factors * 2**0.5)
        far = whole.replace(factors=whole.factors * (2**0.5 + 1.5 / d))
        return mixture.pool([near, far], [1, 1])


def outline(
    rng: Rng, x: np.ndarray, log_weights: np.ndarray, log_prior: np.ndarray
) -> Outline:
    # A few heavy particles would collapse the fit, and many light ones would blur it.
    mass, cap = weights.normalise(log_weights), 1 / max(len(x) ** 0.5, 2 * x.shape[1] + 4)
    for _ in range(20):
        mass = np.minimum(mass, max(cap, np.median(mass)))
        mass /= mass.sum()
    light = 0.5 * (mass @ mass)
    rows = rng.permutation(np.flatnonzero(rng.random(len(x)) * light < mass))
    mass = np.maximum(mass[rows], light)
    mass /= mass.sum()
    return Outline(x[rows], mass, log_prior[rows], mixture.fit_best(rng, x[rows], mass))


class Proposal(NamedTuple):
    """A mixture of the prior, whose share comes first, and some densities."""

    densities: tuple[Density, ...] = ()
    shares: np.ndarray = np.ones(1)

    def sample(self, rng: Rng, simulator: Simulator, count: int) -> np.ndarray:
        first, *counts = rng.multinomial(count, self.shares).tolist()
        parts = [q.sample(rng, n) for q, n in zip(self.densities, counts, strict=True)]
        return np.concatenate([simulator.draw_prior(rng, first), *parts])

    def log_density(self, x: np.ndarray, log_prior: np.ndarray) -> np.ndarray:
        parts = self.log_parts(x, log_prior) + np.log(self.shares)[:, None]
        return np.logaddexp.reduce(parts, 0)

    def log_parts(self, x: np.ndarray, log_prior: np.ndarray) -> np.ndarray:
        # In blocks, since a density may hold hundreds of components.
        blocks = np.array_split(x, len(x) // 512 + 1)
        parts = [
            np.concatenate([q.log_density(b) for b in blocks]) for q in self.densities
        ]
        return np.stack([log_prior, *parts])


def blend(
    region: Outline, own: Sequence[tuple[Density, float]], trail: Mixture | None
) -> Proposal:
    """The prior, a method's densities and the trail, in the shares that fit the region.

    Each of `own` comes with the least share that it may have.
    """
    parts = [*own, (trail, _TRAIL)] if trail else own
    least = np.array([_PRIOR, *(share for _, share in parts)])
    proposal = Proposal(tuple(density for density, _ in parts))
    fits = weights.normalise(proposal.log_parts(region.x, region.log_prior).T)
    spare = np.full(len(least), (1 - least.sum()) / len(least))
    for _ in range(30):
        spare *= region.mass @ (fits / (fits @ (least + spare))[:, None])
        spare *= (1 - least.sum()) / spare.sum()
    return proposal._replace(shares=least + spare)
