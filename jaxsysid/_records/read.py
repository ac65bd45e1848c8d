"""A record from measurement files."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from .channel import Channel, Key, columns, find, listing, named
from .formats import load
from .formats.dialect import Dialect
from .hold import Hold
from .record import Record
from .time_channels import is_axis
from .timebase import sample_times
from .units import convert

if TYPE_CHECKING:
    import pandas as pd

type Source = str | os.PathLike[str] | pd.DataFrame
type Keys = Key | Sequence[Key] | None
type Units = Literal["SI"] | Mapping[Key, str | tuple[str, str]] | None

_INPUT_NAME = re.compile(r"(u|input|excitation)(\b|_|\d|est|val)", re.I)
_OUTPUT_NAME = re.compile(r"(y|output|response)(\b|_|\d|est|val)", re.I)


def read(
    path: Source | Sequence[Source],
    inputs: Keys = None,
    outputs: Keys = None,
    time: Key | Literal[False] | None = None,
    dt: float | None = None,
    hold: Hold = "smooth",
    *,
    periodic: bool = False,
    units: Units = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8-sig",
) -> Record:
    """Read one experiment from a file, several files or a DataFrame.

    The extension gives the format: CSV and text, Excel, MATLAB, HDF5, NumPy, UFF, TDMS,
    LVM or AT2. Names, units and times come from the file when it has them.

    Args:
        path: A file or a DataFrame, or a list of them that were sampled together.
        inputs: A channel or a list of channels, each a name or a position from 0.
            Nested data has names such as `"multisine/u"`; the last part is enough
            where it is unique.
        outputs: Likewise. Missing values become NaN. With neither argument, a lone
            signal is the output, and a pair named like `u` and `y` is taken as such.
        time: The time channel, if its name does not give it away. `False` ignores the
            file's times.
        dt: The time step in seconds, for a file that has none.
        hold: What the input does between samples, as in `Record`.
        periodic: The record is whole periods of a steady state, as in `Record`.
        units: `"SI"`, or the unit to convert each channel to, as in `{"disp": "m"}`.
            Write `{"disp": ("mm", "m")}` where the file states no unit.
        decimal: The decimal mark of a table whose numbers leave it open, like `1,234`.
        encoding: The encoding of a text file.

    Raises:
        FileNotFoundError: A file does not exist.
        ValueError: A file is damaged or ambiguous, or has no such channel.
    """
    if dt is not None:
        dt = Record(u=np.zeros(2), dt=dt).dt
    sources = path if isinstance(path, list | tuple) else [path]
    if not sources:
        raise ValueError("read needs at least one file, and the list is empty.")
    channels = load(sources, Dialect(decimal, encoding))
    clocks = [] if time is None or time is False else _clocks(channels, time)
    ins, outs = _choose(channels, inputs), _choose(channels, outputs)
    if not ins and not outs:
        ins, outs = _obvious_roles(channels, clocks)
    conversions = _conversions(channels, ins + outs, units)
    u, input_units = _signal(ins, "input", conversions)
    y, output_units = _signal(outs, "output", conversions)
    _check_lengths(ins + outs + clocks)
    t, step = sample_times(
        channels, ins + outs, None if time is False else clocks, dt, has_input=bool(ins)
    )
    return Record(
        u,
        y,
        dt=step,
        t=t,
        hold=hold,
        periodic=periodic,
        input_names=[channel.name for channel in ins],
        output_names=[channel.name for channel in outs],
        input_units=input_units,
        output_units=output_units,
    )


def _choose(channels: Sequence[Channel], keys: Keys) -> list[Channel]:
    if keys is None:
        return []
    return [
        channel
        for key in np.array(keys, object, ndmin=1)
        for channel in find(channels, key)
    ]


def _clocks(channels: Sequence[Channel], time: Key) -> list[Channel]:
    """The time channel, or one in each file where they share its name."""
    matches = named(channels, time) if isinstance(time, str) else []
    if matches and len({channel.file for channel in matches}) == len(matches):
        return matches
    return find(channels, time)[:1]


def _obvious_roles(
    channels: Sequence[Channel], clocks: Sequence[Channel]
) -> tuple[list[Channel], list[Channel]]:
    signals = [c for c in columns(channels) if c not in clocks and not is_axis(c)]
    # A column of notes has no values; one with a bad cell is still a signal.
    signals = [c for c in signals if len(c)] or signals
    if len(signals) == 1:
        return [], signals
    ins = [c for c in signals if _INPUT_NAME.match(c.leaf)]
    outs = [c for c in signals if _OUTPUT_NAME.match(c.leaf)]
    if len(signals) == 2 and len(ins) == len(outs) == 1:
        return ins, outs
    raise ValueError(f"Choose channels with inputs= and outputs=. {listing(channels)}")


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


def _signal(
    chosen: Sequence[Channel], role: str, conversions: Mapping[Channel, tuple[str, str]]
) -> tuple[np.ndarray | None, list[str]]:
    if not chosen:
        return None, []
    signals, units = [], []
    for channel in chosen:
        values, unit = channel.checked(role), channel.unit
        if channel in conversions:
            unit, target = conversions[channel]
            try:
                if not unit:
                    raise ValueError("The file gives no unit.")
                values, unit = convert(values, unit, target)
            except ValueError as error:
                raise ValueError(
                    f"Cannot convert {channel} to {target}. {error} State both units, "
                    f"as in units={{{channel.name!r}: ('mm', 'm')}}."
                ) from None
        signals.append(values)
        units.append(unit)
    _check_lengths(chosen)
    return np.column_stack(signals), units


def _check_lengths(chosen: Sequence[Channel]) -> None:
    if len({len(channel) for channel in chosen}) > 1:
        found = ", ".join(f"{channel} has {len(channel)}" for channel in chosen)
        raise ValueError(f"The channels are not equally long: {found} samples.")
