"""A signal as a file holds it, and finding one by name or position."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from .units import split_unit

type Key = str | int

_LISTED = 40


@dataclass(frozen=True, eq=False)
class Channel:
    """One column or variable. With a single value it is a constant, such as `fs`.

    Attributes:
        name: A path such as `"multisine/u"`.
        values: Floats, `(T,)`, NaN where missing.
        unit: As the file spells it, `""` where it is unknown.
        times: The channel's own time axis in seconds, in formats that store one.
        problem: Why it cannot be used. This is an error only if the channel is chosen.
        lines: The line or sheet row of each value.
        blank_line: A skipped line that may have been a missing sample.
        matrix: The array or headerless table that this is an unnamed column of.
        file: The name of the file that holds it.
    """

    name: str
    values: np.ndarray = field(default_factory=lambda: np.empty(0))
    unit: str = ""
    times: np.ndarray | None = None
    problem: str = ""
    lines: np.ndarray | None = None
    blank_line: int | None = None
    matrix: str | None = None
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
        return f"sample {row}" if self.lines is None else f"line {self.lines[row]}"

    def checked(self, role: str) -> np.ndarray:
        """The values, if they can serve as an "input", an "output" or the "time"."""
        if self.problem:
            raise ValueError(f"{self} {self.problem}")
        gaps = np.isnan(self.values)
        if gaps.all():
            raise ValueError(f"{self} is empty, not a signal.")
        if len(self) == 1:
            raise ValueError(
                f"{self} is a single number, {self.values[0]}, not a signal."
            )
        if (infinite := np.isinf(self.values)).any():
            raise ValueError(
                f"{self} is infinite at {self.place(int(infinite.argmax()))}. "
                "Mark a missing sample as NaN."
            )
        if role != "output" and gaps.any():
            raise ValueError(
                f"The {role} {self} is missing at {self.place(int(gaps.argmax()))} "
                f"({gaps.sum()} in all). Only outputs may have gaps: fill it in, or "
                "keep a stretch without one."
            )
        return self.values


def columns(channels: Sequence[Channel]) -> list[Channel]:
    """The channels that have a position: all but the constants."""
    return [channel for channel in channels if len(channel) != 1]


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
