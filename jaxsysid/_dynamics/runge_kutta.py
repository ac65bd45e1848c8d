"""Explicit Runge-Kutta methods, unrolled from their diffrax tableau."""

from collections.abc import Callable, Sequence
from functools import partial

import diffrax
import jax
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from .._runtime import hardware

type State = tuple[Array, ...]
# The rate of the state at a fraction of the way through one sample interval.
type Rate = Callable[[ArrayLike, State], State]


def cross_interval(
    step: Callable[..., State],
    rate: Rate,
    state: State,
    width: Array,
    substeps: ArrayLike,
    active: Array | None = None,
) -> State:
    """Advance `state` over a sample interval of duration `width`, in equal substeps.

    When `active` is false the interval is skipped, at the cost of an empty loop.
    """
    fraction = 1 / substeps  # pyright: ignore[reportOperatorIssue]

    def substep(index: ArrayLike, state: State) -> State:
        return step(rate, state, index * fraction, fraction, width * fraction)

    count = substeps if active is None else active * substeps
    return lax.fori_loop(0, count, substep, state)


def step(
    tableau: diffrax.ButcherTableau,
    rate: Rate,
    state: State,
    start: ArrayLike,
    fraction: ArrayLike,
    duration: Array,
) -> State:
    """One step over `fraction` of an interval from `start`, which lasts `duration`."""
    # Trailing stages without weight serve only the error estimate.
    weights = np.trim_zeros(tableau.b_sol, "b")
    slopes = [kept(rate(start, state))]
    for row, node in zip(tableau.a_lower[: len(weights) - 1], tableau.c, strict=False):
        stage = _advance(state, duration, row, slopes)
        slopes.append(kept(rate(start + float(node) * fraction, stage)))
    return _advance(state, duration, weights, slopes)


def kept(values: State) -> State:
    """Without a barrier, a CPU computes these again for each result that needs them."""
    return values if hardware.on_accelerator() else lax.optimization_barrier(values)


def _advance(
    state: State, duration: Array, weights: np.ndarray, slopes: Sequence[State]
) -> State:
    spans = tuple(map(float, weights))
    return tuple(
        _add_slopes(spans, duration, x, *rates)
        for x, *rates in zip(state, *slopes, strict=True)
    )


# A program is traced on every fit, and this keeps the traces of its commonest part.
@partial(jax.jit, static_argnums=0, inline=True)
def _add_slopes(
    weights: tuple[float, ...], duration: Array, x: Array, *rates: Array
) -> Array:
    for weight, rate in zip(weights, rates, strict=True):
        if weight:
            x = x + (weight * duration) * rate
    return x
