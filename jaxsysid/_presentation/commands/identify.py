"""`jaxsysid identify`: from measurement files to the equation of motion."""

import hashlib
import itertools
from argparse import Namespace
from pathlib import Path

import xarray as xr

from ..._analysis.identify.identify import identify
from ..charts.models import ranking
from ..page.dashboard import dashboard
from .reading import read_record
from .report import Report
from .saving import Writer, save

_SEAL = "# As written by jaxsysid, which replaces this file only while it is unedited: "


def run(options: Namespace, folder: Path) -> Report:
    record, source = read_record(options)
    found = identify(
        record,
        measured=options.measured,
        excitation=options.excitation,
        mass=options.mass,
        seed=options.seed,
        progress=options.progress,
        checkpoint=options.checkpoint,
    )
    table = ranking(found)
    best, *others = map(str, table.index)
    title = ", ".join(file.name for file in options.files)
    # What took longest to compute is written first.
    writers: dict[str, Writer] = {"fit.nc": found.fits[best].to_netcdf}
    if others:
        rest = xr.DataTree(children={name: found.fits[name] for name in others})
        writers["other-fits.nc"] = rest.to_netcdf
    writers[script_name(folder)] = lambda path: write_script(path, found.script(source))
    writers["dashboard.html"] = lambda path: dashboard(found, path, title=title)
    # An earlier run's runners-up must not pass for this one's.
    files, errors = save(folder, writers, outdated=["other-fits.nc"])
    converged = bool(table["converged"].to_numpy().all())
    return Report(repr(found), found.summary(), files, converged, errors)


def script_name(folder: Path) -> str:
    """`model.py`, or the first of `model-2.py`, ... that holds no one's edits."""
    names = (f"model-{n}.py" if n > 1 else "model.py" for n in itertools.count(1))
    return next(name for name in names if _replaceable(folder / name))


def write_script(path: Path, text: str) -> None:
    path.write_text(_sealed(text.rstrip() + "\n\n"), "utf-8")


def _sealed(text: str) -> str:
    return f"{text}{_SEAL}{hashlib.sha256(text.encode()).hexdigest()[:10]}\n"


def _replaceable(path: Path) -> bool:
    if not path.is_file():
        return not path.exists()
    text = path.read_text("utf-8", "replace")
    return text == _sealed(text.rpartition(_SEAL)[0])
