"""Recognising time channels, row numbers and stored steps by name, unit and values."""

import re
from collections.abc import Sequence

import numpy as np

from .channel import Channel
from .sampling import JITTER
from .units import TIME_UNITS, seconds_in

_TIME_NAME = re.compile(
    r"(?:elapsed|rel|relative|date|sample|unix)?"
    r"(?:t|tout|times?|zeit|temps|tempo|tiempo|elapsed|epoch)"
    r"(?:stamps?|domain|vec|vector|axis|elapsed)?"
    rf"(?P<unit>{'|'.join(TIME_UNITS)}|)"
)
_COUNTER_NAME = re.compile(r"index|idx|samples?(no|number|index)?|row|sequence|scan")
_STEP_NAME = re.compile(
    r"dt|ts|deltat|increment|timestep|sampl(e|ing)(time|interval|period)"
)
_RATE_NAME = re.compile(r"(fs|srate|(time)?sampl(e|ing)(rate|freq|frequency))(hz)?")

# Seconds since 1970 passed this in 2001, and no test runs for so long.
EPOCH = 1e9


def is_time_name(name: str) -> bool:
    # Ts is a step, th an angle and tmin a limit, where t_s and t_h are times.
    clash = name.casefold() in ("ts", "th", "tmin")
    return not clash and bool(_TIME_NAME.fullmatch(_squeezed(name)))


def is_axis(channel: Channel) -> bool:
    """Whether the channel tells the time or counts the rows."""
    return is_time(channel) or is_counter(channel) or leads_matrix(channel)


def stored_step(near: Sequence[Channel]) -> float | None:
    found = {}
    for channel in near:
        if len(channel) == 1 and 0 < (value := channel.values[0]) < np.inf:
            if _STEP_NAME.fullmatch(_squeezed(channel.leaf)):
                found[channel] = value * seconds_per_unit(channel)
            elif _RATE_NAME.fullmatch(_squeezed(channel.leaf)):
                prefix = {"kHz": 1e3, "kS/s": 1e3, "MHz": 1e6, "MS/s": 1e6}
                found[channel] = 1 / (value * prefix.get(channel.unit, 1))
    if not found:
        return None
    closest, step = next(iter(found.items()))
    for channel, other in found.items():
        if channel.group == closest.group and abs(other / step - 1) > JITTER:
            raise ValueError(
                f"{closest} gives a step of {step:g} s, but {channel.name!r} gives "
                f"{other:g} s. Pass the right one as dt=."
            )
    return float(step)


def seconds_per_unit(channel: Channel) -> float:
    if channel.unit == "clock":
        return 1.0
    if channel.unit:
        if size := seconds_in(channel.unit):
            return size
        raise ValueError(
            f"{channel} is in {channel.unit!r}, which is not a unit of time. Name "
            "another channel with time=, or pass time=False and dt=."
        )
    if len(channel) > 1 and (match := _TIME_NAME.fullmatch(_squeezed(channel.leaf))):
        if size := seconds_in(match["unit"]):
            return size
        # Time since 1970 shows its unit by its size.
        for size in (1e-3, 1e-6, 1e-9):
            if EPOCH < channel.values[0] * size < 4 * EPOCH:
                return size
        dated = re.search("date|stamp", channel.leaf.lower())
        if dated and 3e4 < channel.values[0] < 6e4:
            raise ValueError(
                f"{channel} starts at {channel.values[0]}, which may be seconds or a "
                "spreadsheet's days. Add (s) or (days) to its name."
            )
    return 1.0


def is_time(channel: Channel) -> bool:
    if channel.unit == "clock":
        return True
    timed = seconds_in(channel.unit) is not None or seconds_in(channel.leaf) == 1
    if is_time_name(channel.leaf):
        # A lone T may be a temperature, a torque or a period.
        return channel.leaf != "T" or timed or (not channel.unit and _rises(channel))
    return timed and _rises(channel)


def is_counter(channel: Channel) -> bool:
    labels = (_squeezed(channel.leaf), _squeezed(channel.unit))
    return any(map(_COUNTER_NAME.fullmatch, labels)) and counts_rows(channel)


def counts_rows(channel: Channel) -> bool:
    """Whole numbers that mostly step by one, with no sign that they are seconds."""
    name = _TIME_NAME.fullmatch(_squeezed(channel.leaf))
    if channel.unit == "clock" or seconds_in(channel.unit) or (name and name["unit"]):
        return False
    values = channel.values
    whole = len(values) > 1 and np.array_equal(values, np.round(values))
    return whole and np.median(np.diff(values)) == 1


def leads_matrix(channel: Channel) -> bool:
    return channel.matrix is not None and channel.leaf == "0" and _rises(channel)


def _rises(channel: Channel) -> bool:
    values = channel.values
    return len(values) > 1 and bool((values[1:] > values[:-1]).all())


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
