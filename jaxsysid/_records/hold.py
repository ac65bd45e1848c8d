"""What an input does between its samples."""

from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer
from jax.typing import ArrayLike
from scipy.linalg import solve_banded

type Hold = Literal["smooth", "linear", "zero"]
HOLDS = ("smooth", "linear", "zero")

# A spline's dependence on its end conditions falls by 3.7 a sample, so after this many
# wrapped samples it is below rounding.
_WRAP = 32


def interval_polynomials(
    u: Any, steps: Any, hold: Hold, periodic: bool
) -> tuple[Any, ...]:
    """Coefficients of the input after each sample, lowest power first.

    The variable runs from 0 at a sample to 1 at the next, `steps` later. Each
    coefficient has the shape of `u`; the last interval wraps to the first sample.
    """
    xp = namespace(u, steps)
    if hold == "zero":
        return (u,)
    rise = xp.roll(u, -1, axis=0) - u
    if hold == "linear":
        return u, rise
    slopes = spline_slopes(u, steps, periodic)
    width = _as_column(steps, u)
    start, end = width * slopes, width * xp.roll(slopes, -1, axis=0)
    return u, start, 3 * rise - 2 * start - end, start + end - 2 * rise


def namespace(*arrays: Any) -> Any:
    """JAX for traced signals. NumPy for the rest, which then compile nothing."""
    return jnp if any(isinstance(x, Tracer) for x in arrays) else np


def evaluate(coefficients: tuple[Array, ...], fraction: ArrayLike) -> Array:
    """The input at `fraction` of the way through one interval."""
    value = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        value = coefficient + fraction * value
    return value


def spline_slopes(u: Any, steps: Any, periodic: bool) -> Any:
    """Slope at each sample of the cubic spline through `u` (not-a-knot or periodic).

    It is written out, not SciPy's, so that an input can be traced and differentiated.
    """
    xp = namespace(u, steps)
    u, steps = xp.asarray(u), xp.asarray(steps)
    if periodic:
        wrapped = xp.arange(-_WRAP, len(u) + _WRAP) % len(u)
        return spline_slopes(u[wrapped], steps[wrapped], False)[_WRAP:-_WRAP]
    h = steps[:-1, None]
    chords = xp.diff(u.reshape(len(u), -1), axis=0) / h
    if len(u) == 2:
        return xp.broadcast_to(chords, (2, chords.shape[1])).reshape(u.shape)
    if len(u) == 3:
        bend = (chords[1] - chords[0]) / (h[0] + h[1])
        left, right = bend * h[0], bend * h[1]
        parabola = [chords[0] - left, chords[0] + left, chords[1] + right]
        return xp.stack(parabola).reshape(u.shape)

    def knot_free_end(outer: int, inner: int) -> Array:
        span = h[outer] + h[inner]
        near = (h[outer] + 2 * span) * h[inner] * chords[outer]
        return (near + h[outer] ** 2 * chords[inner]) / span

    inside = 3 * (h[1:] * chords[:-1] + h[:-1] * chords[1:])
    right_side = xp.vstack([knot_free_end(0, 1), inside, knot_free_end(-1, -2)])
    w = steps[:-1]
    below = xp.hstack([0.0, w[1:], w[-1] + w[-2]])
    diagonal = xp.hstack([w[1], 2 * (w[:-1] + w[1:]), w[-2]])
    above = xp.hstack([w[0] + w[1], w[:-1], 0.0])
    if xp is jnp:
        slopes = lax.linalg.tridiagonal_solve(below, diagonal, above, right_side)
    else:
        bands = [np.roll(above, 1), diagonal, np.roll(below, -1)]
        slopes = solve_banded((1, 1), bands, right_side)
    return slopes.reshape(u.shape)


def _as_column(values: Array, like: Array) -> Array:
    return values.reshape((-1,) + (1,) * (like.ndim - 1))
