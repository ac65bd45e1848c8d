"""NI TDMS files. A channel is `group/name`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from nptdms import TdmsFile

from ..channel import CLOCK_UNIT, Channel
from ..timing.stated import meaning
from .arrays import flatten, nanoseconds
from .dialect import Dialect


def channels(path: Path, dialect: Dialect) -> list[Channel]:
    with path.open("rb") as stream:
        file = TdmsFile.read(stream)
    found = list(flatten("", dict(file.properties)))
    for group in file.groups():
        found += flatten(group.name, dict(group.properties))
        for stored in group.channels():
            found += _waveform(f"{group.name}/{stored.name}", stored)
    cut_short = file.file_status.incomplete_final_segment
    return [replace(channel, cut_short=cut_short) for channel in found]


def _waveform(name: str, stored: Any) -> Iterator[Channel]:
    properties = stored.properties
    start = properties.get("wf_start_time")
    for channel in flatten(name, stored[:], properties.get("unit_string", "")):
        if "wf_increment" not in properties or channel.unit == CLOCK_UNIT:
            yield channel
            continue
        steps = properties["wf_increment"] * np.arange(len(channel))
        yield replace(
            channel,
            times=properties.get("wf_start_offset", 0.0) + steps,
            time_unit=properties.get("wf_xunit_string") or "s",
            origin=nanoseconds(start) if isinstance(start, np.datetime64) else None,
        )
    if "wf_increment" not in properties:
        yield from flatten(name, {k: v for k, v in properties.items() if meaning(k)[0]})
