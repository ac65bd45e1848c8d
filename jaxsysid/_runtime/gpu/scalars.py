"""Run a traced function with each small array as so many scalars.

A GPU thread holds scalars in its registers. Here an array is a NumPy array of traced
scalars, so that rearranging it costs nothing when the kernel runs. A scalar that differs
among the threads of a block has the shape `(LANES,)`.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.pallas import mosaic_gpu
from jax.extend import core

from ..equations import CALLS, bind
from .elementary import COMPOSED, NATIVE, convert

# Either numbers that are known while tracing, or objects that are traced scalars.
type Grid = np.ndarray

# The threads of a block, which is what Mosaic GPU's programs are written for.
LANES = 128
LAYOUT = mosaic_gpu.Layout.WG_STRIDED((LANES,), vec_size=1)
# A thread has 255 registers, so a larger array would not stay in them.
MOST_ENTRIES = 256
_UNCHANGED = {"copy", "stop_gradient", "optimization_barrier", "sharding_constraint"}
_REARRANGING = {
    *("broadcast_in_dim", "reshape", "squeeze", "transpose", "rev", "slice", "pad"),
    *("concatenate", "stack", "unstack", "split", "tile"),
}
# With the operands that are data. The rest are indices, which must be known.
_INDEXING = {"gather": [0], "dynamic_slice": [0], "dynamic_update_slice": [0, 1]}
_INDEXING |= {"scatter": [0, 2], "scatter-add": [0, 2], "cumsum": [0]}
_REDUCTIONS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}
_REDUCTIONS |= {"and": "bitwise_and", "or": "bitwise_or"}


class Unsupported(Exception):
    """The function does something that a thread cannot do with a few scalars."""


def spread(x: Any) -> Array:
    """With an entry in every thread, even if all are the same."""
    return mosaic_gpu.layout_cast(jnp.broadcast_to(x, (LANES,)), LAYOUT)


def flat(grids: Sequence[Grid]) -> list[Any]:
    return [x for grid in grids for x in grid.flat]


def shaped(scalars: Sequence[Any], like: Sequence[Any]) -> list[Grid]:
    """The inverse of `flat`, for arrays with the shapes of those in `like`."""
    entries, grids = iter(scalars), []
    for each in like:
        grids.append(grid := np.empty(each.shape, object))
        for index in np.ndindex(each.shape):
            grid[index] = next(entries)
    return grids


def run(jaxpr: core.Jaxpr, inputs: Sequence[Grid]) -> list[Grid]:
    known = dict(zip(jaxpr.invars, inputs, strict=True))
    known |= zip(jaxpr.constvars, map(np.asarray, jaxpr.consts), strict=True)
    flags: dict[core.Var, Grid] = {}

    def read(atom: Any) -> Grid:
        kind = atom.aval
        if isinstance(atom, core.Literal):
            return np.asarray(atom.val, kind.dtype)
        return known[atom]

    equation: Any
    for equation in jaxpr.eqns:
        if equation.effects or not all(map(fits, equation.outvars)):
            raise Unsupported(equation.primitive.name)
        operands = list(map(read, equation.invars))
        results = _apply(equation, operands)
        # XLA has it that a false flag times NaN is zero, and so may a user's field.
        name, result = equation.primitive.name, equation.outvars[0]
        if name == "convert_element_type" and equation.invars[0].aval.dtype == bool:
            flags[result] = operands[0]
        for atom in equation.invars if name == "mul" else ():
            if isinstance(atom, core.Var) and atom in flags:
                results = [_each(_or_zero, [flags[atom], results[0]])]
        known |= zip(equation.outvars, results, strict=True)
    return list(map(read, jaxpr.outvars))


def _or_zero(flag: Array, x: Array) -> Array:
    return lax.select(flag, x, jnp.zeros_like(x))


def fits(variable: Any) -> bool:
    """Whether it is a small array of flags, or of signed or real numbers."""
    dtype = variable.aval.dtype
    plain = isinstance(dtype, np.dtype) and dtype.kind in "bif"
    return plain and variable.aval.size <= MOST_ENTRIES


def scan_groups(equation: core.JaxprEqn, operands: Sequence[Any]) -> list[list[Any]]:
    """A scan's operands, as its constants, its carry and its rows."""
    entries = iter(operands)
    return [
        [next(entries) for _ in range(len(group))]
        for group in equation.params["ft_in"].unpack()
    ]


def _apply(equation: core.JaxprEqn, operands: list[Grid]) -> list[Grid]:
    name, settings = equation.primitive.name, equation.params
    if name in CALLS:
        (inner,) = core.jaxprs_in_params(settings)
        return run(inner, operands)
    if name in _UNCHANGED:
        return operands
    if all(x.dtype != object for x in operands):
        with jax.ensure_compile_time_eval():
            return list(map(np.asarray, bind(equation, operands)))
    if name in _REARRANGING or name in _INDEXING:
        return _rearranged(equation, operands, _INDEXING.get(name, range(len(operands))))
    if name in NATIVE:
        return [_each(functools.partial(equation.primitive.bind, **settings), operands)]
    if name in COMPOSED:
        return [_each(functools.partial(COMPOSED[name], **settings), operands)]
    if operation := _REDUCTIONS.get(name.removeprefix("reduce_")):
        return [_reduced(getattr(lax, operation), operands[0], settings["axes"])]
    if name in _COMPOUND:
        return _COMPOUND[name](equation, operands)
    raise Unsupported(name)


def _rearranged(
    equation: core.JaxprEqn, operands: list[Grid], data: Sequence[int]
) -> list[Grid]:
    """Each entry of the result is a sum of given entries, and its Jacobian says which."""
    if any(x.dtype == object for n, x in enumerate(operands) if n not in data):
        raise Unsupported("an index that depends on the data")
    given = [operands[n] for n in data]
    entries, ends = flat(given), np.cumsum([x.size for x in given])

    def of_entries(values: Any) -> Array:
        parts = dict(zip(data, jnp.split(values, ends), strict=False))
        results = bind(
            equation,
            [
                parts[n].reshape(x.shape) if n in parts else x
                for n, x in enumerate(operands)
            ],
        )
        return jnp.concatenate([x.ravel() for x in results])

    with jax.ensure_compile_time_eval():
        counts = np.asarray(jax.vmap(of_entries, out_axes=1)(np.eye(len(entries))))
    if not (np.isin(counts, (0, 1)).all() and counts.any(1).all()):
        raise Unsupported("an index out of bounds")
    sums = [
        functools.reduce(jnp.add, (entries[n] for n in np.flatnonzero(row)))
        for row in counts
    ]
    return shaped(sums, [variable.aval for variable in equation.outvars])


def _each(operation: Callable[..., Array], operands: Sequence[Grid]) -> Grid:
    grids = np.broadcast_arrays(*operands)
    entries = zip(*(x.flat for x in grids), strict=True)
    results = [operation(*jnp.broadcast_arrays(*scalars)) for scalars in entries]
    return shaped(results, grids[:1])[0]


def _reduced(operation: Callable[..., Array], grid: Grid, axes: Sequence[int]) -> Grid:
    grid = np.moveaxis(grid, axes, range(len(axes)))
    kept = grid.shape[len(axes) :]
    if not grid.size:
        raise Unsupported("a reduction of nothing")
    parts = grid.reshape(-1, math.prod(kept))
    return functools.reduce(lambda *pair: _each(operation, pair), parts).reshape(kept)


def _product(equation: Any, operands: list[Grid]) -> list[Grid]:
    summed, batched = equation.params["dimension_numbers"]
    (result,) = equation.outvars

    def as_matrices(side: int) -> Grid:
        x, front, back = operands[side], batched[side], summed[side]
        x = np.moveaxis(x, [*front, *back], [*range(len(front)), *range(-len(back), 0)])
        outer, inner = (
            math.prod(operands[side].shape[a] for a in n) for n in (front, back)
        )
        to_type = functools.partial(convert, new_dtype=result.aval.dtype)
        return _each(to_type, [x]).reshape(outer, -1, inner)

    terms = _each(lax.mul, [as_matrices(0)[:, :, None], as_matrices(1)[:, None]])
    return [_reduced(lax.add, terms, [3]).reshape(result.aval.shape)]


def _while(equation: core.JaxprEqn, operands: list[Grid]) -> list[Grid]:
    settings = equation.params
    first = settings["cond_nconsts"]
    last = first + settings["body_nconsts"]
    start = operands[last:]

    def goes_on(carry: list[Any]) -> Array:
        (flag,) = flat(
            run(settings["cond_jaxpr"], operands[:first] + shaped(carry, start))
        )
        if flag.ndim:
            raise Unsupported("a loop whose length differs among the particles")
        return flag

    step = functools.partial(_turn, settings["body_jaxpr"], operands[first:last], start)
    return shaped(lax.while_loop(goes_on, step, _carried(flat(start))), start)


def _turn(
    body: core.Jaxpr, constants: list[Grid], like: list[Grid], carry: list[Any]
) -> list[Any]:
    later = _carried(flat(run(body, constants + shaped(carry, like))))
    if [x.shape for x in later] != [x.shape for x in carry]:
        raise Unsupported("a count that differs among the particles")
    return later


def _carried(scalars: list[Any]) -> list[Any]:
    """A loop's carry must keep its layout. Only counters are shared among the threads."""
    return [x if x.dtype.kind == "i" and not x.ndim else spread(x) for x in scalars]


def _scan(equation: core.JaxprEqn, operands: list[Grid]) -> list[Grid]:
    """A loop, unless it reads or writes rows: a register has no address to index."""
    constants, carry, rows = scan_groups(equation, operands)
    body, length, count = equation.params["jaxpr"], equation.params["length"], len(carry)
    if not rows and len(body.outvars) == count:
        step = functools.partial(_turn, body, constants, carry)
        ends, start = (np.int32(0), np.int32(length)), _carried(flat(carry))
        return shaped(lax.fori_loop(*ends, lambda _, x: step(x), start), carry)
    seen = {}
    for index in range(length)[:: -1 if equation.params["reverse"] else 1]:
        results = run(body, [*constants, *carry, *(x[index, ...] for x in rows)])
        carry, seen[index] = results[:count], results[count:]
    columns = zip(*(seen[index] for index in range(length)), strict=True)
    stacked = [variable.aval for variable in equation.outvars[count:]]
    return [*carry, *shaped([x for column in columns for x in flat(column)], stacked)]


def _cond(equation: core.JaxprEqn, operands: list[Grid]) -> list[Grid]:
    """Threads move in step, so each takes every branch, and keeps one result."""
    which, *given = operands
    outcomes = [run(branch, given) for branch in equation.params["branches"]]
    return [
        _each(COMPOSED["select_n"], [which, *cases])
        for cases in zip(*outcomes, strict=True)
    ]


_COMPOUND = {"dot_general": _product, "while": _while, "scan": _scan, "cond": _cond}
