"""`update`: carry a posterior forward as data arrive."""

from typing import Any

import numpy as np
import xarray as xr

from .._driver import alarms, digests, stored
from .._driver.fit import DEFAULT_METHOD, as_method, fit_target
from .._driver.series import by_channel
from .._methods.auto.method import Auto
from .._methods.warm_start import WarmStart
from .._target.program import Model
from .._target.program_target import ProgramTarget
from . import new_records
from .criteria import mean_log_likelihood


def update(
    model: Model,
    fit: xr.DataTree,
    *args: Any,
    method: Any = DEFAULT_METHOD,
    seed: int = 0,
    progress: bool | None = None,
) -> xr.DataTree:
    """The posterior for a longer record, or for more records, starting from `fit`.

    Args:
        model: The program that was fitted.
        fit: Its result. With the same data again, a rough one such as `Laplace`'s is made
            exact.
        *args: The model's arguments with all the data: the earlier samples and the new.
        method: `Auto` climbs from the earlier draws as well as from its own starts, so it
            finds a mode that only the new samples favour. Any other starts afresh.
        seed: The same seed gives the same result.
        progress: As in `fit`.

    Returns:
        A result like a fresh fit's. Its `attrs` add the `log_evidence_increment` that the
        new samples brought, the `expected_increment` for an unchanged system with its
        `expected_increment_sd`, and the `surprise`: the shortfall in those standard
        deviations. A surprise above 4 or so marks a change.
    """
    draws = stored.read_draws(fit)
    args = new_records.in_fitted_units(args, new_records.counterparts(model, fit, args))
    target = ProgramTarget(model, args)
    _check(fit, draws, target)
    method = as_method(method)
    if isinstance(method, Auto):
        values = {name: np.concatenate(x) for name, x in draws.items()}
        count, rng = len(next(iter(values.values()))), np.random.default_rng(seed)
        theta = target.program.unconstrain(values, count, rng)
        resolution = stored.read_resolution(fit)
        method = WarmStart(**vars(method), theta=theta, resolution=resolution)
    name = getattr(model, "__name__", "model")
    found = _with_increment(fit, fit_target(target, name, method, seed, progress, None))
    alarms.warn_unconverged(name, found)
    alarms.warn_misfit(name, found)
    return found


def _check(fit: xr.DataTree, draws: dict[str, np.ndarray], target: ProgramTarget) -> None:
    if "log_likelihood" not in fit.children:
        raise ValueError("update needs a fit by a method that has a likelihood.")
    latents = target.program.latents
    for name, x in draws.items():
        if name not in latents or latents[name].shape != x.shape[2:]:
            raise ValueError(
                f"The model no longer has a latent site {name!r} of shape {x.shape[2:]}. "
                "Pass the model that was fitted, or fit afresh."
            )
    now = digests.scored_data(target)
    kept = now["observations"] >= fit.attrs["observations"]
    if kept and now["data_digest"] and "observed_data" in fit.children:
        sites = fit["observed_data"].data_vars.values()
        old = np.concatenate([x.to_numpy().ravel() for x in sites])
        new = np.concatenate([x.ravel() for x in target.layout.data.values()])
        kept = np.isin(old[~np.isnan(old)], new).all()
    if not kept:
        raise ValueError(
            "The arguments lack samples that the fit has seen. update takes all the "
            "data: the longer record, or the earlier records and the new ones."
        )


def _with_increment(old: xr.DataTree, new: xr.DataTree) -> xr.DataTree:
    """If nothing changed, new samples score as old ones did, less the Ockham term."""
    growth = new.attrs["observations"] / old.attrs["observations"] - 1
    scatter = 0.0
    for site in old["log_likelihood"].data_vars.values():
        terms = np.atleast_1d(site.to_numpy().mean((0, 1)))
        scatter += float(by_channel(terms).var(1).sum()) * max(terms.shape)
    # The last term is the Monte Carlo error of the two mean log likelihoods.
    sd = np.sqrt(scatter * growth * (1 + growth) + new.attrs["parameters"] / 100)
    shortfall = mean_log_likelihood(old) * (1 + growth) - mean_log_likelihood(new)
    increment = new.attrs.get("log_evidence", np.nan) - old.attrs.get(
        "log_evidence", np.nan
    )
    new.attrs |= {
        "log_evidence_increment": increment,
        "expected_increment": increment + shortfall,
        "expected_increment_sd": sd,
        "surprise": shortfall / sd,
    }
    return new
