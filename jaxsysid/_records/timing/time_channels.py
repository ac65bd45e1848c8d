"""Recognising time channels and row numbers by name, unit and values."""

import re

import numpy as np

from ..channel import CLOCK_UNIT, Channel
from ..units import TIME_UNITS, seconds_in

_TIME_NAME = re.compile(
    r"(?:elapsed|rel|relative|date|sample|unix)?"
    r"(?:t|tout|times?|zeit|temps|tempo|tiempo|elapsed|epoch)"
    r"(?:stamps?|domain|vec|vector|axis|elapsed)?"
    rf"(?P<unit>{'|'.join(TIME_UNITS)}|)"
)
_TIME_WORD = re.compile(r"(up|run)?time(s|stamps?)?|zeit|temps|tempo|tiempo", re.I)
_COUNTER_NAME = re.compile(r"index|idx|samples?(no|number|index)?|row|sequence|scan")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")

# A time that restarts with each block still rises this many times as often as it falls.
_MOSTLY = 3


def is_time_name(name: str) -> bool:
    # Ts is a step, th an angle and tmin a limit, where t_s and t_h are times.
    clash = name.casefold() in ("ts", "th", "tmin")
    return not clash and bool(_TIME_NAME.fullmatch(squeezed(name)))


def is_axis(channel: Channel) -> bool:
    """Whether the channel tells the time or counts the rows."""
    tests = (is_time, may_be_time, _numbers_rows, leads_matrix)
    return any(test(channel) for test in tests)


def is_time(channel: Channel) -> bool:
    if channel.unit == CLOCK_UNIT:
        return True
    timed = seconds_in(channel.unit) is not None or seconds_in(channel.leaf) == 1
    if is_time_name(channel.leaf):
        # A lone T may be a temperature, a torque or a period.
        return channel.leaf != "T" or timed or (not channel.unit and _rises(channel))
    return timed and _rises(channel)


def may_be_time(channel: Channel) -> bool:
    """Less sure than `is_time`: `Test time`, or seconds that repeat or start again."""
    worded = any(map(_TIME_WORD.fullmatch, words(channel.leaf)))
    if channel.unit:
        timed = seconds_in(channel.unit) is not None
    else:
        timed = (seconds_in(channel.leaf) or np.inf) <= 1
    if not timed and (channel.unit or not worded):
        return False
    rises, falls, level = _moves(channel)
    if timed and worded:
        return rises > _MOSTLY * falls
    return not falls and rises > (0 if timed else level)


def owner_words(channel: Channel) -> list[str]:
    """What is left of `t_acc` or `accTime` without its word for time, if it runs so."""
    parts = words(channel.leaf)
    rest = [word for word in parts if word != "t" and not _TIME_WORD.fullmatch(word)]
    if len(rest) == len(parts) or (channel.unit and not has_time_unit(channel)):
        return []
    if len(rest) > 1 and seconds_in(rest[-1]):
        rest.pop()
    rises, falls, _ = _moves(channel) if rest else (0, 0, 0)
    return [word.casefold() for word in rest] if rises and not falls else []


def has_time_unit(channel: Channel) -> bool:
    return channel.unit == CLOCK_UNIT or seconds_in(channel.unit) is not None


def unit_in_name(channel: Channel) -> float | None:
    """The seconds in the `ms` of `time_ms`, `Host time in ms` or `millis`."""
    if match := _TIME_NAME.fullmatch(squeezed(channel.leaf)):
        return seconds_in(match["unit"])
    *_, last = "", *words(channel.leaf)
    # A single letter may as well be the name of a sensor.
    return seconds_in(last) if len(last) > 1 or last == "s" else None


def is_counter(channel: Channel) -> bool:
    return _numbers_rows(channel) and counts_rows(channel)


def counts_rows(channel: Channel) -> bool:
    """Whole numbers that mostly step by one, with no sign that they are seconds."""
    if has_time_unit(channel) or unit_in_name(channel):
        return False
    return is_whole(channel.values) and np.median(np.diff(channel.values)) == 1


def leads_matrix(channel: Channel) -> bool:
    return channel.leads and _rises(channel)


def is_whole(values: np.ndarray) -> bool:
    # Most times that are not whole show it at once, which spares a pass over them all.
    parts = (values[:2], values)
    return len(values) > 1 and all(np.array_equal(x, np.round(x)) for x in parts)


def words(name: str) -> list[str]:
    return _WORD.findall(name)


def squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _numbers_rows(channel: Channel) -> bool:
    labels = (squeezed(channel.leaf), squeezed(channel.unit))
    return any(map(_COUNTER_NAME.fullmatch, labels)) and is_whole(channel.values)


def _rises(channel: Channel) -> bool:
    values = channel.values
    return len(values) > 1 and bool((values[1:] > values[:-1]).all())


def _moves(channel: Channel) -> tuple[int, int, int]:
    """How often the values rise, fall and stay level."""
    later, earlier = channel.values[1:], channel.values[:-1]
    rises, falls, level = later > earlier, later < earlier, later == earlier
    return int(rises.sum()), int(falls.sum()), int(level.sum())
