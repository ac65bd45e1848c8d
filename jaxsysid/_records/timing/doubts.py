"""Times that cannot be taken at their word: unknown units, and conflicting sources."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from ..channel import CLOCK_UNIT, Channel
from ..units import seconds_in
from .grid import Grid
from .time_channels import has_time_unit, is_time, is_whole, unit_in_name

# Seconds since 1970 passed this in 2001, and no test runs for so long.
EPOCH = 1e9
# No rig samples faster or slower than this, in seconds.
_SHORTEST, _LONGEST = 1e-12, 1e6
# A slow logger is set to whole hours, or to minutes that divide one. Other steps this
# long are the ticks of a fast one.
_SLOW, _HOUR = 500, 3600
# Whole numbers that start this high have been counted since a device was switched on.
_UPTIME = 1e4
# Today's dates in a spreadsheet's days, and in MATLAB's.
_SPREADSHEET_DAYS, _MATLAB_DAYS = (3e4, 6e4), (7.2e5, 7.6e5)
# How far two sources may differ. A nominal rate is a few per cent off the true one, and
# it says little about uneven times or a wall clock.
_NOMINAL, _LOOSE = 1.05, 2.0

_ASK_UNIT = "Pass its unit, such as time_unit='ms' or time_unit='s'."


def seconds_per_unit(source: Channel, own_axis: bool) -> float:
    unit = source.time_unit if own_axis else source.unit
    if unit == CLOCK_UNIT:
        return 1.0
    if unit:
        if size := seconds_in(unit):
            return size
        verb = "runs over" if own_axis else "is in"
        raise ValueError(
            f"{source} {verb} {unit!r}, which is not a unit of time. Name another "
            "channel with time=, give the unit as time_unit=, or pass time=False and dt=."
        )
    since_1970 = (s for s in (1e-3, 1e-6, 1e-9) if _is_recent(source.values[0] * s))
    return unit_in_name(source) or next(since_1970, 1.0)


def check_plausible(grid: Grid) -> None:
    """Stop at a step that no rig has, or at bare numbers that look unlike seconds."""
    source = grid.source
    bare = grid.kind == "column" and not (source.unit or unit_in_name(source))
    slow_unit = grid.kind == "column" and (
        source.unit == CLOCK_UNIT
        or (seconds_in(source.unit) or unit_in_name(source) or 1) > 1
    )
    step, first = grid.usual_step, source.values[0]
    ticks = bare and step >= _SLOW and round(step) % _HOUR and _HOUR % round(step)
    if ticks or not (slow_unit or _SHORTEST <= step <= _LONGEST):
        fix = "Pass time=False and dt=." if grid.kind == "step" else _ASK_UNIT
        raise ValueError(
            f"The time of {source} steps by {step:g} s, which is hard to believe. {fix}"
        )
    if not bare or any(_is_recent(first * size) for size in (1, 1e-3, 1e-6, 1e-9)):
        return
    dated = re.search("date|stamp", source.leaf.lower())
    low, high = _SPREADSHEET_DAYS if dated and first < _MATLAB_DAYS[0] else _MATLAB_DAYS
    if (first >= _UPTIME or (dated and step > 1)) and is_whole(source.values):
        other = "a device's ticks"
    elif low < first < high:
        other = "a spreadsheet's days"
    else:
        return
    raise ValueError(
        f"{source} starts at {first:.15g}, which may be seconds or {other}. {_ASK_UNIT}"
    )


def check_against_steps(grid: Grid, steps: Mapping[Channel, float]) -> None:
    """Stop if none of the stated steps is that of the times."""
    allowed = _NOMINAL if grid.step else _LOOSE
    if steps and not any(_agree(grid.usual_step, s, allowed) for s in steps.values()):
        constant, step = next(iter(steps.items()))
        _conflict(grid, repr(constant.name), step, grid.source)


def check_against_clocks(grid: Grid, near: Sequence[Channel], length: int) -> None:
    """Stop if another channel that tells the time runs at another pace."""
    if grid.kind == "axis" and not grid.step:
        return
    span = grid.times[-1] - grid.times[0]
    for other in near:
        is_clock = other.unit == CLOCK_UNIT
        if len(other) != length or other.problem or other is grid.source:
            continue
        if not (is_clock or (grid.kind == "axis" and is_time(other))):
            continue
        start = grid.source.skipped
        values = other.values[start : start + len(grid.source)]
        # A clock that has ticked only once or twice says nothing about the pace.
        if np.count_nonzero(np.diff(values) > 0) < 3 or not values[-1] > values[0]:
            continue
        if has_time_unit(other) or not other.unit:
            elapsed = (values[-1] - values[0]) * seconds_per_unit(other, False)
            if not _agree(span, elapsed, _LOOSE if is_clock else _NOMINAL):
                step = elapsed / (len(values) - 1)
                _conflict(grid, repr(other.name), step, other)


def _conflict(grid: Grid, rival: str, step: float, column: Channel) -> None:
    raise ValueError(
        f"The time of {grid.source} steps by {grid.usual_step:g} s, but {rival} gives "
        f"{step:g} s. Say which is right: name a time channel, as in "
        f"time={column.name!r}, with time_unit= if it is not in seconds; or pass "
        "time=False and dt=."
    )


def _agree(one: float, other: float, allowed: float) -> bool:
    return 1 / allowed <= one / other <= allowed


def _is_recent(seconds: float) -> bool:
    return EPOCH < seconds < 4 * EPOCH
