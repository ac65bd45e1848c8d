"""Three laboratory rigs. None has an official split but the pendulum."""

import jax.numpy as jnp
import numpy as np
from numpyro.distributions import LogUniform, Normal, Uniform

import jaxsysid as jsi
from jaxsysid import noise, terms

from .study import Score, means

GIVEN = 50
DRY_CONTACT = terms.Coulomb(Uniform(0, 5), 1000.0)


def pendulum(study):
    """Kaheman et al. (2022): a free decay from a large angle, taken at 50 Hz."""
    path = "pendulum/SinglePendulumDataForParameterEstimation.mat"
    train, test = (
        jsi.Record(y=np.hstack([piece[0] for piece in pieces]) - np.pi, dt=1e-3)[::20]
        for pieces in study.load(path, "Y_id", "Y_vad")
    )
    gravity = terms.Custom(lambda z, v, w2: w2 * jnp.sin(z), w2=LogUniform(10, 400))
    # Free to go negative: against a bound at zero the posterior is far from Gaussian.
    viscous = terms.Viscous(Normal(0, 0.25))
    others = terms.Coulomb(Uniform(0, 0.5), 20.0) + terms.QuadraticDamping(
        Uniform(0, 0.05)
    )
    models = {
        name: jsi.Oscillator(
            gravity + damping,
            excitation="none",
            x0=(Uniform(-3, 3), Uniform(-15, 15)),
            offset=Normal(0, 0.02),
            noise=noise.AR(LogUniform(1e-5, 0.1)),
        )
        for name, damping in {"viscous": viscous, "mixed": viscous + others}.items()
    }
    fits, evidence, best = study.compete(models, train)
    score = Score.of(models[best].response, fits[best], test, GIVEN)
    return {
        "log_evidence": evidence,
        "parameters": means(fits["mixed"], "w2", "c", "Fc", "cq"),
        "mrad": 1e3 * score.rmse,
        "coverage": score.coverage,
    }


def frame_record(study, grams):
    (base,), (top,) = (
        study.load(f"friction_frame/s_b_{grams}g_{x}.mat", x) for x in "yx"
    )
    return jsi.Record(u=1e-3 * base, y=1e-3 * top, dt=1 / 250)


def frame(grounded):
    return jsi.Oscillator(
        terms.Linear(LogUniform(300, 5000)) + terms.Viscous(LogUniform(0.01, 30)),
        m=3.08,
        excitation="base_displacement",
        grounded=grounded,
        x0=(Normal(0, 5e-3), Normal(0, 0.1)),
        offset=Normal(0, 1e-3),
        noise=noise.AR(LogUniform(1e-7, 1e-2)),
    )


def sticking_frame(study):
    """The same frame with 550 g on the contact, where the mass sticks and slips."""
    whole, model = frame_record(study, 550), frame(DRY_CONTACT)
    fit = study.fit("friction", model, whole[:1500])
    score = Score.of(model.response, fit, whole[1500:], GIVEN)
    return {
        "log_evidence": fit.attrs["log_evidence"],
        "parameters": means(fit, "k", "c", "Fc"),
        "mm": 1e3 * score.rmse,
        "coverage": score.coverage,
    }


def friction_frame(study):
    """Marino and Cicirello (2023): two loads on the contact; 6 s train and 4 s test."""
    whole = [frame_record(study, grams) for grams in (250, 450)]

    def joint(grounded, own):
        return jsi.Joint(frame(grounded), separate=[own, "offset"])

    models = {
        "viscous": joint(terms.Viscous(Uniform(0, 50), label="contact"), "c_contact"),
        "friction": joint(DRY_CONTACT, "Fc"),
    }
    train = [record[:1500] for record in whole]
    fits, evidence, best = study.compete(models, train)
    scores = [
        Score.of(models[best].member(index), fits[best], record[1500:], GIVEN)
        for index, record in enumerate(whole)
    ]
    posterior = fits["friction"]["posterior"]
    return {
        "log_evidence": evidence,
        "parameters": means(fits["friction"], "k", "c", "Fc@0", "Fc@1"),
        "probability_of_growth": float((posterior["Fc@1"] > posterior["Fc@0"]).mean()),
        "mm": [1e3 * score.rmse for score in scores],
        "coverage": [score.coverage for score in scores],
    }


def mr_damper(study):
    """Vargas (2021), run B.5, in mm and N; 10 s train and 5 s test."""
    stroke, force = study.load("mr_damper/ensaio.B.5.mat", "dist", "forc")
    whole = jsi.Record(u=stroke, y=force, dt=0.01)
    linear = terms.Viscous(Uniform(0, 50)) + terms.Linear(Normal(0, 20))
    stiffness, start = LogUniform(50, 1e4), Normal(0, 500)
    specimens = {
        "viscous": linear,
        "dahl": linear + terms.Dahl(Uniform(10, 1e3), stiffness, start),
        "bouc_wen": linear
        + terms.BoucWen(stiffness, LogUniform(0.1, 30), Normal(0, 5), x0=start),
    }
    scatter = noise.AR(LogUniform(0.1, 1e3), order=2)
    models = {
        name: jsi.Rig(specimen, noise=scatter, offset=Normal(0, 300))
        for name, specimen in specimens.items()
    }
    fits, evidence, best = study.compete(models, whole[:1000])
    score = Score.of(models[best].response, fits[best], whole[1000:], GIVEN)
    return {"log_evidence": evidence, "N": score.rmse, "coverage": score.coverage}
