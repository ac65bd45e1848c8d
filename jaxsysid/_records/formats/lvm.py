"""LabVIEW measurement files.

With several segments, a channel is `segment/name`, and `name` is all of them in turn.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import lvm_read
import numpy as np

from ..channel import Channel
from ..units import split_unit
from .clock import instant
from .dialect import Dialect

# LabVIEW may round Delta_X to six decimals, and the error adds up over a segment.
_ROUNDING = 5e-7


def channels(path: Path, dialect: Dialect) -> list[Channel]:
    # `lvm_read.read` would unpickle a cache that lies beside the file.
    stored = lvm_read.read_str(dialect.text(path).rstrip() + "\n")
    segments = [
        _on_one_clock(list(_segment(stored[n]))) for n in range(stored["Segments"])
    ]
    if len(segments) == 1:
        return segments[0]
    found = [c.within(str(n)) for n, segment in enumerate(segments) for c in segment]
    if len({tuple((c.name, c.unit) for c in segment) for segment in segments}) == 1:
        found += map(_joined, zip(*segments, strict=True))
    return found


def _segment(segment: dict[str, Any]) -> Iterator[Channel]:
    """The channels, each with the instant of its first sample as its origin."""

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
            promised = setting("Samples", column, 0)
            # A slower channel's column ends in empty cells.
            count = np.flatnonzero(~np.isnan(values)).max(initial=0) + 1
            count = count if count == promised or np.isnan(times[-1]) else len(values)
            axis, time = (
                setting("X_Dimension", column, "Time"),
                setting("Time", column, ""),
            )
            yield Channel(
                name,
                values[:count],
                stated or unit,
                None if np.isnan(times).all() else times[:count],
                "s" if axis == "Time" else axis,
                instant(f"{setting('Date', column, '')} {time}") if time else None,
                cut_short=count < promised,
            )


def _on_one_clock(segment: list[Channel]) -> list[Channel]:
    """Channels that start apart show it in Time, in X0, or in both, which counts once."""
    apart = len({channel.origin for channel in segment}) > 1
    moved = []
    for channel in segment:
        times = (channel if apart else segment[0]).times
        if channel.origin is not None and times is not None and np.isfinite(times[0]):
            channel = replace(channel, origin=channel.origin - round(1e9 * times[0]))
        moved.append(channel)
    return moved


def _joined(parts: Sequence[Channel]) -> Channel:
    first = parts[0]
    joined = replace(
        first,
        values=np.concatenate([part.values for part in parts]),
        cut_short=any(part.cut_short for part in parts),
    )
    axes = [part.times for part in parts if part.times is not None]
    if len(axes) < len(parts):
        return replace(joined, times=None)
    if axes[1][0] == axes[0][0] and first.origin is not None:
        # Each segment counts from its own start.
        lags = [((part.origin or first.origin) - first.origin) / 1e9 for part in parts]
        axes = [lag + times for lag, times in zip(lags, axes, strict=True)]
    times = np.concatenate(axes)
    if len(first) > 1:
        step = axes[0][1] - axes[0][0]
        slack = step / 2 + _ROUNDING * len(first)
        joins = np.cumsum([len(part) for part in parts[:-1]]) - 1
        steps = np.diff(times)
        even = np.allclose(np.delete(steps, joins), step, 1e-9, 0)
        if even and np.abs(steps[joins] - step).max() <= slack:
            times = times[0] + step * np.arange(len(times))
    return replace(joined, times=times)
