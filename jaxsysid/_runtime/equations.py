"""What the package's interpreters of traced functions share."""

from collections.abc import Iterable
from typing import Any

from jax.extend import core

# Primitives that only call the one traced function among their parameters.
CALLS = {"jit", "closed_call", "remat2", "custom_jvp_call", "custom_vjp_call"}


def bind(equation: core.JaxprEqn, operands: Iterable[Any], **changes: Any) -> list[Any]:
    """The equation's results for these operands, with any of its parameters changed."""
    primitive = equation.primitive
    settings = primitive.get_bind_params(equation.params) | changes
    results = primitive.bind(*operands, **settings)
    return results if primitive.multiple_results else [results]
