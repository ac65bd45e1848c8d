"""A concrete column under slow cycles (Oh, Kim and Song, 2023): drift in, force out."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import LogUniform, Normal, Uniform
from scipy.io import loadmat

import jaxsysid as jsi

from .study import Score

TRAINING = 357
PRIORS = {
    "k": LogUniform(20, 500),
    "strength": Uniform(0.1, 1),
    "alpha": Uniform(-0.1, 0.3),
    "beta": Uniform(0.05, 1),
    "n": Uniform(1, 5),
    "weakening": Uniform(0, 0.1),
    "softening": Uniform(0, 0.4),
    "severity": Uniform(0, 1),
    "onset": LogUniform(0.01, 2),
    "level": Uniform(0, 0.5),
    "width": Uniform(0.05, 1),
    "widening": Uniform(0, 0.1),
    "coupling": Uniform(0.01, 1),
}


def column(record, keep_response=False):
    """Bouc-Wen with the degradation and pinching of Baber and Noori (Foliente, 1995).

    The law does not depend on the rate, so a row is a unit of time, and the input is the
    change in drift over it. `z` is the hysteretic force as a share of the strength.
    """
    p = {name: numpyro.sample(name, prior) for name, prior in PRIORS.items()}
    sigma = numpyro.sample("sigma", LogUniform(1e-3, 0.3))

    def field(t, x, rate):
        _, z, energy = x
        pace, ahead = rate * p["k"] / p["strength"], jnp.sign(rate) * z
        nu, eta = 1 + p["weakening"] * energy, 1 + p["softening"] * energy
        depth = p["severity"] * -jnp.expm1(-p["onset"] * energy)
        width = (p["width"] + p["widening"] * energy) * (p["coupling"] + depth)
        centre = p["level"] * nu ** (-1 / p["n"])
        pinch = 1 - depth * jnp.exp(-(((ahead - centre) / width) ** 2))
        shape = 1 - p["beta"] + p["beta"] * jnp.sign(ahead)
        slope = pinch / eta * (1 - nu * shape * (jnp.abs(z) + 1e-12) ** p["n"])
        return rate, slope * pace, (1 - p["alpha"]) * z * pace

    drift, z, _ = jsi.simulate(field, record, (0.0, 0.0, 0.0))
    force = p["alpha"] * p["k"] * drift + (1 - p["alpha"]) * p["strength"] * z
    if keep_response:
        numpyro.deterministic("response", force)
    numpyro.sample("y", Normal(force, sigma), obs=record.y)


def run(study):
    drift, force = loadmat(study.data / "rc_column/experimental data.mat")["data_exp"].T
    whole = jsi.Record(u=np.append(np.diff(drift), 0), y=force, dt=1, hold="zero")
    fit = study.fit("bwbn", column, whole[:TRAINING])
    score = Score.of(partial(column, keep_response=True), fit, whole, 0)
    return {
        "log_evidence": fit.attrs["log_evidence"],
        "training_rms": score[:TRAINING].rmse,
        "rms": score[TRAINING:].rmse,
        "coverage": score[TRAINING:].coverage,
    }
