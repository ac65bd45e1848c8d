"""pandas DataFrames."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ..channel import Channel
from ..timing.time_channels import is_axis
from ..units import bare_unit, looks_like_unit, split_unit
from .cells import parse_column
from .dialect import Dialect, Refusal
from .wrapped import one_series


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
    labels = _labels(frame.columns)
    found = [
        _channel(name, unit, frame.iloc[:, i], dialect)
        for i, (name, unit) in enumerate(labels)
    ]
    if dialect.wrapped:
        return one_series(found)
    # The index comes last, so that positions are those of the columns. Even a default
    # index is kept: it shows the rows that `dropna` or a filter took out.
    index = frame.index
    counts = index.dtype.kind in "iu"
    if counts or (
        index.dtype.kind in "fmM" and (index.name or not any(map(is_axis, found)))
    ):
        name, unit = split_unit(str(index.name or ("index" if counts else "time")))
        found.append(_channel(name, unit, index.to_series(), dialect))
    return found


def by_pandas(
    read: Callable[..., Any], path: Path, dialect: Dialect, **defaults: Any
) -> list[Channel]:
    """A file that one of pandas' readers lays out, with the user's own options."""
    options = dict(dialect.pandas or {})
    try:
        found = read(path, **defaults | options)
    except (ValueError, TypeError, LookupError) as error:
        raise Refusal(
            f"{read.__name__} fails with the options {options}: {str(error).strip()}"
        ) from error
    if not isinstance(found, dict):
        return channels(found, dialect)
    sheets = {title: channels(frame, dialect) for title, frame in found.items()}
    return of_sheets({str(title): table for title, table in sheets.items() if table})


def of_sheets(tables: dict[str, list[Channel]], broken: bool = False) -> list[Channel]:
    """With tables on several sheets, even `broken` ones, a channel is `sheet/name`."""
    if len(tables) == 1 and not broken:
        return next(iter(tables.values()))
    return [channel.within(title) for title, table in tables.items() for channel in table]


def _labels(columns: pd.Index) -> list[tuple[str, str]]:
    """Names and units. Of two rows of headings, the lower may be the units."""
    parts = [list(map(str, c if isinstance(c, tuple) else (c,))) for c in columns]
    units = sum(looks_like_unit(label[-1]) for label in parts)
    if columns.nlevels == 1 or 2 * units <= len(parts):
        return [split_unit("/".join(label)) for label in parts]
    return [
        ("/".join(names), "" if unit.startswith("Unnamed:") else bare_unit(unit))
        for *names, unit in parts
    ]


def _channel(name: str, unit: str, column: pd.Series, dialect: Dialect) -> Channel:
    channel = parse_column(column, None, dialect, None)
    return replace(channel, name=name, unit=channel.unit or unit, table="")
