"""Reading a result, of this format or an earlier one."""

import json

import numpy as np
import xarray as xr

from .._dynamics.control import Resolution
from .._records.record import Record
from . import migration
from .layout import DRAWS, FORMAT_VERSION, stored_name, suffix


def read_draws(fit: xr.DataTree) -> dict[str, np.ndarray]:
    """The draws of a result's latent sites, by their names in the program."""
    if "latent_sites" not in getattr(fit, "attrs", {}):
        raise TypeError(f"Expected a result of jaxsysid.fit, not {type(fit)}.")
    if fit.attrs["format_version"] > FORMAT_VERSION:
        raise ValueError("This result was written by a newer jaxsysid. Upgrade.")
    posterior = fit["posterior"].to_dataset().transpose(*DRAWS, ...)
    names = json.loads(fit.attrs["latent_sites"])
    return {name: posterior[stored_name(name)].to_numpy() for name in names}


def read_resolution(fit: xr.DataTree) -> Resolution:
    return Resolution(*(int(fit.attrs[knob]) for knob in Resolution._fields))


def read_observed(tree: xr.DataTree) -> dict[str, np.ndarray]:
    """The observed data in their sites' shapes, NaN where a sample was left out."""
    found = {}
    for name, site in _variables(tree, "observed_data").items():
        found[name] = values = site.to_numpy()
        if "whole_shape" in site.attrs:
            found[name] = np.full(json.loads(site.attrs["whole_shape"]), np.nan)
            found[name].flat[site[site.dims[0]].to_numpy()] = values
    return found


def read_records(fit: xr.DataTree) -> list[Record]:
    """The records among the arguments that were fitted."""
    if fit.attrs["format_version"] == 1:
        return migration.records_of(fit)
    if "records" not in fit.children:
        return []
    signals = {name: x.to_numpy() for name, x in _variables(fit, "records").items()}
    return [
        Record(**{name: signals.get(name + suffix(index)) for name in "tuy"}, **settings)
        for index, settings in enumerate(json.loads(fit["records"].attrs["settings"]))
    ]


def read_misfit(fit: xr.DataTree) -> str:
    """Why the model does not fit; empty if nothing says so."""
    unexplained = migration.MISFIT if fit.attrs.get("misfit") else ""
    return fit.attrs.get("misfit_cause", unexplained)


def _variables(tree: xr.DataTree, group: str) -> dict[str, xr.DataArray]:
    found = tree[group].to_dataset().data_vars if group in tree.children else {}
    return {str(name): values for name, values in found.items()}
