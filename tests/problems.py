"""Models with known answers, shared by the tests and the benchmarks."""

import json
from pathlib import Path

import diffrax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

import jaxsysid as jsi

FOLDER = Path(__file__).parent / "data"
CUBIC_QUINTIC = json.loads((FOLDER / "cubic_quintic.json").read_text())


def cubic_quintic_record():
    t, u, y = np.loadtxt(FOLDER / "cubic_quintic.csv", delimiter=",", skiprows=1).T
    return jsi.Record(u=u, y=y, t=t, hold="linear")


def cubic_quintic_parts():
    m = numpyro.sample("m", dist.Uniform(0.1, 10))
    c = numpyro.sample("c", dist.Uniform(0.005, 0.5))
    k = numpyro.sample("k", dist.Uniform(5, 500))
    k3 = numpyro.sample("k3", dist.Uniform(1e2, 1e4))
    k5 = numpyro.sample("k5", dist.Uniform(1e4, 1e6))
    sigma = numpyro.sample("sigma", dist.LogUniform(1e-4, 1))

    def field(t, x, u):
        z, v = x
        return v, (u - c * v - k * z - k3 * z**3 - k5 * z**5) / m

    return field, sigma


def cubic_quintic(record):
    field, sigma = cubic_quintic_parts()
    z, _ = jsi.simulate(field, record, x0=(0.0, 0.0))
    numpyro.sample("y", dist.Normal(z, sigma), obs=record.y)


def cubic_quintic_diffrax(record, substeps):
    """The same model as one would write it with diffrax alone, in its quickest form."""
    field, sigma = cubic_quintic_parts()
    force, steps = jnp.asarray(record.u), substeps * (len(record) - 1)

    def rate(t, x, _):
        # Indexing is several times quicker than diffrax's searching interpolation.
        index = jnp.minimum(t // record.dt, len(force) - 2).astype(int)
        rise = force[index + 1] - force[index]
        return field(t, x, force[index] + (t / record.dt - index) * rise)

    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(rate),
        diffrax.Tsit5(),
        record.t[0],
        record.t[-1],
        record.t[-1] / steps * (1 + 1e-12),
        (0.0, 0.0),
        saveat=diffrax.SaveAt(steps=substeps, t0=True),
        max_steps=steps,
        throw=False,
    )
    numpyro.sample("y", dist.Normal(solution.ys[0], sigma), obs=record.y)
