"""Compute only the start of a traced function's long results.

XLA leaves out what is not read of an array only if a single loop both makes and reads it.
A derivative reads most arrays twice, and would cost the whole of a long record, however
few of its samples count.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend import core

from .._runtime.equations import bind
from .._runtime.gpu.elementary import COMPOSED, NATIVE

_ELEMENTWISE = {*NATIVE, *COMPOSED, "lgamma", "broadcast_in_dim"}


def heads(function: Callable[[Any], Any], length: int) -> Callable[[Any], Any]:
    """`function(row)`, with every axis of its results cut to this length."""

    def cut_short(row: Any) -> Any:
        jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(row)
        results = _run(jaxpr, [(row, _cut(row, length))], length)
        return jax.tree.unflatten(jax.tree.structure(shapes), [x for _, x in results])

    return cut_short


def _run(jaxpr: core.Jaxpr, inputs: Sequence[tuple[Any, Any]], length: int) -> list[Any]:
    """Each value is a pair, the whole and its head. XLA drops what is not needed."""
    known = dict(zip(jaxpr.invars, inputs, strict=True))
    known |= zip(
        jaxpr.constvars, [(x, _cut(x, length)) for x in jaxpr.consts], strict=True
    )

    def read(atom: Any) -> tuple[Any, Any]:
        return (atom.val, atom.val) if isinstance(atom, core.Literal) else known[atom]

    for equation in jaxpr.eqns:
        primitive, pairs = equation.primitive, list(map(read, equation.invars))
        if primitive.name == "jit":
            results = _run(equation.params["jaxpr"], pairs, length)
        else:
            wholes = bind(equation, (whole for whole, _ in pairs))
            cut = [_cut(x, length) for x in wholes]
            if primitive.name in _ELEMENTWISE and cut[0] is not wholes[0]:
                changes = {"shape": cut[0].shape} if "shape" in equation.params else {}
                cut = bind(equation, (head for _, head in pairs), **changes)
            results = list(zip(wholes, cut, strict=True))
        known |= zip(equation.outvars, results, strict=True)
    return list(map(read, jaxpr.outvars))


def _cut(x: Any, length: int) -> Any:
    shape = getattr(x, "shape", ())
    return x[(slice(length),) * len(shape)] if max(shape, default=0) > length else x
