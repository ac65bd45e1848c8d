"""The evidence of a Duffing oscillator with 1 % noise, beside two nested samplers.

python benchmarks/peers.py --peer-python PATH [--seeds N]

PATH is a Python with the `peers` dependency group. Every run is a fresh process. "Cold"
is its first answer, with compilation and without imports; "warm" is a second one. The
peers get classical Runge-Kutta with two steps a sample, in numba or `lax.scan`.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from abc_peer import runge_kutta

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

# c, k, k3 and log sigma are uniform between these.
LOW = np.array([0.002, 20, 500, np.log(1e-4)])
HIGH = np.array([0.2, 80, 1500, 0.0])
SUBSTEPS = 2


def model(record, substeps=None):
    import numpyro
    import numpyro.distributions as dist
    from abc_problems import NARROW, response

    p = {name: numpyro.sample(name, dist.Uniform(*x)) for name, x in NARROW.items()}
    sigma = numpyro.sample("sigma", dist.LogUniform(1e-4, 1))
    z = response(record, **p, substeps=substeps)
    numpyro.sample("y", dist.Normal(z, sigma), obs=record.y)


def gaussian(z, y, log_sigma):
    squares = ((z - y) ** 2).sum() * np.e ** (-2 * log_sigma)
    return -squares / 2 - len(y) * (log_sigma + np.log(2 * np.pi) / 2)


def ours(u, y, dt):
    import abc_problems  # noqa: F401

    from jaxsysid import Record, fit

    def run(seed):
        attrs = fit(model, Record(u=u, y=y, dt=dt, hold="zero"), seed=seed).attrs
        return attrs["log_evidence"], attrs["simulations"]

    return run


def with_dynesty(u, y, dt):
    """On one core: with a likelihood this quick, a process pool only slows it."""
    import dynesty
    import numba

    solve, force = numba.njit(runge_kutta), np.repeat(u, SUBSTEPS)

    def log_likelihood(p):
        return gaussian(solve(force, dt / SUBSTEPS, *p[:3])[::SUBSTEPS], y, p[3])

    def run(seed):
        rng = np.random.default_rng(seed)
        sampler = dynesty.NestedSampler(
            log_likelihood, lambda x: LOW + x * (HIGH - LOW), 4, rstate=rng
        )
        sampler.run_nested(print_progress=False)
        return sampler.results.logz[-1], int(np.sum(sampler.results.ncall))

    return run


def with_blackjax(u, y, dt):
    import blackjax
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    h = dt / SUBSTEPS

    def log_likelihood(p):
        def step(x, force):
            (z, v), dz, dv, a, b = x, 0.0, 0.0, 0.0, 0.0
            for reach, weight in ((0.0, 1.0), (0.5, 2.0), (0.5, 2.0), (1.0, 1.0)):
                z1, v1 = z + reach * h * a, v + reach * h * b
                a, b = v1, force - p[0] * v1 - p[1] * z1 - p[2] * z1**3
                dz, dv = dz + weight * a, dv + weight * b
            return (z + h / 6 * dz, v + h / 6 * dv), z

        z = jax.lax.scan(step, (0.0, 0.0), np.repeat(u, SUBSTEPS))[1]
        return gaussian(z[::SUBSTEPS], y, p[3])

    def log_prior(p):
        inside = jnp.all((p > LOW) & (p < HIGH))
        return jnp.where(inside, -np.log(HIGH - LOW).sum(), -jnp.inf)

    sampler = blackjax.nss(log_prior, log_likelihood, num_inner_steps=8, num_delete=128)
    init, step = jax.jit(sampler.init), jax.jit(sampler.step)

    def run(seed):
        key = jax.random.key(seed)
        state = init(np.random.default_rng(seed).uniform(LOW, HIGH, (512, 4)))
        while state.integrator.logZ_live - state.integrator.logZ > -3:
            key, fresh = jax.random.split(key)
            state, _ = step(fresh, state)
        return float(
            np.logaddexp(state.integrator.logZ, state.integrator.logZ_live)
        ), np.nan

    return run


SAMPLERS = {"jaxsysid": ours, "dynesty": with_dynesty, "blackjax": with_blackjax}


def child(name, seed):
    problem = json.load(sys.stdin)
    run = SAMPLERS[name](np.array(problem["u"]), np.array(problem["y"]), problem["dt"])
    rows = []
    for offset in (0, 1000):
        start = time.perf_counter()
        rows.append([*run(seed + offset), time.perf_counter() - start])
    print(json.dumps(rows))


def compare(peer_python, seeds):
    from timing import show  # isort: skip

    from abc_problems import CUBIC, record_of
    from oscillators import reference

    record = record_of(CUBIC, noise=0.01)
    truth = {n: CUBIC[n] for n in ("c", "k", "k3")} | {"sigma": 0.01 * record.y.std()}
    exact = reference(model, (record, 32), truth, 16384)["log_evidence"]
    problem = json.dumps(
        {"u": record.u.tolist(), "y": record.y.tolist(), "dt": record.dt}
    )
    rows = []
    for name in SAMPLERS:
        python = peer_python if name == "dynesty" else sys.executable
        runs = [
            subprocess.check_output(
                [python, __file__, "--only", name, "--seeds", str(seed)],
                input=problem,
                env=os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"},
                text=True,
            )
            for seed in range(seeds)
        ]
        evidence, simulations, seconds = np.array([json.loads(x) for x in runs]).T
        rows.append(
            {
                "sampler": name,
                "rms error": np.sqrt(np.mean((evidence - exact) ** 2)),
                "simulations": np.median(simulations),
                "cold (s)": np.median(seconds[0]),
                "warm (s)": np.median(seconds[1]),
            }
        )
    show(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", choices=SAMPLERS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        child(options.only, options.seeds)
    else:
        compare(options.peer_python, options.seeds)
