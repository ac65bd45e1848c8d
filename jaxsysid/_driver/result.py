"""The one writer of results: plain DataTrees in arviz's layout."""

import hashlib
import json
import os
import warnings
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np
import pandas as pd
import xarray as xr

from .._dynamics.control import Resolution
from .._methods.base import Info, Outcome
from .._methods.parts.peak import point_likelihoods
from .._records.record import Record
from .._target.program import records_in
from .._target.summary import Summary, summarise
from .._target.target import Target

FORMAT_VERSION = 1
_PRIOR_DRAWS = 2000
_PACKAGE = str(Path(__file__).parents[1]) + os.sep


class ConvergenceWarning(UserWarning):
    """A run ended without an answer that can be trusted."""


def write_fit(
    target: Target, name: str, outcome: Outcome, history: Sequence[Info], **attrs: Any
) -> xr.DataTree:
    """The result of a run of the model `name`. It warns if the run has not converged."""
    program, scored = target.program, outcome.has_likelihood
    summary = summarise(target, outcome.theta, outcome.resolution, scored)
    _, prior = program.sample_prior(np.random.default_rng(0), 1, _PRIOR_DRAWS)
    groups = {
        "posterior": draws_group(summary.values),
        "prior": draws_group({n: prior[n] for n in program.latents}),
        "observed_data": data_group(target.survey.data),
        "constant_data": records_group(program.records or records_in(program.args)),
        "stages": _history_group(history),
    }
    if outcome.points:
        groups["point_estimates"] = _points_group(target, outcome)
    stats = dict(outcome.sample_stats)
    if scored:
        total = summary.log_likelihood
        stats |= {"lp": summary.log_prior + total, "total_log_likelihood": total}
        groups["log_likelihood"] = _terms_group(target, summary)
        groups["fitted"] = _fitted_group(summary)
        attrs |= point_likelihoods(target, outcome, total)
        failed = np.isinf(target.prior_likelihoods(outcome.resolution))
        attrs["failed_share"] = float(failed.mean())
    groups["sample_stats"] = draws_group(stats)
    tree = xr.DataTree.from_dict({key: group for key, group in groups.items() if group})
    tree.attrs = _attrs(target, outcome, summary) | attrs
    if outcome.failure:
        message = f"The fit of {name!r} has not converged: {outcome.failure}."
        warnings.warn(message, ConvergenceWarning, skip_file_prefixes=(_PACKAGE,))
    return tree


def draws_group(arrays: Mapping[str, np.ndarray]) -> xr.Dataset:
    """A group whose arrays lead with chain and draw."""
    return _group(arrays, ("chain", "draw"))


def data_group(arrays: Mapping[str, np.ndarray]) -> xr.Dataset:
    return _group(arrays, ())


def stored_name(site: str) -> str:
    """A site's name in a result: netCDF reserves the slash of numpyro's scopes."""
    return site.replace("/", ".")


def entry_name(site: str, index: tuple[int, ...]) -> str:
    """The name of one entry of a site, as arviz writes it: `w[0, 1]`."""
    return site + (str(list(index)) if index else "")


def digest(*arrays: Any) -> str:
    """A short name for some data."""
    hasher = hashlib.sha256()
    for array in arrays:
        values = np.asarray(array, float)
        # Adding zero and naming NaN remove the bit patterns that equal numbers can have.
        canonical = np.where(np.isnan(values), np.nan, values + 0.0)
        hasher.update(repr(values.shape).encode() + canonical.tobytes())
    return hasher.hexdigest()[:16]


def arguments_digest(args: Any) -> str:
    """A short name for all the numbers in a model's arguments."""
    leaves = [
        x.to_frame() if isinstance(x, pd.Series) else x for x in jax.tree.leaves(args)
    ]
    tables = [x.select_dtypes("number") for x in leaves if isinstance(x, pd.DataFrame)]
    arrays = [np.asarray(x) for x in leaves if eqx.is_array_like(x)]
    numbers = [x for x in arrays if x.dtype.kind in "biufc"]
    imaginary = [np.imag(x) for x in numbers if x.dtype.kind == "c"]
    return digest(*map(np.real, numbers), *imaginary, *tables)


def scored_data(target: Target) -> dict[str, Any]:
    """How many samples a model scores, and a digest of them if they are plain data."""
    program, survey = target.program, target.survey
    sites = [name for name in program.observed if name not in program.factors]
    known = sites and all(name in survey.data for name in sites)
    values = np.concatenate([x.ravel() for x in survey.data.values()] or [[]])
    values = np.sort(values[~np.isnan(values)])
    terms = sum(int(survey.scored[name].sum()) for name in sites or program.factors)
    return {
        "observations": len(values) if known else terms,
        "data_digest": digest(values) if known else "",
    }


def read_draws(fit: xr.DataTree) -> dict[str, np.ndarray]:
    """The draws of a result's latent sites, by their names in the program."""
    if "latent_sites" not in getattr(fit, "attrs", {}):
        raise TypeError(f"Expected a result of jaxsysid.fit, not {type(fit)}.")
    if fit.attrs["format_version"] > FORMAT_VERSION:
        raise ValueError("This result was written by a newer jaxsysid. Upgrade.")
    posterior = fit["posterior"].to_dataset().transpose("chain", "draw", ...)
    names = json.loads(fit.attrs["latent_sites"])
    return {name: posterior[stored_name(name)].to_numpy() for name in names}


def read_resolution(fit: xr.DataTree) -> Resolution:
    return Resolution(*(int(fit.attrs[knob]) for knob in Resolution._fields))


def _group(arrays: Mapping[str, np.ndarray], leading: tuple[str, ...]) -> xr.Dataset:
    variables = {}
    for site, array in arrays.items():
        name = stored_name(site)
        own = [f"{name}_dim_{axis}" for axis in range(np.ndim(array) - len(leading))]
        variables[name] = ((*leading, *own), array)
    group = xr.Dataset(variables)
    return group.assign_coords({dim: np.arange(n) for dim, n in group.sizes.items()})


def _terms_group(target: Target, summary: Summary) -> xr.Dataset:
    group = draws_group({n: terms for n, terms in summary.terms.items() if terms.size})
    # Terms that are no longer one per sample must not be lined up with the data.
    reduced = [
        stored_name(name)
        for name, terms in summary.terms.items()
        if terms.size and terms.shape[2:] != target.survey.scored[name].shape
    ]
    group = group.rename({f"{name}_dim_0": f"{name}_term" for name in reduced})
    return group.assign_attrs(samples_per_term=summary.block)


def _points_group(target: Target, outcome: Outcome) -> xr.Dataset:
    theta = np.stack(list(outcome.points.values()))
    values = summarise(target, theta, outcome.resolution, False).values
    return _group(values, ("estimate",)).assign_coords(estimate=list(outcome.points))


def _fitted_group(summary: Summary) -> xr.Dataset:
    stacked = {name: np.stack(moments) for name, moments in summary.fitted.items()}
    group = _group(stacked, ("moment",))
    return group.assign_coords(moment=["mean", "sd"]) if stacked else group


def records_group(records: Sequence[Record]) -> xr.Dataset:
    """The times and inputs of each simulation: `t`, `u`, then `t@1`, `u@1` and so on."""
    arrays, labels = {}, {}
    for index, record in enumerate(records):
        suffix = f"@{index}" if index else ""
        for name, values in (("t", record.t), ("u", record.u)):
            if isinstance(values, np.ndarray):
                arrays[name + suffix] = values
        labels["channels" + suffix] = json.dumps(
            {
                "inputs": list(zip(record.input_names, record.input_units, strict=True)),
                "outputs": list(
                    zip(record.output_names, record.output_units, strict=True)
                ),
            }
        )
    return data_group(arrays).assign_attrs(labels)


def _history_group(history: Sequence[Info]) -> xr.Dataset:
    columns = {}
    for key in dict.fromkeys(key for row in history for key in row if key != "progress"):
        blank = np.nan * next(
            np.asarray(row[key], float) for row in history if key in row
        )
        columns[key] = np.array([row.get(key, blank) for row in history], float)
    return _group(columns, ("stage",))


def _attrs(target: Target, outcome: Outcome, summary: Summary) -> dict[str, Any]:
    """Only numbers and strings, since netCDF holds nothing else."""
    program = target.program
    sites = [name for name in program.observed if name not in program.factors]
    attrs = {
        "format_version": FORMAT_VERSION,
        "inference_library": "jaxsysid",
        "inference_library_version": version("jaxsysid"),
        "converged": int(not outcome.failure),
        "failure": outcome.failure,
        "simulations": round(target.simulations),
        **outcome.resolution._asdict(),
        "parameters": target.dimension,
        **scored_data(target),
        "latent_sites": json.dumps(list(program.latents)),
        "observed_sites": json.dumps(sites),
        "omitted_sites": json.dumps(summary.omitted),
        "initial_states": json.dumps(program.states),
        "arguments_digest": arguments_digest(program.args),
        "output_channels": json.dumps(
            [len(record.output_names) for record in records_in(program.args)]
        ),
        **outcome.attrs,
    }
    if outcome.log_evidence is not None:
        attrs["log_evidence"] = np.nan if outcome.failure else outcome.log_evidence
        attrs["log_evidence_se"] = np.nan if outcome.failure else outcome.log_evidence_se
    return attrs
