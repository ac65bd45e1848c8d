"""CSV and other tables in text."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from ..channel import Channel
from .blocks import Blocks, later_headers
from .cells import MISSING, is_value
from .dialect import Dialect, Refusal
from .frame import by_pandas
from .header import HEAD_ROWS, Header, find_header
from .table import is_footer, table_channels
from .wrapped import unwrapped

# In order of preference: a table with tabs or semicolons may have decimal commas.
_SEPARATORS = ("\t", ";", "|", " ", ",")
# Not a spreadsheet's #N/A or #DIV/0!, which is a cell.
_COMMENT = re.compile(r"^[#%](?![A-Z][A-Z/]).*", re.M)
_SPACED_CELL = re.compile(r'"([^"]*)"|(\S+(?: (?:\([^)]*\)|\[[^\]]*\]))?)')
_MISSING = [spelling for m in MISSING for spelling in (m, m.upper(), m.title())]


def channels(path: Path, dialect: Dialect) -> list[Channel]:
    if dialect.pandas is not None:
        return by_pandas(
            pd.read_csv,
            path,
            dialect,
            encoding=dialect.encoding,
            encoding_errors="replace",
            decimal=dialect.decimal or ".",
            # Or a separator at the end of each line would shift the names. pandas does
            # not allow this with several rows of them.
            index_col=None if np.ndim(dialect.pandas.get("header", 0)) else False,
        )
    text = dialect.text(path)
    if dialect.wrapped:
        # Fixed-width fields may leave no blank before a minus sign.
        text = re.sub(r"(?<=\d)-(?=[\d.])", " -", text)
    separator = _separator(text.split("\n", HEAD_ROWS)[:HEAD_ROWS], dialect)
    text = _without_footer(text, separator)
    if dialect.wrapped:
        rows = [_split(line, separator, comments=True) for line in text.splitlines()]
        return unwrapped(rows, dialect)
    head = text.split("\n", HEAD_ROWS)[:-1]
    header = _header(head, separator, dialect)
    body = text[sum(len(line) + 1 for line in head[: header.start]) :]
    if "#" in body or "%" in body:
        body = _COMMENT.sub("", body)
    body, blocks = _without_later_headers(body, head, header, separator)
    frame = _parse(body, header, separator, dialect)
    all_lines = cache(lambda: body.split("\n"))

    def cells_of(row: int) -> list[str]:
        return _split(all_lines()[row], separator)

    if separator == " ":
        # Without separators, a missing cell shifts those after it into its place.
        for row in np.flatnonzero(frame[header.width - 1].isna()).tolist():
            if len(cells := cells_of(row)) < header.width and any(map(is_value, cells)):
                raise Refusal(
                    f"line {header.start + row + 1} has {len(cells)} of {header.width} "
                    "cells. If one series runs on from row to row, pass wrapped=True."
                )
    return table_channels(header, frame, cells_of, blocks, dialect)


def _header(head: Sequence[str], separator: str, dialect: Dialect) -> Header:
    rows = [_split(line, separator, comments=True) for line in head]
    if separator == " ":
        rows = [
            _aligned(line, row, len(rows[-1]))
            for line, row in zip(head, rows, strict=True)
        ]
    if markers := dialect.missing_words:
        rows = [["NaN" if cell in markers else cell for cell in row] for row in rows]
    header = find_header(rows, spaced=separator == " ")
    if separator == "," and not header.labels and not dialect.decimal:
        _check_not_decimal_commas(head[header.start :], header)
    return header


def _without_later_headers(
    body: str, head: Sequence[str], header: Header, separator: str
) -> tuple[str, Blocks]:
    if header.names_row is None:
        return body, Blocks()
    names = head[header.names_row].strip(separator + " ")
    # A letter that no number has is found, or not, far sooner than the whole line.
    letter = next((c for c in names if c.isalpha() and c not in "eE"), "")
    if letter not in body or names not in body:
        return body, Blocks()
    lines = body.split("\n")
    repeats = [i for i, line in enumerate(lines) if line.strip(separator + " ") == names]
    first = [_split(line, separator) for line in head[: header.start]]
    blocks = later_headers(
        replace(header, rows=first),
        repeats,
        lambda i: _split(lines[i], separator),
        len(lines),
    )
    return "\n".join("" if i in blocks.rows else x for i, x in enumerate(lines)), blocks


def _separator(lines: Sequence[str], dialect: Dialect) -> str:
    """The one that turns the largest share of the last lines' cells into values."""
    last = [line for line in lines if re.search(r"\d", line)][-50:]

    def merit(separator: str) -> tuple[float, bool]:
        rows = [_split(line, separator) for line in last]
        shares = sorted(
            sum(map(is_value, row)) / max(1, sum(map(bool, row))) for row in rows
        )
        splits = 2 * sum(len(row) > 1 for row in rows) > len(rows)
        median = shares[len(shares) // 2] if shares else 0
        return median, splits and dialect.decimal != ","

    return max(_SEPARATORS, key=merit)


def _split(line: str, separator: str, comments: bool = False) -> list[str]:
    if comments and _COMMENT.match(line):
        # A comment may hold the names, but never data.
        cells = _split(line.lstrip("#% "), separator)
        return [line] if cells and is_value(cells[0]) else cells
    if not line.strip(" "):
        return []
    if separator == " ":
        return [quoted or bare for quoted, bare in _SPACED_CELL.findall(line)]
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _aligned(line: str, cells: list[str], width: int) -> list[str]:
    """Names that have blanks in them, where wider gaps set the columns apart."""
    names = re.split(r"\s{2,}", line.strip("#% "))
    return names if len(names) == width < len(cells) else cells


def _without_footer(text: str, separator: str) -> str:
    end = len(text)
    while end > 0:
        start = text.rfind("\n", 0, end) + 1
        line = text[start:end]
        if not (_COMMENT.match(line) or is_footer(_split(line, separator))):
            return text[:end] + "\n"
        end = start - 1
    return ""


def _check_not_decimal_commas(lines: Sequence[str], header: Header) -> None:
    if all(re.fullmatch(r"-?\d+(,\d+)?|", line.strip()) for line in lines):
        raise Refusal(
            f"{lines[0]!r} at line {header.start + 1} may be one number or two. Pass "
            "decimal=',' for one, or decimal='.' for two."
        )


def _parse(body: str, header: Header, separator: str, dialect: Dialect) -> pd.DataFrame:
    """One row for each line, with spare columns to catch cells that are left over."""
    first_lines = body[:100_000].split("\n", 50)[:50]
    width = 1 + max(header.width, *(len(_split(line, separator)) for line in first_lines))
    try:
        frame = pd.read_csv(
            io.BytesIO(body.encode()),
            sep=r"\s+" if separator == " " else separator,
            names=range(width),
            decimal="." if separator == "," else dialect.decimal or header.decimal or ".",
            na_values=[*_MISSING, *dialect.missing_words],
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        if quote := re.search(r"inside string starting at row (\d+)", str(error)):
            line = header.start + int(quote[1]) + 1
            raise Refusal(f"line {line} opens a quote that never closes.") from None
        if not (match := re.search(r"line (\d+), saw (\d+)", str(error))):
            raise
        raise Refusal(
            f"line {header.start + int(match[1])} has {match[2]} cells, but the table "
            f"has {header.width} columns."
        ) from None
    return frame
