"""Take each heuristic out of the default method, and find a problem that needs it.

JAXSYSID_DATA=folder python benchmarks/ablation.py [search | weighing | HEURISTIC ...]

A problem needs one if, without it, a fit goes wrong, or takes twice the simulations or
time. Fits are judged by the exact answer if there is one, and else by the whole method.
"""

import contextlib
import os
import sys
import time
import warnings
from pathlib import Path
from unittest.mock import patch

import jax
import numpy as np

from timing import show  # isort: skip

import measured
import worker
from hard import HARD
from measured_sets.study import Study
from problems import cubic_quintic, cubic_quintic_record
from random_oscillators import random_oscillator

import jaxsysid as jsi
from jaxsysid._methods.auto import fallback, search, starts, weighing
from jaxsysid._methods.auto.policy import POLICY
from jaxsysid._methods.smc import evidence, kernels
from jaxsysid._numerics import gauss_newton

DEARER, EVIDENCE_GAP, LEEWAY_SECONDS = 2, 0.5, 5
RIGS = ["mr_damper", "tanks", "pendulum", "sticking_frame", "friction_frame", "column"]


def policy(**settings):
    return lambda: patch.dict(vars(POLICY), settings)


def replaced(owner, name, value):
    return lambda: patch.object(owner, name, value)


@contextlib.contextmanager
def no_artefact_check():
    def as_they_are(target, peaks, resolution):
        return peaks

    with (
        patch.object(search, "without_artefacts", as_they_are),
        patch.object(weighing, "without_artefacts", as_they_are),
    ):
        yield


candidates, good_enough, revived = starts._candidates, search.good_enough, search._revived
SEARCH = {
    "shorter strides": policy(sharpening=1e150),
    "screening of starts": policy(screened=1),
    "starts about peaks": replaced(
        starts, "_candidates", lambda target, _, *rest: candidates(target, None, *rest)
    ),
    "repeated stages": policy(repeats=0),
    "beam": policy(beam=1),
    "reserve": replaced(
        search,
        "_revived",
        lambda target, state: revived(target, state.replace(reserve=state.reserve[:0])),
    ),
    "giving up climbers": replaced(gauss_newton, "_PATIENCE", 1e9),
    "doubt of a moved fit": policy(moved=np.inf),
    "doubt of residuals": policy(pattern=np.inf),
    "needles": replaced(search, "needles", lambda _, peaks, *rest: peaks.theta[:0]),
    "coarser steps": replaced(
        search, "good_enough", lambda *given: good_enough(*given[:-1], False)
    ),
    "artefacts": no_artefact_check,
}
WEIGHING = {
    "own units": replaced(weighing, "_CURVED", (0, 0)),
    "higher peaks": replaced(weighing, "_with_higher_peak", lambda *_, **__: None),
    "defence": policy(defence=1e-9),
    "more draws in funnels": policy(funnel=1),
    "truncated weights": replaced(evidence.Estimate, "truncated", property(lambda x: x)),
    "fitted mixtures": policy(adaptable=POLICY.efficient),
    "heated cover": replaced(fallback, "_EXPONENTS", np.ones(1)),
    "Langevin moves": replaced(kernels.Tuning, "stalled", False),
    "missed particles": policy(missed=np.inf),
    "retries": policy(retries=0),
}
HEURISTICS = SEARCH | WEIGHING
# These are weighed from the prior, so a search changes their cost only by chance.
FUNNELS = ["funnel", "pooled"]


class Found(Exception):
    pass


class Collector(Study):
    """Stops a study at its first fit, or at the last of its rivals."""

    def fit(self, label, model, record):
        raise Found(model, record)

    def compete(self, models, record):
        raise Found(list(models.values())[-1], record)


def problems():
    """The name, the model with its arguments, the seeds, and any exact answer."""
    yield "first order", (worker.model, worker.RECORD), 40, None
    for name, make in HARD.items():
        if name not in FUNNELS:
            yield name, ((case := make()).model,), 2, case
    yield "cubic_quintic", (cubic_quintic, cubic_quintic_record()), 10, None
    for seed in range(1000, 1030):
        oscillator = random_oscillator(seed)
        yield f"random {seed}", (oscillator.model, oscillator.record(seed)), 1, None
    for name in FUNNELS:
        yield name, ((case := HARD[name]()).model,), 2, case
    for name in RIGS:
        try:
            measured.SETS[name](
                Collector(name, Path(os.environ["JAXSYSID_DATA"]), None, 0)
            )
        except Found as found:
            yield name, found.args, 2, None


def timed_fit(arguments, seed):
    start = time.perf_counter()
    return jsi.fit(*arguments, seed=seed), time.perf_counter() - start


def why_needed(without, arguments, wholes, seconds, case):
    spent = sum(whole.attrs["simulations"] for whole in wholes)
    left, counts = DEARER * spent, {whole.attrs["modes"] for whole in wholes}
    for seed, whole in enumerate(wholes):
        with without():
            method = jsi.Auto(max(left, 1), DEARER * max(seconds) + LEEWAY_SECONDS)
            fit = jsi.fit(*arguments, method=method, seed=seed)
        left -= fit.attrs["simulations"]
        gap = fit.attrs["log_evidence"] - whole.attrs["log_evidence"]
        if "used up" in fit.attrs["failure"]:
            return fit.attrs["failure"]
        if not fit.attrs["converged"]:
            return "does not converge"
        if case and case.solved_by(whole) and not case.solved_by(fit):
            return f"errors of {', '.join(f'{x:.2g}' for x in case.errors(fit).values())}"
        if counts == {1} and len(wholes) > 2 and fit.attrs["modes"] > 1:
            return f"{fit.attrs['modes']} modes"
        if abs(gap) > EVIDENCE_GAP:
            return f"evidence off by {gap:.3g}"
    return None


def main(names):
    rows = []
    for problem, arguments, seeds, case in problems():
        tried = [name for name in names if name in WEIGHING or problem not in FUNNELS]
        if not tried:
            continue
        wholes, seconds = zip(
            *(timed_fit(arguments, s) for s in range(seeds)), strict=True
        )
        print(problem, [whole.attrs["simulations"] for whole in wholes], flush=True)
        for name in tried:
            if why := why_needed(HEURISTICS[name], arguments, wholes, seconds, case):
                rows.append({"heuristic": name, "needed by": problem, "without it": why})
                print(*rows[-1].values(), sep="; ", flush=True)
                names.remove(name)
        jax.clear_caches()
    show([*rows, *({"heuristic": name, "needed by": "none"} for name in names)])


if __name__ == "__main__":
    warnings.simplefilter("ignore", jsi.ConvergenceWarning)
    warnings.simplefilter("ignore", jsi.MisfitWarning)
    groups = {"search": SEARCH, "weighing": WEIGHING}
    chosen = [name for x in sys.argv[1:] for name in groups.get(x, [x])]
    main(chosen or list(HEURISTICS))
