"""LabVIEW measurement files. With several segments, a channel is `segment/name`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lvm_read
import numpy as np

from ..channel import Channel
from ..units import split_unit
from .dialect import Dialect


def channels(path: Path, dialect: Dialect) -> list[Channel]:
    # `lvm_read.read` would unpickle a cache that lies beside the file.
    stored = lvm_read.read_str(dialect.text(path).rstrip() + "\n")
    count = stored["Segments"]
    return [
        channel
        for number in range(count)
        for channel in _segment(f"{number}/" if count > 1 else "", stored[number])
    ]


def _segment(prefix: str, segment: dict[str, Any]) -> Iterator[Channel]:
    def setting(key: str, column: int, default: Any) -> Any:
        # With a time column before each channel, the settings skip those columns.
        values = segment.get(key, [])
        return values[column] if column < len(values) and values[column] else default

    labels, data = segment["Channel names"], segment["data"]
    shift, stamps = int(labels[0] == "X_Value"), None
    for i, (label, values) in enumerate(zip(labels, data.T, strict=False)):
        if label == "X_Value":
            stamps = None if np.isnan(values).all() else values
        elif label != "Comment":
            name, unit = split_unit(label)
            stated, column = setting("Y_Unit_Label", i - shift, ""), i - shift
            # LabVIEW's own suffixes, such as "(Trigger)", are not units.
            if stated and unit != stated:
                name = label
            steps = setting("Delta_X", column, np.nan) * np.arange(len(values))
            times = setting("X0", column, 0.0) + steps if stamps is None else stamps
            axis = setting("X_Dimension", column, "Time")
            yield Channel(
                prefix + name,
                values,
                stated or unit,
                None if np.isnan(times).all() else times,
                _problem(axis, times, setting("Samples", column, 0)),
            )


def _problem(axis: str, times: np.ndarray, promised: float) -> str:
    count, gaps = len(times), np.isnan(times)
    if gaps.any() and not gaps.all():
        return f"has no time at sample {gaps.argmax()}."
    if axis != "Time":
        return f"runs over {axis}, not over time."
    return f"is cut short: {count} of {promised} samples." if count < promised else ""
