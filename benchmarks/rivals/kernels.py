"""jaxsysid's population likelihood and warm fits, and a yardstick in C."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import diffrax
import numpy as np
from oscillators import OSCILLATORS
from problems import CUBIC_QUINTIC, cubic_quintic, cubic_quintic_record
from scipy import stats
from timing import best_time

import jaxsysid as jsi
from jaxsysid._dynamics.control import Resolution
from jaxsysid._target.program_target import ProgramTarget

PACKAGES = ["jaxsysid", "jax"]
PARTICLES, REPEATS = 2048, 30
GCC = "gcc -O3 -march=native -mprefer-vector-width=512 -shared -fPIC"


def population(substeps, seed):
    """Draws near the posterior of `cubic_quintic`, and a call for their likelihoods."""
    target = ProgramTarget(cubic_quintic, (cubic_quintic_record(),))
    rng = np.random.default_rng(seed)
    draws = {
        name: rng.normal(mean, CUBIC_QUINTIC["sd"][name], PARTICLES)
        for name, mean in CUBIC_QUINTIC["mean"].items()
    }
    theta = target.program.unconstrain(draws, PARTICLES, rng)
    return draws, lambda: target.evaluate(theta, Resolution(substeps))[:, 1]


def prepare(problem):
    """The least warm time of a population's likelihood, or of a whole default fit."""

    def run(seed):
        if "substeps" in problem:
            return {
                "seconds": best_time(population(problem["substeps"], seed)[1], REPEATS)
            }
        oscillator = OSCILLATORS[problem["oscillator"]]
        record = oscillator.record()
        return {
            "seconds": best_time(lambda: jsi.fit(oscillator.model, record, seed=seed), 2)
        }

    return run


def compile_c(flight):
    tableau = diffrax.Tsit5.tableau
    # The last stage serves only the error estimate, which neither side computes.
    rows = [[0.0], *tableau.a_lower[:-1], np.trim_zeros(tableau.b_sol, "b")]
    stages = len(rows) - 1

    def braces(items):
        return "{" + ",".join(map(str, items)) + "}"

    macros = {
        "STAGES": stages,
        "TABLEAU": braces(map(braces, rows)),
        "NODES": braces([0.0, *tableau.c][:stages]),
        "FLIGHT": flight,
    }
    with tempfile.TemporaryDirectory() as folder:
        source, library = (
            Path(__file__).with_name("yardstick.c"),
            f"{folder}/yardstick.so",
        )
        defines = [f"-D{name}={value}" for name, value in macros.items()]
        subprocess.run([*GCC.split(), *defines, source, "-o", library], check=True)
        function = ctypes.CDLL(library).sums_of_squares
    array, count = np.ctypeslib.ndpointer(float, flags="C"), ctypes.c_long
    function.argtypes = [array, count, array, array, count, ctypes.c_double, count, array]
    return function


def in_c(problem):
    """The quickest of several numbers of vectors in flight. Each must equal jaxsysid."""
    record, substeps = cubic_quintic_record(), problem["substeps"]
    u, y, samples = np.array(record.u), np.array(record.y), len(record)

    def run(seed):
        draws, ours = population(substeps, seed)
        p, sigma = np.array(list(draws.values())[:5]), draws["sigma"]
        squares, times = np.empty(PARTICLES), []
        for function in map(compile_c, (2, 4, 8)):
            arguments = p, PARTICLES // 8, u, y, samples, record.dt, substeps, squares
            times.append(best_time(lambda: function(*arguments), REPEATS))
            theirs = samples * stats.norm.logpdf(np.sqrt(squares / samples), 0, sigma)
            # Some of these are differences of large numbers, and near zero.
            np.testing.assert_allclose(theirs, ours(), rtol=1e-9, atol=1e-5)
        gcc = subprocess.check_output(["gcc", "-dumpfullversion"], text=True).strip()
        return {"seconds": min(times), "versions": {"gcc": gcc}}

    return run
