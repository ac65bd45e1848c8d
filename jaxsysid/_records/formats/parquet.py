"""Parquet tables."""

from pathlib import Path

import pandas as pd
import pyarrow  # noqa: F401  (so that its absence is reported before pandas asks for it)

from ..channel import Channel
from .dialect import Dialect
from .frame import by_pandas


def channels(path: Path, dialect: Dialect) -> list[Channel]:
    return by_pandas(pd.read_parquet, path, dialect, engine="pyarrow")
