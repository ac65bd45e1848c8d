"""The record that a command's files and options describe."""

import re
from argparse import Namespace

from ..._records.read import read
from ..._records.record import Record


def read_record(options: Namespace) -> tuple[Record, str]:
    """The record, and a Python expression that reads it from any folder."""
    given = {
        "inputs": options.input,
        "outputs": options.output,
        "time": False if options.time == "none" else options.time,
        "dt": options.dt,
        "hold": options.hold,
        "units": options.units,
        "decimal": options.decimal,
        "encoding": options.encoding,
    }
    arguments = {key: value for key, value in given.items() if value is not None}
    try:
        record = read(options.files, **arguments)
    except ValueError as error:
        raise ValueError(_as_options(str(error))) from None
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


def _as_options(message: str) -> str:
    """The reader's advice names Python's arguments; here they are options."""
    message = message.replace("time=False", "time=none")
    pattern = r"(?<= )(dt|time|decimal|encoding)=(?!\.\.\.)(?=(['\w])?)"
    return re.sub(pattern, lambda m: f"--{m[1]}" + (" " if m[2] else ""), message)
