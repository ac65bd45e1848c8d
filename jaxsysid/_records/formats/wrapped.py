"""One series that runs on from row to row, as strong-motion records are printed."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..channel import OVER_RANGE, Channel
from ..timing.time_channels import is_axis
from .cells import is_text, is_value, parse_column
from .dialect import Dialect, Refusal
from .settings import Row, with_settings

# How many rows it takes to doubt a table of three or more columns without names, and any
# other, which is less likely to be a series.
_FEWEST_ROWS, _FEWEST_OTHERWISE = 4, 20
_MOST_ROWS = 1000
# In a table, a step to the next cell is at least as large as one down a column. In a
# wrapped series it is smaller, and many rows show even a slight difference.
_CLEARLY, _SLIGHTLY, _STANDARD_ERRORS = 0.5, 0.9, 4
_COUNT = re.compile(
    r"(?:npts|ndata|points|samples|values)\W{1,4}(\d+)|(\d+) (?:points|samples|values)",
    re.I,
)


def check_not_wrapped(channels: Sequence[Channel], titles: Sequence[Row]) -> None:
    columns = [channel for channel in channels if len(channel) > 1]
    if len(columns) < 2:
        return
    timed, named = is_axis(columns[0]), columns[0].matrix is None
    cells = np.column_stack([column.values[:_MOST_ROWS] for column in columns])
    likely = not (named or timed) and len(columns) > 2
    # Two named signals half a sample apart, such as a command and its feedback, are not.
    wide = len(columns) - timed > (2 if named or timed else 1)
    whole = cells[(np.abs(cells) < OVER_RANGE).all(axis=1)]
    enough = len(whole) >= (_FEWEST_ROWS if likely else _FEWEST_OTHERWISE)
    doubted = wide and enough and _runs_on(whole[:, timed:])
    doubted = doubted or (not named and _in_pairs(whole))
    if not (timed or named or doubted):
        last = np.isnan([column.values[-1] for column in columns])
        counts = _COUNT.findall(" \n".join(" ".join(row) for row in titles))
        size = len(columns[0]) * len(columns) - last.sum()
        doubted = any(int(a or b) == size for a, b in counts)
    if doubted:
        raise Refusal(
            "its numbers seem to be one series that runs on from row to row. Pass "
            "wrapped=True to read them so, or wrapped=False for a table."
        )


def unwrapped(rows: Sequence[Row], dialect: Dialect) -> list[Channel]:
    """The series in the last run of rows of numbers, and what the rows above state."""
    filled = [[cell for cell in row if cell] for row in rows]
    start = len(rows)
    while start and not any(_is_word(cell, dialect) for cell in filled[start - 1]):
        start -= 1
    data = [i for i in range(start, len(rows)) if any(map(is_value, filled[i]))]
    if not data:
        raise Refusal("it does not end in rows of numbers.")
    width = Counter(len(filled[i]) for i in data).most_common(1)[0][0]
    # A shorter row of numbers at the top, such as a count and a step, is header.
    while len(filled[data[0]]) != width:
        data.pop(0)
    if odd := [i for i in data[:-1] if len(filled[i]) != width]:
        raise Refusal(f"line {odd[0] + 1} has {len(filled[odd[0]])} of {width} values.")
    if sum(len(row) == width and all(map(is_value, row)) for row in filled[:start]) > 1:
        raise Refusal(f"line {start} has words in the middle of the numbers.")
    written = [cell for i in data for cell in filled[i]]
    lines = np.repeat(np.array(data) + 1, [len(filled[i]) for i in data])
    cells = parse_column(pd.Series(written), lines, dialect, None)
    if cells.problem:
        raise Refusal(f"it {cells.problem}")
    padded = np.pad(cells.values, (0, -len(cells) % width), constant_values=np.nan)
    series = _along_rows(padded.reshape(-1, width))
    return with_settings(series, rows[: data[0]], [], None)


def one_series(columns: Sequence[Channel]) -> list[Channel]:
    """The cells of a table's columns, row after row."""
    if problem := next((column.problem for column in columns if column.problem), ""):
        return [Channel("0", problem=problem)]
    filled = [column.values for column in columns if not np.isnan(column.values).all()]
    return _along_rows(np.column_stack(filled))


def _along_rows(cells: np.ndarray) -> list[Channel]:
    if _in_pairs(cells):
        pairs = cells.reshape(-1, 2)
        times, values = pairs[~np.isnan(pairs).all(axis=1)].T
        return [Channel("time", times, table=""), Channel("1", values, table="")]
    rising = (cells[1:] > cells[:-1]).all(axis=0)
    if len(cells) >= _FEWEST_ROWS and len(rising) > 1 and rising[0] and not rising[1]:
        # The time or the number of each row's first sample.
        cells = cells[:, 1:]
    values = cells.ravel()
    end = np.flatnonzero(~np.isnan(values)).max(initial=0) + 1
    return [Channel("0", values[:end], table="")]


def _in_pairs(cells: np.ndarray) -> bool:
    """Whether each row has several pairs of a time and a value."""
    if cells.shape[1] < 4 or cells.shape[1] % 2 or len(cells) < _FEWEST_ROWS:
        return False
    times, values = cells[:-1].reshape(-1, 2).T
    return bool((times[1:] > times[:-1]).all() and (values[1:] <= values[:-1]).any())


def _is_word(cell: str, dialect: Dialect) -> bool:
    return is_text(cell) and cell not in dialect.missing_words


def _runs_on(cells: np.ndarray) -> bool:
    """Whether a row's cells, and its last and the next row's first, are neighbours."""
    down = np.diff(cells, axis=0)
    # Columns that only ever rise are counters or times, in whatever order they stand.
    if (down > 0).all():
        return False
    share = np.clip(1 - _STANDARD_ERRORS / np.sqrt(len(cells)), _CLEARLY, _SLIGHTLY)
    along, around = np.diff(cells, axis=1), cells[1:, 0] - cells[:-1, -1]
    return max(_rms(along), _rms(around)) < share * _rms(down)


def _rms(steps: np.ndarray) -> float:
    return float(np.linalg.norm(steps) / np.sqrt(steps.size))
