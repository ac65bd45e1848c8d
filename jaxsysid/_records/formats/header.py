"""The top of a table: title lines, names, units, and the row where the data start."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

import numpy as np

from ..channel import Channel
from ..time_channels import is_time_name
from ..units import looks_like_unit, split_unit
from .cells import decimal_mark, is_text, is_value
from .dialect import Refusal

type Row = Sequence[str]

# How far down a table its data must start.
HEAD_ROWS = 1000

_SETTING = re.compile(
    r"(?P<label>[^\W\d][\w ]*?(?: ?[(\[][^)\]]*[)\]])?)[\s:=]+"
    r"(?P<value>\d*[.,]?\d+(?:[eE][-+]?\d+)?) ?(?P<unit>[^\W\d_][\w/]*)?"
)


@dataclass(frozen=True)
class Header:
    """`start` is the first row of data, `width` the most cells that one should have."""

    start: int
    width: int
    labels: list[tuple[str, str]]
    constants: list[Channel]
    decimal: str | None


def find_header(rows: Sequence[Row], spaced: bool = False) -> Header:
    """The header of a table's first rows. `spaced` means that blanks split the cells."""
    filled = [i for i, row in enumerate(rows) if any(row)]
    numeric = _numeric_columns([rows[i] for i in filled])
    start = next(
        (
            i
            for i, j in pairwise(filled)
            if _is_data(rows[i], numeric) and _is_data(rows[j], numeric)
        ),
        None,
    )
    if start is None:
        raise Refusal(f"there are no two rows of numbers in its first {HEAD_ROWS} lines.")
    width = Counter(_length(row) for row in rows[start:] if any(row)).most_common(1)[0][0]
    above = [i for i in filled if i < start]
    full = [i for i in above if _spans(rows[i], numeric, width if spaced else None)]
    while full and _ends_in_data([_cells(rows[i], numeric) for i in full]):
        start = full.pop()
    above = [i for i in above if i < start]
    names, units = _names_and_units(rows, above, full, numeric)
    if not names and above and not spaced:
        _check_no_short_names(rows, above[-1], start)
    labels = [_label(*pair) for pair in zip_longest(names, units, fillvalue="")]
    # Oscilloscopes put settings beside the names, with their values among the units.
    settings = [f"{n} {u}" for n, u in zip(names, units, strict=False) if is_value(u)]
    settings += [" ".join(filter(None, rows[i])) for i in above]
    return Header(
        start,
        max(width, numeric[-1] + 1, _length(names)),
        labels,
        [constant for line in settings for constant in _constants(line)],
        decimal_mark(cell for row in rows[start:] for cell in row),
    )


def _numeric_columns(rows: Sequence[Row]) -> list[int]:
    """The columns that hold values in the last rows, which lie below any header."""
    data = [row for row in rows if any(map(is_value, row))]
    last = data[-max(2, min(len(data) // 2, 50)) :]
    counts = Counter(i for row in last for i, cell in enumerate(row) if is_value(cell))
    return sorted(i for i, count in counts.items() if 2 * count >= len(last))


def _cells(row: Row, columns: Sequence[int]) -> list[str]:
    return [row[i] if i < len(row) else "" for i in columns]


def _length(row: Row) -> int:
    return max((i + 1 for i, cell in enumerate(row) if cell), default=0)


def _is_data(row: Row, numeric: Sequence[int]) -> bool:
    cells = _cells(row, numeric)
    dashes = len(cells) > 1 and not any(cell.strip("-") for cell in cells)
    if dashes or not any(cells) or is_text(cells[0]):
        return False
    return any(map(is_value, cells)) or not any(map(is_text, cells))


def _spans(row: Row, numeric: Sequence[int], width: int | None) -> bool:
    """Whether a row has a cell over each column, as names do and titles do not."""
    if width is not None:
        return len(row) == width
    cells = _cells(row, numeric)
    named = sum(map(bool, cells))
    return len(row) > numeric[-1] and (bool(cells[-1]) or 2 * named > len(cells))


def _ends_in_data(rows: Sequence[Row]) -> bool:
    """Whether the last row is part of the data, where its bad cells will be reported."""
    *earlier, last = rows
    if not any(all(map(is_text, row)) for row in earlier):
        return False
    # The names again, or a word in a lone column, must not cut off the rows above.
    follows_data = all(map(is_value, earlier[-1])) and (len(last) == 1 or last in earlier)
    return follows_data or 2 * sum(map(is_value, last)) >= len(last)


def _names_and_units(
    rows: Sequence[Row], above: list[int], full: list[int], numeric: list[int]
) -> tuple[Row, Row]:
    for upper, lower in reversed(list(pairwise(above))):
        cells = [cell for cell in _cells(rows[lower], numeric) if cell]
        known = sum(map(looks_like_unit, cells))
        is_units = cells and 2 * known >= len(cells) and not any(map(is_time_name, cells))
        if is_units and upper in full:
            return rows[upper], rows[lower]
        if lower in full:
            break
    return (rows[full[-1]] if full else []), []


def _label(heading: str, below: str) -> tuple[str, str]:
    """A column's name and unit, from `force (N)`, `force / N` or a row of units."""
    name, unit = split_unit(heading)
    quantity, _, divisor = map(str.strip, name.partition("/"))
    if quantity and not unit and looks_like_unit(divisor):
        name, unit = quantity, divisor
    return name, split_unit(below)[1] or below.strip("-") or unit


def _check_no_short_names(rows: Sequence[Row], last: int, start: int) -> None:
    names = [cell for cell in rows[last] if cell]
    if len(names) > 1 and all(map(is_text, names)):
        raise Refusal(
            f"line {last + 1} has {len(names)} names, but line {start + 1} has "
            f"{_length(rows[start])} cells. Name every column, and with decimal commas "
            "separate the columns by semicolons."
        )


def _constants(line: str) -> list[Channel]:
    """A title line such as `Sample rate: 2 kHz`."""
    match = _SETTING.fullmatch(line.lstrip("#% "))
    if not match or ("," in match["value"] and not decimal_mark([match["value"]])):
        return []
    name, unit = split_unit(match["label"])
    value = float(match["value"].replace(",", "."))
    return [Channel(name, np.array([value]), match["unit"] or unit)]
