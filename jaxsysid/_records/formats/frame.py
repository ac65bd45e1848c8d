"""pandas DataFrames."""

from dataclasses import replace
from typing import Any

import pandas as pd

from ..channel import Channel
from ..time_channels import is_axis
from ..units import split_unit
from .cells import parse_column
from .dialect import Dialect


def channels(frame: Any, dialect: Dialect) -> list[Channel]:
    if isinstance(frame, pd.Series):
        frame = frame.to_frame()
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(
            f"read takes a path or a DataFrame, not {type(frame).__name__}. For arrays, "
            "use Record(u, y, dt=...)."
        )
    if frame.empty:
        return []
    # The index comes last, so that positions are those of the columns. Even a default
    # index is kept: it shows the rows that `dropna` or a filter took out.
    found = [_channel(label, column, dialect) for label, column in frame.items()]
    index = frame.index
    if index.dtype.kind in "iu":
        found.append(_channel(index.name or "index", index.to_series(), dialect))
    elif index.dtype.kind in "fmM" and (index.name or not any(map(is_axis, found))):
        found.append(_channel(index.name or "time", index.to_series(), dialect))
    return found


def _channel(label: Any, column: pd.Series, dialect: Dialect) -> Channel:
    parts = label if isinstance(label, tuple) else (label,)
    name, unit = split_unit("/".join(map(str, parts)))
    channel = parse_column(column, None, dialect.decimal, None)
    return replace(channel, name=name, unit=channel.unit or unit)
