"""`jaxsysid identify`: from measurement files to the equation of motion."""

import hashlib
import itertools
import re
from argparse import Namespace
from pathlib import Path

import xarray as xr

from ..._analysis.identify.identify import identify
from ..._records.read import read
from ..._records.record import Record
from ..charts.models import ranking
from ..page.dashboard import dashboard
from .report import Report

_SEAL = "# As written by jaxsysid, which replaces this file only while it is unedited: "


def run(options: Namespace, folder: Path) -> Report:
    record, source = _read(options)
    found = identify(
        record,
        measured=options.measured,
        excitation=options.excitation,
        mass=options.mass,
        seed=options.seed,
        progress=options.progress,
        checkpoint=options.checkpoint,
    )
    folder.mkdir(parents=True, exist_ok=True)
    script = write_script(folder, found.script(source))
    page, winner = folder / "dashboard.html", folder / "fit.nc"
    rest = folder / "other-fits.nc"
    table = ranking(found)
    best, *others = map(str, table.index)
    found.fits[best].to_netcdf(winner)
    # An earlier run's runners-up must not pass for this one's.
    rest.unlink(missing_ok=True)
    if others:
        xr.DataTree(children={name: found.fits[name] for name in others}).to_netcdf(rest)
    dashboard(found, page, title=", ".join(file.name for file in options.files))
    files = [file for file in (page, script, winner, rest) if file.exists()]
    converged = bool(table["converged"].to_numpy().all())
    return Report(repr(found), found.summary(), files, converged)


def write_script(folder: Path, text: str) -> Path:
    """Write `model.py`, or the first of `model-2.py`, ... that holds no one's edits."""
    names = (f"model-{n}.py" if n > 1 else "model.py" for n in itertools.count(1))
    path = next(folder / name for name in names if _replaceable(folder / name))
    path.write_text(_sealed(text.rstrip() + "\n\n"), "utf-8")
    return path


def _sealed(text: str) -> str:
    return f"{text}{_SEAL}{hashlib.sha256(text.encode()).hexdigest()[:10]}\n"


def _replaceable(path: Path) -> bool:
    if not path.is_file():
        return not path.exists()
    text = path.read_text("utf-8", "replace")
    return text == _sealed(text.rpartition(_SEAL)[0])


def _read(options: Namespace) -> tuple[Record, str]:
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
