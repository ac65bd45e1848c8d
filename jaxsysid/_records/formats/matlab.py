"""MATLAB files. Structs and cells become paths, such as `run/y/0`, counted from 0."""

import warnings
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatlabOpaque, mat_struct

from ..channel import Channel
from .arrays import flatten
from .dialect import Dialect

_OBJECT = Channel("", problem="is a MATLAB object.")


def channels(path: Path, dialect: Dialect) -> list[Channel]:
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            variables = _from_hdf5(file)
    else:
        # Older SciPy calls every object None, and warns that the name is taken.
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Duplicate variable name")
            stored = loadmat(file, squeeze_me=True, struct_as_record=False)
        variables = {k: _from_scipy(v) for k, v in stored.items() if k[:2] != "__"}
    if _has_object(variables):
        variables = _with_objects(variables, path, dialect)
    return list(flatten("", variables))


def _with_objects(variables: dict[str, Any], path: Path, dialect: Dialect) -> Any:
    """The variables with their objects decoded, and all else named as it is without."""
    from .matlab_objects import decoded, load, undecodable

    def grafted(plain: Any, stored: Any) -> Any:
        if not _has_object(plain):
            return plain
        # mat-io wraps a struct's field in a cell of one.
        while _is_lone_cell(stored) and not (isinstance(plain, list) and len(plain) == 1):
            stored = stored.item()
        if isinstance(plain, dict):
            return {key: grafted(value, stored[key]) for key, value in plain.items()}
        if isinstance(plain, list):
            return list(map(grafted, plain, stored.ravel("F")))
        return decoded(stored, dialect)

    try:
        objects = load(path)
        names = dict.fromkeys([*(n for n in variables if n in objects), *objects])
        return {n: grafted(variables.get(n, _OBJECT), objects[n]) for n in names}
    except Exception as error:  # one odd object must not cost the plain arrays beside it
        return _replaced(variables, undecodable(f"mat-io reports {error!r}"))


def _replaced(value: Any, failure: Channel) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(part, failure) for key, part in value.items()}
    if isinstance(value, list):
        return [_replaced(part, failure) for part in value]
    return failure if value is _OBJECT else value


def _is_lone_cell(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object and value.size == 1


def _has_object(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_object, value.values() if isinstance(value, dict) else value))
    return value is _OBJECT


def _from_scipy(value: Any) -> Any:
    if isinstance(value, MatlabOpaque):
        return _OBJECT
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
        return _OBJECT
    if kind == "char" or {"MATLAB_empty", "MATLAB_sparse"} & set(node.attrs):
        return None
    if isinstance(node, h5py.Group):
        return {k: _from_hdf5(v) for k, v in node.items() if not k.startswith("#")}
    array = node[()]
    if h5py.check_ref_dtype(node.dtype):
        return [_from_hdf5(node.file[reference]) for reference in array.ravel()]
    return (array["real"] + 1j * array["imag"]).T if array.dtype.names else array.T
