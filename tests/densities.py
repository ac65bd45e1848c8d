"""Problems without dynamics whose answers are known, shared with the benchmarks."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import integrate, special, stats

import jaxsysid as jsi


@dataclass(frozen=True)
class Known:
    model: Callable
    log_evidence: float
    mean: dict
    sd: dict

    def answer(self):
        return {"log_evidence": self.log_evidence, "mean": self.mean, "sd": self.sd}


def linear_gaussian(dimension, samples=60):
    rng = np.random.default_rng(dimension)
    design = rng.normal(size=(samples, dimension)) + 0.5 * rng.normal(size=(samples, 1))
    y = design @ rng.normal(size=dimension) + rng.normal(0, 0.5, samples)

    def model():
        w = numpyro.sample("w", dist.Normal().expand([dimension]).to_event())
        numpyro.sample("y", dist.Normal(design @ w, 0.5), obs=y)

    covariance = np.linalg.inv(design.T @ design / 0.25 + np.eye(dimension))
    marginal = stats.multivariate_normal(cov=design @ design.T + 0.25 * np.eye(samples))
    mean, sd = covariance @ design.T @ y / 0.25, np.sqrt(np.diag(covariance))
    return Known(model, marginal.logpdf(y), {"w": mean}, {"w": sd})


def conjugate_families():
    """A skewed posterior and one on a simplex, from two observed sites in plates."""
    counts, classes = np.array([0, 2, 1, 0]), np.array([0] * 6 + [1] * 3 + [2])

    def model():
        rate = numpyro.sample("rate", dist.Gamma(0.8, 0.5))
        shares = numpyro.sample("shares", dist.Dirichlet(np.ones(3)))
        with numpyro.plate("days", 4):
            numpyro.sample("counts", dist.Poisson(rate), obs=counts)
        with numpyro.plate("items", 10):
            numpyro.sample("classes", dist.Categorical(shares), obs=classes)

    rate, shares, gammaln = (
        stats.gamma(3.8, scale=1 / 4.5),
        stats.dirichlet([7, 4, 2]),
        special.gammaln,
    )
    evidence = (
        0.8 * np.log(0.5) - gammaln(0.8) + gammaln(3.8) - 3.8 * np.log(4.5) - np.log(2)
    )
    evidence += gammaln(3) + gammaln([7, 4, 2]).sum() - gammaln(13)
    sds = {"rate": rate.std(), "shares": np.sqrt(shares.var())}
    return Known(model, evidence, {"rate": rate.mean(), "shares": shares.mean()}, sds)


def _by_quadrature(model, name, density, limits, points):
    moments = [
        integrate.quad(lambda x, n=n: x**n * density(x), *limits, points=points)[0]
        for n in range(3)
    ]
    mean = moments[1] / moments[0]
    sd = np.sqrt(moments[2] / moments[0] - mean**2)
    return Known(model, np.log(moments[0]), {name: mean}, {name: sd})


def cauchy_prior():
    def model():
        numpyro.sample("y", dist.Normal(numpyro.sample("x", dist.Cauchy()), 0.5), obs=2.0)

    def density(x):
        return stats.cauchy.pdf(x) * stats.norm.pdf(2, x, 0.5)

    return _by_quadrature(model, "x", density, (-5, 9), [2])


def two_modes():
    """Narrow modes at -2 and 2, with about a third of the mass in the first."""

    def model():
        x = numpyro.sample("x", dist.Normal(0.7, 2))
        numpyro.sample("y", dist.Normal(x**2, 0.05), obs=4.0)

    def density(x):
        return stats.norm.pdf(x, 0.7, 2) * stats.norm.pdf(4, x**2, 0.05)

    return _by_quadrature(model, "x", density, (-3, 3), [-2.1, -2, -1.9, 1.9, 2, 2.1])


def banana():
    def model():
        a, b = numpyro.sample("a", dist.Normal()), numpyro.sample("b", dist.Normal(0, 3))
        numpyro.sample("y", dist.Normal(b - a**2, 0.5), obs=0.0)

    def density(a):
        return stats.norm.pdf(a) * stats.norm.pdf(a**2, 0, np.hypot(3, 0.5))

    return _by_quadrature(model, "a", density, (-8, 8), [0])


def in_a_box(log_likelihood, dimension=2, half_width=3.0):
    def model():
        x = numpyro.sample("x", dist.Uniform(-half_width, half_width).expand([dimension]))
        numpyro.factor("likelihood", log_likelihood(x))

    return model


def spike_on_slab(dimension):
    """Skilling's example: the spike holds 100 parts of the evidence, the slab one."""

    def log_likelihood(x):
        slab, spike = (dist.Normal(0, sd).log_prob(x).sum() for sd in (0.1, 0.01))
        return jnp.logaddexp(slab, np.log(100) + spike)

    return in_a_box(log_likelihood, dimension, 0.5), np.log(101)


KNOWN = {
    "linear 2": linear_gaussian(2),
    "linear 10": linear_gaussian(10),
    "conjugate": conjugate_families(),
    "cauchy": cauchy_prior(),
    "banana": banana(),
    "two modes": two_modes(),
}


def eight_schools(data):
    mu = numpyro.sample("mu", dist.Normal(0, 5))
    tau = numpyro.sample("tau", dist.HalfCauchy(5))
    with numpyro.plate("school", 8):
        theta = numpyro.deterministic(
            "theta", mu + tau * numpyro.sample("eta", dist.Normal())
        )
        numpyro.sample(
            "y",
            dist.Normal(theta, np.array(data["sigma"])),
            obs=np.array(data["y"], float),
        )


def lynx_hare(data):
    prior = dist.TruncatedNormal(
        np.array([1, 0.05, 1, 0.05]), np.array([0.5, 0.05, 0.5, 0.05]), low=0
    )
    a, b, c, d = numpyro.sample("theta", prior)
    start = numpyro.sample("z_init", dist.LogNormal(np.log(10), 1).expand([2]))
    sigma = numpyro.sample("sigma", dist.LogNormal(-1, 1).expand([2]))
    record = jsi.Record(y=[data["y_init"], *data["y"]], t=[0, *data["ts"]])

    def field(t, x, u):
        return (a - b * x[1]) * x[0], (d * x[0] - c) * x[1]

    state = jsi.simulate(field, record, start)
    numpyro.sample("y", dist.LogNormal(jnp.log(state), sigma), obs=record.y)


def autoregression(data):
    rows = np.lib.stride_tricks.sliding_window_view(data["y"], data["K"] + 1)[:, ::-1]
    alpha = numpyro.sample("alpha", dist.Normal(0, 10))
    beta = numpyro.sample("beta", dist.Normal(0, 10).expand([data["K"]]))
    sigma = numpyro.sample("sigma", dist.HalfCauchy(2.5))
    numpyro.sample("y", dist.Normal(alpha + rows[:, 1:] @ beta, sigma), obs=rows[:, 0])


def posteriordb(folder):
    return json.loads((folder / "posteriordb" / "reference_summary.json").read_text())
