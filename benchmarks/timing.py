"""What the benchmark scripts share: the test problems, a timer and a table."""

import sys
import time
from pathlib import Path

import jax
import pandas as pd

import jaxsysid  # noqa: F401  (sets up JAX before anything computes)

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

POPULATIONS = ["Auto", "TMCMC", "Annealing", "NestedSampling", "RJMCMC"]
SAMPLERS = [*POPULATIONS, "Metropolis", "HMC", "NUTS"]
METHODS = [*SAMPLERS, "Laplace"]


def best_time(function, repeats=7):
    """The least wall time of several calls, after one that compiles."""
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        jax.block_until_ready(function())
        times.append(time.perf_counter() - start)
    return min(times[1:])


def show(rows):
    print(
        pd.DataFrame(list(rows)).to_string(index=False, float_format="{:.3g}".format),
        flush=True,
    )
