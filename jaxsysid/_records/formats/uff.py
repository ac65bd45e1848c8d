"""Universal files: the time histories in datasets 58 and 58b."""

from pathlib import Path
from typing import Any

import numpy as np
import pyuff

from ..channel import Channel
from ..timing.time_channels import is_time_name
from ..units import bare_unit, split_unit
from .dialect import Dialect, Refusal
from .uff_units import QUANTITIES, in_system

_FUNCTIONS = {
    2: "an auto spectrum",
    3: "a cross spectrum",
    4: "a frequency response function",
    6: "a coherence",
    9: "a power spectral density",
    12: "a spectrum",
}
_GENERAL, _TIME_RESPONSE = 0, 1
_GENERAL_AXIS, _TIME_AXIS = 1, 17
_AXES = {8: "displacement", 18: "frequency", 19: "rpm", 20: "order"}
_FUNCTION, _UNITS = 58, 164

type Dataset = dict[str, Any]


def channels(path: Path, dialect: Dialect) -> list[Channel]:
    # pyuff passes over a last dataset that has lost its end.
    if not path.read_bytes().rstrip(b" \r\n\0\x1a").endswith(b"    -1"):
        raise Refusal("it does not end with -1, so it is cut short or not a UFF file.")
    file = pyuff.UFF(str(path))

    def read(kind: int) -> dict[int, Any]:
        numbers = np.flatnonzero(file.get_set_types() == kind).tolist()
        return {number: file.read_sets(number) for number in numbers}

    functions, systems = read(_FUNCTION), read(_UNITS)
    if not functions:
        raise Refusal("it has no dataset 58 or 58b, which is where signals are kept.")
    found = []
    for number, name in zip(functions, _names(list(functions.values())), strict=True):
        # A system of units holds until the next, and the first holds from the start.
        latest = max((n for n in systems if n < number), default=min(systems, default=0))
        found.append(_channel(name, functions[number], systems.get(latest)))
    return found


def _names(datasets: list[Dataset]) -> list[str]:
    titles = [dataset["id1"] for dataset in datasets]
    names = [
        title if titles.count(title) == 1 and _label(title) else _point(dataset)
        for title, dataset in zip(titles, datasets, strict=True)
    ]
    kinds = [dataset["ordinate_spec_data_type"] for dataset in datasets]
    # At a driving point, the force and the response share a node and a direction.
    return [
        f"{QUANTITIES[kind][0]}/{name}"
        if names.count(name) > 1 and kind in QUANTITIES
        else name
        for name, kind in zip(names, kinds, strict=True)
    ]


def _channel(name: str, dataset: Dataset, system: Dataset | None) -> Channel:
    function, count = dataset["func_type"], dataset["num_pts"]
    values, times = dataset["data"][:count], dataset["x"][:count]
    if function not in (_GENERAL, _TIME_RESPONSE) or np.iscomplexobj(values):
        kind = _FUNCTIONS.get(function, f"a spectrum or other function (type {function})")
        return Channel(name, problem=f"is {kind}, not a time history.")
    factor, unit = 1.0, _label(bare_unit(dataset["ordinate_axis_units_lab"]))
    if not unit and system and not dataset["orddenom_spec_data_type"]:
        factor, unit = in_system(dataset, system)
    return Channel(
        name, factor * values, unit, times, _axis(dataset), cut_short=len(values) < count
    )


def _axis(dataset: Dataset) -> str:
    """The unit of the abscissa, or what it measures if that is not time."""
    kind = dataset["abscissa_spec_data_type"]
    unit = _label(bare_unit(dataset["abscissa_axis_units_lab"]))
    title, in_title = split_unit(_label(dataset["abscissa_axis_lab"]))
    if kind > _GENERAL_AXIS and kind != _TIME_AXIS:
        return _AXES.get(kind, f"data type {kind}")
    timed = kind == _TIME_AXIS or dataset["func_type"] == _TIME_RESPONSE
    unit = "" if is_time_name(unit) else unit
    return (
        unit or in_title or ("s" if timed or not title or is_time_name(title) else title)
    )


def _point(dataset: Dataset) -> str:
    """A name from where the sensor was, for datasets without a title of their own."""
    direction = dataset["rsp_dir"]
    axis = ("", "X", "Y", "Z", "RX", "RY", "RZ")[abs(direction)]
    place = f"{dataset['rsp_node']}{'-' if direction < 0 else '+'}{axis}".rstrip("+")
    return f"{_label(dataset['rsp_ent_name'])} {place}".strip()


def _label(text: str) -> str:
    return "" if text.upper() == "NONE" else text
