"""Tables whose header is written again before each block of samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from .cells import is_text
from .dialect import Refusal
from .header import Header, is_data
from .settings import Row


@dataclass
class Blocks:
    """The headers after the first. Rows count from the first sample.

    Attributes:
        rows: Every row of those headers.
        retitled: The row of names in each that differs from the first.
        titles: The rows in which they differ.
    """

    rows: set[int] = field(default_factory=set)
    retitled: list[int] = field(default_factory=list)
    titles: list[Row] = field(default_factory=list)


def later_headers(
    header: Header, repeats: Sequence[int], cells_of: Callable[[int], Row], count: int
) -> Blocks:
    """The headers around `repeats`, the rows out of `count` that have the names again."""
    blocks = Blocks()
    if header.names_row is None:
        return blocks
    first = [_filled(row) for row in header.rows]

    def reach(start: int, direction: int, most: int) -> range:
        """The rows on one side of the names that are no samples."""
        row = start + direction
        while 0 <= row < count and not is_data(cells := cells_of(row), header.numeric):
            # Beyond the first header's size, a row with a number is a damaged sample.
            if abs(row - start) > most and not all(map(is_text, _filled(cells))):
                break
            row += direction
        return range(start + direction, row, direction)

    for names in repeats:
        above = reach(names, -1, header.names_row)
        below = reach(names, 1, len(header.below_names))
        if header.units_row is not None:
            row = names + header.units_row - header.names_row
            if row in below and _filled(cells_of(row)) != first[header.units_row]:
                raise Refusal(
                    f"the units change at line {header.start + row + 1}, so read one "
                    "block at a time."
                )
        blocks.rows |= {names, *above, *below}
        written = (_filled(cells_of(row)) for row in (*above, *below))
        if changed := [row for row in written if row and row not in first]:
            blocks.retitled.append(names)
            blocks.titles += changed
    return blocks


def _filled(row: Row) -> list[str]:
    return [cell for cell in row if cell]
