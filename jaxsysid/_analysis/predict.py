"""`predict`: the posterior predictive distribution (Green and Worden, 2.4)."""

import json
import re
from collections.abc import Callable, Collection
from functools import cache
from typing import Any

import jax
import numpy as np
import numpyro
import xarray as xr

from .._driver import alarms, digests, layout, stored
from .._dynamics.control import Resolution
from .._dynamics.refinement import NUDGE, refine
from .._methods.base import check_count
from .._models.structures.measurement import AbstractOneForce
from .._records.record import Record
from .._runtime.threads import one_blas_thread
from .._target.forward import Forward, observing
from .._target.program import Model, Program, records_in
from . import new_records
from .continuation import continuing
from .new_states import infer_states

# Draws are thinned so that a prediction holds about this many numbers (134 MB).
_MOST_NUMBERS = 2**24
_LEAST_DRAWS = 25
_PROBES = slice(32)
# A change in a prediction that does not matter, and the most that chaos makes, in units
# of the draws' spread.
_QUIET, _SHUFFLED = 0.03, 2


@one_blas_thread()
def predict(
    model: Model,
    fit: xr.DataTree,
    *args: Any,
    given: int = 0,
    ahead: int | None = None,
    seed: int = 0,
    restart: bool = False,
    ignore: Collection[str] = (),
) -> xr.DataTree:
    """Draw new outputs of `model(*args)`, noise included, for each posterior draw.

    By default this is a free run: the model sees the input and the first `given` outputs
    and nothing else, so `record.y` may be absent. On a stretch that goes on from the
    fitted record, such as `record[300:]` after `record[:300]`, so do the hidden states.

    Args:
        model: The program that was fitted.
        fit: Its result.
        *args: The model's arguments, usually a new `Record`. Inputs in other stated
            units than the fit's are converted.
        given: How many outputs set the initial state or the lags. With none, an inferred
            state comes from the posterior on the fitted record, and from its prior on
            any other.
        ahead: `1` predicts each sample from the measured ones before it.
        seed: The same seed gives the same draws.
        restart: Start from `x0`, whatever the record's times.
        ignore: Sites of the fit that `model` leaves out on purpose.

    Returns:
        A DataTree whose `posterior_predictive` holds the observed and deterministic
        sites, beside any `observed_data`. Draws are thinned on long records.
    """
    check_count("given", given, 0)
    if ahead not in (None, 1):
        raise ValueError(f"ahead must be None (a free run) or 1, not {ahead!r}.")
    draws = stored.read_draws(fit)
    alarms.warn_unconverged(getattr(model, "__name__", "model"), fit)
    chains, length = next(iter(draws.values())).shape[:2]
    count, rng = chains * length, np.random.default_rng(seed)
    values = {name: x.reshape(count, *x.shape[2:]) for name, x in draws.items()}
    fitted = new_records.counterparts(model, fit, args)
    args = new_records.in_fitted_units(args, fitted)
    same_data = digests.arguments_digest(args) == fit.attrs["arguments_digest"]
    counts = None if restart else new_records.lead_ups(model, fit, args, fitted)

    owner, named = getattr(model, "__self__", None), model
    model = observing(model, json.loads(fit.attrs["observed_sites"]))
    args = _with_outputs(args, json.loads(fit.attrs["output_channels"]), given, ahead)
    whole = _inspect(model, args)
    fixed_states = any(simulation.fixed_states for simulation in whole.simulations)
    # Where the given outputs can set the whole state, they undo any drift of the model.
    if given and whole.states and not fixed_states:
        counts = None
    if counts:
        model = continuing(model, fitted, counts)
        whole = _inspect(model, args)
    elif fixed_states and not restart and new_records.start_later(args, fitted):
        alarms.warn(
            "The record starts later than the fitted one but does not go on from it, so "
            "its states start from x0. If they should not, predict from the fit's end on "
            "or give x0 priors; if they should, pass restart=True."
        )
    hidden = _inspect(model, _edit_outputs(whole, lambda y: _hide(y, given)))
    values = _own_states(named, fit, values, bool(counts) or (same_data and not given))
    values = _match(hidden, values)
    _check_all_used(hidden, fit, ignore)
    resolution = stored.read_resolution(fit)
    if given and hidden.states and not counts:
        with numpyro.validation_enabled(False):
            values |= infer_states(hidden, values, count, resolution, rng)

    program = whole if ahead else hidden
    noise = np.random.default_rng([seed, 1])
    forward = Forward(program, values, count, noise, None if ahead else given)
    if not ahead:
        _refuse_if_it_peeks(hidden, forward, values, resolution, given, seed)
    resolution = _refine(program, forward, resolution)
    kept = min(length, max(_LEAST_DRAWS, _MOST_NUMBERS // max(forward.width * chains, 1)))
    rows = np.arange(count).reshape(chains, length)[:, np.arange(kept) * length // kept]
    outputs = forward(resolution, rows)
    data = {name: y for name, y in whole.data.items() if not np.isnan(y).all()}
    groups = {
        "posterior_predictive": layout.draws_group(outputs),
        "observed_data": layout.group(data),
        "constant_data": layout.inputs_group(records_in(args) or program.records),
    }
    tree = xr.DataTree.from_dict({name: group for name, group in groups.items() if group})
    tree.attrs = {"given": given, "ahead": ahead or 0, **resolution._asdict()}
    if isinstance(owner, AbstractOneForce):
        for name, unit in owner.units(*args).items():
            if unit and name in outputs:
                tree["posterior_predictive"][name].attrs["units"] = unit
    return tree


def _own_states(
    model: Model, fit: xr.DataTree, values: dict[str, np.ndarray], known: bool
) -> dict[str, np.ndarray]:
    """The draws, with the initial states only if they are `known` to be this record's."""
    states, member = (
        json.loads(fit.attrs["initial_states"]),
        getattr(model, "member", None),
    )
    own = layout.suffix(member) if isinstance(member, int) else ""
    kept = {n.removesuffix(own): values[n] for n in states if known and n.endswith(own)}
    return {name: x for name, x in values.items() if name not in states} | kept


def _check_all_used(program: Program, fit: xr.DataTree, ignore: Collection[str]) -> None:
    """Refuse a model that lacks a part of the fitted one."""
    spared = {*program.names, *program.fixed, *json.loads(fit.attrs["initial_states"])}
    spared |= {ignore} if isinstance(ignore, str) else set(ignore)
    # A site of one of several records has its twin in the record that is predicted.
    stems = {re.sub(r"@\w+$", "", name) for name in spared}
    unused = [
        name
        for name in json.loads(fit.attrs["latent_sites"])
        if name not in spared and re.sub(r"@\d+$", "", name) not in stems
    ]
    if unused:
        raise ValueError(
            f"The fit has draws of {unused}, which this model does not use, so it is not "
            f"the model that was fitted. If that is meant, pass ignore={unused}."
        )


def _inspect(model: Model, args: Any) -> Program:
    # A prior may be scaled by outputs that are now NaN; the posterior replaces it.
    with numpyro.validation_enabled(False):
        return Program(model, args)


def _is_record(leaf: Any) -> bool:
    return isinstance(leaf, Record)


def _with_outputs(args: Any, channels: list[int], given: int, ahead: int | None) -> Any:
    """The arguments, with NaN of the fitted shape for any absent output."""
    widths = iter(channels)

    def complete(leaf: Any) -> Any:
        if not _is_record(leaf):
            return leaf
        width = next(widths, channels[-1] if channels else 1)
        if given > len(leaf):
            raise ValueError(f"given={given}, but the record has {len(leaf)} samples.")
        if leaf.y is not None or not width:
            return leaf
        if given or ahead:
            raise ValueError("given= and ahead= read the outputs, but record.y is None.")
        return leaf.replace(y=np.full((len(leaf), width), np.nan))

    return jax.tree.map(complete, args, is_leaf=_is_record)


def _edit_outputs(program: Program, edit: Callable[[np.ndarray], np.ndarray]) -> Any:
    """The arguments with each output edited: `record.y`, or an array that is observed."""

    def apply(leaf: Any) -> Any:
        if _is_record(leaf):
            return leaf if leaf.y is None else leaf.replace(y=edit(leaf.y))
        is_series = isinstance(leaf, np.ndarray | jax.Array) and leaf.ndim
        if is_series and leaf.dtype.kind == "f":
            data = program.data.values()
            if any(np.shares_memory(np.asarray(leaf), y) for y in data):
                return edit(np.asarray(leaf))
        return leaf

    return jax.tree.map(apply, program.args, is_leaf=_is_record)


def _hide(y: np.ndarray, given: int) -> np.ndarray:
    return np.concatenate([y[:given], np.full_like(y[given:], np.nan)])


def _match(program: Program, values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The draws of the program's latent sites."""
    for name, latent in program.latents.items():
        if name in program.states and name not in values:
            continue
        if name not in values or values[name].shape[1:] != latent.shape:
            raise ValueError(
                f"The fit has no draws of {name!r} with shape {latent.shape}. Pass the "
                "model that was fitted, with arguments of the same layout."
            )
    return {name: x for name, x in values.items() if name in program.latents}


def _refuse_if_it_peeks(
    hidden: Program,
    forward: Forward,
    values: dict[str, np.ndarray],
    resolution: Resolution,
    given: int,
    seed: int,
) -> None:
    """Hidden outputs are NaN, so a site that reads one turns NaN, and only then."""
    outputs = [name for name in hidden.observed if name not in hidden.factors]
    probes = forward(resolution, _PROBES)
    spoilt = {name: np.isnan(probes[name]).all(0) for name in outputs}
    if not any(map(np.any, spoilt.values())):
        return
    filled = _inspect(hidden.model, _edit_outputs(hidden, _fill))
    rng = np.random.default_rng([seed, 1])
    count = len(next(iter(values.values()), range(_PROBES.stop)))
    probes = Forward(filled, values, count, rng, given)(resolution, _PROBES)
    for name in outputs:
        if (spoilt[name] & ~np.isnan(probes[name]).all(0)).any():
            raise ValueError(
                f"The site {name!r} reads measured outputs after the first {given}, so "
                "it has no free run. Raise given=, predict one step with ahead=1, or "
                "use a noise model from jaxsysid.noise, which can run free."
            )


def _fill(y: np.ndarray) -> np.ndarray:
    """Small distinct values for the gaps, which are unlikely to upset a solve."""
    filler = 1e-9 * np.arange(1, y.size + 1).reshape(y.shape) / y.size
    return np.where(np.isnan(y), filler, y)


def _refine(program: Program, forward: Forward, resolution: Resolution) -> Resolution:
    """A new record may be faster or larger than the fitted one, so check the step."""

    @cache
    def outputs(at: Resolution, factor: float) -> dict[str, np.ndarray]:
        return forward(at, _PROBES, factor)

    def between(first: dict[str, np.ndarray], second: dict[str, np.ndarray]) -> float:
        return max(_change(first[name], second[name]) for name in second)

    def change(coarse: Resolution, fine: Resolution) -> float:
        size = between(outputs(coarse, 1), outputs(fine, 1))
        suspect = _QUIET < size < _SHUFFLED
        chaotic = suspect and between(outputs(fine, NUDGE), outputs(fine, 1)) > _QUIET
        return 0 if chaotic else size

    return refine(resolution, program.adjustable, change, _QUIET)[0]


def _change(coarse: np.ndarray, fine: np.ndarray) -> float:
    """The typical change between two sets of draws, in units of their spread."""
    coarse, fine = (x.reshape(len(x), -1).astype(float) for x in (coarse, fine))
    sound = np.isfinite(fine).all(1)
    if sound.sum() < 2:
        return np.inf
    with np.errstate(over="ignore", invalid="ignore"):
        errors = np.nan_to_num(((coarse - fine)[sound] ** 2).mean(1), nan=np.inf)
        floor = 1e-16 * (fine[sound] ** 2).mean() + 1e-300
        return float(np.sqrt(np.median(errors) / (fine[sound].var(0).mean() + floor)))
