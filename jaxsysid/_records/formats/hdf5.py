"""HDF5 and netCDF-4 files. Units, packing and a sample rate may be attributes."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..channel import CLOCK_UNIT, Channel
from ..timing.stated import meaning
from ..timing.time_channels import is_time_name
from .arrays import flatten
from .dialect import Dialect

# What netCDF writes for a dimension that has no values.
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


def channels(path: Path, dialect: Dialect) -> list[Channel]:
    found = []

    def collect(name: str, node: Any) -> None:
        if (
            isinstance(node, h5py.Dataset)
            and node.shape is not None
            and _has_values(node)
        ):
            found.extend(_dataset(name, node))
        scalars = {key: value for key, value in node.attrs.items() if np.size(value) == 1}
        found.extend(flatten(name, scalars | _starts(node)))

    with h5py.File(path, "r") as file:
        collect("", file)
        file.visititems(collect)
    return found


def _dataset(name: str, dataset: Any) -> Iterator[Channel]:
    values, unit = _unpacked(dataset), _text(dataset, "units", "unit")
    axes = [
        scales[0] for scales in dataset.dims if len(scales) and _has_values(scales[0])
    ]
    for channel in flatten(name, values, unit):
        axis = next((axis for axis in axes if len(axis) == len(channel)), None)
        if axis is not None and (axis_unit := _axis_unit(axis, name)):
            channel = replace(
                channel,
                times=_unpacked(axis).astype(float),
                time_unit=axis_unit,
                origin=_origin(axis_unit),
            )
        yield channel


def _unpacked(dataset: Any) -> Any:
    """The values as the CF conventions define them. Limits are on the stored numbers."""
    stored, attributes = np.asarray(dataset[()]), dataset.attrs
    if stored.dtype.kind not in "iuf":
        return stored
    missing = np.zeros(stored.shape, bool)
    for marker in ("_FillValue", "missing_value"):
        if marker in attributes:
            marks = np.asarray(attributes[marker])
            missing |= np.isin(
                stored, marks.astype(stored.dtype) if stored.dtype.kind == "f" else marks
            )
    if _text(dataset, "_unsigned").lower() == "true":
        stored = stored.astype(stored.dtype.str.replace("i", "u"))
    limits = attributes.get("valid_min", -np.inf), attributes.get("valid_max", np.inf)
    low, high = attributes.get("valid_range", limits)
    missing |= (stored < low) | (stored > high)
    scale = np.squeeze(attributes.get("scale_factor", 1.0))
    offset = np.squeeze(attributes.get("add_offset", 0.0))
    if scale.ndim and stored.ndim == 2 and len(scale) != stored.shape[1]:
        # One factor for each channel, where the channels are rows.
        scale, offset = scale[:, None], offset.reshape(-1, 1)
    return np.where(missing, np.nan, stored.astype(float) * scale + offset)


def _axis_unit(axis: Any, name: str) -> str:
    """The unit of a dimension's scale, or `""` if it is not to be the dataset's axis."""
    folder, _, leaf = axis.name.lstrip("/").rpartition("/")
    if (unit := _text(axis, "units", "unit")) not in ("", "1"):
        return unit
    # Bare times beside the dataset are found, and judged, as any time channel is.
    if is_time_name(leaf) and name.startswith(folder):
        return ""
    return "s" if is_time_name(leaf) or is_time_name(_text(axis, "name")) else ""


def _origin(unit: str) -> int | None:
    """The instant in a unit such as `seconds since 2024-03-05 10:00:00`."""
    _, since, date = unit.partition(" since ")
    return _instant(date) if since else None


def _starts(node: Any) -> dict[str, Channel]:
    texts = {
        key: _text(node, key.lower()) for key in node.attrs if meaning(key)[0] == "start"
    }
    return {
        key: Channel("", np.zeros(1), CLOCK_UNIT, origin=_instant(text))
        for key, text in texts.items()
        if ":" in text
    }


def _instant(text: str) -> int | None:
    # This brings in pandas, which few such files need.
    from .clock import instant

    return instant(text)


def _has_values(dataset: Any) -> bool:
    return not _text(dataset, "name").startswith(_BARE_DIMENSION)


def _text(node: Any, *names: str) -> str:
    """The attribute with one of these names, in any case."""
    for key in node.attrs:
        if key.lower() in names and np.size(value := node.attrs[key]) == 1:
            text = np.asarray(value).item()
            return text.decode(errors="replace") if isinstance(text, bytes) else str(text)
    return ""
