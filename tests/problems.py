"""Models with known answers, shared by the tests and the benchmarks."""

import json
from pathlib import Path

import numpy as np
import numpyro
import numpyro.distributions as dist

import jaxsysid as jsi

FOLDER = Path(__file__).parent / "data"
CUBIC_QUINTIC = json.loads((FOLDER / "cubic_quintic.json").read_text())


def cubic_quintic_record():
    t, u, y = np.loadtxt(FOLDER / "cubic_quintic.csv", delimiter=",", skiprows=1).T
    return jsi.Record(u=u, y=y, t=t, hold="linear")


def cubic_quintic_response(record):
    m = numpyro.sample("m", dist.Uniform(0.1, 10))
    c = numpyro.sample("c", dist.Uniform(0.005, 0.5))
    k = numpyro.sample("k", dist.Uniform(5, 500))
    k3 = numpyro.sample("k3", dist.Uniform(1e2, 1e4))
    k5 = numpyro.sample("k5", dist.Uniform(1e4, 1e6))
    sigma = numpyro.sample("sigma", dist.LogUniform(1e-4, 1))

    def field(t, x, u):
        z, v = x
        return v, (u - c * v - k * z - k3 * z**3 - k5 * z**5) / m

    return jsi.simulate(field, record, x0=(0.0, 0.0))[0], sigma


def cubic_quintic(record):
    z, sigma = cubic_quintic_response(record)
    numpyro.sample("y", dist.Normal(z, sigma), obs=record.y)
