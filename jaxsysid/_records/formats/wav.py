"""WAV files. Channels are `0`, `1`, ..., as a share of full scale."""

import warnings
from pathlib import Path

import numpy as np
from scipy.io import wavfile

from ..channel import Channel
from .dialect import Dialect


def channels(path: Path, dialect: Dialect) -> list[Channel]:
    # SciPy warns of a recorder's own chunks, which do no harm, and of an early end.
    with path.open("rb") as file, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rate, samples = wavfile.read(file)
    cut_short = any("EOF" in str(warning.message) for warning in caught)
    values = samples.reshape(len(samples), -1).astype(float)
    if samples.dtype.kind in "iu":
        # SciPy shifts 24 bits to the top of 32, and only 8 bits have no sign.
        values = values / 2 ** (8 * samples.itemsize - 1) - (samples.dtype.kind == "u")
    times = np.arange(len(values)) / rate
    return [
        Channel(str(number), column, times=times, cut_short=cut_short)
        for number, column in enumerate(values.T)
    ]
