"""The operations on scalars that a kernel can do, by the names of JAX's primitives."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

# Mosaic GPU has these itself.
NATIVE = {
    *("add", "sub", "mul", "div", "neg", "abs", "max", "min", "clamp", "square"),
    *("eq", "ne", "lt", "le", "gt", "ge", "and", "or", "xor", "not", "one_minus_square"),
    *("sqrt", "rsqrt", "exp", "log", "logistic", "tanh", "sin", "cos", "atan2", "erf"),
}


def convert(x: Array, new_dtype: Any, **_: Any) -> Array:
    if x.dtype == bool:
        return lax.select(x, *(jnp.full(x.shape, n, new_dtype) for n in (1, 0)))
    return x != 0 if new_dtype.kind == "b" else x.astype(new_dtype)


def _select(which: Array, *cases: Array) -> Array:
    if which.dtype == bool:
        return lax.select_n(which, *cases)
    chosen = cases[0]
    for number, case in enumerate(cases[1:], 1):
        chosen = lax.select(which == number, case, chosen)
    return chosen


def _sign(x: Array) -> Array:
    return jnp.where(x > 0, 1, jnp.where(x < 0, -1, x))


def _floor(x: Array, **_: Any) -> Array:
    nearest = lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN)
    return jnp.where(nearest > x, nearest - 1, nearest)


def _integer_power(x: Array, y: int) -> Array:
    if y < 0:
        return 1 / _integer_power(x, -y)
    return x**y if y > 1 else x if y else jnp.ones_like(x)


def _power(x: Array, y: Array) -> Array:
    y = y.astype(x.dtype)
    size = jnp.where((y == 0) | (abs(x) == 1), 1, jnp.exp(y * jnp.log(abs(x))))
    whole, even = _floor(y) == y, _floor(y / 2) == y / 2
    return jnp.where((x < 0) & ~even, jnp.where(whole, -size, jnp.nan), size)


def _log1p(x: Array, **_: Any) -> Array:
    """The quotient undoes the rounding of the sum (Goldberg, 1991, theorem 4).

    Without `abs`, a compiler may cancel it.
    """
    total = 1 + x
    mended = jnp.log(total) * (x / (abs(total) - 1))
    return jnp.where((total == 1) | (x == jnp.inf), x, mended)


def _expm1(x: Array, **_: Any) -> Array:
    return jnp.tanh(x / 2) * (jnp.exp(x) + 1)


def _sinh(x: Array) -> Array:
    return (_expm1(x) - _expm1(-x)) / 2


# The others are put together from those.
COMPOSED: dict[str, Callable[..., Array]] = {
    "add_any": lax.add,
    "convert_element_type": convert,
    "select_n": _select,
    "is_finite": lambda x: abs(x) < jnp.inf,
    "sign": _sign,
    "floor": _floor,
    "ceil": lambda x: -_floor(-x),
    "integer_pow": _integer_power,
    "pow": _power,
    "log1p": _log1p,
    "expm1": _expm1,
    "tan": lambda x, **_: jnp.sin(x) / jnp.cos(x),
    "atan": lambda x: lax.atan2(x, jnp.ones_like(x)),
    "sinh": _sinh,
    "cosh": lambda x: (jnp.exp(x) + jnp.exp(-x)) / 2,
}
