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


def cubic_quintic_diffrax(record, substeps, tuned=False):
    """The same model in diffrax alone: as its manual has it, or `tuned` by hand."""
    field, sigma = cubic_quintic_parts()
    force, steps = jnp.asarray(record.u), substeps * (len(record) - 1)

    times = jnp.asarray(record.t)
    saveat = (
        diffrax.SaveAt(steps=substeps, t0=True) if tuned else diffrax.SaveAt(ts=times)
    )

    def rate(t, x, _):
        if not tuned:
            return field(t, x, diffrax.LinearInterpolation(times, force).evaluate(t))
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
        saveat=saveat,
        max_steps=steps,
        throw=False,
    )
    numpyro.sample("y", dist.Normal(solution.ys[0], sigma), obs=record.y)


def silverbox_duffing(record):
    m = numpyro.sample("m", dist.LogUniform(1e-6, 1e-4))
    c = numpyro.sample("c", dist.LogUniform(1e-5, 1e-2))
    k = numpyro.sample("k", dist.LogUniform(0.1, 10))
    k3 = numpyro.sample("k3", dist.Normal(0, 10))
    u0, y0 = numpyro.sample("offsets", dist.Normal(0, 0.02).expand([2]))
    sigma = numpyro.sample("sigma", dist.LogUniform(1e-5, 0.1))

    def field(t, x, u):
        z, v = x
        return v, (u - u0 - c * v - k * z - k3 * z**3) / m

    z, _ = jsi.simulate(field, record, x0=(dist.Normal(0, 0.2), dist.Normal(0, 100)))
    numpyro.sample("y", dist.Normal(z + y0, sigma), obs=record.y)


def silverbox_scores(folder):
    """The stiffness, and the free-run error on the arrow test."""
    path = folder / "silverbox" / "SNLS80mV.mat"
    record = jsi.read(path, inputs="V1", outputs="V2", dt=2**14 / 1e7)
    fit, arrow = jsi.fit(silverbox_duffing, record[49278:57470]), record[100:40575]
    draws = jsi.predict(silverbox_duffing, fit, arrow, given=50).posterior_predictive["y"]
    error = (draws.mean(("chain", "draw")).to_numpy() - arrow.y)[50:]
    return {
        "k": fit.posterior["k"].mean().item(),
        "arrow_mV": 1e3 * np.sqrt(np.mean(error**2)),
        **fit.attrs,
    }
