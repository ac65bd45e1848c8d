"""A grid from a file's times, even where they were only rounded, or from a step."""

from collections.abc import Sequence

import numpy as np

from ..channel import CLOCK_UNIT, Channel
from ..units import seconds_in
from .doubts import EPOCH, seconds_per_unit
from .grid import Grid, Signal, Timing
from .repeats import without_repeats
from .sampling import JITTER, even_step


def counted_grid(
    counter: Channel | None,
    channel: Channel,
    rows: range,
    step: float,
    signals: list[Signal],
    origin: int | None,
) -> Grid:
    """Rows that are `step` apart. A `counter` shows whether any are missing."""
    source = (counter or channel).stretch(rows)
    if counter and (jumps := np.diff(source.values) != 1).any():
        row = int(jumps.argmax()) + 1
        before, after = source.values[row - 1 : row + 1]
        raise ValueError(
            f"{counter} jumps from {before:.0f} to {after:.0f} at {source.place(row)}, "
            "so rows are missing or out of order. Keep those before with "
            f"rows=slice({rows.start}, {rows[row]}), or pass time=False to ignore the "
            "numbering."
        )
    times = step * np.arange(rows.start, rows.stop)
    return Grid(times, step, signals, source, origin, "step")


def timed_grid(
    source: Channel,
    own_axis: bool,
    signals: list[Signal],
    stated: Sequence[float],
    timing: Timing,
) -> Grid:
    """The times that `source` has as its values, or as its own axis."""
    times, dt = _seconds(source, own_axis, timing), timing.dt
    step = even_step(times, dt) if dt else _step_of(times, stated)
    if (step is None or timing.repeats) and (np.diff(times) <= 0).any():
        times, signals, source = without_repeats(times, signals, source, timing.repeats)
        step = even_step(times, dt)
    if dt is not None:
        _check_dt(times, step, dt, source)
        step = dt
    start, origin = times[0], source.origin
    if start > EPOCH:
        start, origin = 0.0, round(1e9 * start)
    if step is None:
        times = times + (start - times[0])
    else:
        times = start + step * np.arange(len(times))
    return Grid(times, step, signals, source, origin, "axis" if own_axis else "column")


def _seconds(source: Channel, own_axis: bool, timing: Timing) -> np.ndarray:
    values = source.times if own_axis and source.times is not None else source.values
    if (unknown := ~np.isfinite(values)).any():
        row = int(unknown.argmax())
        raise ValueError(
            f"The time {source} is missing at {source.place(row)} ({unknown.sum()} in "
            "all). Keep a stretch without a gap with rows=, or pass time=False and dt=."
        )
    given = timing.unit and source.unit != CLOCK_UNIT and seconds_in(timing.unit)
    return values * (given or seconds_per_unit(source, own_axis))


def _step_of(times: np.ndarray, stated: Sequence[float]) -> float | None:
    """A stated step settles times that were rounded too coarsely to show their own."""
    found = even_step(times)
    for step in stated:
        close = found is None or abs(found / step - 1) <= JITTER
        # A header may round its step too, and then the times drift away from it.
        if close and even_step(times, step) == step:
            return step
    return found


def _check_dt(times: np.ndarray, step: float | None, dt: float, source: Channel) -> None:
    # Within half a step of its place, a late timestamp hides no lost row.
    drift = np.ptp(times - dt * np.arange(len(times)))
    if drift >= dt / 2 and not (step and abs(step / dt - 1) <= JITTER):
        steps = np.diff(times)
        row = int(np.abs(steps - dt).argmax()) + 1
        raise ValueError(
            f"dt={dt:g}, but the time of {source} steps by {steps[row - 1]:g} s at "
            f"{source.place(row)}. Leave dt out, or pass time=False to ignore the "
            "file's times."
        )
