"""The time of every public function and both commands, on a short and a long record.

python benchmarks/features.py [NAME ...] [--samples N ...]

"Cold" follows `jax.clear_caches()`, with no cache on disk, and "warm" is the same call
again. A command runs twice as a new process, with a cache folder that starts empty.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cached_property, partial
from pathlib import Path

import diffrax
import jax
import numpy as np
import numpyro
import pandas as pd
from numpyro import handlers
from numpyro.distributions import LogUniform, Normal

from timing import METHODS, show  # isort: skip

import jaxsysid as jsi
from jaxsysid import noise, terms

SIGMA = 4e-4
TERMS = {
    terms.Cubic: {"k3": 4e3},
    terms.Polynomial: {"k2": 150.0, "k3": 4e3},
    partial(terms.Bilinear, zb=0.01): {"kb": 60.0},
    terms.Clearance: {"kc": 100.0, "gap": 0.03},
    terms.QuadraticDamping: {"cq": 2.0},
    terms.AmplitudeDamping: {"ca": 500.0},
    partial(terms.Coulomb, beta=50.0): {"Fc": 0.4},
    partial(terms.DirectionalFriction, beta=50.0): {"F_pos": 0.5, "F_neg": 0.2},
    partial(terms.Stribeck, vs=0.1, beta=50.0): {"Fc": 0.3, "Fs": 0.6},
    terms.Dahl: {"Fd": 0.6, "kd": 50.0},
    partial(terms.LuGre, vs=0.1): {"Fc": 0.4, "Fs": 0.6, "sigma0": 60.0},
    terms.BoucWen: {"alpha": 50.0, "gamma": 40.0, "delta": 15.0},
    terms.Iwan: {"ki": 60.0, "Fi": 0.8},
    partial(terms.Custom, lambda z, v, g: g * jax.numpy.sin(20 * z)): {"g": 1.5},
}
NOISES = {
    noise.White: {},
    noise.StudentT: {"dof": 4.0},
    noise.AmplitudeDependent: {"ratio": 0.02},
    partial(noise.AR, order=3): {"pacf": 0.4},
    noise.Process: {"q": 0.02},
}


def about(value):
    return LogUniform(value / 5, value * 8)


def oscillator(known, term=terms.Cubic, scatter=noise.White):
    """The system that makes the data if its parameters are `known`, or else its model."""
    given = (lambda value: value) if known else about
    forces = terms.Linear(given(120.0)) + terms.Viscous(given(1.1))
    if term:
        forces += term(**{name: given(x) for name, x in TERMS[term].items()})
    extra = NOISES[scatter]
    if not known:
        extra = {"q": about(extra["q"])} if "q" in extra else {}
    return jsi.Oscillator(forces, noise=scatter(given(SIGMA), **extra))


def implicit(record):
    k, c = numpyro.sample("k", about(120.0)), numpyro.sample("c", about(1.1))

    def field(t, x, u):
        return x[1], u - c * x[1] - k * x[0] - 4e3 * x[0] ** 3

    z, _ = jsi.simulate(field, record, (0.0, 0.0), solver=diffrax.Kvaerno3())
    numpyro.sample("y", Normal(z, SIGMA), obs=record.y)


def name_of(kind):
    return getattr(kind, "func", kind).__name__


class Bench:
    """Records of one length, and what several features need of them."""

    def __init__(self, samples, folder):
        self.samples, self.folder = samples, Path(folder)
        self.model = oscillator(False)
        self.models = {"linear": oscillator(False, None), "cubic": self.model}

    def record(self, seed=0, **parts):
        u = np.random.default_rng(seed).normal(0, 5, self.samples)
        record = jsi.Record(u=u, dt=0.02)
        system = handlers.seed(oscillator(True, **parts), seed)
        return record.replace(y=handlers.trace(system).get_trace(record)["y"]["value"])

    @cached_property
    def fit(self):
        return jsi.fit(self.model, self.record())

    @cached_property
    def choice(self):
        return jsi.select(self.models, self.record())

    @cached_property
    def csv(self):
        record, path = self.record(), self.folder / "rig.csv"
        table = pd.DataFrame({"time": record.t, "force": record.u, "disp": record.y})
        table.to_csv(path, index=False)
        return path

    def fitting(self, **parts):
        return partial(jsi.fit, oscillator(False, **parts), self.record(**parts))

    def by(self, method, model=None):
        return partial(jsi.fit, model or self.model, self.record(), method=method)

    def by_abc(self, kind, **settings):
        model = jsi.Oscillator(self.model.terms, noise=noise.Exact())
        return self.by(kind(**settings), model)

    def narx(self, build):
        record = self.record()
        return lambda: jsi.fit(build(record), record, method=jsi.Conjugate())

    def with_new_state(self):
        x0 = Normal(0, 0.1), Normal(0, 1)
        model = jsi.Oscillator(self.model.terms, noise=self.model.noise, x0=x0)
        fit = jsi.fit(model, self.record()[:500])
        return partial(jsi.predict, model, fit, self.record(1)[100:], given=50)

    def updating(self):
        record = self.record()
        fit = jsi.fit(self.model, record[: self.samples * 10 // 11])
        return partial(jsi.update, self.model, fit, record)

    def python(self, *arguments):
        environment = os.environ | {"XDG_CACHE_HOME": tempfile.mkdtemp(dir=self.folder)}
        command = [sys.executable, *map(str, arguments)]
        options = {"cwd": self.folder, "env": environment, "stdout": subprocess.DEVNULL}
        return partial(subprocess.run, command, check=True, **options)


def selected(record):
    return jsi.PolynomialNARX(record, ny=4, nu=4, degree=3).select_terms(record)


IDENTIFY = [
    "--input",
    "force",
    "--output",
    "disp",
    "--measured",
    "displacement",
    "--quiet",
]
# Each entry prepares, untimed, the call that is timed.
FEATURES = {
    **{name: lambda b, name=name: b.by(getattr(jsi, name)()) for name in METHODS},
    "ABCRejection": lambda b: b.by_abc(jsi.ABCRejection),
    "ABCSMC": lambda b: b.by_abc(jsi.ABCSMC),
    "ABCNS": lambda b: b.by_abc(jsi.ABCNS),
    **{name_of(x): partial(Bench.fitting, term=x) for x in TERMS},
    **{name_of(x): partial(Bench.fitting, scatter=x) for x in list(NOISES)[1:]},
    "Kvaerno3": lambda b: b.by(jsi.Auto(), implicit),
    "Joint": lambda b: partial(jsi.fit, jsi.Joint(b.model), [b.record(), b.record(1)]),
    "PolynomialNARX": lambda b: b.narx(selected),
    "GPNARX": lambda b: b.narx(partial(jsi.GPNARX, ny=3, nu=3)),
    "select": lambda b: partial(jsi.select, b.models, b.record()),
    "update": Bench.updating,
    "predict": lambda b: partial(jsi.predict, b.model, b.fit, b.record(1)),
    "predict, given": Bench.with_new_state,
    "compare": lambda b: partial(jsi.compare, b.choice.fits),
    "waic": lambda b: partial(jsi.waic, b.fit),
    "residuals": lambda b: partial(jsi.residuals, b.fit),
    "identifiability": lambda b: partial(jsi.identifiability, b.fit),
    "identify": lambda b: partial(jsi.identify, b.record()),
    "read": lambda b: partial(jsi.read, b.csv, "force", "disp"),
    "dashboard": lambda b: partial(jsi.dashboard, b.choice, b.folder / "page.html"),
    "import": lambda b: b.python("-c", "import jaxsysid; jaxsysid.fit"),
    "jaxsysid --help": lambda b: b.python("-m", "jaxsysid", "--help"),
    "jaxsysid demo": lambda b: b.python("-m", "jaxsysid", "demo", "--quiet"),
    "jaxsysid identify": lambda b: b.python(
        "-m", "jaxsysid", "identify", b.csv, *IDENTIFY
    ),
}


def too_slow(*_):
    raise TimeoutError


def measure(name, bench, limit):
    row, call = {"feature": name, "samples": bench.samples}, FEATURES[name](bench)
    jax.clear_caches()
    for run in ("cold", "warm"):
        start = time.perf_counter()
        signal.alarm(limit)
        try:
            attrs = getattr(call(), "attrs", {})
        except TimeoutError:
            return row | {run: np.inf}
        finally:
            signal.alarm(0)
        row[run] = time.perf_counter() - start
    return row | {key: attrs[key] for key in ("converged", "simulations") if key in attrs}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(FEATURES))
    parser.add_argument("--samples", type=int, nargs="+", default=[700, 12000])
    parser.add_argument("--limit", type=int, default=120, help="seconds for each call")
    options, rows = parser.parse_args(), []
    jax.config.update("jax_enable_compilation_cache", False)
    signal.signal(signal.SIGALRM, too_slow)
    warnings.simplefilter("ignore", jsi.ConvergenceWarning)
    for samples in options.samples:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(samples, folder)
            for name in options.names or FEATURES:
                rows.append(measure(name, bench, options.limit))
                print(rows[-1], file=sys.stderr)
    show(rows)


if __name__ == "__main__":
    main()
