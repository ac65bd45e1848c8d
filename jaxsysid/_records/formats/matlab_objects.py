"""MATLAB's tables, timetables and timeseries, and Simulink's logs, by mat-io."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..channel import Channel
from . import frame
from .arrays import flatten
from .clock import instant
from .dialect import Dialect

# On import, mat-io sets one of pandas' global options, which pandas has deprecated.
with (
    warnings.catch_warnings(action="ignore"),
    pd.option_context("future.infer_string", True),
):
    import matio
    from matio.utils import MatlabOpaque


def load(path: Path) -> dict[str, Any]:
    # mat-io warns of display formats and time zones that it drops.
    with warnings.catch_warnings(action="ignore"):
        stored = matio.load_from_mat(str(path), add_table_attrs=True)
    return {name: value for name, value in stored.items() if name[:2] != "__"}


def undecodable(kind: str) -> Channel:
    return Channel(
        "",
        problem=f"is a MATLAB object ({kind}), which only MATLAB can decode. Save its "
        "signals there as arrays, a table or a timeseries.",
    )


def decoded(value: Any, dialect: Dialect) -> Any:
    """One of mat-io's values as channels, arrays, and dictionaries and lists of them."""
    if isinstance(value, pd.DataFrame):
        return tuple(_table(value, dialect))
    if isinstance(value, MatlabOpaque):
        return _object(value, dialect)
    if not isinstance(value, np.ndarray):
        return None
    if fields := value.dtype.names:
        parts = [
            {f: decoded(one[f], dialect) for f in fields} for one in value.ravel("F")
        ]
    elif value.dtype == object:
        parts = [decoded(cell, dialect) for cell in value.ravel("F")]
    else:
        return value
    return parts[0] if len(parts) == 1 else parts


def _table(table: pd.DataFrame, dialect: Dialect) -> Iterator[Channel]:
    units = table.attrs.get("VariableUnits") or table.attrs.get("varUnits") or []
    if len(units) != table.shape[1]:
        # A variable with several columns comes as x_1, x_2, ..., but has one unit.
        stems = table.columns.str.replace(r"_\d+$", "", regex=True)
        numbers, distinct = pd.factorize(stems)
        units = [units[n] for n in numbers] if len(distinct) == len(units) else []
    found = frame.channels(table, dialect)
    # A table's row numbers are not in the file, so they take no position.
    found = found[: table.shape[1]] if table.index.dtype.kind == "i" else found
    for i, channel in enumerate(found):
        yield replace(channel, unit=channel.unit or (units[i] if i < len(units) else ""))


def _object(stored: Any, dialect: Dialect) -> Any:
    kind, properties = stored.classname, stored.properties
    if kind == "timeseries" and "Data_" in properties:
        return _timeseries(properties)
    if kind == "Simulink.SimulationData.Dataset":
        storage = _saved(_saved(stored)["Storage"])
        elements = list(storage["Elements"].ravel("F"))
        names = [_text(getattr(e, "properties", {}).get("Name")) for e in elements]
        return {
            name if name and names.count(name) == 1 else number: decoded(element, dialect)
            for number, (name, element) in enumerate(zip(names, elements, strict=True))
        }
    if kind.startswith("Simulink.SimulationData.") and "Values" in properties:
        return decoded(properties["Values"], dialect)
    return undecodable(kind)


def _saved(stored: Any) -> Any:
    """An object's properties, which a class may save as one struct called `any`."""
    properties = stored.properties
    return properties["any"].flat[0] if "any" in properties else properties


def _timeseries(properties: dict[str, Any]) -> tuple[Channel, ...]:
    timing, about = properties["TimeInfo"].properties, properties["DataInfo"].properties
    data, times = np.asarray(properties["Data_"]), np.ravel(timing["Time_"])
    times = times if times.size else np.ravel(properties["Time_"])
    if not times.size and data.size:
        # Even times are kept as a start and an increment.
        steps = np.arange(int(timing["Length"].item()))
        times = timing["Start_"].item() + timing["Increment_"].item() * steps
    if not data.size:
        return (Channel("", problem="is an empty timeseries."),)
    # Time is the first axis of two, and the last of more.
    columns = data.T if data.ndim == 2 and len(data) == len(times) else data
    columns = columns.reshape(-1, len(times), order="F")
    start = _text(timing.get("StartDate"))
    return tuple(
        replace(
            channel,
            name=str(number) if len(columns) > 1 else "",
            times=times.astype(float),
            time_unit=_text(timing.get("Units")) or "s",
            origin=instant(start) if start else None,
        )
        for number, column in enumerate(columns)
        for channel in flatten("", column, _text(about.get("Units")))
    )


def _text(value: Any) -> str:
    """Characters, or the name of a unit that Simulink keeps as an object."""
    if isinstance(value, MatlabOpaque):
        return _text(value.properties.get("Name"))
    return (
        "".join(value.flat) if getattr(value, "dtype", np.dtype(int)).kind in "UT" else ""
    )
