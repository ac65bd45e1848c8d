"""ASAM MDF files, versions 3 and 4. A channel is `group/name`, with groups from 0."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from asammdf import MDF

from ..channel import Channel
from .arrays import flatten
from .dialect import Dialect

_AXES = {2: "angle", 3: "distance", 4: "index"}


def channels(path: Path, dialect: Dialect) -> list[Channel]:
    with path.open("rb") as stream, MDF(stream) as file:
        origin = round(1e6 * file.start_time.timestamp()) * 1000
        found = []
        for group, stored in enumerate(file.groups):
            master = file.masters_db.get(group)
            signals = [
                (None, group, i) for i in range(len(stored.channels)) if i != master
            ]
            for signal in file.select(signals, ignore_value2text_conversions=True):
                found += _signal(f"{group}/{signal.name}", signal, master is not None)
    return [replace(channel, origin=origin) for channel in found]


def _signal(name: str, signal: Any, timed: bool) -> Iterator[Channel]:
    if signal.samples.ndim > 1 or signal.samples.dtype.kind not in "biuf":
        yield Channel(name, problem="does not hold one number for each time.")
        return
    values = signal.samples.astype(float)
    if signal.invalidation_bits is not None:
        values[np.asarray(signal.invalidation_bits, bool)] = np.nan
    _, axis = signal.master_metadata or ("", 1)
    # Without a master channel, asammdf gives the row numbers as times.
    times = signal.timestamps if timed else None
    for channel in flatten(name, values, signal.unit):
        yield replace(channel, times=times, time_unit=_AXES.get(axis, "s"))
