"""NI TDMS files. A channel is `group/name`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from nptdms import TdmsFile

from ..channel import Channel
from ..units import seconds_in
from .arrays import flatten
from .dialect import Dialect, Refusal


def channels(path: Path, dialect: Dialect) -> list[Channel]:
    with path.open("rb") as stream:
        file = TdmsFile.read(stream)
    if file.file_status.incomplete_final_segment:
        raise Refusal("its last segment is cut short. TdmsWriter.defragment repairs it.")
    found = list(flatten("", dict(file.properties)))
    for group in file.groups():
        found += flatten(group.name, dict(group.properties))
        for stored in group.channels():
            found += _waveform(f"{group.name}/{stored.name}", stored)
    return found


def _waveform(name: str, stored: Any) -> Iterator[Channel]:
    properties = stored.properties
    axis_unit = properties.get("wf_xunit_string") or "s"
    for channel in flatten(name, stored[:], properties.get("unit_string", "")):
        if "wf_increment" not in properties or channel.unit == "clock":
            yield channel
        elif (seconds := seconds_in(axis_unit)) is None:
            yield Channel(name, problem=f"runs over {axis_unit}, not over time.")
        else:
            steps = properties["wf_increment"] * np.arange(len(channel))
            times = (properties.get("wf_start_offset", 0.0) + steps) * seconds
            yield replace(channel, times=times)
