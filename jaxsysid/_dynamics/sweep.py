"""One pass over a record's samples, whole or up to a horizon."""

from collections.abc import Callable
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from .._runtime import hardware
from .control import Horizon
from .state import PyTree

_PIECE = 16384
# On an accelerator, this many samples share the overhead of one turn of the loop.
_UNROLLED = 4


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
        return _stand_in(advance, observe, state, rows, horizon)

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
    return jax.tree.map(pad, scan(sample, state, (jnp.arange(bound), head))[1])


def scan(step: Callable[..., PyTree], state: PyTree, rows: PyTree) -> PyTree:
    """`lax.scan`, shaped for the device."""
    if hardware.on_accelerator():
        return lax.scan(step, state, rows, unroll=_UNROLLED)
    # A CPU's steps are ten times slower on very long arrays, so those go in pieces.
    length = len(jax.tree.leaves(rows)[0])
    pieces = -(-length // _PIECE)
    if pieces <= 1:
        return lax.scan(step, state, rows)
    size = -(-length // pieces)

    def cut(x: Array) -> Array:
        widths = [(0, pieces * size - length)] + [(0, 0)] * (x.ndim - 1)
        return jnp.pad(x, widths, "edge").reshape(pieces, size, *x.shape[1:])

    def join(x: Array) -> Array:
        return x.reshape(pieces * size, *x.shape[2:])[:length]

    def unless_padding(state: PyTree, marked: tuple[Array, PyTree]) -> PyTree:
        real, row = marked
        moved, seen = step(state, row)
        return jax.tree.map(partial(jnp.where, real), moved, state), seen

    real = (jnp.arange(pieces * size) < length).reshape(pieces, size)
    piece = partial(lax.scan, unless_padding)
    state, seen = lax.scan(piece, state, (real, jax.tree.map(cut, rows)))
    return state, jax.tree.map(join, seen)


def _whole(
    advance: Callable[..., PyTree],
    observe: Callable[[PyTree, PyTree], PyTree],
    state: PyTree,
    rows: PyTree,
) -> PyTree:
    # The last interval lies past the record's end, where a failure would still put NaN
    # into the gradients.
    head = jax.tree.map(lambda x: x[:-1], rows)
    state, seen = scan(lambda x, row: (advance(x, row), observe(x, row)), state, head)
    return jax.tree.map(
        lambda seen, last: jnp.concatenate([seen, jnp.asarray(last)[None]]),
        seen,
        observe(state, jax.tree.map(lambda x: x[-1], rows)),
    )


def _stand_in(
    advance: Callable[..., PyTree],
    observe: Callable[[PyTree, PyTree], PyTree],
    state: PyTree,
    rows: PyTree,
    horizon: Horizon,
) -> PyTree:
    row = jax.tree.map(lambda x: x[0], rows)
    step = jax.make_jaxpr(lambda *at: (advance(*at), observe(*at)), return_shape=True)
    jaxpr, (_, seen) = step(state, row)
    # The signal shifts if the padding of an earlier simulation reaches this one.
    inputs = jax.tree.leaves((state, rows, jaxpr.consts))
    shift = sum(jnp.isnan(x).sum() for x in inputs if eqx.is_inexact_array(x))
    leaves, structure = jax.tree.flatten(seen)
    signals = []
    for phase, leaf in enumerate(leaves):
        index = jnp.arange(len(jax.tree.leaves(rows)[0]))
        index = index.reshape((-1,) + (1,) * leaf.ndim)
        square = 0.45 + 0.4 * jnp.sin(index + phase + shift) * jnp.ones(leaf.shape)
        # The NaN is computed, so that it cannot be taken for a gap in the data.
        signals.append(jnp.sqrt(jnp.where(index < horizon.samples, square, -1.0)))
    return jax.tree.unflatten(structure, signals)
