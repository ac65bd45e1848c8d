"""What a field computes from the time alone, and where that makes it switch."""

import math
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.extend import core

from .._runtime.equations import CALLS, bind


class Kind(Enum):
    """How the field responds to a signal."""

    SIGN = auto()  # It jumps or kinks where the signal passes zero.
    FLOOR = auto()  # Likewise at every whole number.
    EDGE = auto()  # It turns smoothly, as tanh does, around the zero of a line.
    BELL = auto()  # It follows the exponential of a parabola.


class Signal(NamedTuple):
    """A function of time at one instant. `degree` is infinite unless it is polynomial."""

    value: Array
    kind: Kind
    degree: float


class _Value(NamedTuple):
    value: Any
    degree: float


_LINEAR = {
    *("add", "sub", "neg", "copy", "convert_element_type", "broadcast_in_dim"),
    *("reshape", "squeeze", "slice", "concatenate", "stack", "unstack", "reduce_sum"),
}
_COMPARISONS = {"lt", "le", "gt", "ge", "max", "min"}


def signals(field: core.Jaxpr, constants: Sequence[Any], t: Any) -> list[Signal]:
    """Run as much of `field(t, ...)` as needs none of its other arguments."""
    found: list[Signal] = []
    unknown = [None] * (len(field.invars) - 1)
    _run(field, constants, [_Value(t, 1), *unknown], found)
    return found


def _run(
    jaxpr: core.Jaxpr,
    constants: Sequence[Any],
    inputs: Sequence[_Value | None],
    found: list[Signal],
) -> list[_Value | None]:
    known = dict(zip(jaxpr.invars, inputs, strict=True))
    known |= {v: _Value(x, 0) for v, x in zip(jaxpr.constvars, constants, strict=True)}

    def read(atom: Any) -> _Value | None:
        return _Value(atom.val, 0) if isinstance(atom, core.Literal) else known.get(atom)

    for equation in jaxpr.eqns:
        given = list(map(read, equation.invars))
        operands = [x for x in given if x is not None]
        if equation.primitive.name in CALLS:
            (inner,) = core.jaxprs_in_params(equation.params)
            results = _run(inner, inner.consts, given, found)
        elif len(operands) < len(given) or equation.effects:
            continue
        else:
            results = _apply(equation, operands)
            found += _switches(equation.primitive.name, operands, results)
        known |= zip(equation.outvars, results, strict=True)
    return list(map(read, jaxpr.outvars))


def _apply(equation: core.JaxprEqn, operands: list[_Value]) -> list[_Value]:
    primitive = equation.primitive
    results = bind(equation, (x.value for x in operands))
    degrees = [x.degree for x in operands]
    degree = math.inf
    if not any(degrees):
        degree = 0
    elif primitive.name in _LINEAR and all(map(_is_real, results)):
        degree = max(degrees)
    elif primitive.name == "mul" or (primitive.name == "div" and not degrees[1]):
        degree = sum(degrees)
    elif primitive.name == "square" or equation.params.get("y") == 2:
        degree = 2 * degrees[0]
    return [_Value(x, degree) for x in results]


def _switches(name: str, operands: list[_Value], results: list[_Value]) -> list[Signal]:
    if not any(x.degree and _is_real(x.value) for x in operands):
        return []
    first, *others = (jnp.asarray(x.value) for x in operands)
    degree = max(x.degree for x in operands)
    if name in _COMPARISONS:
        return [Signal(first - others[0], Kind.SIGN, degree)]
    if name == "clamp":
        return [Signal(others[0] - end, Kind.SIGN, degree) for end in (first, others[1])]
    if name in ("sign", "abs"):
        return [Signal(first, Kind.SIGN, degree)]
    if name in ("floor", "ceil", "round"):
        return [Signal(first + 0.5 * (name == "round"), Kind.FLOOR, degree)]
    if name == "rem":
        return [Signal(first / others[0], Kind.FLOOR, degree)]
    if name in ("tanh", "logistic", "erf", "erfc") and degree == 1:
        return [Signal(first, Kind.EDGE, degree)]
    if name == "exp" and degree == 2:
        return [Signal(first, Kind.BELL, degree)]
    # An index that is worked out from the time, as in a table of inputs.
    indices = (x.value for x in results if jnp.issubdtype(x.value.dtype, jnp.integer))
    return [Signal(index.astype(float), Kind.FLOOR, math.inf) for index in indices]


def _is_real(value: Any) -> bool:
    return jnp.issubdtype(jnp.result_type(value), jnp.floating)
