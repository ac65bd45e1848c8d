"""Hamiltonian Monte Carlo, with random and with self-chosen trajectory lengths."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from blackjax.mcmc import hmc, nuts
from jax import Array

from ..._target.gradient import GRADIENT_COST, Density
from ..base import Rng, check_between
from .block import Kernel, run_block
from .run import AbstractChains, Block, Chains

_MOST_DOUBLINGS = 8


class AbstractHamiltonian(AbstractChains):
    """Chains whose step size adapts to a rate of acceptance."""

    kernel: ClassVar[Kernel]

    acceptance: float = 0.85

    def __check_init__(self) -> None:
        check_between("acceptance", self.acceptance, 0, 1)

    def advance(self, density: Density, state: Chains, rng: Rng, adapt: bool) -> Block:
        rate = self.acceptance if adapt else None
        return run_block(self.kernel, density, state, rng, rate)


def _hmc_step(key: Array, state: Any, density: Density, step_size: Any) -> Any:
    key, length_key = jax.random.split(key)
    duration = jax.random.uniform(length_key, minval=0.8, maxval=2.4)
    steps: Any = jnp.ceil(duration / step_size).clip(1, 2**_MOST_DOUBLINGS).astype(int)
    metric = jnp.ones_like(state.position)
    return _with_stats(*hmc.build_kernel()(key, state, density, step_size, metric, steps))


def _nuts_step(key: Array, state: Any, density: Density, step_size: Any) -> Any:
    kernel, metric = nuts.build_kernel(), jnp.ones_like(state.position)
    return _with_stats(*kernel(key, state, density, step_size, metric, _MOST_DOUBLINGS))


def _with_stats(state: Any, info: Any) -> Any:
    return state, {
        "acceptance_rate": info.acceptance_rate,
        "diverging": info.is_divergent,
        "energy": info.energy,
        "cost": GRADIENT_COST * info.num_integration_steps,
    }


class HMC(AbstractHamiltonian):
    """Hybrid (Hamiltonian) Monte Carlo (Green and Worden, section 3b).

    Gradients are exact, through the solver. A pilot run supplies the start and the mass
    matrix, the step size adapts, and each trajectory lasts a random time of about a
    quarter period. It gives no evidence. The other arguments are those of `Metropolis`;
    a gradient counts as three simulations.

    Attributes:
        acceptance: The rate that the step size adapts to. Raise it against divergences.
    """

    kernel: ClassVar[Kernel] = Kernel(hmc.init, _hmc_step, True)


class NUTS(AbstractHamiltonian):
    """The no-U-turn sampler of Hoffman and Gelman (2014): `HMC` with its own lengths.

    Choose it for many parameters and one mode. Its arguments are those of `HMC`.
    """

    kernel: ClassVar[Kernel] = Kernel(nuts.init, _nuts_step, True)
