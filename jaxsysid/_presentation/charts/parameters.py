"""The posterior of the parameters, and whether the chains agree on it."""

import json
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats  # pyright: ignore[reportPrivateImportUsage]

from ..._analysis.checks.identifiability import entry_columns, prior_columns
from ..._driver.layout import draws_group
from ..._driver.stored import read_draws
from .marks import COLOURS, MODEL, Chart, Mark, Panel, bars, height_for

type Names = str | Sequence[str] | None

INTERVAL = 0.025, 0.975
MOST_PARAMETERS = 48
_MOST_PAIRED, _PAIRED_DRAWS, _MOST_RANKED = 6, 600, 4
_GRID = 128


def draws_of(fit: xr.DataTree, names: Names = None) -> pd.DataFrame:
    """One column for each entry of the latent sites, or of those that are named."""
    draws = entry_columns(read_draws(fit))
    if names is None:
        return draws
    chosen = []
    for name in [names] if isinstance(names, str) else names:
        entries = [c for c in draws.columns if c == name or c.startswith(f"{name}[")]
        if not entries:
            sites = json.loads(fit.attrs["latent_sites"])
            raise ValueError(f"The fit has no parameter {name!r}; it has {sites}.")
        chosen += entries
    return draws.loc[:, list(dict.fromkeys(chosen))]


def estimates(fit: xr.DataTree) -> pd.DataFrame:
    """Each parameter's mean, sd, 95 % interval, R-hat and effective sample size."""
    draws = draws_of(fit)
    chains = _by_chain(fit, draws)
    low, high = np.quantile(draws, INTERVAL, axis=0)
    # The fixed entries of a correlation matrix have no variance.
    with np.errstate(divide="ignore", invalid="ignore"):
        checks = {"r_hat": array_stats.rhat(chains), "ess": array_stats.ess(chains)}
    summary = {"mean": draws.mean(), "sd": draws.std(), "low": low, "high": high}
    return pd.DataFrame(summary | checks)


def posteriors(fit: xr.DataTree, names: Names = None) -> Chart:
    """Each marginal density, with the prior's on the same scale."""
    draws, priors = _shown(fit, names), prior_columns(fit)
    draws, titles = _on_log_scales(draws)
    panels = []
    for name, calls in _drawn_by(az.plot_dist, fit, draws).items():
        x, density = (_thin(calls["line"][0][axis]) for axis in "xy")
        prior = priors[name].to_numpy()
        prior = np.log10(prior[prior > 0]) if titles[name] != name else prior
        low, high = x[0] - 0.1 * np.ptp(x), x[-1] + 0.1 * np.ptp(x)
        bulk = np.quantile(prior, [0.01, 0.99]) if len(prior) else x[[0, -1]]
        if np.ptp(bulk) < 5 * np.ptp(x):
            low, high = min(low, bulk[0]), max(high, bulk[1])
        grid = np.linspace(low, high, _GRID)
        behind = _density(prior, grid) * len(prior) / len(priors)
        marks = (
            Mark("band", x, density / 2, density / 2, label="posterior"),
            Mark("line", x, density),
            Mark("dashes", grid, behind, colour=COLOURS[1], label="prior"),
        )
        panels.append(Panel(marks, titles[name], y_ticks=False))
    return Chart(tuple(panels), 4, 1.7)


def within_priors(fit: xr.DataTree, names: Names = None) -> Chart:
    """Where each 95 % interval lies among the quantiles of its prior."""
    draws, priors = _shown(fit, names), prior_columns(fit)
    ends = np.quantile(draws, INTERVAL, axis=0)[:, None]
    low, high = 100 * (priors[draws.columns].to_numpy() < ends).mean(1)
    prior = bars(np.zeros_like(low), 100.0, "#e1e5ea", "prior")
    panel = Panel(
        (prior, bars(low, high, MODEL, "posterior, 95%")),
        x_label="percentile of the prior",
        rows=tuple(draws.columns),
        x_range=(-1, 101),
    )
    return Chart((panel,), height=height_for(len(low)))


def pairs(fit: xr.DataTree, names: Names = None) -> Chart:
    """The draws of each pair of parameters; by default, of the six most correlated."""
    draws, titles = _on_log_scales(_varying(draws_of(fit, names)))
    if draws.shape[1] < 2:
        raise ValueError("A pair plot needs at least two parameters that vary.")
    if names is None:
        others = abs(np.corrcoef(draws.rank().T) - np.eye(draws.shape[1]))
        strongest = np.argsort(-others.max(0), kind="stable")[:_MOST_PAIRED]
        draws = draws.iloc[:, np.sort(strongest)]
    draws = draws.iloc[:: -(-len(draws) // _PAIRED_DRAWS)]
    labels = [titles[name] for name in draws.columns]
    values, last = draws.to_numpy().T, len(labels) - 1

    def cell(row: int, column: int) -> Panel:
        return Panel(
            (Mark("points", values[column], values[row]),),
            x_label=labels[column] if row == last else "",
            y_label="" if column else labels[row],
            x_ticks=row == last,
            y_ticks=not column,
        )

    cells = (
        cell(row, column) if column < row else None
        for row in range(1, last + 1)
        for column in range(last)
    )
    return Chart(tuple(cells), last, 1.8 if last > 2 else 2.6)


def convergence(fit: xr.DataTree, names: Names = None) -> Chart:
    """arviz's rank plot; by default, of the four parameters with the largest R-hat."""
    if fit["posterior"].sizes["chain"] < 2:
        raise ValueError("Comparing chains needs a fit with at least two.")
    table, draws = estimates(fit), _shown(fit, names, None)
    if names is None:
        worst = table.loc[draws.columns, "r_hat"].nlargest(_MOST_RANKED)
        draws = draws.loc[:, worst.index]
    panels = []
    for name, calls in _drawn_by(az.plot_rank, fit, draws).items():
        marks = tuple(
            Mark("line", _thin(c["x"]), _thin(c["y"]), colour=COLOURS[i % len(COLOURS)])
            for i, c in enumerate(calls["step"])
        )
        axis = f"rank (R-hat {table.loc[name, 'r_hat']:.3f})"
        limits = tuple(calls["ylim"][0]["lims"])
        label = "" if len(panels) % 4 else "ECDF less uniform"
        panels.append(Panel(marks, name, axis, label, y_range=limits))
    return Chart(tuple(panels), 4)


def _drawn_by(
    plot: Callable[..., Any], fit: xr.DataTree, draws: pd.DataFrame
) -> dict[str, dict[str, list[dict[str, Any]]]]:
    """What an arviz plot draws for each column, as calls by the name of the function."""
    chains = {str(i): x for i, x in enumerate(_by_chain(fit, draws))}
    tree = xr.DataTree.from_dict({"posterior": draws_group(chains)})
    with warnings.catch_warnings(), az.rc_context({"plot.max_subplots": None}):
        # arviz 1.3 calls a deprecated method of xarray, and warns of tied draws.
        warnings.simplefilter("ignore")
        options = {"kind": "kde"} if plot is az.plot_dist else {}
        targets = plot(tree, backend="none", **options).viz["plot"]
    found = {name: {} for name in draws.columns}
    for key, calls in zip(chains, found.values(), strict=True):
        for call in targets[key].item():
            calls.setdefault(call["function"], []).append(call)
    return found


def _shown(
    fit: xr.DataTree, names: Names, most: int | None = MOST_PARAMETERS
) -> pd.DataFrame:
    draws = _varying(draws_of(fit, names))
    if draws.empty:
        raise ValueError("All the draws are equal, so there is no distribution to show.")
    return draws.iloc[:, :most] if names is None else draws


def _varying(draws: pd.DataFrame) -> pd.DataFrame:
    return draws.loc[:, draws.max() - draws.min() > 1e-13 * draws.abs().max()]


def _by_chain(fit: xr.DataTree, draws: pd.DataFrame) -> np.ndarray:
    return draws.to_numpy().T.reshape(draws.shape[1], fit["posterior"].sizes["chain"], -1)


def _on_log_scales(draws: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """The draws with logarithms for those that span decades, and each one's label."""
    logged = {
        str(n): np.log10(x) for n, x in draws.items() if _spans_decades(x.to_numpy())
    }
    labels = {name: f"log₁₀ {name}" if name in logged else name for name in draws.columns}
    return pd.DataFrame(dict(draws) | logged), labels


def _spans_decades(x: np.ndarray) -> bool:
    low, middle, high = np.quantile(x, [0.05, 0.5, 0.95])
    return bool(x.min() > 0 and high > 30 * low and high > 6 * middle)


def _density(draws: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """A prior's density, smoothed in logarithms if it spans decades."""
    if len(np.unique(draws)) < 10:
        return np.zeros_like(grid)
    if _spans_decades(draws):
        positive = np.where(grid > 0, grid, np.nan)
        return np.nan_to_num(_density(np.log(draws), np.log(positive)) / positive)
    # The far draws of a heavy tail would leave the bulk in one cell of the grid.
    low, middle, high = np.quantile(draws, [0.25, 0.5, 0.75])
    near = abs(draws - middle) <= 10 * (high - low)
    x, density, _ = array_stats.kde(draws[near], bw="scott")
    return near.mean() * np.interp(grid, x, density, left=0, right=0)


def _thin(curve: Any) -> np.ndarray:
    return np.asarray(curve)[np.linspace(0, len(curve) - 1, _GRID).astype(int)]
