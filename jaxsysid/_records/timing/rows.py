"""Which of a channel's rows are samples, and whether any are missing."""

from collections.abc import Sequence

import numpy as np

from ..channel import OVER_RANGE, Channel
from .grid import Signal, Timing


def kept_rows(channel: Channel, timing: Timing) -> range:
    rows = range(len(channel))[timing.rows or slice(None)]
    if len(rows) < 2:
        raise ValueError(
            f"rows= leaves {len(rows)} of the {len(channel)} samples of {channel}."
        )
    return rows


def without_padding(rows: range, source: Channel, group: Sequence[Signal]) -> range:
    """Shorter columns of a table end in empty cells, which are not samples."""
    if not np.isnan(source.values[rows[-1]]):
        return rows
    cells = np.array([source.values, *(signal.values for signal in group)])
    filled = ~np.isnan(cells[:, rows.start : rows.stop]).all(axis=0)
    return rows[: np.flatnonzero(filled).max(initial=1) + 1]


def check_input_known(signal: Signal, rows: range) -> None:
    """Stop if an input has a gap in these rows, which `signal` has been cut down to."""
    if signal.is_input and (gaps := np.isnan(signal.values)).any():
        channel, row = signal.channel, rows[int(gaps.argmax())]
        state = "over range" if abs(channel.values[row]) >= OVER_RANGE else "missing"
        raise ValueError(
            f"The input {channel} is {state} at {channel.place(row)} ({gaps.sum()} in "
            "all). Only outputs may have gaps: keep a stretch without one with rows=, "
            "or bridge them with align=True."
        )


def check_unbroken(group: Sequence[Signal], rows: range) -> None:
    """Without times, nothing shows how long a break in a table lasted."""
    for channel in (signal.channel for signal in group):
        lines = channel.lines
        for line, what in channel.breaks:
            if lines is not None and lines[rows[0]] < line < lines[rows[-1]]:
                raise ValueError(
                    f"Line {line} of {channel.file} {what}, and no time column says "
                    "whether samples are missing there. Keep what comes before it with "
                    f"rows=slice({rows.start}, {np.searchsorted(lines, line)}), or pass "
                    "time=False and dt= to close it up."
                )


def unequal_lengths(chosen: Sequence[Channel]) -> ValueError:
    found = ", ".join(f"{channel} has {len(channel)}" for channel in chosen)
    return ValueError(
        f"The channels are not equally long: {found} samples. If they start together, "
        f"pass time=False, dt= and rows=slice(0, {min(map(len, chosen))})."
    )
