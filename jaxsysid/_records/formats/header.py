"""The top of a table: title lines, names, units, and the row where the data start."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from ..timing.time_channels import is_time_name
from ..units import looks_like_unit, seconds_in, split_unit
from .cells import decimal_mark, is_text, is_value
from .dialect import Refusal
from .margins import (
    are_names,
    check_not_labelled,
    end_of_labels,
    side_columns,
    side_settings,
    without_sides,
)
from .settings import Row, is_setting

# How far down a table its data must start.
HEAD_ROWS = 1000

_KEYED = re.compile(r"\S.*?(?::(?:\s|$)|=)")


@dataclass(frozen=True)
class Header:
    """What stands above a table's data.

    Attributes:
        rows: The rows above the data.
        names_row: Which of them has the names.
        units_row: Which has the units.
        width: The most cells that a row of data should have.
        numeric: The columns that hold values.
        labels: Each column's name and unit.
        sides: The columns of labels for settings beside the data.
        titles: Rows that may state settings for the whole table.
        decimal: The decimal mark that the first numbers prove.
    """

    rows: Sequence[Row]
    names_row: int | None
    units_row: int | None
    width: int
    numeric: list[int]
    labels: list[tuple[str, str]]
    sides: list[int]
    titles: list[Row]
    decimal: str | None

    @property
    def start(self) -> int:
        return len(self.rows)

    @property
    def below_names(self) -> Sequence[Row]:
        return [] if self.names_row is None else self.rows[self.names_row + 1 :]


def find_header(written: Sequence[Row], spaced: bool = False) -> Header:
    """The header of a table's first rows. `spaced` means that blanks split the cells."""
    sides = [] if spaced else side_columns(written)
    rows = [without_sides(row, sides) for row in written] if sides else written
    filled = [i for i, row in enumerate(rows) if any(row)]
    numeric = _numeric_columns([rows[i] for i in filled])
    top = end_of_labels(rows, numeric)
    for start, following in pairwise(i for i in filled if i >= top):
        if is_data(rows[start], numeric) and is_data(rows[following], numeric):
            break
    else:
        raise Refusal(
            f"there are no two rows of numbers in its first {HEAD_ROWS} lines. For one "
            "series along a row, pass wrapped=True."
        )
    width = Counter(_length(row) for row in rows[start:] if any(row)).most_common(1)[0][0]
    above = [i for i in filled if i < start and not _states_something(rows, i)]
    full = [i for i in above if _spans(rows[i], numeric, width if spaced else None)]
    while not top and full and _ends_in_data([_cells(rows[i], numeric) for i in full]):
        start = full.pop()
        check_not_labelled(_cells(rows[start], numeric), start)
    above = [i for i in above if i < start]
    names_row, units_row = _names_and_units(rows, above, full, numeric)
    if names_row is None and above and not spaced and not top:
        _check_no_short_names(rows, above[-1], start)
    names, units = ([] if i is None else rows[i] for i in (names_row, units_row))
    # Oscilloscopes put settings beside the names, with their values among the units.
    beside = [pair for pair in zip(names, units, strict=False) if is_value(pair[1])]
    end_of_titles = start if names_row is None else names_row + 1
    return Header(
        rows[:start],
        names_row,
        units_row,
        max(width, numeric[-1] + 1, _length(names), *(side + 3 for side in sides)),
        numeric,
        [_label(*pair) for pair in zip_longest(names, units, fillvalue="")],
        sides,
        [*beside, *rows[:end_of_titles], *side_settings(written, sides)],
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


def is_data(row: Row, numeric: Sequence[int]) -> bool:
    cells = _cells(row, numeric)
    dashes = len(cells) > 1 and not any(cell.strip("-") for cell in cells)
    if dashes or not any(cells) or is_text(cells[0]) or is_setting(row):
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


def _states_something(rows: Sequence[Row], row: int) -> bool:
    """Whether a row is a setting, or one of a run of `key: value` lines."""

    def keyed(line: int) -> bool:
        cells = [cell for cell in rows[line] if cell] if line >= 0 else []
        return [bool(_KEYED.match(cell)) for cell in cells] in ([True], [True, False])

    among_others = keyed(row - 1) or keyed(row + 1) or "=" in "".join(rows[row])
    return is_setting(rows[row]) or (keyed(row) and among_others)


def _names_and_units(
    rows: Sequence[Row], above: list[int], full: list[int], numeric: list[int]
) -> tuple[int | None, int | None]:
    cells = {i: _cells(rows[i], numeric) for i in above}
    units = {
        upper: lower
        for upper, lower in pairwise(above)
        if upper in full and _are_units(cells[upper], cells[lower])
    }
    if not full:
        return None, None
    names = next((upper for upper in units if units[upper] == full[-1]), full[-1])
    names = full[-1] if full[-1] in units else names
    if not are_names(cells[names][1:] or cells[names]) or "=" in cells[names][0]:
        # Recorders put rows of notes on each channel between its name and its data.
        for row in reversed(full):
            if are_names(cells[row]) and (row in units or is_time_name(rows[row][0])):
                return row, units.get(row)
    return names, units.get(names)


def _are_units(upper: Row, lower: Row) -> bool:
    cells = [cell for cell in lower if cell]
    if not cells or any(map(is_time_name, cells)):
        return False
    timed = (is_time_name(a) and seconds_in(b) for a, b in zip(upper, lower, strict=True))
    return 2 * sum(map(looks_like_unit, cells)) >= len(cells) or any(timed)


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
            f"{_length(rows[start])} cells, so it is unclear which is which."
        )
