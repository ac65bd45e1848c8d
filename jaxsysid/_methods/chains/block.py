"""Run a blackjax kernel for one block of draws, with its step size adapting."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._target.devices import Rows
from ..._target.gradient import Density
from ..base import Rng
from .run import BLOCK, Block, Chains


class Kernel(NamedTuple):
    """A Markov kernel on a roughly standard normal target.

    Attributes:
        init: `init(position, density)` gives its state.
        step: `step(key, state, density, step_size)` gives the next state and statistics,
            namely `acceptance_rate`, `diverging` and `cost`.
        hamiltonian: Whether they also hold the `energy`.
    """

    init: Callable[..., Any]
    step: Callable[..., tuple[Any, dict[str, Array]]]
    hamiltonian: bool = False


def run_block(
    kernel: Kernel, density: Density, state: Chains, rng: Rng, acceptance: float | None
) -> Block:
    """One block for every chain. With `acceptance`, step sizes adapt towards it."""
    seeds = rng.integers(2**32, size=(len(state.theta), 2))
    rows = np.column_stack(
        [seeds, np.log(state.step_size), density.from_flat(state.theta)]
    )
    chains = Rows(_block(kernel), density, width=1, singly=len(rows))
    z, stats, log_steps = chains(
        rows, (np.int64(state.thin), np.float64(acceptance or 0))
    )
    cost = float(stats.pop("cost").sum())
    # The mean of the later iterates is far steadier than the last one.
    return Block(z, stats, np.exp(log_steps[:, BLOCK // 2 :].mean(1)), cost)


@cache
def _block(kernel: Kernel) -> Callable[..., Any]:
    def block(density: Density, setting: tuple[Array, Array], row: Array) -> Any:
        thin, acceptance = setting
        key = jax.random.wrap_key_data(row[:2].astype(np.uint32))

        def step(index: Array, carry: Any) -> Any:
            state, log_step, earlier, _ = carry
            fresh = jax.random.fold_in(key, index)
            state, stats = kernel.step(fresh, state, density, jnp.exp(log_step))
            # Large early gains find a step size that is wrong by orders of magnitude.
            gain = jnp.where(acceptance > 0, 2 / (1 + index / 4) ** 0.6, 0)
            log_step += gain * (jnp.nan_to_num(stats["acceptance_rate"]) - acceptance)
            return (
                state,
                log_step,
                {name: earlier[name] + stats[name] for name in earlier},
                stats.get("energy", jnp.zeros(())),
            )

        def draw(carry: Any, number: Array) -> Any:
            zeros = dict.fromkeys(("acceptance_rate", "diverging", "cost"), jnp.zeros(()))
            first = number * thin
            state, log_step, sums, energy = lax.fori_loop(
                first, first + thin, step, (*carry, zeros, jnp.zeros(()))
            )
            stats = {
                "acceptance_rate": sums["acceptance_rate"] / thin,
                "diverging": sums["diverging"] > 0,
                "cost": sums["cost"],
                "log_density": state.logdensity,
            }
            stats |= {"energy": energy} if kernel.hamiltonian else {}
            return (state, log_step), (state.position, stats, log_step)

        start = kernel.init(row[3:], density), row[2]
        return lax.scan(draw, start, jnp.arange(BLOCK))[1]

    return block
