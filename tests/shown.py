"""Fits to show: small real ones, and copies of them blown up to any size."""

import json
from functools import cache

import numpy as np
import numpyro
import numpyro.distributions as dist
import xarray as xr

import jaxsysid as jsi
from jaxsysid._driver.layout import FORMAT_VERSION, draws_group, group, inputs_group
from jaxsysid._presentation.commands.harvester import candidates, experiment

HOSTILE = "</script><img src=x onerror=alert(1)> $\\frac{$ \"a\" & 'b' <!--"


@cache
def harvester():
    """A selection between viscous and friction damping, and an unseen record."""
    rng = np.random.default_rng(0)
    training, unseen = experiment(rng)[:200], experiment(rng)[:200]
    return jsi.select(candidates(), training), unseen


@cache
def by_abc():
    models = {
        "narrow": lambda y: _mean(dist.Normal(0, 1), y),
        "wide": lambda y: _mean(dist.Normal(0, 5), y),
    }
    method = jsi.ABCSMC(0.2, lambda a, b: abs(a.mean() - b.mean()), particles=100)
    return jsi.select(models, np.array([0.2, 0.5, 0.9]), method=method)


def _mean(prior, y):
    numpyro.sample("y", dist.Normal(numpyro.sample("mean", prior), 1).expand([3]), obs=y)


def invented(seed=0, samples=300, parameters=3, name="w", **attrs):
    """A result in the layout of a fit, whose one-step errors are white."""
    rng, t = np.random.default_rng(seed), 0.01 * np.arange(samples)
    signal = np.sin(7 * t) * (1.2 + np.sin(t / 40))
    y = signal + 0.05 * np.random.default_rng(1000).standard_normal(samples)
    record = jsi.Record(np.cos(7 * t), y, t=t, output_names=name, output_units=name)
    wobble = 1 + 1e-4 * rng.standard_normal((2, samples))
    fitted = xr.Dataset({"y": (("moment", "y_dim_0"), [signal, 0.05 + 0 * t] * wobble)})
    site = name.replace("/", "")
    fit = xr.DataTree.from_dict(
        {
            "posterior": draws_group({site: rng.normal(2, 0.1, (4, 250, parameters))}),
            "prior": draws_group({site: rng.uniform(0, 4, (1, 1000, parameters))}),
            "observed_data": group({"y": y}),
            "constant_data": inputs_group([record]),
            "fitted": fitted,
            "log_likelihood": draws_group({"y": rng.random((4, 250, 2))}),
            "sample_stats": draws_group({"total_log_likelihood": np.full((4, 250), 9.0)}),
            "stages": xr.Dataset({"threshold": ("stage", -np.logspace(12, 0, 40))}),
        }
    )
    fit.attrs = {
        "format_version": FORMAT_VERSION,
        "converged": 1,
        "failure": "",
        "method": "NestedSampling",
        "parameters": parameters,
        "observations": samples,
        "data_digest": "same",
        "latent_sites": json.dumps([site]),
        "log_evidence": -float(seed),
        "log_evidence_se": 0.1,
    } | attrs
    return fit
