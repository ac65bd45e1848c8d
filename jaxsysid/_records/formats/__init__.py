"""The file formats. Each is a module whose `channels(path, dialect)` lists a file."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from ..channel import Channel, columns
from .dialect import Dialect, Refusal


class Format(NamedTuple):
    """`signature` starts a file that has this format under another's extension."""

    title: str
    extensions: str
    extra: str = ""
    signature: bytes = b""


_KNET = " ".join(f".{axis}{n}" for n in ("", 1, 2) for axis in ("ew", "ns", "ud"))
# By module. A module, and with it the format's library, is imported only when such a
# file is read.
FORMATS = {
    "text": Format("text", ".csv .tsv .tab .txt .dat .asc .log .prn"),
    "excel": Format("Excel", ".xlsx .xlsm .xls .xlsb .ods"),
    "matlab": Format("MATLAB", ".mat"),
    "hdf5": Format("HDF5", ".h5 .hdf5 .hdf .nc"),
    "npy": Format("NumPy", ".npy .npz"),
    "parquet": Format("Parquet", ".parquet .pq", "parquet"),
    "uff": Format("UFF", ".uff .unv .uf .uff58 .bunv"),
    "tdms": Format("TDMS", ".tdms"),
    "lvm": Format("LabVIEW", ".lvm"),
    "mdf": Format("MDF", ".mf4 .mdf", "mdf", rb"(MDF     |UnFinMF )\d\.\d"),
    "wav": Format("WAV", ".wav"),
    "at2": Format("PEER", ".at2 .vt2 .dt2", "", rb"(PEER|PACIFIC ENG)(.*\n){3}.*NPTS"),
    "seismic": Format(
        "a seismic",
        f".mseed .miniseed .msd .sac .evt .gcf .seg2 .sg2 .gse .knet {_KNET}",
        "seismic",
        rb"Origin Time +\d{4}/|TIMESERIES .*(SLIST|TSPAIR)",
    ),
}
# The formats that the user may lay out as text, an unknown one included, or as a table.
_AS_TEXT, _TABLES = (None, "text", "at2", "lvm"), ("excel", "parquet")
_SIGNATURE_BYTES = 1000
# Loggers often write text and call it .xls. A workbook is an OLE or a zip file.
_WORKBOOK = (b"\xd0\xcf\x11\xe0", b"PK")
_BY_PANDAS = (
    "To lay out the table yourself, pass options for pandas, as in "
    "pandas={'skiprows': 3}."
)


def load(sources: Sequence[Any], dialect: Dialect) -> list[Channel]:
    """Every channel of some files or DataFrames, each marked with where it is from."""
    names = [_name(source) for source in sources]
    _check_tables(sources, dialect)
    channels = []
    for number, (source, name) in enumerate(zip(sources, names, strict=True)):
        label = name if names.count(name) == 1 else f"{number}/{name}"
        try:
            found = _channels(source, dialect)
            if all(len(channel) == 1 for channel in columns(found)):
                raise Refusal("it holds no signal of two or more samples.")
        except Refusal as refusal:
            raise ValueError(f"Cannot read {label}: {refusal}") from refusal.__cause__
        channels += [replace(channel, file=label) for channel in found]
    return channels


def _check_tables(sources: Sequence[Any], dialect: Dialect) -> None:
    """Options for a table's layout must not be passed over in silence."""
    files = [Path(s) for s in sources if isinstance(s, str | os.PathLike)]
    tables = [file for file in files if _by_extension(file) in (*_AS_TEXT, *_TABLES)]
    if dialect.pandas is not None and not tables:
        raise ValueError("pandas= is for text, workbooks and Parquet files.")
    if dialect.wrapped and not tables and len(files) == len(sources):
        raise ValueError("wrapped=True is for tables.")


def _by_extension(path: Path) -> str | None:
    suffix = path.suffix.lower() or ".txt"
    return next((m for m, f in FORMATS.items() if suffix in f.extensions.split()), None)


def _name(source: Any) -> str:
    return Path(source).name if isinstance(source, str | os.PathLike) else "the DataFrame"


def _channels(source: Any, dialect: Dialect) -> list[Channel]:
    if not isinstance(source, str | os.PathLike):
        return import_module(".frame", __name__).channels(source, dialect)
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    if path.is_dir():
        raise Refusal("it is a folder. Name a file in it.")
    module = _module(path, dialect)
    title, _, extra, _ = FORMATS[module]
    try:
        reader = import_module(f".{module}", __name__)
    except ModuleNotFoundError as error:
        if not extra:
            raise
        raise Refusal(
            f"its format needs {error.name}. In a clone of jaxsysid, run: "
            f'pip install ".[{extra}]"'
        ) from None
    try:
        return reader.channels(path, dialect)
    except Refusal as refusal:
        if module in ("text", "excel", "at2") and dialect.pandas is None:
            raise Refusal(f"{refusal} {_BY_PANDAS}") from None
        raise
    except (PermissionError, MemoryError):
        raise
    except Exception as error:  # the libraries raise every kind on a bad file
        raise Refusal(
            f"it is damaged, cut short or not in {title} format ({error})."
        ) from error


def _module(path: Path, dialect: Dialect) -> str:
    named = _by_extension(path)
    with path.open("rb") as file:
        start = file.read(_SIGNATURE_BYTES)
    if path.suffix.lower() == ".xls" and not start.startswith(_WORKBOOK):
        return "text"
    laid_out = dialect.pandas is not None or dialect.wrapped
    if laid_out and named in _AS_TEXT:
        return "text"
    if named in (None, "text"):
        for module, (*_, signature) in FORMATS.items():
            if signature and re.match(signature, start):
                return module
    if named is None:
        known = " ".join(format.extensions for format in FORMATS.values())
        raise Refusal(
            f"{path.suffix} is not a known format. If it is a table in text, pass "
            f"options for pandas, as in pandas={{'sep': ','}}. The formats: {known}"
        )
    return named
