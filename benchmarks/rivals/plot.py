"""The evidence study as a figure: error against time and against simulations."""

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from .report import GOAL, OURS, table_of
from .studies import EVIDENCE

AXES = {"cold": "Cold time (s)", "warm": "Warm time (s)", "simulations": "Simulations"}
LIBRARIES = [name for name, entry in EVIDENCE.items() if not entry.variant]
COLOURS = ["#d55e00", "#0072b2", "#56b4e9", "#009e73", "#cc79a7", "#e69f00", "#555555"]


def style(name):
    index = LIBRARIES.index(name.partition(",")[0])
    return {
        "marker": "*osD^vP"[index],
        "color": COLOURS[index],
        "markersize": 14 if name == OURS else 7,
        "fillstyle": "none" if EVIDENCE[name].variant else "full",
        "linestyle": "",
    }


def plot(results, path):
    figure = Figure((9.5, 0.7 + 2.3 * len(results)), layout="constrained")
    grid = figure.subplots(len(results), len(AXES), sharey="row", squeeze=False)
    for (case, runs), row in zip(results.items(), grid, strict=True):
        table = table_of(runs).reindex(columns=[*AXES, "evidence error"])
        missing = table["evidence error"].isna()
        for (column, label), axes in zip(AXES.items(), row, strict=True):
            for name, found in table[~missing].iterrows():
                axes.plot(found[column], found["evidence error"], **style(name))
            axes.axhline(GOAL, color="0.6", linewidth=0.8, linestyle="--", zorder=0)
            axes.set(xscale="log", yscale="log", xlabel=label)
            axes.margins(0.12)
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter(NullFormatter())
            if column == "simulations":
                axes.xaxis.set_major_formatter(EngFormatter())
            else:
                axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
            axes.spines[["top", "right"]].set_visible(False)
        row[0].set_ylabel("Error of log evidence")
        row[0].set_title(
            case.replace("_", "-").capitalize(), loc="left", fontweight="bold"
        )
        if missing.any():
            title = row[2].set_title(
                f"No answer: {', '.join(table.index[missing])}", loc="right", size=9
            )
            title.set_in_layout(False)
    handles = [Line2D([], [], label=name, **style(name)) for name in LIBRARIES]
    handles.append(Line2D([], [], label="hollow: lighter settings", linestyle=""))
    figure.legend(handles=handles, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=90)
