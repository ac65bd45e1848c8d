"""Nested arrays as channels with path-like names, for MATLAB, HDF5 and NumPy files."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..channel import CLOCK_UNIT, Channel


def flatten(name: str, value: Any, unit: str = "") -> Iterator[Channel]:
    """The numbers in `value`. Fields, cells and columns each add a part to the name."""
    if isinstance(value, Channel):
        # A channel that has a name of its own is one of several, such as a table's.
        yield value.within(name) if value.name else replace(value, name=name)
    elif isinstance(value, tuple):
        for channel in value:
            yield from flatten(name, channel)
    elif (parts := _parts(value)) is not None:
        for key, part in parts.items():
            yield from flatten(f"{name}/{key}".lstrip("/"), part, unit)
    elif (array := np.squeeze(value)).dtype.kind in "biufcmM" and array.size:
        yield from _numeric(name, array, unit)


def nanoseconds(moment: Any) -> int:
    """Since 1970 for a date, and since zero for a duration."""
    return int(moment.astype(f"{moment.dtype.kind}8[ns]").astype(np.int64))


def _parts(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, list):
        return dict(enumerate(value))
    if isinstance(value, np.ndarray) and value.dtype.names:
        return {field: value[field] for field in value.dtype.names}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return dict(enumerate(value.ravel("F")))
    return None


def _numeric(name: str, array: np.ndarray, unit: str) -> Iterator[Channel]:
    if array.dtype.kind == "c":
        if array.size > 1:
            yield Channel(name, problem="is complex: a spectrum, not a time history.")
    elif array.ndim > 2:
        yield Channel(name, problem=f"has shape {array.shape}, not (T,) or (T, n).")
    elif array.ndim == 2:
        # A record has more samples than channels, so the long axis is time.
        for i, column in enumerate(array.T if len(array) >= array.shape[1] else array):
            for channel in _numeric(f"{name}/{i}", column, unit):
                yield replace(channel, matrix=name, leads=i == 0)
    elif array.dtype.kind in "mM":
        if array.size > 1:
            seconds = (array - array[0]) / np.timedelta64(1, "s")
            yield Channel(name, seconds, CLOCK_UNIT, origin=nanoseconds(array[0]))
        else:
            yield Channel(name, np.zeros(1), CLOCK_UNIT, origin=nanoseconds(array[()]))
    else:
        yield Channel(name, np.atleast_1d(array).astype(float, copy=False), unit)
