"""The electro-mechanical positioning system (Janot, Gautier and Brunot, 2019)."""

from numpyro.distributions import LogUniform, Normal, Uniform

import jaxsysid as jsi
from jaxsysid import noise, terms

from .study import Score, means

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


def run(study):
    train, test = record(study, "DATA_EMPS")[:STROKE], record(study, "DATA_EMPS_PULSES")
    figures = {}
    # An offset is already the difference between the two dry forces.
    directional = terms.DirectionalFriction(DRY, DRY, BETA, VISCOUS, VISCOUS)
    for name in ("ar", "process"):
        model = drive(directional, NOISES[name])
        fit = study.fit(f"directional_{name}", model, train)
        score = Score.of(model.response, fit, test, GIVEN)
        figures[f"directional_{name}"] = {
            "log_evidence": fit.attrs["log_evidence"],
            "parameters": means(fit, "m", "c_pos", "c_neg", "F_pos", "F_neg"),
            "mm": 1e3 * score.rmse,
            "coverage": score.coverage,
        }
    symmetric = terms.Viscous(VISCOUS) + terms.Coulomb(DRY, BETA)
    models = {
        n: drive(symmetric, x, input_offset=Normal(0, 10)) for n, x in NOISES.items()
    }
    fits, evidence, best = study.compete(models, train)
    return figures | {
        "noise": best,
        "log_evidence": evidence,
        "parameters": {name: means(x, "m", "c", "Fc") for name, x in fits.items()},
    }
