"""What a chart is made of."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
MODEL, ACCENT = COLOURS[:2]
DATA, REFERENCE = "#22272e", "#8c959f"
BAND_OPACITY, POINT_OPACITY = 0.3, 0.4


@dataclass(frozen=True)
class Mark:
    """One layer of a panel.

    Attributes:
        kind: A `"band"` covers `y ± reach`. `"bars"` cover `x ± reach`, in the rows `y`.
        label: Its entry in the legend, if it has one.
    """

    kind: Literal["line", "dashes", "points", "band", "bars"]
    x: Any
    y: Any
    reach: Any = 0.0
    colour: str = MODEL
    label: str = ""

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """`x`, `y` and `reach` at one length, with NaN for what is not finite."""
        arrays = np.broadcast_arrays(self.x, self.y, self.reach)
        return tuple(np.where(np.isfinite(x), x, np.nan) for x in arrays)


@dataclass(frozen=True)
class Panel:
    """One pair of axes.

    Attributes:
        rows: Names for the y values 0, 1, ..., from the top down.
        x_range: Limits, where those of the marks would mislead. Likewise `y_range`.
        x_ticks: Whether the x axis is numbered. Likewise `y_ticks`.
    """

    marks: tuple[Mark, ...]
    title: str = ""
    x_label: str = ""
    y_label: str = ""
    rows: tuple[str, ...] = ()
    x_range: tuple[float, float] | None = None
    y_range: tuple[float, float] | None = None
    x_ticks: bool = True
    y_ticks: bool = True


@dataclass(frozen=True)
class Chart:
    """Panels on a grid, row by row; `None` leaves a cell empty.

    Attributes:
        height: Of a row of panels, in inches.
        zoom: The panels are time series.
        together: They share their x axis.
    """

    panels: tuple[Panel | None, ...]
    columns: int = 1
    height: float = 2.2
    zoom: bool = False
    together: bool = False

    @property
    def legend(self) -> dict[str, Mark]:
        marks = (mark for panel in self.panels if panel for mark in panel.marks)
        return {mark.label: mark for mark in marks if mark.label}


def bars(start: Any, end: Any, colour: str = MODEL, label: str = "") -> Mark:
    """One bar in each row."""
    start, end = np.broadcast_arrays(start, end)
    rows = np.arange(len(end))
    return Mark("bars", (start + end) / 2, rows, abs(end - start) / 2, colour, label)


def height_for(rows: int) -> float:
    return 0.9 + 0.24 * rows


def decimate(mark: Mark, most: int) -> Mark:
    """A line or band of at most `most` points that keeps every peak and trough.

    Each run of samples becomes two points: its least and its greatest value.
    """
    x, y, reach = mark.arrays
    if len(x) <= most or mark.kind not in ("line", "band"):
        return mark
    run = -(-len(x) // (most // 2))
    starts = np.arange(0, len(x), run)
    ends = np.minimum(starts + run, len(x)) - 1
    low, high = np.fmin.reduceat(y - reach, starts), np.fmax.reduceat(y + reach, starts)
    x = np.column_stack([x[starts], x[ends]]).ravel()
    if mark.kind == "band":
        middle, reach = (np.repeat(v / 2, 2) for v in (high + low, high - low))
        return replace(mark, x=x, y=middle, reach=reach)
    pairs = np.where(y[ends] < y[starts], [high, low], [low, high])
    return replace(mark, x=x, y=pairs.T.ravel(), reach=0.0)
