"""The chosen channels as signals: in the units asked for, with their gaps marked."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from .caution import caution
from .channel import OVER_RANGE, Channel, Key, find
from .timing.grid import Signal, Timing
from .units import convert

type Units = Literal["SI"] | Mapping[Key, str | tuple[str, str]] | None


def as_signals(
    channels: Sequence[Channel],
    inputs: Sequence[Channel],
    outputs: Sequence[Channel],
    units: Units,
    markers: Sequence[float],
    timing: Timing,
) -> list[Signal]:
    """`markers` are the numbers that stand for a missing sample."""
    chosen = [*inputs, *outputs]
    conversions = _conversions(channels, chosen, units)
    signals = []
    for order, channel in enumerate(chosen):
        channel.check()
        if channel.cut_short and timing.rows is None:
            raise ValueError(
                f"{channel} is cut short: the file promises more than its {len(channel)} "
                f"samples. To use those, pass rows=slice(0, {len(channel)})."
            )
        is_input = order < len(inputs)
        values, unit = _with_gaps(channel, is_input, markers, timing), channel.unit
        if channel in conversions:
            values, unit = _converted(channel, values, *conversions[channel])
        signals.append(Signal(channel, is_input, order, channel.name, unit, values))
    return signals


def _with_gaps(
    channel: Channel, is_input: bool, markers: Sequence[float], timing: Timing
) -> np.ndarray:
    values = channel.values
    if markers:
        # A marker that was stored in single precision has lost its last digits.
        marked = np.isin(values, [*markers, *np.array(markers, np.float32)])
        values = np.where(marked, np.nan, values)
    if (over := np.abs(values) >= OVER_RANGE).any():
        values = np.where(over, np.nan, values)
        rows = np.arange(len(values))[timing.rows or slice(None)]
        if not is_input and len(rows := rows[over[rows]]):
            caution(
                f"{channel} is over range at {channel.place(rows[0])} ({len(rows)} in "
                "all). Such samples are left out, as NaN."
            )
    replace(channel, values=values).check()
    return values


def _conversions(
    channels: Sequence[Channel], chosen: Sequence[Channel], units: Units
) -> dict[Channel, tuple[str, str]]:
    """The unit that each channel is converted from, and the one it is converted to."""
    if units == "SI":
        return {channel: (channel.unit, "SI") for channel in chosen}
    if not isinstance(units, Mapping | None):
        raise ValueError(f"units must be 'SI' or like {{'disp': 'm'}}, not {units!r}.")
    conversions = {}
    for key, unit in (units or {}).items():
        for channel in find(channels, key):
            if channel not in chosen:
                raise ValueError(f"units names {channel}, which is no input or output.")
            conversions[channel] = (channel.unit, unit) if isinstance(unit, str) else unit
    return conversions


def _converted(
    channel: Channel, values: np.ndarray, unit: str, target: str
) -> tuple[np.ndarray, str]:
    try:
        if not unit:
            raise ValueError("The file gives no unit.")
        return convert(values, unit, target)
    except ValueError as error:
        raise ValueError(
            f"Cannot convert {channel} to {target}. {error} State both units, as in "
            f"units={{{channel.name!r}: ('mm', 'm')}}."
        ) from None
