"""Many-seed studies of accuracy, against answers found independently.

python benchmarks/accuracy.py STUDY [--seeds N]
"""

import argparse
import os
import time
import warnings

import jax
import numpy as np
import pandas as pd
from joblib import Memory

from timing import METHODS, SAMPLERS, show  # isort: skip

from densities import KNOWN, linear_gaussian
from hard import HARD
from oscillators import OSCILLATORS, errors
from problems import CUBIC_QUINTIC, cubic_quintic, cubic_quintic_record
from random_oscillators import random_oscillator
from systems import KINDS, system, terms_of

import jaxsysid as jsi


def summary(name, model, record, expected, seeds, **options):
    """The worst errors over the seeds, and how many runs meet the project's standard."""
    rows, times = [], []
    for seed in range(seeds):
        start = time.perf_counter()
        fit = jsi.fit(model, record, seed=seed, **options)
        times.append(time.perf_counter() - start)
        found = errors(fit, expected)
        limit = min(0.15, 4 * fit.attrs.get("log_evidence_se", 0) + 0.05)
        right = found["mean"] < 0.2 and found["sd"] < 0.15 and fit.attrs["converged"]
        right = right and not abs(found["evidence"]) >= limit
        rows.append(
            [
                right,
                abs(found["evidence"]),
                found["mean"],
                found["sd"],
                fit.attrs["simulations"],
            ]
        )
    worst = np.max(rows, 0)
    return {
        "problem": name,
        "right": f"{int(np.sum(rows, 0)[0])}/{seeds}",
        "evidence": worst[1],
        "mean (sd)": worst[2],
        "sd (share)": worst[3],
        "most simulations": int(worst[4]),
        "median seconds": np.median(times),
    }


def cubic_quintic_study(seeds=20):
    yield summary(
        "cubic_quintic", cubic_quintic, cubic_quintic_record(), CUBIC_QUINTIC, seeds
    )


def oscillators(seeds=3):
    for name, oscillator in OSCILLATORS.items():
        record = oscillator.record(seed=1)
        count = 20 if name == "hundred cycles" else seeds
        yield summary(name, oscillator.model, record, oscillator.reference(record), count)


@Memory(os.environ.get("JAXSYSID_REFERENCES"), verbose=0).cache
def random_reference(seed):
    """These take most of the time, so a folder in JAXSYSID_REFERENCES keeps them."""
    oscillator = random_oscillator(seed)
    for draws in (4096, 16384, 65536):
        found = oscillator.reference(oscillator.record(seed), draws)
        if found["log_evidence_se"] < 0.03:
            break
    return found


def random(count=100, first=1000):
    """One default fit of each of many random oscillators."""
    rows = []
    for seed in range(first, first + count):
        oscillator = random_oscillator(seed)
        record = oscillator.record(seed)
        name, expected = f"{seed}: {oscillator.label}", random_reference(seed)
        rows.append(summary(name, oscillator.model, record, expected, 1))
        print(
            *rows[-1].values(),
            f"reference to {expected['log_evidence_se']:.3f}",
            flush=True,
        )
        jax.clear_caches()
    table = pd.DataFrame(rows)
    yield {
        "right": f"{(table['right'] == '1/1').sum()}/{count}",
        **table[["evidence", "mean (sd)", "sd (share)", "most simulations"]].max(),
        "median simulations": table["most simulations"].median(),
    }


def hard(seeds=10):
    """Posteriors with minor, late or thin modes, and a funnel."""
    for name, make in HARD.items():
        case = make()
        for method in (jsi.Auto, jsi.TMCMC):
            fits = [jsi.fit(case.model, method=method(), seed=s) for s in range(seeds)]
            yield {
                "problem": name,
                "method": method.__name__,
                "right": f"{sum(map(case.solved_by, fits))}/{seeds}",
                **pd.DataFrame(map(case.errors, fits)).max(skipna=False),
                "modes": f"{ {fit.attrs.get('modes') for fit in fits} } of {case.modes}",
                "most simulations": max(fit.attrs["simulations"] for fit in fits),
            }


def methods(seeds=1):
    record = cubic_quintic_record()
    for name in METHODS:
        yield summary(
            name, cubic_quintic, record, CUBIC_QUINTIC, seeds, method=getattr(jsi, name)()
        )


def coverage(seeds=50):
    """How often the 95 % interval of the log evidence holds the exact value."""
    cases = [
        (method, name, known)
        for method in (jsi.Auto, jsi.TMCMC, jsi.NestedSampling, jsi.Laplace)
        for name, known in KNOWN.items()
    ]
    for method, name, known in [*cases, (jsi.Auto, "linear 30", linear_gaussian(30))]:
        if method is jsi.Laplace and name in ("banana", "two modes"):
            continue  # It reports these as not converged.
        runs = [jsi.fit(known.model, method=method(), seed=s).attrs for s in range(seeds)]
        error = np.array([run["log_evidence"] for run in runs]) - known.log_evidence
        se = np.array([run["log_evidence_se"] for run in runs])
        covered = int((abs(error) <= 1.96 * se).sum())
        yield {
            "method": method.__name__,
            "problem": name,
            "covered": f"{covered}/{seeds}",
            "bias": error.mean(),
            "se": se.mean(),
        }


def calibration(seeds=100):
    """Simulation-based calibration, on a skewed posterior and one on a simplex."""
    for name in SAMPLERS:
        found = jsi.calibrate(
            KNOWN["conjugate"].model, method=getattr(jsi, name)(), runs=seeds
        )
        yield {
            "method": name,
            "uniform": found.passed,
            "least p": found.p_values.min(),
            "unconverged": found.unconverged,
        }


def identification(seeds=1):
    """Twelve systems with random parameters and units, and 2 % noise."""
    for seed in range(10, 10 + seeds):
        for kind, terms in KINDS.items():
            start = time.perf_counter()
            found = jsi.identify(system(kind, seed)[0])
            yield {
                "system": kind,
                "right": not found.warnings and terms_of(found) == set(terms),
                "likeliest false term": found.terms.drop(list(terms)).max(),
                "seconds": time.perf_counter() - start,
            }


STUDIES = {
    "cubic_quintic": cubic_quintic_study,
    **{
        f.__name__: f
        for f in (
            oscillators,
            random,
            hard,
            methods,
            coverage,
            calibration,
            identification,
        )
    },
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--first", type=int, help="the first seed of the random study")
    options = parser.parse_args()
    # A run that has not converged counts as wrong.
    warnings.simplefilter("ignore", jsi.ConvergenceWarning)
    warnings.simplefilter("ignore", jsi.MisfitWarning)
    show(STUDIES[options.study](*filter(None, [options.seeds, options.first])))
