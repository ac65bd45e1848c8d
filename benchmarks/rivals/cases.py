"""The problems, as plain data with a reference answer, and the errors of a run."""

import os
from functools import partial
from pathlib import Path

import arviz as az
import numpy as np
from abc_problems import CUBIC, NARROW, WIDE, record_of
from densities import posteriordb
from oscillators import FINE, reference
from problems import CUBIC_QUINTIC, cubic_quintic_record

from .likelihood import in_jax
from .with_jaxsysid import program


def plain(record, bounds):
    low, high = np.transpose([*bounds.values(), np.log([1e-4, 1])]).tolist()
    return {
        "u": record.u.tolist(),
        "y": record.y.tolist(),
        "dt": float(record.dt),
        "hold": record.hold,
        "names": [*bounds, "sigma"],
        "low": low,
        "high": high,
    }


def with_steps(problem, exact):
    """Give the peers the fewest steps that leave the log likelihood within 0.01."""
    centre = np.array([exact["mean"][name] for name in problem["names"]])
    centre[-1] = np.log(centre[-1])
    fine = in_jax(problem | {"substeps": FINE})(centre)
    substeps = 1
    while abs(in_jax(problem | {"substeps": substeps})(centre) - fine) > 0.01:
        substeps += 1
    return problem | {"substeps": substeps, "reference": exact}


def easy(names, noise):
    truth = {name: CUBIC[name] for name in names}
    record = record_of(truth, noise=noise)
    truth["sigma"] = noise * record.y.std()
    exact = reference(program(tuple(truth)), (record, FINE), truth, 16384)
    return with_steps(plain(record, {name: NARROW[name] for name in names}), exact)


def hard():
    return with_steps(
        plain(cubic_quintic_record(), WIDE | {"k5": (1e4, 1e6)}), CUBIC_QUINTIC
    )


def noise_free():
    settings = {"substeps": 1, "tolerance": 0.035, "particles": 1000}
    return plain(record_of(CUBIC), NARROW) | settings


def two_records():
    return {"records": [plain(record_of(CUBIC, seed, 0.01), NARROW) for seed in (0, 1)]}


def lynx_hare():
    known = posteriordb(Path(os.environ["JAXSYSID_DATA"]))["posteriors"]
    entry = known["hudson_lynx_hare-lotka_volterra"]
    exact = {"mean": {}, "sd": {}}
    for name, moments in entry["parameters"].items():
        for kind, sites in exact.items():
            sites.setdefault(name.partition("[")[0], []).append(moments[kind])
    return {"data": entry["data"], "reference": exact, "warm_up": 300, "draws": 4000}


PROBLEMS = {
    "duffing": partial(easy, ("c", "k", "k3"), 0.01),
    "linear": partial(easy, ("c", "k"), 0.05),
    "cubic_quintic": hard,
    "lynx_hare": lynx_hare,
    "example_3": noise_free,
    "one_step": partial(dict, substeps=1),
    "four_steps": partial(dict, substeps=4),
    "short_fit": partial(dict, oscillator="duffing"),
    "long_fit": partial(dict, oscillator="long"),
    "script": two_records,
    "demo": dict,
}


def scored(run, problem):
    """The run with its errors against the reference, and without its draws."""
    run = dict(run)
    if "chains" in run:
        chains = {name: np.array(x) for name, x in run.pop("chains").items()}
        ess = az.ess(az.from_dict({"posterior": chains}), method="bulk")
        run["ess"] = min(float(ess[name].min()) for name in chains)
        run["mean"] = {name: x.mean((0, 1)).tolist() for name, x in chains.items()}
        run["sd"] = {name: x.std((0, 1)).tolist() for name, x in chains.items()}
    if exact := problem.get("reference"):
        mean, sd, true_mean, true_sd = (
            np.hstack([source[kind][name] for name in exact["mean"]])
            for source in (run, exact)
            for kind in ("mean", "sd")
        )
        run["mean error"] = np.max(abs(mean - true_mean) / true_sd)
        run["sd error"] = np.max(abs(sd / true_sd - 1))
        if "log_evidence" in exact:
            run["evidence error"] = run["log_evidence"] - exact["log_evidence"]
    return run
