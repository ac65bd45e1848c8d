"""One time axis for signals that were sampled on several."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..hold import Hold
from .grid import Grid, Signal
from .rows import unequal_lengths
from .sampling import JITTER

# Samples this close, as a share of the step, are simultaneous. A multiplexed converter
# takes its channels one after another.
_SKEW = 0.1
_DAY = 86400 * 10**9

_WAYS_OUT = (
    "Pass align=True to keep each sample at its own time, or time=False and dt= if the "
    "rows do belong together."
)
_NO_OVERLAP = "They do not overlap. Pass time=False and dt= if the rows belong together."


def merged(grids: Sequence[Grid], align: bool, hold: Hold) -> Grid:
    """Every time at which a signal was sampled and the inputs are known.

    Outputs are NaN where they were not sampled, and inputs follow their `hold`.
    """
    if align:
        grids = [part for grid in grids for part in _without_input_gaps(grid)]
    first, *others = _on_one_clock(grids)
    apart = []
    for other in others:
        if _coincide(first, other):
            first = replace(first, signals=first.signals + other.signals)
        else:
            apart.append(other)
    if not apart:
        return first
    grids = sorted([first, *apart], key=lambda g: (not g.has_input, g.usual_step))
    tolerance = JITTER * min(grid.usual_step for grid in grids)
    if not align:
        for other in grids[1:]:
            _check_belong_together(grids[0], other, tolerance)
    finest = min(grids, key=lambda grid: grid.usual_step)
    times = finest.times
    for grid in grids:
        times = np.union1d(times, grid.times[_places(times, grid.times, tolerance) < 0])
    step = finest.step if len(times) == len(finest.times) else None
    for grid in filter(lambda grid: grid.has_input, grids):
        times = times[
            (times >= grid.times[0] - tolerance) & (times <= grid.times[-1] + tolerance)
        ]
    for grid in grids:
        if len(times) < 2 or (_places(times, grid.times, tolerance) < 0).all():
            rival = grids[1] if grid is grids[0] else grid
            raise _not_together(grids[0], rival, _NO_OVERLAP)
    signals = [s for grid in grids for s in _at(times, grid, tolerance, hold)]
    return replace(grids[0], times=times, step=step, signals=signals)


def _on_one_clock(grids: Sequence[Grid]) -> list[Grid]:
    """The grids with their times counted from one instant. Stated times come first."""
    first, *others = sorted(grids, key=lambda grid: grid.kind == "step")
    origin = next((g.origin for g in (first, *others) if g.origin is not None), None)
    shifted = [first]
    for grid in others:
        shift = 0.0
        if grid.origin is not None and origin is not None:
            lag = grid.origin - origin
            if min(abs(grid.origin), abs(origin)) < _DAY:
                # A clock time without a date is on the nearest day.
                lag = (lag + _DAY // 2) % _DAY - _DAY // 2
            shift = lag / 1e9
        elif grid.kind == "step":
            # With no start of its own, a signal is matched by its rows.
            if len(grid.times) != len(first.times) and (
                _same_step(first, grid) or (grid.times[0] and first.kind != "step")
            ):
                raise unequal_lengths([first.label, grid.label])
            if first.kind != "step":
                shift = first.times[0] - grid.times[0]
        shifted.append(replace(grid, times=grid.times + shift))
    return shifted


def _coincide(one: Grid, other: Grid) -> bool:
    if len(one.times) != len(other.times):
        return False
    return np.abs(one.times - other.times).max() <= _SKEW * np.diff(one.times).min()


def _same_step(one: Grid, other: Grid) -> bool:
    return bool(one.step and other.step and abs(one.step / other.step - 1) <= JITTER)


def _check_belong_together(first: Grid, other: Grid, tolerance: float) -> None:
    """Differing times are in order only where they cannot be a fault of the clocks."""
    starts, ends = np.abs(first.times[[0, -1]] - other.times[[0, -1]])
    # A slower channel's first sample may come up to one of its steps late.
    coarser = max(first.usual_step, other.usual_step) + tolerance
    slack = _SKEW * coarser if _same_step(first, other) else coarser
    # Times in columns are meant as they stand, where two clocks may just be set apart.
    written = all(g.kind == "column" and g.origin is None for g in (first, other))
    if not first.has_input:
        overlap = first.times[0] < other.times[-1] and other.times[0] < first.times[-1]
        in_order = overlap and (written or starts <= slack)
    elif (
        not other.has_input and (_places(first.times, other.times, tolerance) >= 0).all()
    ):
        in_order = written or starts <= slack
    else:
        in_order = not _same_step(first, other) and max(starts, ends) <= slack
    if not in_order:
        raise _not_together(first, other, _WAYS_OUT)


def _not_together(first: Grid, other: Grid, advice: str) -> ValueError:
    spans = (
        f"{g.label} runs from {g.times[0]:g} to {g.times[-1]:g} s in steps of "
        f"{g.usual_step:g} s"
        for g in (first, other)
    )
    return ValueError(
        f"The channels are not sampled together: {', but '.join(spans)}. {advice}"
    )


def _without_input_gaps(grid: Grid) -> list[Grid]:
    """An input with gaps, as a grid of the times at which it is known."""
    whole, parts = [], []
    for signal in grid.signals:
        known = ~np.isnan(signal.values)
        if not signal.is_input or known.all() or known.sum() < 2:
            whole.append(signal)
        else:
            part = replace(signal, values=signal.values[known])
            parts.append(
                replace(grid, times=grid.times[known], step=None, signals=[part])
            )
    return [replace(grid, signals=whole), *parts]


def _places(times: np.ndarray, wanted: np.ndarray, tolerance: float) -> np.ndarray:
    """The row of `times` for each of `wanted`, or -1."""
    rows = np.searchsorted(times, wanted - tolerance).clip(max=len(times) - 1)
    return np.where(np.abs(times[rows] - wanted) <= tolerance, rows, -1)


def _at(times: np.ndarray, grid: Grid, tolerance: float, hold: Hold) -> list[Signal]:
    rows = _places(grid.times, times, tolerance)
    moved = []
    for signal in grid.signals:
        values = np.where(rows < 0, np.nan, signal.values[rows])
        if signal.is_input and (rows < 0).any():
            values[rows < 0] = _held(times[rows < 0], grid.times, signal.values, hold)
        moved.append(replace(signal, values=values))
    return moved


def _held(
    at: np.ndarray, times: np.ndarray, values: np.ndarray, hold: Hold
) -> np.ndarray:
    """The input between its samples, as the solver would take it."""
    from scipy.interpolate import CubicSpline

    if hold == "zero":
        return values[np.searchsorted(times, at) - 1]
    if hold == "linear":
        return np.interp(at, times, values)
    return CubicSpline(times, values)(at)
