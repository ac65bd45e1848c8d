"""The examples of Ben Abdessalem et al. (2017), for the ABC tests and benchmarks."""

import numpy as np
import numpyro
import numpyro.distributions as dist

import jaxsysid as jsi

SAMPLES, DT = 501, 0.01
CUBIC = {"m": 1.0, "c": 0.05, "k": 50.0, "k3": 1e3}
QUINTIC = CUBIC | {"k5": 1e5}
WIDE = {"m": (0.1, 10), "c": (0.005, 0.5), "k": (5, 500), "k3": (1e2, 1e4)}
NARROW = {"c": (0.002, 0.2), "k": (20, 80), "k3": (500, 1500)}


def response(record, m=1.0, c=0.05, k=50.0, k3=0.0, k5=0.0, substeps=None):
    def field(t, x, u):
        z, v = x
        return v, (u - c * v - k * z - k3 * z**3 - k5 * z**5) / m

    return jsi.simulate(field, record, x0=(0.0, 0.0), substeps=substeps)[0]


def record_of(truth, seed=0, noise=0.0):
    """A held Gaussian force and its response, with `noise` as a share of its r.m.s."""
    rng = np.random.default_rng(seed)
    u = rng.normal(0, 10, SAMPLES)
    z = np.asarray(response(jsi.Record(u=u, dt=DT, hold="zero"), **truth, substeps=16))
    y = z + noise * z.std() * rng.standard_normal(SAMPLES)
    return jsi.Record(u=u, y=y, dt=DT, hold="zero")


def oscillator(**priors):
    """A noise-free model. Each prior is a distribution or a pair of uniform bounds."""

    def model(record):
        values = {
            name: numpyro.sample(name, dist.Uniform(*p) if isinstance(p, tuple) else p)
            for name, p in priors.items()
        }
        numpyro.sample("y", dist.Delta(response(record, **values)), obs=record.y)

    return model


EXAMPLE_1 = {
    "cubic": oscillator(**WIDE),
    "cubic-quintic": oscillator(**WIDE, k5=(1e4, 1e6)),
}
EXAMPLE_2 = oscillator(k=NARROW["k"], k3=NARROW["k3"])
EXAMPLE_3 = oscillator(**NARROW)
EXAMPLE_4 = {"linear": oscillator(c=NARROW["c"], k=NARROW["k"]), "cubic": EXAMPLE_3}
