"""Information criteria, all on the deviance scale: smaller is better."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import logsumexp

COLUMNS = (
    "dic",
    "waic",
    "loo",
    "loo_max_k",
    "aic",
    "aicc",
    "bic",
    "bic2",
    "stacking_weight",
)


def criteria(fits: Mapping[str, xr.DataTree]) -> dict[str, dict[str, float]]:
    """The criteria of each fit that has a likelihood."""
    scored = {name: fit for name, fit in fits.items() if "log_likelihood" in fit.children}
    # The few draws of a run that was cut short leave no tail for arviz to smooth.
    loos = {name: loo(fit) for name, fit in scored.items() if fit.attrs["converged"]}
    weights = _stacking_weights(loos)
    return {
        name: {
            **_at_a_point(fit),
            "waic": -2 * waic(fit).elpd,
            "loo": -2 * loos[name].elpd if name in loos else np.nan,
            "loo_max_k": float(loos[name].pareto_k.max()) if name in loos else np.nan,
            "stacking_weight": weights.get(name, np.nan),
        }
        for name, fit in scored.items()
    }


def waic(fit: xr.DataTree) -> Any:
    """Watanabe's criterion, as an `arviz.ELPDData` that `arviz.compare` takes."""
    terms = _terms(fit)
    samples = terms.to_numpy().reshape(-1, terms.sizes["term"])
    penalty = samples.var(0, ddof=1)
    pointwise = logsumexp(samples, 0, 1 / len(samples)) - penalty
    return _elpd_data(pointwise, float(penalty.sum()), len(samples))


def loo(fit: xr.DataTree) -> Any:
    """arviz's PSIS-LOO, over the terms of all observed sites together."""
    import arviz as az

    terms = _terms(fit)
    # arviz refuses a term that no parameter changes, such as a first sample at rest.
    ramp = np.linspace(0, 1e-9, terms[..., 0].size).reshape(*terms.shape[:-1], 1)
    tree = xr.DataTree.from_dict(
        {"log_likelihood": (terms + ramp).to_dataset(name="all")}
    )
    with warnings.catch_warnings():
        # The table reports the largest Pareto k in place of these warnings.
        warnings.simplefilter("ignore")
        return az.loo(tree, pointwise=True, reff=1.0)


def mean_log_likelihood(fit: xr.DataTree) -> float:
    if "log_likelihood" not in fit.children:
        return np.nan
    return float(fit["sample_stats"]["total_log_likelihood"].to_numpy().mean())


def _at_a_point(fit: xr.DataTree) -> dict[str, float]:
    d, n = int(fit.attrs["parameters"]), int(fit.attrs["observations"])
    deviance = -2 * float(fit.attrs["max_log_likelihood"])
    mean_deviance = -2 * mean_log_likelihood(fit)
    return {
        "dic": 2 * mean_deviance + 2 * float(fit.attrs["log_likelihood_at_mean"]),
        "aic": deviance + 2 * d,
        "aicc": deviance + 2 * n * d / (n - d - 1) if n > d + 1 else np.nan,
        "bic": deviance + d * math.log(n),
        "bic2": deviance + d * math.log(n / (2 * math.pi)),
    }


def _terms(fit: xr.DataTree) -> xr.DataArray:
    sites = [x.to_numpy() for x in fit["log_likelihood"].data_vars.values()]
    terms = np.concatenate([x.reshape(*x.shape[:2], -1) for x in sites], -1)
    return xr.DataArray(terms, dims=("chain", "draw", "term"))


def _elpd_data(pointwise: Any, penalty: float, draws: int) -> Any:
    import arviz as az

    return az.ELPDData(
        elpd=float(pointwise.sum()),
        se=float(np.sqrt(len(pointwise) * pointwise.var())),
        p=penalty,
        n_samples=draws,
        n_data_points=len(pointwise),
        scale="log",
        warning=False,
        good_k=0.7,
        elpd_i=xr.DataArray(pointwise, dims="term"),
    )


def _stacking_weights(loos: Mapping[str, Any]) -> dict[str, float]:
    import arviz as az

    terms = [found.elpd_i.to_numpy() for found in loos.values()]
    if len({len(x) for x in terms}) != 1 or not np.isfinite(terms).all():
        return {}
    if len(terms) == 1:
        return dict.fromkeys(loos, 1.0)
    # arviz exponentiates these, and a whole record as one term would overflow.
    shifted = np.maximum(np.array(terms) - np.max(terms, 0), -500)
    table = {
        name: _elpd_data(x, found.p, found.n_samples)
        for (name, found), x in zip(loos.items(), shifted, strict=True)
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return az.compare(table, round_to="none")["weight"].to_dict()
