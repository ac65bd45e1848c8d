"""Competing models side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..._analysis.compare import evidence_table
from ..._analysis.select import Selection
from .marks import ACCENT, COLOURS, Chart, Panel, bars, height_for

type Result = Selection | Mapping[str, xr.DataTree] | xr.DataTree


def fits_of(result: Any) -> dict[str, xr.DataTree]:
    """The named fits of a selection, a dict of fits or one fit."""
    if isinstance(result, Selection):
        result = result.fits
    # A DataTree is a mapping too.
    if isinstance(result, xr.DataTree):
        return {"model": result}
    if not isinstance(result, Mapping):
        raise TypeError(
            "Expected a result of jaxsysid.fit or jaxsysid.select, or a dict of fits, "
            f"not {type(result).__name__}."
        )
    return {str(name): fit for name, fit in result.items()}


def ranking(result: Result) -> pd.DataFrame:
    """The evidence table, best first, with a selection's own probabilities."""
    table = evidence_table(fits_of(result))
    if isinstance(result, Selection):
        table = table.assign(probability=result.probabilities.rename(str))
    return table.sort_values("probability", ascending=False, kind="stable")


def probabilities(table: pd.DataFrame) -> Chart:
    values = table["probability"].to_numpy()
    if np.isnan(values).any():
        raise ValueError(
            "There are no probabilities while a fit has not converged or has no evidence."
        )
    panel = Panel(
        (bars(0.0, values),),
        x_label="posterior probability",
        rows=tuple(map(str, table.index)),
        x_range=(0, 1),
    )
    return Chart((panel,), height=height_for(len(table)))


def ockham(table: pd.DataFrame) -> Chart:
    """What each model loses by fitting worse than the best fit, and by its complexity."""
    known = table.dropna(subset=["data_fit", "ockham"])
    if known.empty:
        raise ValueError("The Ockham split needs a converged fit with an evidence.")
    fit, rows = known["data_fit"].to_numpy(), tuple(map(str, known.index))
    # The two have axes of their own, as a poor fit costs far more than any parameter.
    worse = Panel(
        (bars(0.0, fit.max() - fit, ACCENT),),
        "Data fit, short of the best",
        "nats",
        rows=rows,
    )
    penalty = bars(0.0, known["ockham"].to_numpy(), COLOURS[2])
    panels = worse, Panel((penalty,), "Ockham term", "nats", rows=rows)
    return Chart(panels, 2, height_for(len(known)) + 0.2)
