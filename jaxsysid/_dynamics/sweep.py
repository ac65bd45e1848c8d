"""One pass over a record's samples, whole or up to a horizon."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from .control import Horizon
from .state import PyTree

_PIECE = 16384


def sweep(
    advance: Callable[..., PyTree],
    observe: Callable[[PyTree, PyTree], PyTree],
    state: PyTree,
    rows: PyTree,
    horizon: Horizon | None,
) -> PyTree:
    """Stack `observe(state, row)` over the samples, advancing the state between them.

    Args:
        advance: `advance(state, row, active=None)` gives the state at the next sample.
            It may do nothing when the traced flag `active` is false.
        observe: What to keep of each sample.
        state: The state at the first sample.
        rows: Arrays with one row per sample.
        horizon: Where to stop, if not at the end.
    """
    if horizon is None:
        return _whole(advance, observe, state, rows)
    length = len(jax.tree.leaves(rows)[0])
    if horizon.stand_in:
        first = observe(state, jax.tree.map(lambda x: x[0], rows))
        return _stand_in(first, length, horizon)

    def sample(state: PyTree, numbered: tuple[Array, PyTree]) -> tuple[PyTree, PyTree]:
        index, row = numbered
        seen = jax.tree.map(
            lambda x: jnp.where(index < horizon.samples, x, jnp.nan), observe(state, row)
        )
        return advance(state, row, index + 1 < horizon.samples), seen

    def pad(seen: Array) -> Array:
        widths = [(0, length - bound)] + [(0, 0)] * (seen.ndim - 1)
        return jnp.pad(seen, widths, constant_values=jnp.nan)

    bound = min(horizon.bound, length)
    head = jax.tree.map(lambda x: x[:bound], rows)
    return jax.tree.map(pad, _scan_in_pieces(sample, state, (jnp.arange(bound), head)))


def _scan_in_pieces(step: Callable[..., PyTree], state: PyTree, rows: PyTree) -> PyTree:
    """The outputs of `lax.scan`, whose steps are ten times slower on very long arrays."""
    length = len(jax.tree.leaves(rows)[0])
    pieces = -(-length // _PIECE)
    if pieces == 1:
        return lax.scan(step, state, rows)[1]
    size = -(-length // pieces)

    def cut(x: Array) -> Array:
        widths = [(0, pieces * size - length)] + [(0, 0)] * (x.ndim - 1)
        return jnp.pad(x, widths, "edge").reshape(pieces, size, *x.shape[1:])

    seen = lax.scan(partial(lax.scan, step), state, jax.tree.map(cut, rows))[1]
    return jax.tree.map(lambda x: x.reshape(pieces * size, *x.shape[2:])[:length], seen)


def _whole(
    advance: Callable[..., PyTree],
    observe: Callable[[PyTree, PyTree], PyTree],
    state: PyTree,
    rows: PyTree,
) -> PyTree:
    # The last interval lies past the record's end, where a failure would still put NaN
    # into the gradients.
    head = jax.tree.map(lambda x: x[:-1], rows)
    state, seen = lax.scan(lambda x, row: (advance(x, row), observe(x, row)), state, head)
    return jax.tree.map(
        lambda seen, last: jnp.concatenate([seen, jnp.asarray(last)[None]]),
        seen,
        observe(state, jax.tree.map(lambda x: x[-1], rows)),
    )


def _stand_in(first: PyTree, length: int, horizon: Horizon) -> PyTree:
    leaves, structure = jax.tree.flatten(first)
    signals = []
    for phase, leaf in enumerate(leaves):
        index = jnp.arange(length).reshape((-1,) + (1,) * jnp.ndim(leaf))
        signal = 0.5 + 0.4 * jnp.sin(index + phase) * jnp.ones(jnp.shape(leaf))
        signals.append(jnp.where(index < horizon.samples, signal, jnp.nan))
    return jax.tree.unflatten(structure, signals)
