"""NumPy's .npy and .npz files."""

from pathlib import Path

import numpy as np

from ..channel import Channel
from .arrays import flatten
from .dialect import Dialect, Refusal


def channels(path: Path, dialect: Dialect) -> list[Channel]:
    with path.open("rb") as file:
        try:
            stored = np.load(file, allow_pickle=False)
            if isinstance(stored, np.ndarray):
                return list(flatten("" if stored.dtype.names else path.stem, stored))
            return list(flatten("", dict(stored)))
        except ValueError as error:
            if "pickle" not in str(error):
                raise
            raise Refusal(
                "it holds pickled objects or is not a NumPy file. Pickles can run code, "
                "so they are never loaded: save plain arrays of numbers."
            ) from None
