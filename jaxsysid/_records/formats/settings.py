"""What the lines around a table state: a step, a rate, a start time or a unit."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ..channel import CLOCK_UNIT, Channel
from ..timing.stated import meaning
from ..timing.time_channels import is_axis, is_time_name, squeezed
from ..units import bare_unit, looks_like_unit, seconds_in, split_unit
from .cells import decimal_mark, is_value
from .clock import CLOCK, instant

type Row = Sequence[str]

_LABEL = r"(?P<label>[^\W\d][\w ./-]*?(?: ?[(\[][^)\]]*[)\]])?)[\s:=]+"
_NUMBER = re.compile(
    rf"{_LABEL}(?P<value>[-+]?(?:\d*[.,]?\d+|\d+\.)(?:[eE][-+]?\d+)?) ?"
    r"(?P<unit>[(\[]?(?:[^\W\d_][\w/]*|(?<=[ (\[])1/s)[)\]]?)?\.?"
)
_INSTANT = re.compile(rf"{_LABEL}(?P<value>{CLOCK.pattern}|\d{{8}}_\d{{6}}[.\d]*)")
_SPLIT_NUMBER = re.compile(r"[^\W\d].*[\s:=]\d+,\d|^\d+,0\d\d\b")
_UNIT_LABEL = re.compile(
    r"(?:(?P<axis>x|h|horizontal|time)|y|v|vertical|data|signal|engineering|)(?:axis)?"
    r"(?:units?|einheit)(?:label)?"
)
# Channels such as CH1 and CH2, or ax and ay, measure the same kind of thing.
_DIRECTION = re.compile(r"\d+|^[xyz]|[xyz]$|ns$|ew$|ud$")


def kind_of(label: str) -> str:
    """Whether a label is of a "step", "rate", "start", "unit" or "time unit"."""
    name = split_unit(label.strip("#%:= "))[0]
    if match := _UNIT_LABEL.fullmatch(squeezed(name)):
        return "time unit" if match["axis"] else "unit"
    return meaning(name)[0]


def is_setting(row: Row) -> bool:
    """Whether a row gives a step, a rate or units, and so is neither names nor data."""
    label, *rest = [cell for cell in row if cell] or [""]
    kind = kind_of(label) if rest else ""
    test = _is_unit if kind.endswith("unit") else is_value
    return kind not in ("", "start") and all(map(test, rest))


def with_settings(
    columns: list[Channel], titles: Sequence[Row], below: Sequence[Row], mark: str | None
) -> list[Channel]:
    """A table's columns with the units that are stated, and then the stated constants.

    `below` are the rows between the names and the data, which have a cell for each
    column. `mark` is the table's decimal mark.
    """
    lines: dict[int | None, list[str]] = {}
    for number, row in enumerate([*below, *titles]):
        for column, line in _statements(row, columns, by_column=number < len(below)):
            lines.setdefault(column, []).append(line.strip("#%/ ,;"))
    constants = [
        constant if column is None else constant.within(columns[column].name)
        for column, stated in lines.items()
        for line in dict.fromkeys(stated)
        for constant in _constants(line, mark)
    ]
    units = {column: list(filter(None, map(_unit, lines[column]))) for column in lines}
    return _with_units(columns, units) + constants


def _statements(
    row: Row, columns: Sequence[Channel], by_column: bool
) -> Iterator[tuple[int | None, str]]:
    """Lines such as `dt = 5 ms`, each with its column, or `None` if it is for all."""
    cells = [(i, cell) for i, cell in enumerate(row) if cell]
    if not cells:
        return
    # The comma of 1,000 or 12,5 may have split a number in two.
    if any(map(_SPLIT_NUMBER.search, map(",".join, pairwise(row)))):
        return
    (_, label), *rest = cells
    filled = [i for i, column in enumerate(columns) if len(column) > 1]
    alike = any(all(test(cell) for _, cell in rest) for test in (is_value, _is_unit))
    if len(rest) > 1 and alike and kind_of(label):
        # The label stands over the first column, or pushes the others to the right.
        places = filled if len(rest) == len(filled) else [i for i, _ in rest]
        if places[-1] == max(filled, default=None):
            for place, (_, cell) in zip(places, rest, strict=True):
                yield place, f"{label} {cell}"
            return
    line = " ".join(cell for _, cell in cells)
    for i, cell in cells:
        yield (i if by_column and len(cells) > 1 and i < len(columns) else None), cell
    yield from ((None, part) for part in (line, *re.split(r"[,;] ", line)))


def _constants(line: str, mark: str | None) -> Iterator[Channel]:
    if (match := _INSTANT.fullmatch(line)) and kind_of(match["label"]) == "start":
        yield Channel("start", np.zeros(1), CLOCK_UNIT, origin=instant(match["value"]))
    elif (match := _NUMBER.fullmatch(line)) and kind_of(match["label"]):
        value = match["value"]
        # 1,000 is a thousand or one, and so is 1.000 in a table with decimal commas.
        doubtful = "," in value or ("." in value and mark == ",")
        if not doubtful or decimal_mark([value]) or ("," in value and mark == ","):
            name, unit = split_unit(match["label"])
            number = np.array([float(value.replace(",", "."))])
            yield Channel(
                name.replace("/", " "), number, bare_unit(match["unit"] or unit)
            )


def _unit(line: str) -> tuple[str, str] | None:
    """The kind of label and the unit, of a line such as `Vertical Units: V`."""
    for gap in re.finditer(r"[\s:=]+", line):
        label, value = line[: gap.start()], line[gap.end() :]
        if _is_unit(value) and (kind := kind_of(label)).endswith("unit"):
            return kind, bare_unit(value).strip("-")
    return None


def _is_unit(text: str) -> bool:
    return looks_like_unit(text) or looks_like_unit(text.lower())


def _with_units(
    columns: list[Channel], units: dict[int | None, list[tuple[str, str]]]
) -> list[Channel]:
    if not any(units.values()):
        return columns
    axes = [column for column in columns if len(column) > 1 and is_axis(column)]
    # An oscilloscope repeats the time beside each trace.
    timed = [c for c in columns if any(np.array_equal(c.values, a.values) for a in axes)]
    signals = [column for column in columns if len(column) > 1 and column not in timed]
    one_kind = len({_DIRECTION.sub("", squeezed(c.name)) for c in signals}) == 1

    def stated(kind: str, place: int | None) -> set[str]:
        return {unit for found, unit in units.get(place, ()) if found == kind}

    for_time = set().union(*(stated("time unit", place) for place in units))
    changed = []
    for place, column in enumerate(columns):
        if column in timed:
            # A column of row numbers is not in the unit of the time.
            counts = not column.leads and not is_time_name(column.leaf)
            own = {unit for unit in stated("unit", place) if seconds_in(unit)}
            found = own or (set() if counts else for_time)
        else:
            found = stated("unit", place) or (stated("unit", None) if one_kind else set())
        if len(found) == 1 and not column.unit and len(column) > 1:
            column = replace(column, unit=next(iter(found)))
        changed.append(column)
    return changed
