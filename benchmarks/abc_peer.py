"""Example 3 to tolerance 0.035, side by side with pyABC and a numba simulator.

Run `python benchmarks/abc_peer.py [--peer-python PATH]` on a quiet machine, with the
`peers` dependency group installed here or in the environment at PATH. Every run is a
fresh process. Times count compilation, with JAX's cache off, and leave out imports.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

TOLERANCE, PARTICLES = 0.035, 1000


def run_ours(method, problem, seed):
    import abc_problems as slides

    import jaxsysid
    from jaxsysid import Record, fit, simulate  # noqa: F401  (these load lazily)

    method = getattr(jaxsysid, method)(TOLERANCE, particles=PARTICLES)
    start = time.perf_counter()
    record = Record(u=problem["u"], y=problem["y"], dt=problem["dt"], hold="zero")
    found = fit(slides.EXAMPLE_3, record, method=method, seed=seed)
    return {
        "seconds": time.perf_counter() - start,
        "simulations": found.attrs["simulations"],
        "ess": found.attrs["ess"],
        "tolerance": found.attrs["tolerance"],
        "moments": {
            name: (float(x.mean()), float(x.std())) for name, x in found.posterior.items()
        },
    }


def runge_kutta(force, h, c, k, k3):
    response, z, v = np.empty(len(force)), 0.0, 0.0
    for i, u in enumerate(force):
        response[i] = z
        dz = dv = slope_z = slope_v = 0.0
        for reach, weight in ((0.0, 1.0), (0.5, 2.0), (0.5, 2.0), (1.0, 1.0)):
            z1, v1 = z + reach * h * slope_z, v + reach * h * slope_v
            slope_z, slope_v = v1, u - c * v1 - k * z1 - k3 * z1**3
            dz, dv = dz + weight * slope_z, dv + weight * slope_v
        z, v = z + h / 6 * dz, v + h / 6 * dv
    return response


def run_pyabc(problem, seed):
    import numba
    import pyabc

    np.random.seed(seed)  # noqa: NPY002  (pyABC draws from the global generator)
    u, y, dt = np.array(problem["u"]), np.array(problem["y"]), problem["dt"]
    start = time.perf_counter()
    solve, scale = numba.njit(runge_kutta), 100 / (len(y) * y.var())

    def model(p):
        # Returning the distance spares pyABC from storing every response.
        return {"error": scale * np.sum((solve(u, dt, p["c"], p["k"], p["k3"]) - y) ** 2)}

    solve(u, dt, 0.0, 0.0, 0.0)
    priors = {n: pyabc.RV("uniform", a, b - a) for n, (a, b) in problem["bounds"].items()}
    smc = pyabc.ABCSMC(
        model,
        pyabc.Distribution(**priors),
        lambda simulated, _: simulated["error"],
        population_size=PARTICLES,
    )
    with tempfile.TemporaryDirectory() as folder:
        smc.new(f"sqlite:///{folder}/run.db", {"error": 0.0})
        history = smc.run(minimum_epsilon=TOLERANCE)
        seconds = time.perf_counter() - start
        draws, w = history.get_distribution()
        return {
            "seconds": seconds,
            "simulations": int(history.total_nr_simulations),
            "ess": 1 / (w @ w),
            "tolerance": history.get_all_populations()["epsilon"].iloc[-1],
            "moments": {
                n: (w @ draws[n], np.sqrt(np.cov(draws[n], aweights=w))) for n in priors
            },
        }


def compare(peer_python, seeds):
    import abc_problems as slides

    record = slides.record_of(slides.CUBIC)
    problem = {"u": record.u.tolist(), "y": record.y.tolist(), "dt": slides.DT}
    problem["bounds"] = slides.NARROW
    settings = {"JAX_ENABLE_COMPILATION_CACHE": "false", "ABC_LOG_LEVEL": "ERROR"}
    print("| Method | Seed | Tolerance | Simulations | ESS | Seconds | Mean (sd) |")
    print("| --- " * 7 + "|")
    for seed in range(seeds):
        for name in ("pyABC", "ABCSMC", "ABCNS"):
            python = peer_python if name == "pyABC" else sys.executable
            output = subprocess.check_output(
                [python, __file__, "--only", name, "--seeds", str(seed)],
                input=json.dumps(problem),
                env=os.environ | settings,
                text=True,
            )
            run = json.loads(output.splitlines()[-1])
            moments = (f"{n} {m:.4g} ({s:.2g})" for n, (m, s) in run["moments"].items())
            print(
                f"| {name} | {seed} | {run['tolerance']:.3g} | {run['simulations']:,} | "
                f"{run['ess']:.0f} | {run['seconds']:.1f} | {', '.join(moments)} |",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only is None:
        compare(options.peer_python, options.seeds)
    elif options.only == "pyABC":
        print(json.dumps(run_pyabc(json.load(sys.stdin), options.seeds)))
    else:
        print(json.dumps(run_ours(options.only, json.load(sys.stdin), options.seeds)))
