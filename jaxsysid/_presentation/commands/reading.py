"""The record that a command's files and options describe."""

import re
import shlex
import warnings
from argparse import Namespace
from typing import Any

from ..._records.read import read
from ..._records.record import Record

# The reader's advice names Python's arguments; here they are options.
_AS_OPTIONS = {
    r"time=False": "--time none",
    r"(align|wrapped)=True": r"--\1",
    r"wrapped=False": "--no-wrapped",
    r"rows=slice\((\d+), (\d+)\)": r"--rows \1:\2",
    r"record\[(:\d+)\]": r"--samples \1",
    r"pandas=\{'(\w+)': '?(.+?)'?\}": lambda m: _option("pandas", f"{m[1]}={m[2]}"),
    r"units=\{.(.+?).: \('mm', 'm'\)\}": lambda m: _option("units", f"{m[1]}=mm:m"),
    r"\bmissing='(.*?)'": lambda m: f"--missing={shlex.quote(m[1])}",
    r"(?<![\w-])(dt|time|time_unit|decimal|encoding|rows|repeats|pandas)=(?!\.\.\.)"
    r"(?=(['\w])?)": lambda m: f"--{m[1].replace('_', '-')}" + (" " if m[2] else ""),
}


def read_record(options: Namespace) -> tuple[Record, str]:
    """The record, and a Python expression that reads it from any folder."""
    given = {
        "inputs": options.input,
        "outputs": options.output,
        "time": False if options.time == "none" else options.time,
        "dt": options.dt,
        "hold": options.hold,
        "units": _units(options.units),
        "time_unit": options.time_unit,
        "rows": options.rows and slice(*options.rows),
        "repeats": options.repeats,
        "align": options.align or None,
        "missing": options.missing,
        "decimal": options.decimal,
        "encoding": options.encoding,
        "wrapped": options.wrapped,
        "pandas": options.pandas and dict(options.pandas),
    }
    arguments = {key: value for key, value in given.items() if value is not None}
    try:
        with warnings.catch_warnings(record=True) as cautions:
            record = read(options.files, **arguments)
    except ValueError as error:
        raise ValueError(_as_options(str(error))) from None
    for caution in cautions:
        warnings.warn(_as_options(str(caution.message)), caution.category, stacklevel=2)
    paths = [str(file.resolve()) for file in options.files]
    keywords = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    source = f"jsi.read({paths if paths[1:] else paths[0]!r}, {keywords})"
    if options.samples:
        start, stop = options.samples
        stop = len(record) if stop is None else stop
        if not start + 2 <= stop <= len(record):
            raise ValueError(
                f"--samples {start}:{stop} is not a stretch of the record's "
                f"{len(record)} samples."
            )
        record, source = record[start:stop], f"{source}[{start}:{stop}]"
    return record, source


def _units(given: list[Any] | None) -> Any:
    if not given or set(given) == {"SI"}:
        return given and "SI"
    if "SI" in given:
        raise ValueError("--units takes SI alone, or channels such as force=SI.")
    return dict(given)


def _as_options(message: str) -> str:
    for pattern, option in _AS_OPTIONS.items():
        message = re.sub(pattern, option, message)
    return message


def _option(name: str, value: str) -> str:
    return f"--{name} {shlex.quote(value)}"
