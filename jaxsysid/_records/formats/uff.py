"""Universal files: the time histories in datasets 58 and 58b."""

from pathlib import Path
from typing import Any

import numpy as np
import pyuff

from ..channel import Channel
from ..units import seconds_in
from .dialect import Dialect, Refusal

_FUNCTIONS = {
    2: "an auto spectrum",
    3: "a cross spectrum",
    4: "a frequency response function",
    6: "a coherence",
    9: "a power spectral density",
    12: "a spectrum",
}
_GENERAL, _TIME_RESPONSE, _FREQUENCY_AXIS = 0, 1, 18


def channels(path: Path, dialect: Dialect) -> list[Channel]:
    # pyuff passes over a last dataset that has lost its end.
    if not path.read_bytes().rstrip(b" \r\n\0\x1a").endswith(b"    -1"):
        raise Refusal("it does not end with -1, so it is cut short or not a UFF file.")
    file = pyuff.UFF(str(path))
    numbers = np.flatnonzero(file.get_set_types() == 58)
    if not len(numbers):
        raise Refusal("it has no dataset 58 or 58b, which is where signals are kept.")
    datasets: list[Any] = [file.read_sets(int(number)) for number in numbers]
    titles = [dataset["id1"] for dataset in datasets]
    return [
        _channel(
            title if titles.count(title) == 1 and _label(title) else _point(dataset),
            dataset,
        )
        for title, dataset in zip(titles, datasets, strict=True)
    ]


def _channel(name: str, dataset: dict[str, Any]) -> Channel:
    function, count = dataset["func_type"], dataset["num_pts"]
    values, times = dataset["data"][:count], dataset["x"][:count]
    spectral = dataset["abscissa_spec_data_type"] == _FREQUENCY_AXIS
    if function not in (_GENERAL, _TIME_RESPONSE) or spectral or np.iscomplexobj(values):
        kind = _FUNCTIONS.get(function, f"a spectrum or other function (type {function})")
        return Channel(name, problem=f"is {kind}, not a time history.")
    if len(values) < count:
        return Channel(name, problem=f"is cut short: {len(values)} of {count} samples.")
    seconds = seconds_in(dataset["abscissa_axis_units_lab"]) or 1.0
    unit = _label(dataset["ordinate_axis_units_lab"])
    return Channel(name, values, unit, times * seconds)


def _point(dataset: dict[str, Any]) -> str:
    """A name from where the sensor was, for datasets without a title of their own."""
    direction = dataset["rsp_dir"]
    axis = ("", "X", "Y", "Z", "RX", "RY", "RZ")[abs(direction)]
    place = f"{dataset['rsp_node']}{'-' if direction < 0 else '+'}{axis}".rstrip("+")
    return f"{_label(dataset['rsp_ent_name'])} {place}".strip()


def _label(text: str) -> str:
    return "" if text.upper() == "NONE" else text
