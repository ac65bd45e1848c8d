"""One scan over a batch as a Mosaic GPU kernel, with a thread for each particle.

In memory an operand is `(time, entry)` if the particles share it, and otherwise
`(time, entry, particle)`, so that neighbouring threads touch neighbouring addresses.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.pallas import mosaic_gpu
from jax.extend import core

from . import scalars
from .elementary import convert
from .scalars import LANES, LAYOUT, spread

# The default semantics lack `erf` and `atan2`, and a choice by a shared flag.
_SETTINGS = mosaic_gpu.CompilerParams(
    lowering_semantics=mosaic_gpu.LoweringSemantics.Lane
)


def launch(
    scan: core.JaxprEqn, size: int, batched: Sequence[bool], operands: Sequence[Array]
) -> list[Array]:
    """The scan's results for a batch, which is the first axis of those `batched`."""
    body, length = scan.params["jaxpr"], scan.params["length"]
    constants, carry, _ = map(len, scalars.scan_groups(scan, operands))
    first_row, blocks = constants + carry, -(-size // LANES)

    def stored(index: int, x: Array, own: bool) -> Array:
        kind = body.invars[index].aval
        x = jnp.asarray(x, _in_memory(kind.dtype))
        # A carry that starts alike does not stay so.
        if not own and constants <= index < first_row:
            x, own = jnp.broadcast_to(x, (size, *x.shape)), True
        shape = length if index >= first_row else 1, kind.size
        if not own:
            return x.reshape(shape)
        x = jnp.moveaxis(x.reshape(size, *shape), 0, -1)
        return jnp.pad(x, [(0, 0), (0, 0), (0, blocks * LANES - size)], "edge")

    def room(index: int, kind: Any) -> jax.ShapeDtypeStruct:
        shape = 1 if index < carry else length, kind.size, blocks * LANES
        return jax.ShapeDtypeStruct(shape, _in_memory(kind.dtype))

    def restored(x: Array, kind: Any) -> Array:
        x = jnp.moveaxis(x[..., :size], -1, 0)
        return x.reshape(size, *kind.shape).astype(kind.dtype)

    results = mosaic_gpu.kernel(
        partial(_block, scan),
        out_type=[room(index, kind) for index, kind in enumerate(body.out_avals)],
        grid=(blocks,),
        grid_names=("block",),
        compiler_params=_SETTINGS,
    )(*map(stored, range(len(operands)), operands, batched))
    return list(map(restored, results, (variable.aval for variable in scan.outvars)))


def _block(scan: core.JaxprEqn, *refs: Any) -> None:
    """What one block of threads does, given the operands and the room for the results."""
    body, length = scan.params["jaxpr"], scan.params["length"]
    lanes = jax.ds(lax.axis_index("block") * LANES, LANES)
    sources = list(zip(refs, body.in_avals, strict=False))
    constants, carry, rows = scalars.scan_groups(scan, sources)
    sinks = refs[len(sources) :]
    fixed = _load(constants, 0, lanes)

    def turn(count: Array, state: list[Array]) -> list[Array]:
        time = length - 1 - count if scan.params["reverse"] else count
        entries = [*fixed, *state, *_load(rows, time, lanes)]
        results = scalars.flat(scalars.run(body, scalars.shaped(entries, body.in_avals)))
        _store(sinks[len(carry) :], time, lanes, results[len(state) :])
        return list(map(spread, results[: len(state)]))

    last = lax.fori_loop(np.int32(0), np.int32(length), turn, _load(carry, 0, lanes))
    _store(sinks[: len(carry)], 0, lanes, last)


def _load(sources: Sequence[tuple[Any, Any]], time: Any, lanes: Any) -> list[Array]:
    def value(ref: Any, entry: int) -> Array:
        if ref.ndim == 2:
            return ref[time, entry]
        return mosaic_gpu.load(ref.at[time, entry, lanes], layout=LAYOUT, optimized=False)

    return [
        convert(value(ref, entry), kind.dtype)
        for ref, kind in sources
        for entry in range(kind.size)
    ]


def _store(refs: Sequence[Any], time: Any, lanes: Any, values: Sequence[Array]) -> None:
    places = [(ref, entry) for ref in refs for entry in range(ref.shape[1])]
    for (ref, entry), value in zip(places, values, strict=True):
        ref[time, entry, lanes] = convert(spread(value), ref.dtype)


def _in_memory(dtype: Any) -> Any:
    """A flag has no size in memory."""
    return np.int32 if dtype.kind == "b" else dtype
