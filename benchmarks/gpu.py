"""A GPU beside its host: the same answers, and the time that each takes.

python benchmarks/gpu.py [diffrax] [kernels] [fits]

"Chosen" is the default, which puts each call where it expects it to be quicker.
"""

import contextlib
import sys
import time

import jax
import numpy as np

from timing import best_time  # isort: skip

import features
import likelihood
import size
from problems import cubic_quintic, cubic_quintic_record

import jaxsysid as jsi
from jaxsysid import noise, terms
from jaxsysid._dynamics.control import Resolution
from jaxsysid._target.program_target import ProgramTarget

PLACES = {
    "host": lambda: jax.default_device("cpu"),
    "GPU": lambda: jax.default_device("gpu"),
    "chosen": contextlib.nullcontext,
}


def library(samples, **parts):
    record = features.Bench(samples, ".").record(**parts)
    return features.oscillator(False, **parts), record


def long(samples):
    oscillator = size.damped(samples)
    return oscillator.model, oscillator.record()


CASES = {
    "cubic_quintic": lambda: (cubic_quintic, cubic_quintic_record()),
    "Iwan": lambda: library(1000, term=terms.Iwan),
    "process noise": lambda: library(5000, scatter=noise.Process),
    "100,000 samples": lambda: long(10**5),
    "30 parameters": lambda: size.masses_in_a_row(10, 500)[:2],
}
# With fewer steps a sample, a slider's solve is unstable and amplifies rounding.
STEPS = {"Iwan": 64}


def case(name):
    with PLACES["host"]():
        return CASES[name]()


def diffrax():
    with PLACES["GPU"]():
        yield from likelihood.beside_diffrax(gradients=False, repeats=1)


def kernels():
    for name in CASES:
        model, record = case(name)
        target = ProgramTarget(model, (record,))
        # Near the middle of the prior no solve is chaotic, so the answers must agree.
        draws = target.draw_prior(np.random.default_rng(0), 4096)
        theta = np.median(draws, 0) + 0.02 * (draws - np.median(draws, 0))
        step = Resolution(STEPS.get(name, 1))
        calls = {
            "4,096 likelihoods": lambda: target.evaluate(theta, step),
            "32 Jacobians": lambda: (
                target.linearise(theta[:32], step, target.length).gradients
            ),
        }
        for measure, call in calls.items():
            row, answers = {"model": name, "measure": measure}, []
            for place, context in PLACES.items():
                with context():
                    answers.append(call())
                    row[f"{place} (ms)"] = 1e3 * best_time(call, 2)
            np.testing.assert_allclose(answers[1], answers[0], rtol=1e-6)
            yield row


FITS = [
    ("cubic_quintic", jsi.Auto()),
    ("cubic_quintic", jsi.TMCMC()),
    ("cubic_quintic", jsi.NUTS()),
    ("Iwan", jsi.Auto()),
    ("100,000 samples", jsi.Auto()),
    ("30 parameters", jsi.TMCMC()),
]


def fits():
    """The cold time of "chosen" leaves out the host's kernels, which "host" compiled."""
    for name, method in FITS:
        model, record = case(name)
        row, means = {"model": name, "method": method.name}, []
        for place in ("host", "chosen"):
            for state in ("cold", "warm"):
                start = time.perf_counter()
                with PLACES[place]():
                    fit = jsi.fit(model, record, method=method)
                row[f"{place}, {state} (s)"] = time.perf_counter() - start
            assert fit.attrs["converged"]
            means.append(fit.posterior.to_dataset().mean(("chain", "draw")))
        shifts = abs(means[1] - means[0]) / fit.posterior.to_dataset().std(
            ("chain", "draw")
        )
        row["largest shift (sd)"] = max(float(x.max()) for x in shifts.values())
        yield row


def report(rows):
    for row in rows:
        cells = (f"{k} {v:.3g}" if isinstance(v, float) else v for k, v in row.items())
        print(*cells, sep="; ", flush=True)


if __name__ == "__main__":
    jax.config.update("jax_enable_compilation_cache", False)
    print(jax.devices("gpu")[0].device_kind, "and", jax.device_count("cpu"), "cores")
    for part in (diffrax, kernels, fits):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            report(part())
