"""Excel workbooks. With tables on several sheets, a channel is `sheet/name`."""

import datetime
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..channel import Channel
from .blocks import later_headers
from .cells import is_value
from .dialect import Dialect, Refusal
from .frame import by_pandas, of_sheets
from .header import HEAD_ROWS, find_header
from .table import is_footer, table_channels
from .wrapped import unwrapped

type Cells = tuple[Any, ...]


def channels(path: Path, dialect: Dialect) -> list[Channel]:
    if dialect.pandas is not None:
        with warnings.catch_warnings():
            # pandas leaves open an option of calamine's whose default is changing.
            warnings.filterwarnings("ignore", ".*load_merged_cells")
            return by_pandas(
                pd.read_excel, path, dialect, sheet_name=None, engine="calamine"
            )
    modern = path.suffix.lower() in (".xlsx", ".xlsm")
    tables, refusals = {}, []
    for title, rows in (_sheets if modern else _other_sheets)(path).items():
        try:
            tables[title] = _table(rows, dialect)
        except Refusal as refusal:
            refusals.append((title, f"in sheet {title!r}, {refusal}", rows))
    if refusals and not tables:
        raise Refusal(max(refusals, key=lambda refused: len(refused[2]))[1])
    # Sheets of notes are passed over; a broken table is listed with its reason.
    broken = [
        Channel(title, problem=f"cannot be read: {reason} Lay it out with pandas=.")
        for title, reason, rows in refusals
        if sum(any(map(is_value, _texts(row))) for row in rows) > 2
    ]
    return of_sheets(tables, bool(broken)) + broken


def _sheets(path: Path) -> dict[str, list[Cells]]:
    import openpyxl

    # openpyxl warns about styles and extensions that it would lose on saving.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            # Some programs store a wrong size, which would cut the table short.
            sheet.reset_dimensions()  # pyright: ignore[reportAttributeAccessIssue]
        return {sheet.title: list(sheet.values) for sheet in sheets}


def _other_sheets(path: Path) -> dict[str, list[Cells]]:
    from python_calamine import CalamineWorkbook

    with (
        path.open("rb") as file,
        CalamineWorkbook.from_filelike(file) as book,
    ):
        sheets = {
            title: book.get_sheet_by_name(title, load_merged_cells=False)
            for title in book.sheet_names
        }
        return {
            title: [tuple(map(_as_openpyxl, row)) for row in sheet.to_python(False)]
            for title, sheet in sheets.items()
        }


def _as_openpyxl(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    if type(cell) is datetime.date:
        return datetime.datetime.combine(cell, datetime.time())
    return None if cell == "" else cell


def _table(rows: list[Cells], dialect: Dialect) -> list[Channel]:
    while rows and is_footer(_texts(rows[-1])):
        rows.pop()
    if dialect.wrapped:
        return unwrapped(list(map(_texts, rows)), dialect)
    header = find_header([_texts(row) for row in rows[:HEAD_ROWS]])
    below = rows[header.start :]
    names = None if header.names_row is None else rows[header.names_row]
    repeats = [i for i, row in enumerate(below) if row == names]
    blocks = later_headers(header, repeats, lambda row: _texts(below[row]), len(below))
    below = [() if i in blocks.rows else row for i, row in enumerate(below)]
    width = max(header.width, *map(len, below))
    columns = zip(*((*row, *[None] * (width - len(row))) for row in below), strict=True)
    body = pd.DataFrame(dict(enumerate(map(_column, columns))))
    # Numbers are stored as numbers, and `_text` writes them with a point.
    header = replace(header, decimal=header.decimal or ".")
    return table_channels(
        header, body, lambda row: _texts(below[row]) or [""], blocks, dialect
    )


def _column(cells: Cells) -> np.ndarray:
    """Plain numbers as they are, and anything else as text, for `parse_column`."""
    if set(map(type, cells)) <= {int, float, type(None)}:
        return np.array(cells, float)
    return np.array([text or None for text in _texts(cells)], object)


def _texts(cells: Cells) -> list[str]:
    return list(map(_text, cells))


def _text(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta):
        return repr(cell.total_seconds())
    if isinstance(cell, float):
        # An exponent keeps 1.234 from being taken for a thousands separator.
        return repr(cell) if "e" in repr(cell) else f"{cell!r}e0"
    return "" if cell is None else str(cell).strip()
