"""The Metropolis algorithm."""

from typing import Any

from blackjax.mcmc import random_walk
from jax import Array

from ..._target.gradient import Density
from ..base import Rng
from .block import Kernel, run_block
from .run import BLOCK, AbstractChains, Block, Chains


class Metropolis(AbstractChains):
    """Random-walk Metropolis (Green and Worden, section 3a).

    The proposal is Gaussian. Its covariance starts as a pilot run's and adapts during
    warm-up, as does its size. It needs no gradients, but is slow beyond about ten
    parameters. It gives no evidence.

    Attributes:
        chains: How many. They run side by side on the cores.
        draws: Kept from each; they are thinned until nearly independent.
        init: Values of latent sites to start from, in place of the pilot. A value with
            a leading axis gives each chain its own; other sites start from the prior.
        max_simulations: The budget, in whole records.
    """

    def first_cost(self) -> float:
        return self.chains * BLOCK

    def first_thinning(self, dimension: int) -> int:
        return 2 + 3 * dimension

    def advance(self, density: Density, state: Chains, rng: Rng, adapt: bool) -> Block:
        # The best rate falls from 0.44 in one dimension to 0.234 in many.
        rate = 0.234 + 0.2 / state.theta.shape[1]
        return run_block(_KERNEL, density, state, rng, rate if adapt else None)


def _step(key: Array, state: Any, density: Density, step_size: Array) -> Any:
    kernel = random_walk.build_additive_step()
    state, info = kernel(key, state, density, random_walk.normal(step_size))
    return state, {"acceptance_rate": info.acceptance_rate, "diverging": 0, "cost": 1}


_KERNEL = Kernel(random_walk.init, _step)
