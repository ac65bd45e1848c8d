"""Strong-motion and seismic records, by ObsPy. A channel is `station/component`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import obspy

from ..channel import Channel
from .dialect import Dialect

_SAC_TIME_SERIES = 1
# The gravity with which ObsPy turns a Kinemetrics sensor's volts per g into m/s^2.
_EVT_GRAVITY = 9.81


def channels(path: Path, dialect: Dialect) -> list[Channel]:
    # ObsPy would take a path for a pattern.
    with path.open("rb") as file:
        traces = list(obspy.read(file))
    # A record with gaps comes as several traces, each with its own start.
    pieces: dict[str, list[Any]] = {}
    for number, trace in enumerate(traces):
        stats = trace.stats
        name = "/".join(filter(None, (stats.station, stats.location, stats.channel)))
        pieces.setdefault(name if stats.channel else str(number), []).append(trace)
    return [_channel(name, parts) for name, parts in pieces.items()]


def _channel(name: str, pieces: Sequence[Any]) -> Channel:
    pieces = sorted(pieces, key=lambda trace: trace.stats.starttime)
    stats = pieces[0].stats
    if stats.get("sac", {}).get("iftype", _SAC_TIME_SERIES) != _SAC_TIME_SERIES:
        return Channel(name, problem="is a spectrum or a curve, not a time history.")
    scale, unit = _calibration(pieces[0])
    values = scale * np.concatenate([trace.data for trace in pieces], dtype=float)
    times = [
        (p.stats.starttime.ns - stats.starttime.ns) / 1e9 + p.times() for p in pieces
    ]
    promised = round(stats.get("knet", {}).get("duration", 0) * stats.sampling_rate)
    return Channel(
        name,
        values,
        unit,
        np.concatenate(times),
        origin=stats.starttime.ns,
        cut_short=len(values) < max(promised, stats.npts),
    )


def _calibration(trace: Any) -> tuple[float, str]:
    """The factor and the unit. Only two formats say for sure what their factor gives."""
    stats = trace.stats
    if "knet" in stats:
        # ObsPy has turned the file's gal into m/s^2.
        return 100 * stats.calib, "gal"
    if "kinemetrics_evt" in stats:
        return stats.calib / _EVT_GRAVITY, "g"
    counts = "counts" if trace.data.dtype.kind in "iu" else ""
    return 1.0, stats.get("ascii", {}).get("unit") or counts
