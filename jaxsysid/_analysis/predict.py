"""`predict`: the posterior predictive distribution (Green and Worden, 2.4)."""

import json
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import numpyro
import xarray as xr

from .._driver import result
from .._dynamics.control import Resolution
from .._methods.base import check_count
from .._methods.parts.refinement import LIMIT
from .._models.structures.measurement import AbstractOneForce
from .._records.record import Record
from .._target.forward import Forward, observing
from .._target.program import Model, Program, records_in
from .new_states import infer_states

# Draws are thinned so that a prediction holds about this many numbers (134 MB).
_MOST_NUMBERS = 2**24
_LEAST_DRAWS = 25
_PROBES = slice(32)


def predict(
    model: Model,
    fit: xr.DataTree,
    *args: Any,
    given: int = 0,
    ahead: int | None = None,
    seed: int = 0,
) -> xr.DataTree:
    """Draw new outputs of `model(*args)`, noise included, for each posterior draw.

    By default this is a free run: the model sees the input and the first `given` outputs
    and nothing else, so `record.y` may be absent.

    Args:
        model: The program that was fitted.
        fit: Its result.
        *args: The model's arguments, usually a new `Record`.
        given: How many outputs set the initial state or the lags. With none, an inferred
            state comes from the posterior on the fitted record, and from its prior on
            any other.
        ahead: `1` predicts each sample from the measured ones before it.
        seed: The same seed gives the same draws.

    Returns:
        A DataTree whose `posterior_predictive` holds the observed and deterministic
        sites, beside any `observed_data`. Draws are thinned on long records.
    """
    check_count("given", given, 0)
    if ahead not in (None, 1):
        raise ValueError(f"ahead must be None (a free run) or 1, not {ahead!r}.")
    draws = result.read_draws(fit)
    chains, length = next(iter(draws.values())).shape[:2]
    count, rng = chains * length, np.random.default_rng(seed)
    values = {name: x.reshape(count, *x.shape[2:]) for name, x in draws.items()}
    same_data = result.arguments_digest(args) == fit.attrs["arguments_digest"]
    if given or not same_data:
        for name in json.loads(fit.attrs["initial_states"]):
            del values[name]

    owner = getattr(model, "__self__", None)
    model = observing(model, json.loads(fit.attrs["observed_sites"]))
    args = _with_outputs(args, json.loads(fit.attrs["output_channels"]), given, ahead)
    whole = _inspect(model, args)
    hidden = _inspect(model, _edit_outputs(whole, lambda y: _hide(y, given)))
    values = _match(hidden, values)
    resolution = result.read_resolution(fit)
    if given and hidden.states:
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
        "posterior_predictive": result.draws_group(outputs),
        "observed_data": result.data_group(data),
        "constant_data": result.records_group(program.records or records_in(args)),
    }
    tree = xr.DataTree.from_dict({name: group for name, group in groups.items() if group})
    tree.attrs = {"given": given, "ahead": ahead or 0, **resolution._asdict()}
    if isinstance(owner, AbstractOneForce):
        for name, unit in owner.units(*args).items():
            if unit and name in outputs:
                tree["posterior_predictive"][name].attrs["units"] = unit
    return tree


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
    for knob in program.adjustable:
        coarse, last_change = forward(resolution, _PROBES), np.inf
        while getattr(resolution, knob) < getattr(LIMIT, knob):
            finer = resolution._replace(**{knob: 2 * getattr(resolution, knob)})
            fine = forward(finer, _PROBES)
            change = max(_change(coarse[name], fine[name]) for name in fine)
            # A chaotic response changes by its own spread, however fine the step.
            chaotic = knob == "substeps" and 0.9 * last_change < change < 2
            if change < 0.03 or chaotic:
                break
            resolution, coarse, last_change = finer, fine, change
    return resolution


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
