"""The Bouc-Wen benchmark (Noel and Schoukens), in N and m."""

import h5py
import numpy as np
from numpyro.distributions import LogUniform, Normal

import jaxsysid as jsi
from jaxsysid import noise, terms

from .study import Score, means

DT, PERIOD = 1 / 750, 8192
TRUTH = {"m": 2, "c": 10, "k": 5e4, "alpha": 5e4, "gamma": 800, "delta": -1100}


def oscillator(z=0.0, v=0.0, h=0.0):
    return jsi.Oscillator(
        terms.Linear(LogUniform(1e3, 1e6))
        + terms.Viscous(LogUniform(0.1, 1e3))
        + terms.BoucWen(LogUniform(1e3, 1e6), LogUniform(10, 1e4), Normal(0, 3e3), x0=h),
        m=LogUniform(0.1, 30),
        x0=(z, v),
        noise=noise.AR(LogUniform(1e-7, 1e-3)),
    )


def run(study):
    with h5py.File(study.data / "bouc_wen/unofficial_train_dynonet.h5") as file:
        u, y = (file[f"multisine/{name}"][:].reshape(-1, PERIOD) for name in "uy")
    # The periods after the first repeat, so their mean holds all that they say.
    train = jsi.Record(u=u[1], y=y[1:].mean(0), dt=DT)
    unknown_start = oscillator(Normal(0, 1e-3), Normal(0, 0.3), Normal(0, 50))
    fit = study.fit("ar", unknown_start, train)

    found = means(fit, *TRUTH)
    intervals = {n: np.quantile(fit["posterior"][n], [0.005, 0.995]) for n in TRUTH}
    figures = {
        "log_evidence": fit.attrs["log_evidence"],
        "parameters": found,
        "largest_error_percent": max(
            100 * abs(found[n] / x - 1) for n, x in TRUTH.items()
        ),
        "truths_inside_99": sum(
            bool(low <= TRUTH[name] <= high) for name, (low, high) in intervals.items()
        ),
    }
    for name in ("multisine", "sinesweep"):
        (u,), (y,) = (
            study.load(f"bouc_wen/{side}val_{name}.mat", f"{side}val_{name}")
            for side in "uy"
        )
        test = jsi.Record(u=u, y=y, dt=DT, periodic=name == "multisine")
        score = Score.of(oscillator().response, fit, test, 0)
        figures |= {f"{name}_m": score.rmse, f"{name}_coverage": score.coverage}
    return figures
