"""ABC by sequential Monte Carlo."""

import numpy as np

from ..._numerics import weights
from ..._numerics.mixture import Mixture
from ..base import Rng
from .descent import Strategy
from .proposal import Density, Outline
from .sequential import AbstractSequentialABC

_SURVIVE = 0.3
_MOST_KERNELS = 200


class ABCSMC(AbstractSequentialABC):
    """ABC-SMC with model selection (Toni et al., 2009).

    Each population perturbs the particles of the one before that are within the next
    tolerance, and weighs an accepted `theta` by `prior(theta) / sum_j w_j K(theta |
    theta_j)`. Each kernel `K` is a Student-t with the shape of its particle's cluster.

    Attributes:
        tolerance: The last tolerance, or a decreasing list to follow. By default the
            run goes on until the distance stops falling.
        distance: `distance(simulated, observed)` in `jax.numpy`, or `Features`. By
            default `100 / (p var(y)) * sum((simulated - y) ** 2)` over `p` samples.
        particles: The effective size of the last population, and of listed ones.
        max_simulations: The budget for all models together, in whole records.
    """

    @property
    def strategy(self) -> Strategy:
        return Strategy(_SURVIVE, 0.0, _kernels)


def _kernels(rng: Rng, region: Outline) -> list[tuple[Density, float]]:
    clusters, d = region.clusters, region.x.shape[1]
    rows, mass = np.arange(len(region.x)), region.mass
    if len(rows) > _MOST_KERNELS:
        rows = weights.resample(rng, np.log(mass), _MOST_KERNELS)
        mass = np.full(len(rows), 1 / len(rows))
    cluster = region.membership()[0][rows]
    # Silverman's rule, for the effective number of particles in each cluster.
    counts = np.maximum(clusters.shares / (mass @ mass), 1)
    widths = (4 / ((d + 2) * counts)) ** (1 / (d + 4))
    factors = clusters.factors * widths[:, None, None]
    return [(Mixture(mass, region.x[rows], factors[cluster]), 0.3)]
