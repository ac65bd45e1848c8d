"""A table's cells as numbers: decimal marks, missing values and clock times."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from ..channel import CLOCK_UNIT, Channel
from .clock import CLOCK, elapsed_seconds, instant
from .dialect import Dialect

MISSING = ("", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-", "--", "?")

# One kind of string, so that patterns match alike with and without pyarrow installed.
_STRING = pd.StringDtype("python")
_OVER_RANGE = (
    r"(?i)[-+]?(?:∞|1[.,]#inf\d*|o\.?l\.?|ovl|ovld|ovf|ovr|over|under"
    r"|(?:over|under)[ -]?(?:load|flow|range)|out of range)|\+{4,}|-{4,}"
)
_PLAIN = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[iI]nf(?:inity)?)"
_OTHER = {".": ",", ",": "."}
_GROUPED = {mark: rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+" for mark in _OTHER}
_NUMBER = re.compile(
    r"[-+\u2212]?(?:(?:\d{1,3}(?:[\u00a0\u202f']\d{3})+|\d*)(?:[.,]\d+|(?<=\d)\.?)"
    r"(?:[eEdD][-+\u2212]?\d+)?|[iI]nf)"
    rf"|{_GROUPED[',']}(?:\.\d*)?|{_GROUPED['.']}(?:,\d+)?"
)


def is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or CLOCK.fullmatch(cell))


def is_text(cell: str) -> bool:
    return cell.lower() not in MISSING and not is_value(cell)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that the numbers prove. `0,5` and `1.234,5` do; `1,234` does not."""
    marks = set()
    for cell in filter(_NUMBER.fullmatch, cells):
        last = re.findall("[.,]", cell)[-1:]
        if last and not re.fullmatch(_GROUPED[last[0]], cell):
            marks.add(last[0])
    return marks.pop() if len(marks) == 1 else None


def parse_column(
    column: pd.Series, lines: np.ndarray | None, dialect: Dialect, likely: str | None
) -> Channel:
    """A column as a nameless channel. `likely` is the table's decimal mark."""
    if column.dtype.kind in "biuf":
        return Channel("", column.to_numpy(float, na_value=np.nan), lines=lines)
    if column.dtype.kind in "mM":
        first = column.iloc[int(column.notna().to_numpy().argmax())]
        seconds = (column - first).dt.total_seconds().to_numpy(float)
        return Channel("", seconds, CLOCK_UNIT, origin=first.value, lines=lines)
    text = column.astype(_STRING).fillna("").str.strip()
    absent = [*MISSING, *(word.lower() for word in dialect.missing_words)]
    filled = ~text.str.lower().isin(absent).to_numpy(bool)
    written = text.loc[filled]
    sample = list(written.iloc[:: len(written) // 200 + 1])
    if sample and not any(map(is_value, sample)):
        row = int(filled.argmax())
        found = f"holds text such as {text.iloc[row]!r}, not numbers"
        return Channel("", problem=f"{found}, unless pandas= converts it.")
    channel = Channel("", np.full(len(text), np.nan), lines=lines)
    if sum(bool(CLOCK.fullmatch(cell)) for cell in sample) > len(sample) / 2:
        values, fix = elapsed_seconds(written)
        channel = replace(channel, unit=CLOCK_UNIT, origin=instant(written.iloc[0]))
        fix += " Pass time=False and dt=, or let pandas= parse the dates."
    else:
        values, fix = _numbers(written, dialect.decimal or decimal_mark(sample) or likely)
    channel.values[filled] = values
    if (bad := filled & np.isnan(channel.values)).any():
        row = int(bad.argmax())
        problem = f"has {text.iloc[row]!r} at {channel.place(row)}, {fix}"
        return replace(channel, problem=problem)
    return channel


def _numbers(text: pd.Series, mark: str | None) -> tuple[np.ndarray, str]:
    """The values, NaN where a cell is bad, and what to say about the first such cell."""
    written = text
    text = text.str.replace("\u2212", "-").str.replace(r"(?<=\d)[dD]", "e", regex=True)
    text = text.str.replace("[\u00a0\u202f'](?=[0-9]{3})", "", regex=True)
    if mark:
        group = _OTHER[mark]
        grouped = text.str.fullmatch(rf"{_GROUPED[group]}(?:[{mark}]\d*)?")
        text = text.mask(grouped, text.loc[grouped].str.replace(group, ""))
        # What still has the other mark is not a number in this table.
        text = text.str.replace(group, "?").str.replace(mark, ".")
    valid = text.str.fullmatch(_PLAIN).to_numpy(bool)
    values = np.full(len(text), np.nan)
    values[valid] = text.loc[valid].to_numpy(object).astype(float)
    values[~valid] = np.where(
        written.loc[~valid].str.fullmatch(_OVER_RANGE), np.inf, np.nan
    )
    bad = next(iter(written.loc[np.isnan(values)]), "")
    if _NUMBER.fullmatch(bad) and not mark:
        return values, "where the comma may mark decimals or thousands. Pass decimal=."
    return values, (
        f"which is not a number. To take it for a missing sample, pass missing={bad!r}; "
        "to leave out lines, pass options for pandas, as in pandas={'nrows': 100}."
    )
