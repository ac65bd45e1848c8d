"""Settings that stand among a table's rows: beside the data, or with a label in front."""

import re
from collections.abc import Sequence

from .cells import is_text, is_value
from .dialect import Refusal
from .settings import Row, is_setting

# A column of samples is filled more than this. One of settings runs out, or holds words.
_FILLED = 0.75
_WORD = re.compile(r"[^\W\deE]")


def side_columns(rows: Sequence[Row]) -> list[int]:
    """The columns of labels that stand beside the data, each with its values next to it.

    Oscilloscopes write `Sample Interval,4e-6,,0.0,1.5`, and people do so in workbooks.
    """
    found = set()
    for number, row in enumerate(rows):
        if not _WORD.search("".join(row)) or sum(map(is_value, row)) < 2:
            continue
        for i in range(len(row) - 1):
            if i not in found and row[i][:1].isalpha() and is_setting(row[i : i + 2]):
                data = [r for r in rows[number:] if any(map(is_value, r))]
                filled = sum(any(map(is_value, r[i + 1 : i + 2])) for r in data)
                if filled < _FILLED * len(data):
                    found.add(i)
    return sorted(found)


def without_sides(row: Row, sides: Sequence[int]) -> Row:
    """The row with its settings blanked: a label, a value and perhaps a unit."""
    return [
        "" if i in sides or i - 1 in sides or (i - 2 in sides and is_text(cell)) else cell
        for i, cell in enumerate(row)
    ]


def side_settings(rows: Sequence[Row], sides: Sequence[int]) -> list[Row]:
    return [
        [*row[i : i + 2], *filter(is_text, row[i + 2 : i + 3])]
        for row in rows
        for i in sides
        if any(row[i : i + 1])
    ]


def end_of_labels(rows: Sequence[Row], numeric: Sequence[int]) -> int:
    """Where the data start, if each row of the header has a label that they lack.

    Such rows, like `BlockSize,1000,1000`, look like samples but for the label.
    """
    filled = [i for i, row in enumerate(rows) if any(row)]
    labelled = [i for i in filled if rows[i][0]]
    if (
        not (labelled and numeric)
        or 0 in numeric
        or labelled != filled[:-2][: len(labelled)]
    ):
        return 0
    wide = [rows[i] for i in labelled if any(rows[i][numeric[-1] :])]
    settings = [number for number, row in enumerate(wide) if is_setting(row)]
    valued = [i for i in labelled if any(map(is_value, rows[i][numeric[-1] :]))]
    if not settings and len(valued) > 1 and numeric[0] == 1:
        check_not_labelled(rows[valued[0]], valued[0])
    # Names below the settings show that a label after them is a remark on a sample.
    later = wide[settings[-1] + 1 :] if settings else []
    if not settings or any(are_names([c for c in row if c]) for row in later):
        return 0
    return labelled[-1] + 1


def check_not_labelled(cells: Row, number: int) -> None:
    """A word and then numbers, just above the samples, may be one of them or not."""
    if is_text(cells[0]) and any(map(is_value, cells[1:])):
        raise Refusal(
            f"{cells[0]!r} at line {number + 1} may be the label of a setting, or stand "
            f"for a missing sample, in which case pass missing={cells[0]!r}."
        )


def are_names(cells: Row) -> bool:
    """Whether cells could name columns: different words, and none like `dt = 5 ms`."""
    worded = all(is_text(cell) and not re.search(r"=|: ", cell) for cell in cells)
    return worded and len(set(cells)) == len(cells)
