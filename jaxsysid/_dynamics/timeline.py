"""The intervals that a solve crosses: between samples, and cut at any events."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer

from .._records import hold
from .._records.record import Record
from .control import Horizon
from .events import Event, as_times
from .state import PyTree
from .sweep import scan, sweep

# A lead from `t0` to the first sample is cut into intervals like the record's own.
_MOST_LEAD_INTERVALS = 10**6
# Or into this many, where its length depends on a parameter.
_TRACED_LEAD_INTERVALS = 64


class Interval(NamedTuple):
    """One interval, or with a leading axis all of them.

    Attributes:
        start: Its time.
        width: Its duration.
        polynomial: The input over it, in the fraction that has passed.
        event: Which event's map acts at its start, from 1; zero for none.
    """

    start: Array
    width: Array
    polynomial: tuple[Array, ...] | None
    event: Array | None = None

    def time(self, fraction: Any) -> Array:
        """Just inside the ends, so that a switch at either belongs to the neighbour."""
        margin = jnp.minimum(rounding(self.start, self.width), self.width / 2)
        return self.start + margin + fraction * (self.width - 2 * margin)


def rounding(time: Any, width: Any) -> Any:
    """Times this close are the same, as a `Record` also has it."""
    return 1e-9 * width + 8 * np.finfo(float).eps * abs(time)


def knots(record: Record, t0: Any) -> Array:
    """The start, the samples, and the end of a period."""
    t = jnp.asarray(record.t)
    if record.periodic:
        return jnp.append(t, t[-1] + record.steps[-1])
    return t if t0 is None else jnp.append(jnp.minimum(t0, t[0]), t)


def as_start(t0: Any, record: Record) -> Any:
    """`t0` as a scalar, or `None` if it is the first sample's time."""
    if t0 is None:
        return None
    times = as_times("t0", t0)
    if len(times) != 1 or record.periodic:
        raise ValueError("t0 is one time, and only of a record that is not periodic.")
    if isinstance(times, Tracer) or isinstance(record.t, Tracer):
        return times[0]
    lead = record.t[0] - times[0]
    if abs(lead) <= rounding(times[0], record.steps[0]):
        return None
    if lead < 0:
        raise ValueError(
            f"t0 = {t0} is after the first sample, at {record.t[0]}, and a solve runs "
            "only forwards. Take the record from t0 on."
        )
    return times[0]


class Timeline:
    """A record's intervals, from `t0` if that is given.

    With events there are more intervals than samples, and some have no width.
    """

    def __init__(self, record: Record, events: Sequence[Event] = (), t0: Any = None):
        self.events = [event for event in events if len(event.times)]
        self.events += [] if t0 is None else [Event(_lead(record, t0))]
        self.intervals, self._rows = _between_samples(record), None
        if self.events:
            self.intervals, self._rows = _cut(self.intervals, record, self.events, t0)

    def spread(self, values: Array, blank: Any) -> Array:
        """One value for each sample, as one for each interval."""
        if self._rows is None:
            return values
        shape = len(self.intervals.start), *values.shape[1:]
        return jnp.full(shape, blank, values.dtype).at[self._rows].set(values)

    def crossing(
        self,
        cross: Callable[..., PyTree],
        jump: Callable[[Any, PyTree], PyTree] | None = None,
    ) -> Callable[..., PyTree]:
        """`cross(state, interval, active)`, after `jump(map, state)` at any event."""
        if self._rows is None:
            return cross
        maps = [event.jump for event in self.events if event.jump]

        def advance(state: PyTree, interval: Interval, active: Any = None) -> PyTree:
            if maps and jump and interval.event is not None:
                branches = [partial(jump, f) for f in maps]
                state = lax.switch(interval.event, [lambda x: x, *branches], state)
            return lax.cond(
                interval.width > 0,
                lambda x: cross(x, interval, active),
                lambda x: x,
                state,
            )

        return advance

    def lead_in(
        self, advance: Callable[..., PyTree], state: PyTree, count: Any
    ) -> PyTree:
        """The state after `count` passes over a periodic record."""

        def period(_: Any, state: PyTree) -> PyTree:
            return scan(lambda x, row: (advance(x, row), None), state, self.intervals)[0]

        return lax.fori_loop(0, count, period, state)

    def sweep(
        self,
        advance: Callable[..., PyTree],
        observe: Callable[[PyTree, PyTree], PyTree],
        state: PyTree,
        rows: PyTree,
        horizon: Horizon | None,
    ) -> PyTree:
        """As `sweep`, over `rows` for each interval, with a result for each sample."""
        if self._rows is None:
            return sweep(advance, observe, state, rows, horizon)
        if horizon and horizon.stand_in:
            rows = jax.tree.map(lambda x: x[self._rows], rows)
            return sweep(advance, observe, state, rows, horizon)
        count = len(self._rows)
        extra = len(self.intervals.start) - count
        longer = horizon and Horizon(horizon.samples + extra, horizon.bound + extra)
        seen = sweep(advance, observe, state, rows, longer)
        return jax.tree.map(lambda x: x[self._rows], seen)


def _between_samples(record: Record) -> Interval:
    polynomial = None
    if record.u is not None:
        polynomial = hold.interval_polynomials(
            record.u, record.steps, record.hold, record.periodic
        )
    return jax.tree.map(jnp.asarray, Interval(record.t, record.steps, polynomial))


def _lead(record: Record, t0: Any) -> Any:
    """Times from `t0` up to the first sample."""
    count = _TRACED_LEAD_INTERVALS
    if not (isinstance(t0, Tracer) or isinstance(record.t, Tracer)):
        count = math.ceil((record.t[0] - t0) / np.median(record.steps))
    if count > _MOST_LEAD_INTERVALS:
        raise ValueError(
            f"t0 = {t0} lies {count:,} time steps before the first sample, and a solve "
            f"starts at most {_MOST_LEAD_INTERVALS:,} before it."
        )
    return t0 + (record.t[0] - t0) * np.arange(count) / count


def _cut(
    samples: Interval, record: Record, events: Sequence[Event], t0: Any
) -> tuple[Interval, Array]:
    """The intervals with the events among them, and the row of each sample."""
    t, numbers = samples.start, np.cumsum([bool(event.jump) for event in events])
    first, last = t[0] if t0 is None else t0, knots(record, t0)[-1]
    times = jnp.concatenate([event.times for event in events])
    maps = np.repeat(
        numbers * [bool(event.jump) for event in events], [len(x.times) for x in events]
    )
    # An event at a sample comes first, so the sample shows the state after it.
    slack = rounding(times, samples.width.min())
    inside = (times + slack >= first) & (not record.periodic or times + slack < last)
    order = jnp.argsort(jnp.concatenate([times - slack, t]), stable=True)
    is_sample = order >= len(times)
    starts = jnp.concatenate([times, t])[order]
    starts = jnp.where(starts < first, first, jnp.where(starts > last, last, starts))
    widths = jnp.diff(starts, append=last[None])
    widths = jnp.where(widths > 0, widths, 0)

    # Before the first sample, the input holds its first value.
    source = jnp.cumsum(is_sample) - 1
    scale = (source >= 0) / samples.width[source.clip(0)]
    polynomial = samples.polynomial and _restrict(
        [coefficient[source.clip(0)] for coefficient in samples.polynomial],
        (starts - t[source.clip(0)]) * scale,
        widths * scale,
    )
    event = jnp.append(jnp.where(inside, maps, 0), jnp.zeros(len(t), int))[order]
    (rows,) = jnp.nonzero(is_sample, size=len(t))
    return Interval(starts, widths, polynomial, event), rows


def _restrict(polynomial: list[Array], start: Array, share: Array) -> tuple[Array, ...]:
    """The coefficients of `p(start + share * s)` in `s`, by Taylor's shift."""
    start, share = (
        x.reshape(-1, *[1] * (polynomial[0].ndim - 1)) for x in (start, share)
    )
    for lowest in range(len(polynomial) - 1):
        for power in range(len(polynomial) - 2, lowest - 1, -1):
            polynomial[power] = polynomial[power] + start * polynomial[power + 1]
    return tuple(x * share**power for power, x in enumerate(polynomial))
