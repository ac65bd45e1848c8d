"""jaxsysid with its defaults, on the programs that a user would write."""

from functools import cache

import numpy as np
from abc_problems import EXAMPLE_3, NARROW, response
from numpyro import distributions as dist
from numpyro import sample
from problems import cubic_quintic

from jaxsysid import ABCNS, ABCSMC, NUTS, Auto, Record, fit

PACKAGES = ["jaxsysid", "jax"]


@cache
def program(names):
    if "k5" in names:
        return cubic_quintic

    def model(record, substeps=None):
        p = {name: sample(name, dist.Uniform(*NARROW[name])) for name in names[:-1]}
        sigma = sample("sigma", dist.LogUniform(1e-4, 1))
        z = response(record, **p, substeps=substeps)
        sample("y", dist.Normal(z, sigma), obs=record.y)

    return model


def fitter(model, problem, wanted, **options):
    def run(seed):
        record = Record(**{name: problem[name] for name in ("u", "y", "dt", "hold")})
        found = fit(model, record, seed=seed, **options)
        draws = {name: x.to_numpy() for name, x in found.posterior.items()}
        return {name: found.attrs[name] for name in ("simulations", *wanted)} | {
            "mean": {name: x.mean() for name, x in draws.items()},
            "sd": {name: x.std() for name, x in draws.items()},
        }

    return run


def prepare(problem, **settings):
    model = program(tuple(problem["names"]))
    return fitter(
        model, problem, ["log_evidence", "log_evidence_se"], method=Auto(**settings)
    )


def abc(problem, nested):
    kind = ABCNS if nested else ABCSMC
    method = kind(problem["tolerance"], particles=problem["particles"])
    return fitter(EXAMPLE_3, problem, ["ess", "tolerance"], method=method)


def nuts(problem, started):
    """From the priors, pilot included, or `started` where the peers are."""
    from densities import lynx_hare

    start = {name: np.array(x) for name, x in problem["reference"]["mean"].items()}
    method = NUTS(init=start if started else None, draws=problem["draws"] // 4)

    def run(seed):
        found = fit(lynx_hare, problem["data"], method=method, seed=seed).posterior
        return {"chains": {name: x.to_numpy() for name, x in found.items()}}

    return run
