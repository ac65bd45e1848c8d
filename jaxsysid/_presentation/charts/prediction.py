"""Predictions against the measurement, as time series."""

import json
from dataclasses import dataclass

import numpy as np
import xarray as xr

from ..._driver.series import by_channel, record_suffix
from ..._driver.stored import read_observed
from .marks import ACCENT, DATA, Chart, Mark, Panel

# Bands reach this many standard deviations, as in Green and Worden's figure 6.
SIGMAS = 3
_MOST_CHANNELS = 8
_DENSE = 5000
# A draw this many times larger than the small ones is on its way to infinity.
_RUNAWAY = 100


@dataclass(frozen=True)
class Channel:
    """One output's predictive mean and standard deviation, and its measured values.

    Attributes:
        given: How many samples the prediction has seen, which are not scored.
        lost: The share of the draws that blew up, and so are left out.
    """

    label: str
    unit: str
    given: int
    lost: float
    t: np.ndarray | None
    measured: np.ndarray
    mean: np.ndarray
    sd: np.ndarray

    @property
    def scores(self) -> dict[str, float]:
        """The RMS error, alone and against the signal's, and the share in the band."""
        error = self.measured - self.mean
        known = np.isfinite(error) & (np.arange(len(error)) >= self.given)
        if not known.any():
            return {}
        rms = np.hypot.reduce(abs(error[known])) / np.sqrt(known.sum())
        spread = self.measured[known].std()
        return {
            "rms_error": float(rms),
            "relative_error": float(rms / spread) if spread else np.nan,
            "coverage": float(np.mean((abs(error) <= SIGMAS * self.sd)[known])),
        }


def channels(tree: xr.DataTree) -> list[Channel]:
    """The outputs of a result of `predict`, or the one-step predictions of a fit."""
    groups = {n: x.to_dataset() for n, x in getattr(tree, "children", {}).items()}
    drawn = None if "fitted" in groups else groups.get("posterior_predictive")
    data = read_observed(tree) if groups else {}
    source = groups.get("fitted", {}) if drawn is None else drawn
    records = groups.get("constant_data", xr.Dataset())
    # Without measurements, nothing tells outputs from deterministic sites.
    sites = [name for name in data if name in source] or list(source)
    found = []
    for index, site in enumerate(sites):
        values = source[site].to_numpy()
        mean, sd, lost = (*values, 0.0) if drawn is None else _moments(values)
        if max(mean.shape, default=0) < 2:
            continue
        measured = data.get(str(site), np.nan)
        length = max(mean.shape)
        arrays = list(map(by_channel, np.broadcast_arrays(measured, mean, sd)))
        own = record_suffix(records, index)
        t = records["t" + own].to_numpy() if "t" + own in records else np.empty(0)
        # A site shorter than its record is taken to have dropped the first samples.
        dropped, width = len(t) - length, len(arrays[0])
        given = max(int(tree.attrs.get("given", 0)) - max(dropped, 0), 0)
        names = json.loads(records.attrs.get("channels" + own, "{}")).get("outputs", [])
        if len(names) != width or (len(sites) > 1 and "t@1" not in records):
            names = [(f"{site}[{i}]" if width > 1 else site, "") for i in range(width)]
        for (name, unit), *series in zip(names, *arrays, strict=True):
            label = f"{name}, record {index}" if "t@1" in records else str(name)
            times = t[dropped:] if dropped >= 0 else None
            found.append(Channel(label, unit, given, lost, times, *series))
    return found


def _moments(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The mean and sd of the draws that do not blow up, and the share that do."""
    shape, rows = draws.shape[2:], draws.reshape(draws.shape[0] * draws.shape[1], -1)
    sizes = abs(rows).max(1, initial=0, where=~np.isnan(rows).all(0))
    sound = np.isfinite(sizes)
    if not sound.any():
        return np.full(shape, np.nan), np.full(shape, np.nan), 1.0
    sound &= sizes <= _RUNAWAY * np.quantile(sizes[sound], 0.1)
    kept = rows[sound].reshape(-1, *shape)
    with np.errstate(over="ignore", invalid="ignore"):
        return kept.mean(0), kept.std(0), float(1 - sound.mean())


def prediction(outputs: list[Channel]) -> Chart:
    """Each band over its measurement, and again about zero, where a narrow one shows."""
    if not outputs:
        raise ValueError(
            "There is no predicted series to draw. Pass a result of jaxsysid.predict, or "
            "a fit by a method that has a likelihood."
        )
    panels, band = [], f"prediction ± {SIGMAS} sd"
    for output in outputs[:_MOST_CHANNELS]:
        t = np.arange(len(output.mean)) if output.t is None else output.t
        axis = "sample" if output.t is None else "time (s)"
        reach, name = SIGMAS * output.sd, output.label
        if output.lost:
            name += f" (without the {100 * output.lost:.3g}% of draws that blow up)"
        marks = [Mark("band", t, output.mean, reach, label=band)]
        if not (scores := output.scores):
            marks.append(Mark("line", t, output.mean, label="mean"))
            panels.append(Panel(tuple(marks), name, axis, output.unit))
            continue
        marks.append(Mark("line", t, output.measured, colour=DATA, label="measured"))
        error = Mark("line", t, output.measured - output.mean, 0, ACCENT, "error")
        title = (
            f"Error: {100 * scores['relative_error']:.3g}% of the signal (RMS), with "
            f"{100 * scores['coverage']:.1f}% of the samples in the band"
        )
        # A dense line is a solid block, which would hide a band beneath it.
        layers = (Mark("band", t, 0.0, reach), error)[:: 1 if len(t) < _DENSE else -1]
        panels += [
            Panel(tuple(marks), name, "", output.unit),
            Panel(layers, title, axis, output.unit),
        ]
    spans = {(p.marks[0].x[0], p.marks[0].x[-1]) for p in panels}
    return Chart(tuple(panels), zoom=True, together=len(spans) == 1)
