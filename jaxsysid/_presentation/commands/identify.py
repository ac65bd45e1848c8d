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
