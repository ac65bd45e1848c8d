"""PEER strong-motion records: AT2, and the velocity and displacement files like it."""

import re
from pathlib import Path

import numpy as np

from ..channel import Channel
from .dialect import Dialect, Refusal

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def channels(path: Path, dialect: Dialect) -> list[Channel]:
    *_, quantity, sampling, body = dialect.text(path).split("\n", 4)
    # Both "NPTS= 5372, DT= .01 SEC" and the older "5372 .01 NPTS, DT" occur.
    sizes = re.findall(_NUMBER, sampling)
    if "NPTS" not in sampling.upper() or len(sizes) < 2:
        raise Refusal(f"line 4 should give NPTS and DT, but is {sampling.strip()!r}.")
    count, dt = int(sizes[0]), float(sizes[1])
    # Fixed-width fields may leave no blank before a minus sign.
    values = np.array(re.sub(r"(?<=\d)-", " -", body).split(), float)
    if len(values) < count or values[count:].any():
        raise Refusal(
            f"line 4 gives NPTS = {count}, but {len(values)} values follow. To use them "
            "as they are, pass wrapped=True."
        )
    unit = re.search(r"units of (\S+?)[.,]?(?:\s|$)", quantity.lower())
    name = quantity.split()[0].lower()
    return [Channel(name, values[:count], unit[1] if unit else "", dt * np.arange(count))]
