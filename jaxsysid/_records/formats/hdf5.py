"""HDF5 files. Units and a sample rate may be attributes."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..channel import Channel
from .arrays import flatten
from .dialect import Dialect


def channels(path: Path, dialect: Dialect) -> list[Channel]:
    found = []

    def collect(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape is not None:
            found.extend(flatten(name, node[()], _unit(node)))
        scalars = {key: value for key, value in node.attrs.items() if np.size(value) == 1}
        found.extend(flatten(name, scalars))

    with h5py.File(path, "r") as file:
        collect("", file)
        file.visititems(collect)
    return found


def _unit(dataset: h5py.Dataset) -> str:
    for key, value in dataset.attrs.items():
        if key.lower() in ("unit", "units") and np.asarray(value).size == 1:
            unit = np.asarray(value).item()
            return unit.decode(errors="replace") if isinstance(unit, bytes) else str(unit)
    return ""
