"""MATLAB files. Structs and cells become paths, such as `run/y/0`, counted from 0."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatlabOpaque, mat_struct

from ..channel import Channel
from .arrays import flatten
from .dialect import Dialect


def channels(path: Path, dialect: Dialect) -> list[Channel]:
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            return list(flatten("", _from_hdf5(file)))
    with path.open("rb") as file:
        stored = loadmat(file, squeeze_me=True, struct_as_record=False)
    variables = {k: _from_scipy(v) for k, v in stored.items() if not k.startswith("__")}
    return list(flatten("", variables))


def _from_scipy(value: Any) -> Any:
    if isinstance(value, MatlabOpaque):
        # SciPy has renamed these fields, but the class stays just before the data.
        kind = value.item()[-2]
        return _undecodable(kind.decode() if isinstance(kind, bytes) else kind)
    if isinstance(value, mat_struct):
        return {k: _from_scipy(v) for k, v in vars(value).items() if k != "_fieldnames"}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return [_from_scipy(cell) for cell in value.ravel("F")]
    return value


def _from_hdf5(node: Any) -> Any:
    """A variable of a version 7.3 file, which stores its arrays transposed."""
    kind = node.attrs.get("MATLAB_class", b"")
    kind = kind.decode() if isinstance(kind, bytes) else kind
    if "MATLAB_object_decode" in node.attrs:
        return _undecodable(kind)
    if kind == "char" or {"MATLAB_empty", "MATLAB_sparse"} & set(node.attrs):
        return None
    if isinstance(node, h5py.Group):
        return {k: _from_hdf5(v) for k, v in node.items() if not k.startswith("#")}
    array = node[()]
    if h5py.check_ref_dtype(node.dtype):
        return [_from_hdf5(node.file[reference]) for reference in array.ravel()]
    return (array["real"] + 1j * array["imag"]).T if array.dtype.names else array.T


def _undecodable(kind: str) -> Channel:
    return Channel(
        "",
        problem=f"is a MATLAB object ({kind}), which only MATLAB can decode. Save its "
        "signals there as plain arrays.",
    )
