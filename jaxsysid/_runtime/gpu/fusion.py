"""Replace the loops over time in a function by kernels that run them whole.

XLA launches a few kernels for every turn of a loop, and asks the host whether an inner
loop goes on. A time step is far less work than that. Here each particle has a thread of
its own, which keeps the state in its registers from the first sample to the last.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array
from jax.custom_batching import custom_vmap
from jax.extend import core
from jax.interpreters.partial_eval import dce_jaxpr

from . import scalars
from .kernel import launch


def fused(function: Callable[[Array], Any]) -> Callable[[Array], Any]:
    """`function(row)`, whose scans become kernels under `vmap`."""

    def run(row: Array) -> Any:
        jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(row)
        # A kernel would store every output of its scan, even those that nothing reads.
        opened = jaxpr.replace(constvars=[], invars=[*jaxpr.constvars, *jaxpr.invars])
        needed, _ = dce_jaxpr(opened, [True] * len(jaxpr.outvars), instantiate=True)
        results = core.jaxpr_as_fun(_rewritten(needed))(*jaxpr.consts, row)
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
            equations.append(
                equation.replace(primitive=call.primitive, params=call.params)
            )
        else:
            settings = {name: _rewritten(x) for name, x in equation.params.items()}
            equations.append(equation.replace(params=settings))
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
            results = launch(scan, size, batched, operands)
        except scalars.Unsupported:
            axes = [0 if own else None for own in batched]
            results = jax.vmap(plain, axes, axis_size=size)(*operands)
        return results, [True] * len(results)

    return loop
