"""A signal as a file holds it, and finding one by name or position."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .units import split_unit

type Key = str | int

# The unit of a column of dates or clock times, whose values are seconds from the first.
CLOCK_UNIT = "clock"
# Instruments write infinity, 9.9e37 or the largest float for a sample beyond their range.
OVER_RANGE = 1e36

_LISTED = 40


@dataclass(frozen=True, eq=False)
class Channel:
    """One column or variable. With a single value it is a constant, such as `fs`.

    Attributes:
        name: A path such as `"multisine/u"`.
        values: Floats, `(T,)`, NaN where missing.
        unit: As the file spells it, `""` where it is unknown.
        times: The channel's own time axis, in formats that store one.
        time_unit: The unit of that axis, which may turn out not to be time.
        origin: The instant from which its times count, in nanoseconds since 1970.
        problem: Why it cannot be used. This is an error only if the channel is chosen.
        cut_short: The file promises more samples than it holds.
        lines: The line or sheet row of each value.
        skipped: How many samples were left out before the first.
        breaks: Lines at which samples may be missing, each with what stands there.
        table: The start of the names in its table, if it is a column of one.
        matrix: The array or headerless table that this is an unnamed column of.
        leads: It is the first column of that matrix.
        file: The name of the file that holds it.
    """

    name: str
    values: np.ndarray = field(default_factory=lambda: np.empty(0))
    unit: str = ""
    times: np.ndarray | None = None
    time_unit: str = "s"
    origin: int | None = None
    problem: str = ""
    cut_short: bool = False
    lines: np.ndarray | None = None
    skipped: int = 0
    breaks: tuple[tuple[int, str], ...] = ()
    table: str | None = None
    matrix: str | None = None
    leads: bool = False
    file: str = ""

    def __len__(self) -> int:
        return len(self.values)

    def __str__(self) -> str:
        return f"{self.name!r} in {self.file}"

    @property
    def group(self) -> str:
        return self.name[: self.name.rfind("/") + 1]

    @property
    def leaf(self) -> str:
        return self.name.removeprefix(self.group)

    def place(self, row: int) -> str:
        if self.lines is None:
            return f"sample {self.skipped + row}"
        return f"line {self.lines[row]}"

    def stretch(self, rows: range) -> "Channel":
        """Only these consecutive samples."""
        kept = slice(rows.start, rows.stop)
        return replace(
            self,
            values=self.values[kept],
            times=None if self.times is None else self.times[kept],
            lines=None if self.lines is None else self.lines[kept],
            skipped=self.skipped + rows.start,
        )

    def within(self, folder: str) -> "Channel":
        """The same channel, as part of a sheet, a segment or a variable."""
        return replace(
            self,
            name=f"{folder}/{self.name}",
            table=None if self.table is None else f"{folder}/{self.table}",
            matrix=f"{folder}/{self.matrix}" if self.matrix else self.matrix,
        )

    def check(self) -> None:
        """Stop unless the channel is a signal."""
        if self.problem:
            raise ValueError(f"{self} {self.problem}")
        if np.isnan(self.values).all():
            raise ValueError(f"{self} is empty, not a signal.")
        if len(self) == 1:
            raise ValueError(
                f"{self} is a single number, {self.values[0]}, not a signal."
            )


def columns(channels: Sequence[Channel]) -> list[Channel]:
    """The channels that have a position: every column of a table, and any other array."""
    return [c for c in channels if len(c) != 1 or c.table is not None]


def find(channels: Sequence[Channel], key: Key) -> list[Channel]:
    """The channel that `key` names, or every column of the matrix that it names."""
    if isinstance(key, bool) or not isinstance(key, str | int | np.integer):
        raise ValueError(f"A channel is given by its name or position, not {key!r}.")
    if isinstance(key, str):
        if matches := named(channels, key):
            owners = {(c.file, c.matrix or id(c)) for c in matches}
            if len(owners) == 1:
                return matches
            raise ValueError(
                f"{key!r} names more than one channel. Give a position, or a longer "
                f"name such as 'file/group/name'. {listing(channels, matches)}"
            )
        if not key.strip().isdecimal():
            raise ValueError(f"There is no channel {key!r}. {listing(channels)}")
    ordered = columns(channels)
    if not -len(ordered) <= int(key) < len(ordered):
        raise ValueError(f"There is no channel at position {key}. {listing(channels)}")
    return [ordered[int(key)]]


def listing(channels: Sequence[Channel], only: Sequence[Channel] | None = None) -> str:
    """The channels with their positions, for the end of an error message."""
    rows, file = [], None
    shown = [(i, c) for i, c in enumerate(columns(channels)) if not only or c in only]
    for position, channel in shown[:_LISTED]:
        if channel.file != file:
            file = channel.file
            rows.append(f"The channels in {file} are:")
        unit = f" [{channel.unit}]" if channel.unit else ""
        note = channel.problem or f"has {len(channel)} samples"
        rows.append(f"  {position}: {channel.name!r}{unit} {note}")
    if len(shown) > _LISTED:
        rows.append(f"  and {len(shown) - _LISTED} more")
    return "\n".join(rows)


def named(channels: Sequence[Channel], key: str) -> list[Channel]:
    """The matches of the strictest rule that has any."""
    bare, unit = split_unit(key)
    loose = _loosely(bare)
    in_unit = [c for c in channels if not unit or c.unit == unit]
    in_any_case = [c for c in channels if not unit or c.unit.lower() == unit.lower()]
    return (
        [c for c in channels if c.name == key]
        or [
            c
            for c in channels
            if c.unit and re.sub(" */ *", "/", key) == f"{c.name}/{c.unit}"
        ]
        or [c for c in in_unit if c.name == bare]
        or [c for c in in_any_case if _loosely(c.name) == loose]
        or [c for c in in_any_case if _ends_with(c, c.name, loose)]
        or [c for c in channels if _ends_with(c, split_unit(c.name)[0], _loosely(key))]
        or [c for c in channels if c.matrix and _ends_with(c, c.matrix, loose)]
    )


def _ends_with(channel: Channel, name: str, ending: str) -> bool:
    files = (channel.file, channel.file.rpartition(".")[0])
    return any(f"/{_loosely(f'{file}/{name}')}".endswith(f"/{ending}") for file in files)


def _loosely(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split()).removeprefix("/")
