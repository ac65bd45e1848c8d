"""Effective samples a second of NUTS, beside numpyro's over fixed-step diffeqsolve.

python benchmarks/nuts.py

Ours starts from the priors, pilot included. numpyro starts at the truth, with the
posterior's covariance as its metric and the same two steps per sample. Both are timed
once compiled, warm-up included. numpyro runs one chain, and is credited with one on
every core.
"""

import time

import arviz as az
import jax
import numpy as np
from numpyro.infer import MCMC, NUTS, init_to_value
from numpyro.infer.util import unconstrain_fn

from timing import show  # isort: skip

from problems import (
    CUBIC_QUINTIC,
    cubic_quintic,
    cubic_quintic_diffrax,
    cubic_quintic_record,
)

import jaxsysid as jsi


def row(name, posterior, seconds):
    ess = float(az.ess(posterior).to_dataset().to_dataarray().min())
    return {
        "sampler": name,
        "least ESS": ess,
        "seconds": seconds,
        "ESS a second": ess / seconds,
    }


def ours(name, record, method):
    jsi.fit(cubic_quintic, record, method=method)
    start = time.perf_counter()
    fit = jsi.fit(cubic_quintic, record, method=method)
    return row(name, fit, time.perf_counter() - start)


def theirs(record):
    def model():
        cubic_quintic_diffrax(record, 2, tuned=True)

    posterior = jsi.fit(cubic_quintic, record).posterior
    draws = {name: posterior[name].to_numpy().ravel() for name in sorted(posterior)}
    free = jax.vmap(lambda values: unconstrain_fn(model, (), {}, values))(draws)
    kernel = NUTS(
        model,
        dense_mass=True,
        inverse_mass_matrix={tuple(free): np.cov(list(free.values()))},
        adapt_mass_matrix=False,
        init_strategy=init_to_value(values=CUBIC_QUINTIC["mean"]),
    )
    mcmc = MCMC(
        kernel,
        num_warmup=50,
        num_samples=100,
        progress_bar=False,
    )
    compiling = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: compiling.append(
            seconds * ("backend_compile" in event)
        )
    )
    start = time.perf_counter()
    mcmc.run(jax.random.key(0))
    draws = jax.device_get(mcmc.get_samples(group_by_chain=True))
    seconds = (time.perf_counter() - start - sum(compiling)) / jax.device_count()
    return row("numpyro over diffrax", az.from_dict({"posterior": draws}), seconds)


if __name__ == "__main__":
    record = cubic_quintic_record()
    show(
        [
            ours("jaxsysid", record, jsi.NUTS()),
            ours("with numpyro's kernel", record, NUTS),
            theirs(record),
        ]
    )
