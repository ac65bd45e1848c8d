"""The channels of a table under its header, for text files and spreadsheets."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from ..channel import Channel
from .cells import is_text, is_value, parse_column
from .dialect import Dialect, Refusal
from .header import Header, Row

_SUMMARY = re.compile(r"(totals?|sum|mean|average|min|max|std)\W*", re.I)


def table_channels(
    header: Header, body: pd.DataFrame, cells_of: Callable[[int], Row], dialect: Dialect
) -> list[Channel]:
    """The columns of `body`, which has a row for each line below the header.

    `cells_of(row)` gives a row as it was written, and nothing for an empty line.
    """
    empty = body.isna().to_numpy()
    overfull = ~empty[:, header.width :].all(axis=1)
    for row in np.flatnonzero(overfull).tolist():
        if any(extra := cells_of(row)[header.width :]):
            raise Refusal(
                f"line {header.start + row + 1} has more than the table's {header.width} "
                f"cells; {next(filter(None, extra))!r} is left over. Correct the line."
            )
    unfilled: list[int] = np.flatnonzero(empty.all(axis=1)).tolist()
    blank = [row for row in unfilled if not any(cells_of(row))]
    kept = np.delete(np.arange(len(body)), blank)
    lines = header.start + 1 + kept
    # An empty line is spacing, but a row of empty cells may be a lost sample.
    doubtful = (r for r in blank if cells_of(r) or header.width == 1)
    blank_line = next((int(header.start + 1 + row) for row in doubtful), None)

    channels = []
    for i in range(header.width):
        name, unit = header.labels[i] if i < len(header.labels) else ("", "")
        if empty[kept, i].all() and (not name or is_value(unit)):
            continue
        column = parse_column(body.iloc[kept, i], lines, dialect.decimal, header.decimal)
        channel = replace(
            column,
            name=name or str(len(channels)),
            unit=column.unit or unit,
            blank_line=blank_line,
            matrix=None if name and header.labels else "",
        )
        # A column with only its first cell filled is a constant, such as the step.
        if len(channel) > 2 and not empty[kept[0], i] and empty[kept[1:], i].all():
            channel = replace(channel, values=channel.values[:1])
        channels.append(channel)
    return channels + header.constants


def is_footer(row: Row) -> bool:
    """Whether a last row is blank, a remark or a total, and so not a sample."""
    cells = [cell for cell in row if cell]
    return all(map(is_text, cells)) or bool(_SUMMARY.fullmatch(cells[0]))
