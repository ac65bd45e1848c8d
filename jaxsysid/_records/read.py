"""A record from measurement files."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .caution import caution
from .channel import Channel, Key, columns, find, listing, named
from .formats import load
from .formats.dialect import Dialect
from .hold import Hold
from .record import Record
from .signals import Units, as_signals
from .timing.grid import Grid, Repeats, Signal, Timing
from .timing.merge import merged
from .timing.sampling import first_lost_row
from .timing.time_channels import is_axis, owner_words
from .timing.timebase import grids

if TYPE_CHECKING:
    import pandas as pd

type Source = str | os.PathLike[str] | pd.DataFrame
type Keys = Key | Sequence[Key] | None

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
    time_unit: str | None = None,
    rows: slice | None = None,
    repeats: Repeats = None,
    align: bool = False,
    missing: str | float | Sequence[str | float] | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8-sig",
    wrapped: bool | None = None,
    pandas: Mapping[str, Any] | None = None,
) -> Record:
    """Read one experiment from a file, several files or a DataFrame.

    The extension gives the format: text, Excel, MATLAB, HDF5, NumPy, Parquet, UFF, TDMS,
    LVM, MDF, WAV or a strong-motion record. Names, units and times come from the file
    when it has them. Where it leaves something open, the error says what to pass.

    Args:
        path: A file or a DataFrame, or a list of them from the same experiment.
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
        time_unit: The unit of the file's times, such as `"ms"`, in place of its own.
        rows: The samples to keep, as in `slice(100, 5000)`. The others are not checked.
        repeats: Sort the rows by time, and of those that share one keep the `"last"`,
            or keep all as `"replicates"`, which become further outputs.
        align: Accept channels that start at different times, and gaps in an input. The
            record covers the time in which every input is known.
        missing: Numbers or words that mark a missing sample, such as `-9999`.
        decimal: The decimal mark of a table whose numbers leave it open, like `1,234`.
        encoding: The encoding of a text file.
        wrapped: Whether a table is one series that runs on from row to row.
        pandas: Options for `pandas.read_csv`, `read_excel` or `read_parquet`, which
            then lays out the table, as in `{"skiprows": 3, "sep": ";"}`.

    Raises:
        FileNotFoundError: A file does not exist.
        ValueError: A file is damaged or ambiguous, or has no such channel.
    """
    if dt is not None:
        dt = Record(u=np.zeros(2), dt=dt).dt
    sources = path if isinstance(path, list | tuple) else [path]
    if not sources:
        raise ValueError("read needs at least one file, and the list is empty.")
    markers = [] if missing is None else np.array(missing, object, ndmin=1).tolist()
    dialect = Dialect(decimal, encoding, tuple(markers), wrapped, pandas)
    channels = load(sources, dialect)
    clocks = [] if time is None or time is False else _clocks(channels, time)
    ins, outs = _choose(channels, inputs), _choose(channels, outputs)
    if not ins and not outs:
        ins, outs = _obvious_roles(channels, clocks)
    timing = Timing(
        None if time is False else clocks, dt, time_unit, rows, repeats, align
    )
    signals = as_signals(channels, ins, outs, units, dialect.missing_numbers, timing)
    separate = grids(channels, signals, timing)
    grid = merged(separate, align, hold)
    for part in separate:
        _warn_of_lost_rows(part)
    signals = sorted(grid.signals, key=lambda signal: signal.order)
    u, y = [s for s in signals if s.is_input], [s for s in signals if not s.is_input]
    return Record(
        _stacked(u),
        _stacked(y),
        dt=grid.step,
        t=grid.times,
        hold=hold,
        periodic=periodic,
        input_names=[signal.name for signal in u],
        output_names=[signal.name for signal in y],
        input_units=[signal.unit for signal in u],
        output_units=[signal.unit for signal in y],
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
    arrays = [c for c in columns(channels) if len(c) != 1 and c not in clocks]
    signals = [c for c in arrays if not is_axis(c)]
    signals = [c for c in signals if not owner_words(c)] or signals
    # A column of notes has no values; one with a bad cell is still a signal.
    signals = [c for c in signals if len(c)] or signals
    if len(signals) == 1:
        return [], signals
    ins = [c for c in signals if _INPUT_NAME.match(c.leaf)]
    outs = [c for c in signals if _OUTPUT_NAME.match(c.leaf)]
    if len(signals) == 2 and len(ins) == len(outs) == 1:
        return ins, outs
    raise ValueError(f"Choose channels with inputs= and outputs=. {listing(channels)}")


def _warn_of_lost_rows(grid: Grid) -> None:
    if grid.has_input and not grid.step and (row := first_lost_row(grid.times)):
        caution(
            f"Rows seem to be missing before {grid.source.place(row)} of "
            f"{grid.source.file}: the time jumps from {grid.times[row - 1]:g} to "
            f"{grid.times[row]:g} s. The times are kept, but the input is unknown in "
            f"the gap. record[:{row}] is the stretch before it."
        )


def _stacked(signals: Sequence[Signal]) -> np.ndarray | None:
    return np.column_stack([signal.values for signal in signals]) if signals else None
