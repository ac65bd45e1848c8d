"""Trace a function afresh, yet reuse the compiled code of any earlier twin.

`jax.jit` knows a function by its identity. For a user's program that is wrong both
ways: a model that closes over new data compiles again, and one whose global constant
was edited in a notebook silently keeps the old value. So a program is traced on every
fit, its data and constants become arguments, and it is known by its operations.
"""

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax.core import Tracer
from jax.extend import core

from .._runtime import hardware
from .._runtime.compilation import KERNELS_IN_MEMORY

# Made anew on each trace, so they are known by what they compute.
_DERIVATIVE_RULES = {"jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd", "out_trees"}
# These come from formulas, not from data, and the compiler does much with them.
_STRUCTURAL = {0.0, 0.5, 1.0, 2.0, np.inf}


@dataclass(frozen=True, eq=False)
class _Graph:
    jaxpr: core.Jaxpr
    outputs: Any


@dataclass(frozen=True)
class _Keyed:
    key: Hashable
    graph: _Graph = field(compare=False)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Staged:
    """A traced function, as a pytree whose leaves are the constants that it uses."""

    constants: tuple[Any, ...]
    graph: _Graph = field(metadata={"static": True})

    def __call__(self, *args: Any) -> Any:
        run = core.jaxpr_as_fun(self.graph.jaxpr)
        results = run(*self.constants, *jax.tree.leaves(args))
        return jax.tree.unflatten(self.graph.outputs, results)

    @property
    def shapes(self) -> Any:
        """The result, with only a shape and a type for each array."""
        return jax.tree.unflatten(self.graph.outputs, self.graph.jaxpr.out_avals)

    def without_gaps(self) -> "Staged":
        """The same function with every NaN in its data replaced by a valid value."""
        filled = tuple(map(_fill, self.constants))
        same = all(map(operator.is_, filled, self.constants))
        return self if same else replace(self, constants=filled)


def call_staged(function: Staged, setting: Any, row: Any) -> Any:
    """`function(row, setting)`, with the arguments in the order that `Rows` passes."""
    return function(row, setting)


def stage(function: Callable[..., Any], *examples: Any) -> Staged:
    """Trace `function` for arguments shaped like `examples`."""
    # The lambda is new each time, which keeps JAX from serving an earlier trace.
    trace = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)
    with hardware.on_host():
        jaxpr, shapes = trace(*examples)
    variables, constants, equations = list(jaxpr.constvars), list(jaxpr.consts), []

    def lift(atom: Any) -> Any:
        if not isinstance(atom, core.Literal) or np.result_type(atom.val).kind != "f":
            return atom
        if abs(float(atom.val)) in _STRUCTURAL:
            return atom
        variables.append(core.Var(atom.aval))
        constants.append(atom.val)
        return variables[-1]

    for equation in jaxpr.eqns:
        # A literal exponent stays, so that the compiler can turn it into products.
        if equation.primitive.name != "pow":
            equation = equation.replace(invars=[lift(v) for v in equation.invars])
        equations.append(equation)
    outputs = [lift(atom) for atom in jaxpr.outvars]
    lifted = jaxpr.replace(
        constvars=[], invars=[*variables, *jaxpr.invars], eqns=equations, outvars=outputs
    )
    graph = _Graph(lifted, jax.tree.structure(shapes))
    known = _first_twin(_Keyed((_describe(lifted), graph.outputs), graph))
    return Staged(tuple(map(_snapshot, constants)), known)


@lru_cache(KERNELS_IN_MEMORY)
def _first_twin(keyed: _Keyed) -> _Graph:
    return keyed.graph


def _describe(item: Any, rules: bool = True) -> Hashable:
    """A value that is equal for two jaxprs only when they compute the same thing.

    With `rules`, that goes for their first derivatives too.
    """
    if isinstance(item, core.Jaxpr):
        return _describe_jaxpr(item, rules)
    if isinstance(item, tuple | list):
        return tuple(_describe(part, rules) for part in item)
    if isinstance(item, Tracer):
        # Implicit solvers leave these in their parameters; such a program has no twin.
        return object()
    if isinstance(item, np.ndarray | jax.Array):
        array = np.asarray(item)
        return array.shape, array.dtype, array.tobytes()
    return item if isinstance(item, Hashable) else object()


def _describe_jaxpr(jaxpr: core.Jaxpr, rules: bool) -> Hashable:
    numbers: dict[core.Var, int] = {}

    def name(atom: Any) -> Hashable:
        if isinstance(atom, core.Literal):
            return _describe(np.asarray(atom.val))
        return numbers.setdefault(atom, len(numbers))

    inputs = tuple((name(v), v.aval) for v in (*jaxpr.constvars, *jaxpr.invars))
    equations = tuple(
        (
            equation.primitive,
            tuple(map(name, (*equation.invars, *equation.outvars))),
            tuple(
                (key, _describe(value, rules))
                for key, value in equation.params.items()
                if key not in _DERIVATIVE_RULES
            ),
            rules and _describe_rule(equation),
        )
        for equation in jaxpr.eqns
    )
    return inputs, _describe(jaxpr.consts), equations, tuple(map(name, jaxpr.outvars))


def _describe_rule(equation: core.JaxprEqn) -> Hashable:
    if _DERIVATIVE_RULES.isdisjoint(equation.params):
        return None
    inputs = [atom.aval for atom in equation.invars]
    settings = equation.params
    closed_over = settings["num_consts"]

    def derivative(*operands: Any) -> Any:
        def call(*varied: Any) -> Any:
            bound = equation.primitive.get_bind_params(settings)
            return equation.primitive.bind(*operands[:closed_over], *varied, **bound)

        results, pull_back = jax.vjp(call, *operands[closed_over:])
        return pull_back(results)

    try:
        if "jvp_jaxpr_fun" in settings:
            zeros = [False] * (len(inputs) - closed_over)
            return _describe(settings["jvp_jaxpr_fun"].call_wrapped(*zeros), False)
        return _describe(jax.make_jaxpr(derivative)(*inputs), False)
    except Exception:
        # A rule that cannot be traced by itself is never taken for another's twin.
        return object()


def _snapshot(constant: Any) -> Any:
    """A copy on the host, wherever the user keeps it. NumPy has no type for a key."""
    if isinstance(constant, jax.Array) and not isinstance(constant.dtype, np.dtype):
        return constant
    # In XLA's own memory, which every device of the host shares and need not copy.
    with hardware.on_host():
        return np.asarray(jax.device_put(np.array(constant)))


def _fill(constant: Any) -> Any:
    if not (
        jax.numpy.issubdtype(constant.dtype, np.floating) and np.isnan(constant).any()
    ):
        return constant
    values = np.array(constant)
    gaps = np.isnan(values)
    values[gaps] = 1.0 if gaps.all() else values[~gaps][0]
    return values
