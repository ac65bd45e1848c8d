"""Rows that share a time: a logger's stutter, replicates, or a coarse clock."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..caution import caution
from ..channel import CLOCK_UNIT, Channel
from .grid import Repeats, Signal
from .sampling import JITTER, resolution

# Up to this share of repeated times is a stutter, and from this share on it is a design.
_RARE, _USUAL = 0.1, 0.5
# Rows are taken at one instant if the signals move this many times further between
# times than within one. Under a coarse clock they move as far.
_STILL = 2.0


def without_repeats(
    times: np.ndarray, signals: Sequence[Signal], source: Channel, asked: Repeats
) -> tuple[np.ndarray, list[Signal], Channel]:
    """Increasing times, the signals at them, and the source with the lines of those."""
    repeats = asked or _what_they_are(times, signals, source)
    order = np.argsort(times, kind="stable")
    distinct, first, counts = np.unique(
        times[order], return_index=True, return_counts=True
    )
    if len(distinct) < 2:
        raise ValueError(
            f"The time of {source} stays at {distinct[0]:g} s. Pass time=False and dt=."
        )
    last = order[first + counts - 1]
    kept = []
    for signal in signals:
        if repeats == "last" or signal.is_input:
            kept.append(replace(signal, values=_last_known(signal.values[order], first)))
            continue
        for number in range(counts.max()):
            values, measured = np.full(len(distinct), np.nan), counts > number
            values[measured] = signal.values[order[first[measured] + number]]
            name = f"{signal.name} #{number + 1}" if number else signal.name
            if not number or not np.isnan(values).all():
                kept.append(replace(signal, name=name, values=values))
    lines = None if source.lines is None else source.lines[last]
    return distinct, kept, replace(source, lines=lines)


def _last_known(values: np.ndarray, first: np.ndarray) -> np.ndarray:
    """The last value of each run of rows, where `first` has the row that starts each."""
    rows = np.where(np.isnan(values), -1, np.arange(len(values)))
    return values[np.maximum(np.maximum.reduceat(rows, first), first)]


def _what_they_are(
    times: np.ndarray, signals: Sequence[Signal], source: Channel
) -> Repeats:
    steps = np.diff(times)
    row = int(((steps < 0) if (steps < 0).any() else (steps == 0)).argmax()) + 1
    found = (
        f"The time of {source} must increase, but {source.place(row)} has "
        f"{times[row]:.15g} s after {times[row - 1]:.15g} s."
    )
    if (steps < 0).any():
        raise ValueError(
            f"{found} Keep the run before it with rows=slice({source.skipped}, "
            f"{source.skipped + row}), sort the rows with repeats='last' or "
            "repeats='replicates', or join the runs with time=False and dt=."
        )
    same = steps == 0
    moves = [np.abs(np.diff(signal.values)) for signal in signals]
    differs = [bool((move[same] > 0).any()) for move in moves]
    if same.all() or not any(differs):
        return "last"
    still = all(
        _rms(move[~same]) > _STILL * _rms(move[same])
        for move, different in zip(moves, differs, strict=True)
        if different
    )
    repeated = int((same & ~np.append(False, same[:-1])).sum())
    share = repeated / (1 + (~same).sum())
    input_differs = any(s.is_input and d for s, d in zip(signals, differs, strict=True))
    if still and share >= _USUAL and not input_differs:
        return "replicates"
    rare = repeated == 1 or share <= _RARE
    stutter = (still and share < _USUAL) or (rare and not _ticks_singly(times, source))
    if stutter and not _beside_hole(steps):
        caution(
            f"{source.place(row).capitalize()} of {source.file} repeats the time "
            f"{times[row]:g} s with other values ({same.sum()} in all). The "
            "last row of each time is kept; repeats='replicates' keeps them all."
        )
        return "last"
    raise ValueError(
        f"{found} If the times were only rounded, pass the step as dt=. If not, "
        "repeats='replicates' keeps every row, and repeats='last' the last of each time."
    )


def _beside_hole(steps: np.ndarray) -> bool:
    """Whether a repeat is next to a double step, so that one row has the wrong time."""
    usual = np.quantile(steps[steps > 0], 0.5, method="lower")
    double = np.isclose(steps, 2 * usual, JITTER, 0)
    same = steps == 0
    return bool((same[1:] & double[:-1]).any() or (same[:-1] & double[1:]).any())


def _ticks_singly(times: np.ndarray, source: Channel) -> bool:
    """Whether the times step by their last digit, so that rounding may repeat them."""
    steps = np.diff(times)
    step = steps[steps > 0].min()
    minutes = source.unit == CLOCK_UNIT and np.isclose(step, 60)
    return bool(minutes or step < 1.5 * resolution(times))


def _rms(moves: np.ndarray) -> float:
    known = moves[~np.isnan(moves)]
    return float(np.sqrt(np.mean(known**2))) if len(known) else 0.0
