"""How time and memory grow with the record, the particles and the model.

python benchmarks/size.py {likelihood,long,chain,derivatives,identify}
"""

import resource
import sys
import time

import jax
import numpy as np
from numpyro import handlers
from numpyro.distributions import LogUniform, Normal

from timing import best_time, show  # isort: skip

from oscillators import DUFFING, HEAVY, Oscillator, duffing
from systems import system

import jaxsysid as jsi
from jaxsysid import noise, terms
from jaxsysid._dynamics.control import Resolution
from jaxsysid._target.program_target import ProgramTarget


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def damped(samples):
    return Oscillator(duffing, DUFFING | {"c": HEAVY}, samples)


def likelihood():
    for samples, particles in [
        (10**3, 1024),
        (10**3, 16384),
        (10**4, 1024),
        (10**5, 1024),
        (10**6, 256),
    ]:
        oscillator = damped(samples)
        target = ProgramTarget(oscillator.model, (oscillator.record(),))
        theta = target.draw_prior(np.random.default_rng(0), particles)
        seconds = best_time(lambda: target.evaluate(theta, Resolution()), 2)
        yield {
            "samples": samples,
            "particles": particles,
            "ns a sample": 1e9 * seconds / samples / particles,
            "peak GB": peak_gigabytes(),
        }


def timed_fit(model, record, truth):
    start = time.perf_counter()
    fit = jsi.fit(model, record)
    misses = [
        abs(fit.posterior[n].mean() - x) / fit.posterior[n].std()
        for n, x in truth.items()
    ]
    return {
        "samples": len(record),
        **{key: fit.attrs[key] for key in ("parameters", "converged", "simulations")},
        "furthest truth (sd)": float(max(misses)),
        "seconds": time.perf_counter() - start,
        "peak GB": peak_gigabytes(),
    }


def long():
    for samples in (10**3, 10**4, 10**5, 10**6):
        oscillator = damped(samples)
        truth = {name: value for name, (value, _) in oscillator.parameters.items()}
        yield timed_fit(oscillator.model, oscillator.record(), truth)


def chain():
    yield timed_fit(*masses_in_a_row(10, 500))
    yield timed_fit(*masses_in_a_row(40, 2000))


def derivatives():
    """What a column of a Jacobian costs, in simulations, when batches are full."""
    oscillator = damped(2000)
    cases = [(oscillator.model, oscillator.record()), masses_in_a_row(10, 500)[:2]]
    for model, record in [*cases, masses_in_a_row(40, 2000)[:2]]:
        target = ProgramTarget(model, (record,))
        size, rng = target.dimension, np.random.default_rng(0)
        few, many = (target.draw_prior(rng, n) for n in (max(512 // size, 2), 1024))
        value = best_time(lambda: target.evaluate(many, Resolution()), 3) / len(many)
        slopes = best_time(lambda: target.linearise(few, Resolution(), target.length), 3)
        yield {"parameters": size, "column": (slopes / len(few) / value - 1) / size}


def masses_in_a_row(count, samples):
    """Each is measured, and k, c and k3 are unknown in every link."""
    rng = np.random.default_rng(0)
    values = rng.uniform([600, 1, 1e5], [1400, 3, 3e5], (count, 3))

    def structure(rows, scatter):
        links = {
            (index, index - 1 if index else "ground"): terms.Linear(k)
            + terms.Viscous(c)
            + terms.Cubic(k3)
            for index, (k, c, k3) in enumerate(rows)
        }
        sensors = [("displacement", index) for index in range(count)]
        return jsi.Structure(
            [1.0] * count, links, forced=count - 1, measured=sensors, noise=scatter
        )

    record = jsi.Record(u=rng.normal(0, 30, samples), dt=0.01)
    exact = structure(values.tolist(), noise.White(2e-4))
    record = record.replace(
        y=handlers.trace(handlers.seed(exact, 0)).get_trace(record)["y"]["value"]
    )
    priors = [(LogUniform(200, 5000), LogUniform(0.1, 10), Normal(0, 5e5))] * count
    model = structure(priors, noise.White(2e-4))
    names = list(ProgramTarget(model, (record,)).program.latents)
    return model, record, dict(zip(names, values.ravel(), strict=True))


def identify():
    """`identify` beside one default fit of its winning model, each new to the process."""
    record = system("cubic and friction", samples=5000)[0]
    start = time.perf_counter()
    found = jsi.identify(record)
    middle = time.perf_counter()
    jax.clear_caches()
    jsi.fit(found.models[found.best], record)
    searching, fitting = middle - start, time.perf_counter() - middle
    yield {"identify (s)": searching, "fit (s)": fitting, "ratio": searching / fitting}


if __name__ == "__main__":
    jax.config.update("jax_enable_compilation_cache", False)
    show(
        {f.__name__: f for f in (likelihood, long, chain, derivatives, identify)}[
            sys.argv[1]
        ]()
    )
