"""The electro-mechanical positioning system (Janot, Gautier and Brunot, 2019)."""

import numpy as np
from numpyro.distributions import LogUniform, Normal, Uniform

import jaxsysid as jsi
from jaxsysid import noise, terms

from .study import Score, means, rates, regress

GIVEN = 20
# The training record repeats one stroke, out and back, four times.
STROKE = 6240
# The published model has sign(v). This is full friction above 2 % of the top speed.
BETA = 1000.0
VISCOUS, DRY, SIGMA = Uniform(0, 1000), Uniform(0, 100), LogUniform(1e-9, 1e-1)
NOISES = {
    "white": noise.White(SIGMA),
    "ar": noise.AR(SIGMA, order=6),
    "process": noise.Process(SIGMA, LogUniform(1e-3, 10)),
}


def record(study, name):
    gain, voltage, position = study.load(f"emps/{name}.mat", "gtau", "vir", "qm")
    return jsi.Record(u=gain * voltage, y=position - position[0], dt=1e-3, hold="zero")


def drive(friction, scatter, **options):
    start = (0.0, Normal(0, 0.02))
    return jsi.Oscillator(
        friction, LogUniform(10, 1e3), x0=start, noise=scatter, **options
    )


def rough_values(train):
    v, a = rates(train, 21, 3)
    values = regress(train.u, m=a, c=v, Fc=np.sign(v), input_offset=1.0) | {"x0_v": v[0]}
    values |= regress(
        train.u - values["m"] * a,
        c_pos=v * (v > 0),
        c_neg=v * (v < 0),
        F_pos=1.0 * (v > 0),
        F_neg=-1.0 * (v < 0),
    )
    return values | {"sigma": 1e-4, "q": 0.1, "pacf": np.array([0.99, -0.9, 0, 0, 0, 0])}


def run(study):
    train, test = record(study, "DATA_EMPS")[:STROKE], record(study, "DATA_EMPS_PULSES")
    start, figures, richer = rough_values(train), {}, {}
    # An offset is already the difference between the two dry forces.
    directional = terms.DirectionalFriction(DRY, DRY, BETA, VISCOUS, VISCOUS)
    for name in ("ar", "process"):
        model = drive(directional, NOISES[name])
        fit = study.fit(f"directional_{name}", model, train, climb_from=start, exact=True)
        score, richer[name] = Score.of(model.response, fit, test, GIVEN), fit
        figures[f"directional_{name}"] = {
            "log_evidence": fit.attrs["log_evidence"],
            "parameters": means(fit, "m", "c_pos", "c_neg", "F_pos", "F_neg"),
            "mm": 1e3 * score.rmse,
            "coverage": score.coverage,
        }
    # Symmetric friction has several peaks under AR noise, so start by the better model's.
    centre = richer["ar"]["posterior"].to_dataset().median(("chain", "draw"))
    near = start | {name: x.to_numpy() for name, x in centre.items()}
    symmetric, fits = terms.Viscous(VISCOUS) + terms.Coulomb(DRY, BETA), {}
    for name, scatter in NOISES.items():
        model = drive(symmetric, scatter, input_offset=Normal(0, 10))
        values = near if name == "ar" else start
        fits[name] = study.fit(name, model, train, climb_from=values, exact=True)
    evidence = {name: x.attrs["log_evidence"] for name, x in fits.items()}
    return figures | {
        "noise": max(evidence, key=evidence.get),
        "log_evidence": evidence,
        "parameters": {name: means(x, "m", "c", "Fc") for name, x in fits.items()},
    }
