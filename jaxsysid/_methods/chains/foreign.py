"""Any numpyro kernel as a method."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpyro.infer import HMC, MCMC
from numpyro.infer.ensemble import EnsembleSampler

from ..._runtime.compilation import jit
from ..._target.gradient import GRADIENT_COST, Density
from ..base import Rng
from .run import BLOCK, AbstractChains, Block, Chains

_WARM_UP = 500


class NumpyroKernel(AbstractChains):
    """A numpyro kernel, with the pilot, the step refinement and the checks of `NUTS`.

    `fit` builds this when `method=` is a kernel class, or a `functools.partial` of one.
    """

    kernel: Callable[..., Any] | None = None

    def advance(self, density: Density, state: Chains, rng: Rng, adapt: bool) -> Block:
        assert self.kernel is not None
        kernel = self.kernel(potential_fn=lambda z: -density(z))
        z = density.from_flat(state.theta)
        ensemble = isinstance(kernel, EnsembleSampler)
        if ensemble:
            # Walkers must be distinct, and at least twice as many as the parameters.
            extra = 2 * max(len(z), z.shape[1] + 2) - len(z)
            nearby = np.resize(z, (extra, z.shape[1]))
            z = np.vstack([z, nearby + 0.1 * rng.standard_normal(nearby.shape)])
        # numpyro cannot carry a kernel's tuning from one run to the next, so each block
        # is a whole run with its own warm-up.
        mcmc = MCMC(
            kernel,
            num_warmup=_WARM_UP * state.thin,
            num_samples=self.draws * state.thin,
            thinning=state.thin,
            num_chains=len(z),
            chain_method="vectorized" if ensemble else "sequential",
            progress_bar=False,
        )
        counted = ("num_steps", "energy") if isinstance(kernel, HMC) else ()
        key = jax.random.key(rng.integers(2**32))
        mcmc.run(
            key,
            init_params=jax.numpy.asarray(z if len(z) > 1 else z[0]),
            extra_fields=counted,
        )
        draws = np.asarray(mcmc.get_samples(group_by_chain=True))[: self.chains]
        extras = mcmc.get_extra_fields(group_by_chain=True)
        stats = {"log_density": np.asarray(_densities(density, draws))}
        stats |= {
            n: np.asarray(extras[n]) for n in ("diverging", "energy") if n in extras
        }
        per_step = GRADIENT_COST * float(extras["num_steps"].mean()) if counted else 1
        cost = per_step * len(z) * state.thin * (_WARM_UP + self.draws)
        return Block(draws, stats, state.step_size, cost)

    def first_cost(self) -> float:
        return super().first_cost() * (_WARM_UP + self.draws) / BLOCK

    def warm_up_blocks(self, from_pilot: bool) -> int:
        return 0 if from_pilot else 3


@jit
def _densities(density: Density, draws: jax.Array) -> jax.Array:
    return jax.lax.map(jax.vmap(density), draws.swapaxes(0, 1)).T
