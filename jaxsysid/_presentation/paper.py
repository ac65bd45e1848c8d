"""Charts drawn with matplotlib, without pyplot's global state."""

import io
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend

from .charts.marks import BAND_OPACITY, POINT_OPACITY, Chart, Mark, Panel, decimate

_WIDTH = 8.0
_MOST_POINTS = 8000
# Names come from users' files, where a dollar sign is not the start of a formula.
_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


class _NotebookFigure(Figure):
    """A notebook shows a plain `Figure` only once pyplot has been imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()


def draw(chart: Chart, ax: Any = None) -> Figure:
    """Draw on a new figure, or on `ax`: one `Axes` for each cell of the chart."""
    axes = _new_axes(chart) if ax is None else list(np.ravel(ax))
    if len(axes) < len(chart.panels):
        raise ValueError(
            f"This figure has {len(chart.panels)} panels, but ax holds {len(axes)}. Pass "
            "that many axes, or leave ax out."
        )
    entries: dict[str, Artist] = {}
    for cell, panel in zip(axes, chart.panels, strict=False):
        if panel is None:
            cell.set_axis_off()
            continue
        entries |= {mark.label: _draw_mark(cell, mark) for mark in panel.marks}
        _dress(cell, panel)
    figure = axes[0].get_figure(root=True)
    assert isinstance(figure, Figure)
    if labels := list(chart.legend):
        handles = [entries[label] for label in labels]
        if ax is None:
            place: Any = "outside lower center"
            _plain(figure.legend(handles, labels, loc=place, ncols=4, frameon=False))
        else:
            _legend_above_data(axes[0], handles, labels)
    return figure


def _plain(legend: Legend) -> Legend:
    for text in legend.get_texts():
        text.set(**_PLAIN)
    return legend


def _legend_above_data(ax: Axes, handles: list[Artist], labels: list[str]) -> None:
    """The rest of the figure is the user's, so make room within the axes."""
    style = {"loc": "upper right", "fontsize": "small", "frameon": False, "borderpad": 0}
    for columns in range(len(labels), 0, -1):
        legend = _plain(ax.legend(handles, labels, ncols=columns, **style))
        box = legend.get_window_extent()
        if box.x0 >= ax.bbox.x0 or columns == 1:
            # A layout engine may yet shrink the axes.
            share = min(1.3 * (ax.bbox.y1 - box.y0) / ax.bbox.height, 0.7)
            bottom, top = ax.get_ylim()
            ax.set_ylim(bottom, bottom + (top - bottom) / (1 - share))
            return


def _new_axes(chart: Chart) -> list[Axes]:
    columns = min(chart.columns, len(chart.panels))
    rows = -(-len(chart.panels) // columns)
    size = _WIDTH * max(columns / 4, 1), rows * chart.height + 0.5
    figure = _NotebookFigure(size, layout="constrained")
    axes = list(figure.subplots(rows, columns, sharex=chart.together, squeeze=False).flat)
    for spare in axes[len(chart.panels) :]:
        spare.remove()
    for cell in axes:
        cell.spines[["top", "right"]].set_visible(False)
        cell.tick_params(labelsize="small")
    return axes


def _draw_mark(ax: Axes, mark: Mark) -> Artist:
    x, y, reach = decimate(mark, _MOST_POINTS).arrays
    style: dict[str, Any] = {"color": mark.colour, "linewidth": 0}
    match mark.kind:
        case "band":
            return ax.fill_between(x, y - reach, y + reach, alpha=BAND_OPACITY, **style)
        case "points":
            return ax.scatter(x, y, s=6, alpha=POINT_OPACITY, **style)
        case "bars":
            # The outline keeps a bar of no length in sight.
            style |= {"edgecolor": mark.colour, "linewidth": 1}
            return ax.barh(y, 2 * reach, 0.6, x - reach, **style)[0]
        case _:
            style["linewidth"] = 0.7 if len(x) > 500 else 1.3
            return ax.plot(x, y, "--" if mark.kind == "dashes" else "-", **style)[0]


def _dress(ax: Axes, panel: Panel) -> None:
    ax.set_title(panel.title, loc="left", fontsize="medium", **_PLAIN)
    ax.set_xlabel(panel.x_label, **_PLAIN)
    ax.set_ylabel(panel.y_label, **_PLAIN)
    ax.locator_params(nbins="auto", min_n_ticks=2)
    ax.ticklabel_format(scilimits=(-3, 5))
    if panel.x_range:
        ax.set_xlim(panel.x_range)
    if panel.y_range:
        ax.set_ylim(panel.y_range)
    if panel.rows:
        ax.set_yticks(range(len(panel.rows)), panel.rows, **_PLAIN)
        ax.set_ylim(len(panel.rows) - 0.5, -0.5)
    if not panel.x_ticks:
        ax.xaxis.set_major_formatter("")
    if not panel.y_ticks:
        ax.set_yticks([])
