"""Replace the loops over time in a function by kernels that run them whole.

XLA launches a few kernels for every turn of a loop, and asks the host whether an inner
loop goes on. A time step is far less work than that. Here each particle has a thread of
its own, which keeps the state in its registers from the first sample to the last.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.experimental.pallas import mosaic_gpu
from jax.extend import core
from jax.interpreters import partial_eval

from . import scalars
from .elementary import convert
from .scalars import LANES, LAYOUT, Unsupported, spread

# The other kind lacks some functions, and is slow to infer its layouts.
_SETTINGS = mosaic_gpu.CompilerParams(
    lowering_semantics=mosaic_gpu.LoweringSemantics.Lane
)


def fused(function: Callable[[Array], Any]) -> Callable[[Array], Any]:
    """`function(row)`, whose scans become kernels under `vmap`."""

    def run(row: Array) -> Any:
        jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(row)
        # A kernel would store every output of its scan, even those that nothing reads.
        constants, jaxpr = (
            jaxpr.consts,
            jaxpr.replace(constvars=[], invars=[*jaxpr.constvars, *jaxpr.invars]),
        )
        needed, _ = partial_eval.dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars), True)
        results = core.jaxpr_as_fun(_rewritten(needed))(*constants, row)
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return run


def _rewritten(item: Any) -> Any:
    if isinstance(item, tuple) and any(isinstance(x, core.Jaxpr) for x in item):
        return tuple(map(_rewritten, item))
    if not isinstance(item, core.Jaxpr):
        return item
    equations = []
    for equation in item.eqns:
        if equation.primitive.name == "scan" and _fits(equation):
            avals = [atom.aval for atom in equation.invars]
            (call,) = jax.make_jaxpr(_batched_by_kernel(equation))(*avals).eqns
            changes = {"primitive": call.primitive, "params": call.params}
        else:
            changes = {"params": {k: _rewritten(x) for k, x in equation.params.items()}}
        equations.append(equation.replace(**changes))
    return item.replace(eqns=equations)


def _fits(scan: core.JaxprEqn) -> bool:
    return scan.params["length"] and all(map(scalars.fits, scan.params["jaxpr"].invars))


def _batched_by_kernel(scan: core.JaxprEqn) -> Callable[..., Any]:
    def plain(*operands: Array) -> list[Array]:
        return scan.primitive.bind(*operands, **scan.params)

    loop = custom_vmap(plain)

    @loop.def_vmap
    def over_a_batch(size: int, batched: list[bool], *operands: Array) -> Any:
        try:
            results = _launch(scan, size, batched, operands)
        except Unsupported:
            axes = [0 if own else None for own in batched]
            results = jax.vmap(plain, axes, axis_size=size)(*operands)
        return results, [True] * len(results)

    return loop


def _launch(
    scan: core.JaxprEqn, size: int, batched: Sequence[bool], operands: Sequence[Array]
) -> list[Array]:
    """The scan's results for a batch, which is the first axis of those `batched`.

    In memory each operand is `(time, entry)`, or `(time, entry, particle)`.
    """
    body, length = scan.params["jaxpr"], scan.params["length"]
    constants, carry, _ = map(len, scalars.scan_groups(scan, operands))
    first_row, blocks = constants + carry, -(-size // LANES)

    def stored(index: int, x: Array, own: bool) -> Array:
        if not own and constants <= index < first_row:
            x, own = jnp.broadcast_to(x, (size, *jnp.shape(x))), True
        shape = length if index >= first_row else 1, body.invars[index].aval.size
        x = jnp.asarray(x, _in_memory(body.invars[index].aval.dtype))
        if not own:
            return x.reshape(shape)
        x = jnp.moveaxis(x.reshape(size, *shape), 0, -1)
        return jnp.pad(x, [(0, 0), (0, 0), (0, blocks * LANES - size)], "edge")

    inputs = list(map(stored, range(len(operands)), operands, batched))
    outputs = [
        jax.ShapeDtypeStruct(
            (1 if index < carry else length, v.aval.size, blocks * LANES),
            _in_memory(v.aval.dtype),
        )
        for index, v in enumerate(body.outvars)
    ]

    def kernel(*refs: Any) -> None:
        lanes = jax.ds(lax.axis_index("block") * LANES, LANES)
        sources = list(zip(refs, body.invars, strict=False))
        sinks = refs[len(inputs) :]

        def load(part: slice, time: Any) -> list[Array]:
            return [
                _loaded(ref, time, entry, lanes, variable.aval.dtype)
                for ref, variable in sources[part]
                for entry in range(ref.shape[1])
            ]

        def store(part: slice, time: Any, values: Sequence[Array]) -> None:
            places = [
                (ref, entry) for ref in sinks[part] for entry in range(ref.shape[1])
            ]
            for (ref, entry), value in zip(places, values, strict=True):
                ref[time, entry, lanes] = convert(spread(value), ref.dtype)

        fixed, start = load(slice(constants), 0), load(slice(constants, first_row), 0)

        def turn(count: Array, state: list[Array]) -> list[Array]:
            time = length - 1 - count if scan.params["reverse"] else count
            entries = [*fixed, *state, *load(slice(first_row, None), time)]
            grids = scalars.shaped(entries, [variable.aval for variable in body.invars])
            results = scalars.flat(scalars.run(body, grids))
            store(slice(carry, None), time, results[len(state) :])
            return list(map(spread, results[: len(state)]))

        store(slice(carry), 0, lax.fori_loop(np.int32(0), np.int32(length), turn, start))

    results = mosaic_gpu.kernel(
        kernel,
        out_type=outputs,
        grid=(blocks,),
        grid_names=("block",),
        compiler_params=_SETTINGS,
    )(*inputs)
    return [
        jnp.moveaxis(x[..., :size], -1, 0)
        .reshape(size, *v.aval.shape)
        .astype(v.aval.dtype)
        for x, v in zip(results, scan.outvars, strict=True)
    ]


def _loaded(ref: Any, time: Any, entry: int, lanes: Any, dtype: Any) -> Array:
    if ref.ndim == 2:
        value = ref[time, entry]
    else:
        value = mosaic_gpu.load(
            ref.at[time, entry, lanes], layout=LAYOUT, optimized=False
        )
    return value != 0 if dtype.kind == "b" else value


def _in_memory(dtype: Any) -> Any:
    return np.int32 if dtype.kind == "b" else dtype
