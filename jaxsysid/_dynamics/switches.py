"""The times at which a field switches by `t`, found without being told.

A pulse that lies between the stages of a step is invisible at that step, and halving the
step a few times does not show it either. So steps end wherever the field switches.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend import core

from .time_signals import Kind, Signal, signals

# Steps also end this many widths from the middle of a smooth edge or bell, out to where
# the slowest of them, the logistic, has settled to seven digits.
_MARKS = np.array([-16, -8, -4, -2, -1, 0, 1, 2, 4, 8, 16])
# A signal that is not a line is searched on a grid this fine, at the least.
_PROBES, _PROBES_PER_SAMPLE = 4096, 4
# Room for this many of its switches, or for one a sample. Later ones get no step of their
# own, and are left to the refinement in `fit`.
_ROOM = 1024
# From a cell of the grid down to rounding.
_BISECTIONS = 48


def switch_times(field: core.Jaxpr, knots: Array, margins: Array) -> list[Array]:
    """Where `field(t, ...)` switches. The times follow the parameters differentiably.

    Args:
        field: Traced, with the time as its first argument.
        knots: The times at which steps end anyway. Those that are spare equal the last.
        margins: For each interval between them, the rounding of its ends.
    """
    at, end = partial(signals, field, field.consts), knots[-1]
    found = at(jnp.zeros(()))

    def values(t: Array) -> list[Array]:
        return [signal.value for signal in at(t)]

    slopes = _derivative(values)(jnp.zeros(()))
    curvatures = _derivative(_derivative(values))(jnp.zeros(()))
    times, curved = [], False
    for signal, slope, curvature in zip(found, slopes, curvatures, strict=True):
        if signal.kind is Kind.BELL:
            width = lax.rsqrt(jnp.where(curvature < 0, -curvature, 1.0))[..., None]
            times.append(_root(slope, curvature, end)[..., None] + _MARKS * width)
        elif signal.kind is Kind.EDGE:
            times.append(_root(signal.value[..., None] - _MARKS, slope[..., None], end))
        elif signal.kind is Kind.SIGN and signal.degree == 1:
            times.append(_root(signal.value, slope, end))
        else:
            curved = True
    if curved:
        times.append(_search(field, knots, margins))
    return [x.ravel() for x in times]


def _derivative(function: Callable[[Array], Any]) -> Callable[[Array], Any]:
    return lambda t: jax.jvp(function, (t,), (jnp.ones_like(t),))[1]


def _root(value: Array, slope: Array, otherwise: Any) -> Array:
    """Where a line through `value` at zero reaches zero."""
    rising = jnp.isfinite(slope) & (slope != 0) & jnp.isfinite(value)
    ratio = jnp.where(rising, value, 0) / jnp.where(rising, slope, 1)
    return jnp.where(rising, -ratio, otherwise)


def _sharp(found: Sequence[Signal]) -> list[Signal]:
    return [signal for signal in found if signal.kind in (Kind.SIGN, Kind.FLOOR)]


def _search(field: core.Jaxpr, knots: Array, margins: Array) -> Array:
    """Bisect for the first change of any signal's branch, and go on from there.

    That also finds both ends of `abs(t - c) < w` in one cell, as `t - c` changes sign.
    """
    fixed, knots, margins = lax.stop_gradient((list(field.consts), knots, margins))

    def branches(t: Array) -> Array:
        taken = [
            jnp.floor(value) if kind is Kind.FLOOR else value > 0
            for value, kind, _ in _sharp(signals(field, fixed, t))
        ]
        return jnp.nan_to_num(jnp.concatenate([x.ravel().astype(float) for x in taken]))

    count, room = len(margins), max(_ROOM, len(margins))
    shares = jnp.linspace(0, 1, 1 + max(_PROBES_PER_SAMPLE, _PROBES // count))
    grid = (knots[:-1] + margins)[:, None] + jnp.outer(
        jnp.diff(knots) - 2 * margins, shares
    )
    taken = jax.vmap(jax.vmap(branches))(grid)
    changes = (taken[:, 1:] != taken[:, :-1]).any(-1).ravel()
    (cells,) = jnp.nonzero(changes, size=room + 1)
    lows, highs = grid[:, :-1].ravel()[cells], grid[:, 1:].ravel()[cells]
    flagged = changes.sum()

    def next_switch(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        cell, start, filled, times, causes = carry
        before = branches(start)

        def halve(_: Any, ends: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = (ends[0] + ends[1]) / 2
            same = (branches(middle) == before).all()
            return jnp.where(same, middle, ends[0]), jnp.where(same, ends[1], middle)

        _, time = lax.fori_loop(0, _BISECTIONS, halve, (start, highs[cell]))
        # Signals that switch together may do so a rounding apart.
        past = jnp.minimum(time + margins[cells[cell] // (len(shares) - 1)], highs[cell])
        after = branches(past)
        done = (after == branches(highs[cell])).all()
        causes = causes.at[filled].set(jnp.argmax(after != before))
        start = jnp.where(done, lows[cell + 1], past)
        return cell + done, start, filled + 1, times.at[filled].set(time), causes

    empty = jnp.full(room, knots[-1]), jnp.zeros(room, int)
    _, _, filled, times, causes = lax.while_loop(
        lambda carry: (carry[0] < flagged) & (carry[2] < room),
        next_switch,
        (jnp.zeros((), int), lows[0], jnp.zeros((), int), *empty),
    )

    def shift(time: Array, cause: Array) -> Array:
        """Zero, but with the derivative of the root, by the implicit function theorem."""

        def value(t: Array) -> Array:
            found = _sharp(signals(field, field.consts, t))
            return jnp.concatenate([x.value.ravel() for x in found])[cause]

        level, slope = value(time), lax.stop_gradient(_derivative(value)(time))
        return _root(level - lax.stop_gradient(level), slope, 0.0)

    return times + jnp.where(jnp.arange(room) < filled, jax.vmap(shift)(times, causes), 0)
