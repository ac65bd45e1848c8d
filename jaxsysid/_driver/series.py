"""The series in a result, by channel."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np
import xarray as xr

from .stored import read_observed

_LEAST_SAMPLES = 5


class Residual(NamedTuple):
    """One channel's one-step errors in standard deviations, and its record's inputs."""

    site: str
    values: np.ndarray
    inputs: list[np.ndarray]


def residual_series(fit: xr.DataTree) -> dict[str, Residual]:
    """Those of each channel that is plain data, and has a mean."""
    groups = {name: child.to_dataset() for name, child in fit.children.items()}
    fitted, data = groups.get("fitted", {}), read_observed(fit)
    records = groups.get("constant_data", {})
    sites = [str(name) for name in data if name in fitted]
    found = {}
    for index, site in enumerate(sites):
        mean, sd = fitted[site].to_numpy()
        # Heavy tails may leave a noise model without a variance.
        errors = (data[site] - mean) / np.where(np.isfinite(sd) & (sd > 0), sd, 1.0)
        if errors.ndim == 0 or max(errors.shape) < _LEAST_SAMPLES:
            continue
        channels = by_channel(errors)
        length, driven = channels.shape[1], "u" + record_suffix(records, index)
        inputs = []
        if driven in records and len(u := records[driven].to_numpy()) >= length:
            # A site shorter than its record is taken to have dropped the first samples.
            inputs = [x for x in u.reshape(len(u), -1)[-length:].T if np.ptp(x)]
        for channel, series in enumerate(channels):
            name = f"{site}[{channel}]" if len(channels) > 1 else site
            if np.isfinite(series).sum() >= _LEAST_SAMPLES:
                found[name] = Residual(site, series, inputs)
    return found


def by_channel(values: np.ndarray) -> np.ndarray:
    """A site's values as `(channels, time)`. Time is its longest axis."""
    time = int(np.argmax(values.shape))
    return np.moveaxis(values, time, -1).reshape(-1, values.shape[time])


def record_suffix(records: Container[str], site: int) -> str:
    """How `constant_data` marks the record of the observed site at this position."""
    return f"@{site}" if f"t@{site}" in records else ""
