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
    from . import matlab_objects

    try:
        decoded = matlab_objects.variables(path, dialect)
    except Exception as error:  # one odd object must not cost the plain arrays beside it
        failure = matlab_objects.undecodable(f"mat-io reports {error!r}")
        return {k: failure if _has_object(v) else v for k, v in variables.items()}
    plain = {name: value for name, value in variables.items() if not _has_object(value)}
    return {k: v for k, v in decoded.items() if k[:2] != "__"} | plain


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
