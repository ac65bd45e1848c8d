"""Which channel holds another's times."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from ..channel import CLOCK_UNIT, Channel
from .grid import Timing
from .time_channels import (
    counts_rows,
    is_counter,
    is_time,
    is_time_name,
    is_whole,
    leads_matrix,
    may_be_time,
    owner_words,
    words,
)


def neighbours(channel: Channel, others: Sequence[Channel]) -> list[Channel]:
    """The channels in the same group or one around it, the closest first."""
    path = channel.name + "/"

    def is_near(other: Channel) -> bool:
        # The slash of a column called Date/Time makes no group.
        dates = other.unit == CLOCK_UNIT and other.table is not None
        return path.startswith(other.group) or (dates and other.table == channel.table)

    near = [c for c in others if c.file == channel.file and is_near(c)]
    return sorted(near, key=lambda c: -len(c.group) * path.startswith(c.group))


def own_times(
    channel: Channel, near: Sequence[Channel], channels: Sequence[Channel]
) -> Channel | None:
    """Times that are for this channel in particular: itself, if it has an axis."""
    if channel.times is not None:
        return channel
    columns = [c for c in near if len(c) == len(channel)]
    return (
        _namesake(channel, columns)
        or _to_the_left(channel, columns, channels)
        or next((c for c in channels if _mirrors(c, channel)), None)
    )


def shared_times(
    channel: Channel, near: Sequence[Channel], timing: Timing
) -> Channel | None:
    """The times or row numbers of the group that the channel is in."""
    columns = [c for c in near if len(c) == len(channel)]
    named = [c for c in columns if is_time(c)] or [c for c in columns if may_be_time(c)]
    closest = [c for c in named if c.group == named[0].group]
    best = [c for c in closest if c.unit != CLOCK_UNIT] or closest
    best = [c for c in best if not c.problem] or best
    if any(not np.array_equal(c.values, best[0].values, True) for c in best[1:]):
        names = " or ".join(repr(c.name) for c in best)
        raise ValueError(f"The time in {channel.file} may be {names}. Choose with time=.")
    leading = [c for c in columns if c.matrix in ("", channel.matrix) and leads_matrix(c)]
    # Unnamed whole numbers could be ticks of any length.
    unnamed = [
        c for c in leading if timing.unit or counts_rows(c) or not is_whole(c.values)
    ]
    borrowed = [c for c in timing.clocks or () if len(c) == len(channel)]
    return next(iter(best or unnamed or borrowed or filter(is_counter, columns)), None)


def _namesake(channel: Channel, columns: Sequence[Channel]) -> Channel | None:
    """The `t_acc` of `acc`, or the `t2` of `y2`."""
    name = [word.casefold() for word in words(channel.leaf)]
    for column in columns:
        owner = owner_words(column)
        if column.leaf == f"t{channel.leaf}" and not is_time_name(column.leaf):
            owner = owner_words(replace(column, name=f"t {channel.leaf}"))
        # Beside a plain time, t2 is more likely a temperature.
        exact = owner == name or not any(map(is_time, columns))
        if owner and owner == name[-len(owner) :] and exact:
            return column
    return None


def _mirrors(other: Channel, channel: Channel) -> bool:
    """Whether `other` is the `time/y` of `data/y`."""
    if (other.file, other.leaf, len(other)) != (channel.file, channel.leaf, len(channel)):
        return False
    mine, theirs = PurePosixPath(channel.group), PurePosixPath(other.group)
    return mine != theirs and mine.parent == theirs.parent and is_time_name(theirs.name)


def _to_the_left(
    channel: Channel, columns: Sequence[Channel], channels: Sequence[Channel]
) -> Channel | None:
    """In a table of pairs such as `time, A, time, B`, the time that comes before."""
    if channel.table is None:
        return None
    table = [c for c in channels if (c.file, c.table) == (channel.file, channel.table)]
    times = [c for c in table if c in columns and (is_time(c) or may_be_time(c))]
    places = [table.index(c) for c in times]
    alike = len({"".join(words(c.leaf)[:1]).casefold() for c in times}) == 1
    before = [place for place in places if place < table.index(channel)]
    if len(times) > 1 and alike and before and np.diff(places).min() > 1:
        return table[before[-1]]
    return None
