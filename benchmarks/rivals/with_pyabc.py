"""pyABC with its defaults, which use every core, and a numba simulator."""

import os
import tempfile

import numpy as np
import pyabc

from .likelihood import InNumba, box

PACKAGES = ["pyabc", "numba"]


def prepare(problem):
    names, (low, high) = problem["names"][:-1], box(problem)
    squares, y = InNumba(problem, vectorised=False).kernel, np.array(problem["y"])
    scale = 100 / (len(y) * y.var())
    priors = {
        n: pyabc.RV("uniform", low[i], high[i] - low[i]) for i, n in enumerate(names)
    }

    def model(p):
        # Returning the distance spares pyABC from storing every response.
        return {"error": scale * squares(np.array([p[name] for name in names]))}

    def run(seed):
        np.random.seed(seed)  # noqa: NPY002  (pyABC draws from the global generator)
        smc = pyabc.ABCSMC(
            model,
            pyabc.Distribution(**priors),
            lambda simulated, _: simulated["error"],
            population_size=problem["particles"],
            sampler=pyabc.MulticoreEvalParallelSampler(len(os.sched_getaffinity(0))),
        )
        with tempfile.TemporaryDirectory() as folder:
            smc.new(f"sqlite:///{folder}/run.db", {"error": 0.0})
            history = smc.run(minimum_epsilon=problem["tolerance"])
            draws, w = history.get_distribution()
            return {
                "simulations": int(history.total_nr_simulations),
                "ess": 1 / (w @ w),
                "tolerance": history.get_all_populations()["epsilon"].iloc[-1],
                "mean": {n: w @ draws[n] for n in names},
                "sd": {n: np.sqrt(np.cov(draws[n], aweights=w)) for n in names},
            }

    return run
