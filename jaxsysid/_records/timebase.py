"""Where a channel's times come from: a time column, its own axis, or a stored step."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .channel import Channel, listing
from .sampling import JITTER, even_step, first_lost_row
from .time_channels import (
    EPOCH,
    counts_rows,
    is_counter,
    is_time,
    leads_matrix,
    seconds_per_unit,
    stored_step,
)


@dataclass(frozen=True)
class _Axis:
    times: np.ndarray
    step: float | None
    source: Channel


def sample_times(
    channels: Sequence[Channel],
    chosen: Sequence[Channel],
    clocks: Sequence[Channel] | None,
    dt: float | None,
    has_input: bool,
) -> tuple[np.ndarray | None, float | None]:
    """The `t` and `dt` of a record of the `chosen` channels, which are equally long.

    `clocks` are the time channels that the user named; `None` ignores the files' times.
    """
    axes: dict[Channel, _Axis] = {}
    for channel in chosen:
        near = _neighbours(channel, [c for c in channels if c not in chosen])
        source = None if clocks is None else _source(channel, near, clocks)
        if source is None and channel.blank_line:
            raise ValueError(
                f"Line {channel.blank_line} of {channel.file} is blank, and no time "
                "column says whether a sample is missing there. Delete the line, or "
                "write NaN in it."
            )
        if source is None or source not in axes:
            axis = _axis(source, channel, near, dt)
            axes |= {source or channel: axis} if axis else {}
    if not axes:
        raise ValueError(
            f"{chosen[0].file} gives no time step. Pass dt= in seconds, or name the "
            f"time channel with time=. {listing(channels)}"
        )
    # Times that a file states come before a grid made from the step alone.
    first, *others = sorted(axes.values(), key=lambda a: not _states_times(a, chosen))
    for other in others:
        _check_same(first, other, aligned=_states_times(other, chosen))
    if has_input and not first.step and (row := first_lost_row(first.times)):
        warnings.warn(
            f"Rows seem to be missing before {first.source.place(row)} of "
            f"{first.source.file}: the time jumps from {first.times[row - 1]:g} to "
            f"{first.times[row]:g} s. The times are kept, but the input is unknown in "
            f"the gap. record[:{row}] is the stretch before it.",
            stacklevel=3,
        )
    return first.times, first.step


def _states_times(axis: _Axis, chosen: Sequence[Channel]) -> bool:
    return axis.source not in chosen or axis.source.times is not None


def _neighbours(channel: Channel, others: Sequence[Channel]) -> list[Channel]:
    """The channels in the same group or one around it, the closest first."""
    path = channel.name + "/"
    near = [c for c in others if c.file == channel.file and path.startswith(c.group)]
    return sorted(near, key=lambda c: -len(c.group))


def _source(
    channel: Channel, near: Sequence[Channel], clocks: Sequence[Channel]
) -> Channel | None:
    """The channel that holds this one's times or row numbers."""
    for clock in clocks:
        if clock.file == channel.file:
            return clock
    if channel.times is not None:
        return channel
    columns = [c for c in near if len(c) == len(channel)]
    named = [c for c in columns if is_time(c)]
    closest = [c for c in named if c.group == named[0].group]
    best = [c for c in closest if c.unit != "clock"] or closest
    best = [c for c in best if not c.problem] or best
    if any(not np.array_equal(c.values, best[0].values) for c in best[1:]):
        names = " or ".join(repr(c.name) for c in best)
        raise ValueError(f"The time in {channel.file} may be {names}. Choose with time=.")
    leading = [c for c in columns if c.matrix in ("", channel.matrix) and leads_matrix(c)]
    # Unnamed whole numbers could be ticks of any length.
    unnamed = [c for c in leading if counts_rows(c) or (c.values % 1).any()]
    return next(iter(best or unnamed or clocks or filter(is_counter, columns)), None)


def _axis(
    source: Channel | None, channel: Channel, near: Sequence[Channel], dt: float | None
) -> _Axis | None:
    if source is None:
        step = dt or stored_step(near)
        return _Axis(step * np.arange(len(channel)), step, channel) if step else None
    if source is channel and channel.times is not None:
        return _evened(channel.times, source, dt)
    values = source.checked("time")
    if counts_rows(source):
        if step := dt or stored_step(near):
            _check_counts_on(source)
            return _Axis((values - values[0]) * step, step, source)
        if not is_time(source):
            return None
    return _evened(values * seconds_per_unit(source), source, dt)


def _check_counts_on(counter: Channel) -> None:
    if (jumps := np.diff(counter.values) != 1).any():
        row = int(jumps.argmax()) + 1
        before, after = counter.values[row - 1 : row + 1]
        raise ValueError(
            f"{counter} jumps from {before:.0f} to {after:.0f} at {counter.place(row)}, "
            "so rows are missing or out of order. Keep a stretch without a jump, or pass "
            "time=False to ignore the numbering."
        )


def _evened(times: np.ndarray, source: Channel, dt: float | None) -> _Axis:
    start = 0.0 if times[0] > EPOCH else times[0]
    step, steps = even_step(times, dt), np.diff(times)
    if step is None and (steps <= 0).any():
        row = int((steps <= 0).argmax()) + 1
        raise ValueError(
            f"The time of {source} must increase, but {source.place(row)} has "
            f"{times[row]:.15g} s after {times[row - 1]:.15g} s. Remove repeated or "
            "unordered rows; if the times were only rounded, pass the step as dt=."
        )
    if dt is not None:
        # Within half a step of its place, a late timestamp hides no lost row.
        drift = np.ptp(times - dt * np.arange(len(times)))
        if drift >= dt / 2 and not (step and abs(step / dt - 1) <= JITTER):
            row = int(np.abs(steps - dt).argmax()) + 1
            raise ValueError(
                f"dt={dt:g}, but the time of {source} steps by {steps[row - 1]:g} s at "
                f"{source.place(row)}. Leave dt out, or pass time=False to ignore the "
                "file's times."
            )
        step = dt
    if step is None:
        return _Axis(times + (start - times[0]), None, source)
    return _Axis(start + step * np.arange(len(times)), step, source)


def _check_same(first: _Axis, other: _Axis, aligned: bool) -> None:
    apart = first.times - other.times
    apart = np.abs(apart if aligned else apart - apart[0])
    if apart.max() > 0.1 * np.diff(first.times).min():
        row = int(apart.argmax())
        raise ValueError(
            f"{first.source} and {other.source} are not sampled together: sample {row} "
            f"is at {first.times[row]:g} s and at {other.times[row]:g} s. Resample one, "
            "or pass time=False and dt= if they do belong together."
        )
