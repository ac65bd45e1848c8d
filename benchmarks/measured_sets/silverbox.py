"""The Silverbox (Wigren and Schoukens, 2013), in volts."""

from numpyro.distributions import LogUniform, Normal

import jaxsysid as jsi
from jaxsysid import noise, terms

from .study import Score, means

GIVEN = 50


def records(study):
    """One period of the training multisines, and the two tests."""
    u, y = study.load("silverbox/SNLS80mV.mat", "V1", "V2")
    whole = jsi.Record(u=u, y=y, dt=2**14 / 1e7)
    return whole[49278:57470], whole[105712:127400], whole[100:40575]


def scores(program, fit, multisine, arrow):
    arrow = Score.of(program, fit, arrow, GIVEN)
    tests = {
        "multisine": Score.of(program, fit, multisine, GIVEN),
        "arrow": arrow,
        "no_extrapolation": arrow[: 32000 - GIVEN],
    }
    errors = {f"{name}_mV": 1e3 * score.rmse for name, score in tests.items()}
    return errors | {f"{name}_coverage": score.coverage for name, score in tests.items()}


def circuit(train, scatter):
    return jsi.Oscillator(
        terms.Linear(LogUniform(0.1, 10))
        + terms.Viscous(LogUniform(1e-5, 1e-2))
        + terms.Polynomial(k2=Normal(0, 1), k3=Normal(0, 10), k5=Normal(0, 100))
        + terms.AmplitudeDamping(Normal(0, 1e-2)),
        m=LogUniform(1e-6, 1e-4),
        x0=(Normal(0, 0.1), Normal(0, 50)),
        noise=scatter,
        # A whole period of a multisine has no mean of its own.
        input_offset=train.u.mean(),
        offset=Normal(0, 0.01),
        delay=Normal(0, 0.2 * train.dt),
    )


def physical(study):
    train, *tests = records(study)
    sigma = LogUniform(1e-5, 1e-1)
    models = {
        "white": circuit(train, noise.White(sigma)),
        "ar": circuit(train, noise.AR(sigma)),
    }
    fits, evidence, best = study.compete(models, train)
    found = means(fits[best], "m", "c", "k", "k2", "k3", "k5", "ca", "delay")
    figures = scores(models[best].response, fits[best], *tests)
    return figures | {"log_evidence": evidence, "parameters": found}


def polynomial_narx(study):
    train, *tests = records(study)
    model = jsi.PolynomialNARX(train, ny=10, nu=10, degree=3).select_terms(train)
    fit = study.fit("conjugate", model, train, method=jsi.Conjugate())
    return {"terms": len(model.terms)} | scores(model, fit, *tests)


def gp_narx(study):
    train, *tests = records(study)
    # Each value of the kernel's parameters costs a regression, so take half the period.
    train = train[:4096]
    model = jsi.GPNARX(train, ny=10, nu=10)
    fit = study.fit("conjugate", model, train, method=jsi.Conjugate())
    return scores(model, fit, *tests)
