"""The channels of a table under its header, for text files and spreadsheets."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from ..channel import Channel
from .blocks import Blocks
from .cells import is_text, is_value, parse_column
from .dialect import Dialect, Refusal
from .header import Header
from .settings import Row, with_settings
from .wrapped import check_not_wrapped

_SUMMARY = re.compile(r"(totals?|sum|mean|average|min|max|std)\W*", re.I)
_EMPTY = "is empty, not a signal."
_SETTINGS = "holds settings, not a signal."


def table_channels(
    header: Header,
    body: pd.DataFrame,
    cells_of: Callable[[int], Row],
    blocks: Blocks,
    dialect: Dialect,
) -> list[Channel]:
    """The columns of `body`, which has a row for each line below the header.

    `cells_of(row)` gives a row as it was written, and nothing for an empty line. The
    headers of later `blocks` have been blanked.
    """
    empty = body.isna().to_numpy()
    overfull = ~empty[:, header.width :].all(axis=1)
    for row in np.flatnonzero(overfull).tolist():
        if any(extra := cells_of(row)[header.width :]):
            raise Refusal(
                f"line {header.start + row + 1} has more than the table's {header.width} "
                f"cells; {next(filter(None, extra))!r} is left over."
            )
    aside = {side + offset for side in header.sides for offset in (0, 1)}
    if aside:
        # The settings may go on below the last sample.
        empty = empty[: np.flatnonzero(~empty[:, header.numeric].all(axis=1))[-1] + 1]
    unfilled: list[int] = np.flatnonzero(empty.all(axis=1)).tolist()
    blank = [row for row in unfilled if not any(cells_of(row))]
    kept = np.delete(np.arange(len(empty)), blank)
    lines = header.start + 1 + kept
    if len(kept) < len(body):
        body, empty = body.iloc[kept], empty[kept]
    # An empty line is spacing, but a row of empty cells may be a lost sample.
    doubtful = (r for r in blank if cells_of(r) or header.width == 1)
    breaks = [(row, "is blank") for row in doubtful if row not in blocks.rows]
    breaks += [(row, "starts a block with another title") for row in blocks.retitled]
    breaks = tuple((header.start + 1 + row, what) for row, what in breaks)

    channels = []
    for i in range(header.width):
        name, unit = header.labels[i] if i < len(header.labels) else ("", "")
        if i in aside or (i - 2 in header.sides and i not in header.numeric):
            column = Channel("", problem=_SETTINGS)
        elif empty[:, i].all():
            column = Channel("", problem=_SETTINGS if is_value(unit) else _EMPTY)
        else:
            column = parse_column(body.iloc[:, i], lines, dialect, header.decimal)
        first = all(earlier.problem in (_EMPTY, _SETTINGS) for earlier in channels)
        channel = replace(
            column,
            name=name or str(i),
            unit=column.unit or ("" if is_value(unit) else unit),
            table="",
            matrix=None if name else "",
            leads=first and not name,
            breaks=breaks,
        )
        # A column with only its first cell filled is a constant, such as the step.
        if len(channel) > 2 and not empty[0, i] and empty[1:, i].all():
            channel = replace(channel, values=channel.values[:1])
        channels.append(channel)
    # Separators at the end of each line make no columns, so that -1 is the last signal.
    while channels and (
        channels[-1].problem == _SETTINGS
        or (channels[-1].problem == _EMPTY and channels[-1].matrix == "")
    ):
        channels.pop()
    if dialect.wrapped is None:
        check_not_wrapped(channels, header.rows)
    titles = [*header.titles, *blocks.titles]
    return with_settings(channels, titles, header.below_names, header.decimal)


def is_footer(row: Row) -> bool:
    """Whether a last row is blank, a remark or a total, and so not a sample."""
    cells = [cell for cell in row if cell]
    return all(map(is_text, cells)) or bool(_SUMMARY.fullmatch(cells[0]))
