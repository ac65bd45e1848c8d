"""`compare`: fitted models side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._numerics.weights import normalise
from .criteria import COLUMNS, criteria, mean_log_likelihood

type Prior = Mapping[str, float] | Sequence[float] | None

# No evidence passes the highest likelihood. A model whose highest is this many nats below
# another's evidence has a probability under 1e-8, with room for a peak not quite reached.
RULED_OUT = 20


def compare(fits: Mapping[str, xr.DataTree], prior: Prior = None) -> pd.DataFrame:
    """Rank fits of the same data by their evidence (Green and Worden, 2.6 and 2.10).

    Args:
        fits: Results of `fit`, by name.
        prior: The models' prior probabilities, equal by default.

    Returns:
        One row per model, best first. `log_evidence` equals `data_fit`, the posterior
        mean of the log likelihood, less `ockham`, the information taken from the data.
        `log_bayes_factor` is against the best model. `probability` is NaN while any fit
        has not converged, unless it is `ruled_out`: after a fair search, its highest
        likelihood lies far below the best evidence. `misfit` marks a fit that raised a
        `MisfitWarning`. The criteria `dic`, `waic`, `loo`, `aic`, `aicc`, `bic` and
        `bic2` are deviances: smaller is better.
    """
    table = evidence_table(fits, prior)
    found = pd.DataFrame(criteria(fits), index=list(COLUMNS), dtype=float).T
    return table.join(found)


def evidence_table(fits: Mapping[str, xr.DataTree], prior: Prior = None) -> pd.DataFrame:
    """The columns of `compare` that come from the evidence."""
    if not isinstance(fits, Mapping) or not fits:
        raise TypeError(
            'compare needs named fits, such as {"linear": fit1, "cubic": fit2}.'
        )
    _check_same_samples(fits)
    table = pd.DataFrame(
        [
            {
                "log_evidence": fit.attrs.get("log_evidence", np.nan),
                "log_evidence_se": fit.attrs.get("log_evidence_se", np.nan),
                "data_fit": mean_log_likelihood(fit),
                "parameters": int(fit.attrs["parameters"]),
                "converged": bool(fit.attrs["converged"]),
                "misfit": bool(fit.attrs.get("misfit")),
            }
            for fit in fits.values()
        ],
        index=pd.Index(list(fits), name="model"),
    )
    log_evidence = table["log_evidence"].to_numpy()
    probability = np.full(len(table), np.nan)
    with np.errstate(divide="ignore"):
        log_prior = np.log(model_prior(tuple(fits), prior))
    best = np.fmax.reduce(log_evidence + log_prior)
    bounds = np.array(
        [fit.attrs.get("log_evidence_bound", np.nan) for fit in fits.values()]
    )
    table["ruled_out"] = ruled_out = bounds + log_prior < best - RULED_OUT
    known = np.where(ruled_out, -np.inf, log_evidence)
    if (table["converged"] | ruled_out).all() and not np.isnan(known).any():
        probability = normalise(known + log_prior)
    table.insert(2, "log_bayes_factor", log_evidence - known.max())
    table.insert(3, "probability", probability)
    table.insert(5, "ockham", table["data_fit"] - log_evidence)
    return table.sort_values(
        ["probability", "log_evidence"], ascending=False, kind="stable"
    )


def model_prior(names: Sequence[str], prior: Prior) -> np.ndarray:
    """The prior probability of each named model, adding up to one."""
    if isinstance(prior, Mapping | pd.Series):
        if set(prior.keys()) != set(names):
            raise ValueError(
                f"prior names {list(prior.keys())}, but the models are {list(names)}."
            )
        prior = [prior[name] for name in names]
    weights = np.ones(len(names)) if prior is None else np.asarray(prior, float)
    proper = (weights >= 0).all() and 0 < weights.sum() < np.inf
    if weights.shape != (len(names),) or not proper:
        raise ValueError(
            f"prior needs {len(names)} weights that are not negative, not {prior}."
        )
    return weights / weights.sum()


def _check_same_samples(fits: Mapping[str, xr.DataTree]) -> None:
    for name, fit in fits.items():
        if "observations" not in getattr(fit, "attrs", {}):
            raise TypeError(f"{name!r} is not a result of jaxsysid.fit.")
    check_same_data({name: fit.attrs for name, fit in fits.items()})


def check_same_data(scored: Mapping[str, Mapping[Any, Any]]) -> None:
    """Refuse models whose `observations` or `data_digest` differ.

    One sample is worth 5 to 16 nats, which is more than most differences in evidence.
    """
    # A likelihood written as a single factor hides how many samples it holds.
    counts = {
        n: x["observations"]
        for n, x in scored.items()
        if x["data_digest"] or x["observations"] != 1
    }
    if len(set(counts.values())) > 1:
        raise ValueError(
            f"The models scored different numbers of samples, {counts}, so they "
            "cannot be compared. Make every model observe the same ones."
        )
    digests = {n: x["data_digest"] for n, x in scored.items() if x["data_digest"]}
    if len(set(digests.values())) > 1:
        raise ValueError(
            f"The models {list(digests)} scored different samples, so they cannot be "
            "compared. Make every model observe the same data, in the same units."
        )
