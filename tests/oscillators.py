"""Synthetic oscillators with wide priors, and a reference answer for each.

The reference shares nothing with the samplers: Newton's method from the true
parameters, then adaptive importance sampling from Student-t densities, on numpyro's own
log density.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.distributions import LogUniform, Uniform, biject_to
from numpyro.infer.util import potential_energy, unconstrain_fn
from scipy import optimize, special, stats

import jaxsysid as jsi

FINE = 32


def plain(z, y):
    return z, y


@dataclass(frozen=True)
class Oscillator:
    """`field(p, x, u)`, with the true value and the prior of each parameter."""

    field: Callable
    parameters: dict
    samples: int = 1000
    dt: float = 0.01
    force: float = 10.0
    x0: tuple = (0.0, 0.0)
    noise: float = 0.02
    measured: Callable = lambda t, x, u, dx: x[0]
    process: Callable = plain
    quiet_start: int = 0

    def response(self, p, record, substeps):
        def field(t, x, u):
            return self.field(p, x, u)

        return jsi.simulate(field, record, self.x0, self.measured, substeps=substeps)

    @jax.default_device("cpu")
    def record(self, seed=0):
        rng = np.random.default_rng(seed)
        u = rng.normal(0, self.force, self.samples)
        u[: self.quiet_start] = 0
        record = jsi.Record(u=u, dt=self.dt)
        truth = {name: value for name, (value, _) in self.parameters.items()}
        clean = np.asarray(self.response(truth, record, FINE))
        return record.replace(
            y=clean + rng.normal(0, self.noise * clean.std(), clean.shape)
        )

    def model(self, record, substeps=None):
        p = {n: numpyro.sample(n, prior) for n, (_, prior) in self.parameters.items()}
        scale = np.std(record.y)
        sigma = numpyro.sample("sigma", LogUniform(1e-4 * scale, 10 * scale))
        z, y = self.process(self.response(p, record, substeps), record.y)
        numpyro.sample("y", dist.Normal(z, sigma), obs=y)

    def reference(self, record, draws=8192):
        truth = {name: value for name, (value, _) in self.parameters.items()}
        truth["sigma"] = self.noise * np.std(record.y)
        return reference(self.model, (record, FINE), truth, draws)


@jax.default_device("cpu")
def reference(model, args, start, draws):
    """The evidence, means and standard deviations of the mode nearest to `start`."""
    names = list(start)
    free = unconstrain_fn(
        model, args, {}, {n: jnp.asarray(float(start[n])) for n in names}
    )

    scale = np.array([max(1.0, abs(float(free[name]))) for name in names])

    def named(x):
        return dict(zip(names, x * scale, strict=True))

    def energy(x):
        return potential_energy(model, args, {}, named(x)) - np.log(scale).sum()

    energies = jax.jit(lambda x: jax.lax.map(energy, x, batch_size=128))
    gradient = jax.jit(jax.jacfwd(energy))

    def hessian(x, steps=None):
        steps = 1e-7 * np.eye(len(x)) if steps is None else steps
        rows = np.array([gradient(x + h) - gradient(x - h) for h in steps]) / 2
        rows = np.linalg.solve(steps, rows)
        return (rows + rows.T) / 2

    mean = np.array([free[name] for name in names]) / scale
    mean = optimize.minimize(
        jax.jit(energy),
        mean,
        jac=gradient,
        hess=hessian,
        method="trust-krylov",
        options={"maxiter": 30},
    ).x
    # A kink roughens the gradient, so measure the curvature again over the peak's width.
    steps = None
    for _ in range(3):
        curvatures, axes = np.linalg.eigh(hessian(mean, steps))
        covariance = axes / np.maximum(abs(curvatures), 0.1) @ axes.T
        steps = 0.1 * np.linalg.cholesky(covariance).T
    sites = handlers.trace(handlers.seed(model, 0)).get_trace(*args)
    maps = [biject_to(sites[name]["fn"].support) for name in names]

    def constrained(x):
        return np.column_stack([f(u) for f, u in zip(maps, (x * scale).T, strict=True)])

    def own_energies(values):
        free = np.column_stack([f.inv(x) for f, x in zip(maps, values.T, strict=True)])
        inside = np.all([f.codomain(x) for f, x in zip(maps, values.T, strict=True)], 0)
        slopes = (
            f.log_abs_det_jacobian(u, f(u)) for f, u in zip(maps, free.T, strict=True)
        )
        return (
            np.where(inside, energies(free / scale) + sum(slopes), np.inf)
            + np.log(scale).sum()
        )

    rng = np.random.default_rng(0)
    x, log_w = sampled(energies, [(mean, covariance)], draws, rng, 3)
    x = constrained(x)
    # Terms that trade off leave a sheet, which is flat only in their own units.
    if (special.softmax(log_w) ** 2).sum() > 3 / draws:
        unit = x.std(0)
        parts = adapted(x / unit, log_w, rng, local=True)
        x, log_w = sampled(lambda x: own_energies(x * unit), parts, 2 * draws, rng, 6)
        x, log_w = x * unit, log_w + np.log(unit).sum()
    w, draws = special.softmax(log_w), len(x)
    values = dict(zip(names, x.T, strict=True))
    means = {name: float(w @ values[name]) for name in names}
    return {
        "log_evidence": float(special.logsumexp(log_w) - np.log(draws)),
        "log_evidence_se": float(np.sqrt(w @ w - 1 / draws)),
        "mean": means,
        "sd": {n: float(np.sqrt(w @ (values[n] - means[n]) ** 2)) for n in names},
    }


def sampled(energies, parts, draws, rng, rounds):
    """Draws and their log weights, from proposals that adapt until those are even."""
    for attempt in range(rounds):
        x, log_q = student_draws(parts, draws if attempt else draws // 4, rng)
        log_w = -np.nan_to_num(energies(x), nan=np.inf, posinf=np.inf) - log_q
        if attempt and (special.softmax(log_w) ** 2).sum() < 3 / draws:
            break
        parts = adapted(x, log_w, rng, local=attempt > 0)
    return x, log_w


def student_draws(parts, count, rng):
    """From an even mixture of Student-t densities, with their log density under it."""
    unit = stats.multivariate_t(np.zeros(len(parts[0][0])), df=5, seed=rng)
    parts = [(mean, np.linalg.cholesky(covariance)) for mean, covariance in parts]
    sizes = rng.multinomial(count, np.ones(len(parts)) / len(parts))
    noise = np.split(unit.rvs(count), sizes.cumsum()[:-1])
    x = np.vstack([m + z @ root.T for (m, root), z in zip(parts, noise, strict=True)])
    each = [
        unit.logpdf(np.linalg.solve(root, (x - m).T).T) - np.log(root.diagonal()).sum()
        for m, root in parts
    ]
    return x, special.logsumexp(each, 0) - np.log(len(parts))


def adapted(x, log_w, rng, local):
    """The moments of weighted draws; with `local`, also those of pieces of a ridge."""
    w = special.softmax(np.minimum(log_w, np.sort(log_w)[-30]))
    parts = [(w @ x, np.cov(x.T, aweights=w))]
    parts += [(w @ x, 2 * parts[0][1])] * (8 * local)
    white = np.linalg.solve(np.linalg.cholesky(parts[0][1]), x.T).T
    for centre in rng.choice(white, 40 * local, p=w):
        order = np.argsort(((white - centre) ** 2).sum(1))
        near = order[: max(np.searchsorted(w[order].cumsum(), 0.15), 50)]
        spread = np.cov(x[near].T, aweights=w[near] + 1e-12) + 1e-6 * parts[0][1]
        parts.append((np.average(x[near], 0, w[near] + 1e-12), 1.5 * spread))
    return parts


def duffing(p, x, u):
    z, v = x
    return v, u - p["c"] * v - p["k"] * z - p["k3"] * z**3


def friction(p, x, u):
    z, v = x
    return v, u - p["c"] * v - p["k"] * z - p["level"] * jnp.tanh(p["slope"] * v)


def bouc_wen(p, x, u):
    z, v, h = x
    rate = p["alpha"] * v - p["beta"] * jnp.abs(v) * h - p["gamma"] * v * jnp.abs(h)
    return v, u - p["c"] * v - p["k"] * z - h, rate


def two_masses(p, x, u):
    z1, v1, z2, v2 = x
    link = p["k2"] * (z2 - z1) + p["c2"] * (v2 - v1)
    return (
        v1,
        u - p["c1"] * v1 - p["k1"] * z1 - p["k3"] * z1**3 + link,
        v2,
        -link / p["m2"],
    )


def van_der_pol(p, x, u):
    z, v = x
    return v, u + p["mu"] * (1 - p["b"] * z**2) * v - p["k"] * z


def linear(p, x, u):
    return x[1], u - p["c"] * x[1] - p["k"] * x[0]


def smoothed(x):
    return jnp.convolve(x, jnp.array([0.1, 0.8, 0.1]), "valid")


DAMPING, STIFFNESS = (0.05, Uniform(0.005, 0.5)), (50.0, Uniform(5, 500))
DUFFING = {"c": DAMPING, "k": STIFFNESS, "k3": (1e3, LogUniform(1e2, 1e4))}
HEAVY = (0.5, Uniform(0.01, 5))

OSCILLATORS = {
    "duffing": Oscillator(duffing, DUFFING),
    "long": Oscillator(duffing, DUFFING | {"c": (0.3, DAMPING[1])}, samples=8000),
    "hundred cycles": Oscillator(
        linear, {"c": (0.02, DAMPING[1]), "k": STIFFNESS}, 2000, 0.045
    ),
    "coarse samples": Oscillator(
        duffing, DUFFING | {"c": HEAVY}, 500, 0.1, 1.0, noise=0.001
    ),
    "noisy": Oscillator(duffing, DUFFING, noise=0.5),
    "quiet start": Oscillator(duffing, DUFFING, 3000, quiet_start=2200),
    "blow-ups": Oscillator(duffing, DUFFING | {"k3": (1e3, Uniform(-1e4, 1e4))}, 501),
    "friction": Oscillator(
        friction,
        {
            "c": HEAVY,
            "k": STIFFNESS,
            "level": (0.8, Uniform(0, 5)),
            "slope": (100.0, LogUniform(1, 1e3)),
        },
        measured=lambda t, x, u, dx: dx[1] - u,
    ),
    "hysteresis": Oscillator(
        bouc_wen,
        {
            "c": HEAVY,
            "k": STIFFNESS,
            "alpha": (60.0, Uniform(1, 500)),
            "beta": (30.0, Uniform(0, 200)),
            "gamma": (-10.0, Uniform(-100, 100)),
        },
        x0=(0.0, 0.0, 0.0),
    ),
    "two wells": Oscillator(
        duffing,
        DUFFING | {"c": (1.5, HEAVY[1]), "k": (-30.0, Uniform(-200, 200))},
        force=15.0,
        x0=(0.17, 0.0),
    ),
    "two masses": Oscillator(
        two_masses,
        {
            "c1": HEAVY,
            "k1": STIFFNESS,
            "k3": DUFFING["k3"],
            "c2": (0.2, HEAVY[1]),
            "k2": (80.0, STIFFNESS[1]),
            "m2": (0.7, Uniform(0.1, 5)),
        },
        x0=(0.0,) * 4,
    ),
    "limit cycle": Oscillator(
        van_der_pol,
        {
            "mu": (3.0, Uniform(0.1, 20)),
            "b": (1.0, LogUniform(0.01, 100)),
            "k": STIFFNESS,
        },
        force=0.0,
        x0=(0.1, 0.0),
    ),
    "micro": Oscillator(
        duffing,
        {
            "c": (500.0, Uniform(50, 5e3)),
            "k": (5e9, Uniform(5e8, 5e10)),
            "k3": (1e21, dist.Normal(0, 5e21)),
        },
        dt=1e-6,
        force=1e4,
    ),
    "shifted": Oscillator(duffing, DUFFING, process=lambda z, y: (z[100:], y[100:])),
    "centred": Oscillator(
        duffing, DUFFING, process=lambda z, y: (z - z.mean(), y - y.mean())
    ),
    "filtered": Oscillator(
        duffing, DUFFING, process=lambda z, y: (smoothed(z), smoothed(y))
    ),
    "lagged": Oscillator(
        duffing, DUFFING, process=lambda z, y: (z[1:] + 0.3 * (y - z)[:-1], y[1:])
    ),
}


def errors(fit, expected):
    """The errors of a fit: in log evidence, in means (in sds) and in sds (relative)."""
    means, sds = expected["mean"], expected["sd"]
    found = {name: fit.posterior[name].to_numpy() for name in means}
    return {
        "evidence": fit.attrs.get("log_evidence", np.nan) - expected["log_evidence"],
        "mean": max(
            np.max(abs(found[n].mean((0, 1)) - means[n]) / sds[n]) for n in means
        ),
        "sd": max(np.max(abs(found[n].std((0, 1)) / sds[n] - 1)) for n in means),
    }
