"""Charts as JSON for the page's script, within a budget of bytes."""

import base64
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..charts.marks import BAND_OPACITY, POINT_OPACITY, Chart, Mark, Panel, decimate

_BUDGET = 8_000_000
# The most points in a series of the leading model, and of each other one. The first pair
# that fits the budget is used.
_DETAIL = [
    (2**17, 2**17),
    *((2**17, 2**power) for power in (15, 13, 12, 11)),
    *((2**power, 2**10) for power in (16, 15, 14, 13, 12)),
    (2**11, 2**8),
]


def encode(charts: Sequence[Chart], leading: Sequence[bool]) -> str:
    """Text that is safe inside a `<script>` element."""
    text = ""
    for first, others in _DETAIL:
        arrays: dict[str, int] = {}
        specs = [
            _chart(chart, first if leads else others, arrays)
            for chart, leads in zip(charts, leading, strict=True)
        ]
        opacity = {"band": BAND_OPACITY, "points": POINT_OPACITY}
        data = {"charts": specs, "arrays": list(arrays), "opacity": opacity}
        text = json.dumps(data, separators=(",", ":"), allow_nan=False)
        if len(text) < _BUDGET:
            break
    return text.replace("<", "\\u003c")


def _chart(chart: Chart, most: int, arrays: dict[str, int]) -> dict[str, Any]:
    def panel(p: Panel) -> dict[str, Any]:
        return vars(p) | {"marks": [_mark(mark, most, arrays) for mark in p.marks]}

    return vars(chart) | {"panels": [p and panel(p) for p in chart.panels]}


def _mark(mark: Mark, most: int, arrays: dict[str, int]) -> dict[str, Any]:
    x, y, reach = decimate(mark, most).arrays
    series = {"x": x, "y": y, "reach": reach}
    packed = {name: _pack(values, arrays) for name, values in series.items()}
    return vars(mark) | packed | {"length": len(x), "samples": len(mark.x)}


def _pack(values: np.ndarray, arrays: dict[str, int]) -> dict[str, float]:
    """An even series as its start and step; any other as 32-bit floats, stored once."""
    step = (values[-1] - values[0]) / max(len(values) - 1, 1)
    even = values[0] + step * np.arange(len(values))
    if (abs(values - even) <= 1e-4 * abs(step)).all():
        return {"start": float(values[0]), "step": float(step)}
    known = values[np.isfinite(values)]
    # Counting from the median keeps the digits that a large offset would take.
    start = float(np.median(known)) if known.size else 0.0
    single = np.clip(values - start, -1e38, 1e38).astype("<f4")
    text = base64.b64encode(single.tobytes()).decode()
    return {"start": start, "array": arrays.setdefault(text, len(arrays))}
