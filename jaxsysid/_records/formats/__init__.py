"""The file formats. Each is a module whose `channels(path, dialect)` lists a file."""

import os
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from ..channel import Channel, columns
from .dialect import Dialect, Refusal

# Module: what the format is called, and its extensions. A module, and with it the
# format's library, is imported only when such a file is read.
FORMATS = {
    "text": (
        "text",
        (".csv", ".tsv", ".tab", ".txt", ".dat", ".asc", ".log", ".prn", ""),
    ),
    "excel": ("Excel", (".xlsx", ".xlsm")),
    "matlab": ("MATLAB", (".mat",)),
    "hdf5": ("HDF5", (".h5", ".hdf5", ".hdf")),
    "npy": ("NumPy", (".npy", ".npz")),
    "uff": ("UFF", (".uff", ".unv", ".uf", ".uff58", ".bunv")),
    "tdms": ("TDMS", (".tdms",)),
    "lvm": ("LabVIEW", (".lvm",)),
    "at2": ("PEER", (".at2", ".vt2", ".dt2")),
}


def load(sources: Sequence[Any], dialect: Dialect) -> list[Channel]:
    """Every channel of some files or DataFrames, each marked with where it is from."""
    names = [_name(source) for source in sources]
    channels = []
    for number, (source, name) in enumerate(zip(sources, names, strict=True)):
        label = name if names.count(name) == 1 else f"{number}/{name}"
        try:
            found = _channels(source, dialect)
            if not columns(found):
                raise Refusal("it holds no signal of two or more samples.")
        except Refusal as refusal:
            raise ValueError(f"Cannot read {label}: {refusal}") from refusal.__cause__
        channels += [replace(channel, file=label) for channel in found]
    return channels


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
    for module, (title, extensions) in FORMATS.items():
        if path.suffix.lower() in extensions:
            reader = import_module(f".{module}", __name__)
            try:
                return reader.channels(path, dialect)
            except (Refusal, PermissionError, MemoryError):
                raise
            except Exception as error:  # the libraries raise every kind on a bad file
                raise Refusal(
                    f"it is damaged, cut short or not in {title} format ({error})."
                ) from error
    known = ", ".join(e for _, extensions in FORMATS.values() for e in extensions if e)
    raise Refusal(f"{path.suffix} is not a known format. Save it as one of {known}.")
