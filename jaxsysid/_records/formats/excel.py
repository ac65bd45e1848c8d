"""Excel workbooks. With tables on several sheets, a channel is `sheet/name`."""

import datetime
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd

from ..channel import Channel
from .cells import is_value
from .dialect import Dialect, Refusal
from .header import HEAD_ROWS, find_header
from .table import is_footer, table_channels


def channels(path: Path, dialect: Dialect) -> list[Channel]:
    tables, refusals = {}, []
    for title, rows in _sheets(path).items():
        try:
            tables[title] = _table(rows, dialect)
        except Refusal as refusal:
            refusals.append((title, f"in sheet {title!r}, {refusal}", rows))
    if refusals and not tables:
        raise Refusal(max(refusals, key=lambda refused: len(refused[2]))[1])
    # Sheets of notes are passed over; a broken table is listed with its reason.
    broken = [
        Channel(title, problem=f"cannot be read: {reason}")
        for title, reason, rows in refusals
        if sum(any(map(is_value, row)) for row in rows) > 2
    ]
    if len(tables) == 1 and not broken:
        return tables.popitem()[1]
    return [
        replace(channel, name=f"{title}/{channel.name}")
        for title, table in tables.items()
        for channel in table
    ] + broken


def _sheets(path: Path) -> dict[str, list[list[str]]]:
    # openpyxl warns about styles and extensions that it would lose on saving.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            # Some programs store a wrong size, which would cut the table short.
            sheet.reset_dimensions()  # pyright: ignore[reportAttributeAccessIssue]
        return {s.title: [list(map(_text, row)) for row in s.values] for s in sheets}


def _table(rows: list[list[str]], dialect: Dialect) -> list[Channel]:
    while rows and is_footer(rows[-1]):
        rows.pop()
    header = find_header(rows[:HEAD_ROWS])
    below = rows[header.start :]
    width = max(header.width, *map(len, below))
    cells = [
        [cell or None for cell in row] + [None] * (width - len(row)) for row in below
    ]
    body = pd.DataFrame(cells, dtype=object)
    # Numbers are stored as numbers, and `_text` wrote them with a point.
    header = replace(header, decimal=header.decimal or ".")
    return table_channels(header, body, lambda row: below[row] or [""], dialect)


def _text(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta):
        return repr(cell.total_seconds())
    if isinstance(cell, float):
        # An exponent keeps 1.234 from being taken for a thousands separator.
        return repr(cell) if "e" in repr(cell) else f"{cell!r}e0"
    return "" if cell is None else str(cell).strip()
