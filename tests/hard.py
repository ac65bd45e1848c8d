"""Posteriors on which samplers lose mass unnoticed, with their answers by quadrature."""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from densities import in_a_box
from scipy import special, stats


@dataclass(frozen=True)
class Hard:
    """`shares(posterior)` should be within `tolerance` of `masses`."""

    model: Callable
    log_evidence: float
    shares: Callable
    masses: np.ndarray
    modes: int | None
    tolerance: float = 0.05

    def errors(self, fit):
        return {
            "evidence": abs(fit.attrs["log_evidence"] - self.log_evidence),
            "mass": np.max(abs(self.shares(fit["posterior"]) - self.masses)),
        }

    def solved_by(self, fit):
        errors = self.errors(fit)
        return errors["evidence"] < 0.15 and errors["mass"] < self.tolerance


def nearest(site, centres):
    def shares(posterior):
        draws = posterior[site].to_numpy().reshape(-1, 1)
        owners = abs(draws - centres).argmin(1)
        return np.bincount(owners, minlength=len(centres)) / len(draws)

    return shares


def of_modes(model, site, centres, log_masses):
    masses = special.softmax(log_masses)
    count = int((masses > 1e-3).sum())
    return Hard(
        model, special.logsumexp(log_masses), nearest(site, centres), masses, count
    )


def late_reversal(prior_mean=1.0):
    """The sign of `a` shows only in the last samples, and the prior is against it."""
    switch = 1.0 * (np.arange(300) >= 250)
    y = np.random.default_rng(0).normal(4 - 0.1 * switch, 0.1)

    def model(count=300):
        a = numpyro.sample("a", dist.Normal(prior_mean, 1))
        mean = a**2 + 0.05 * a * switch[:count]
        numpyro.sample("y", dist.Normal(mean, 0.1), obs=y[:count])

    centres, offsets = np.array([-2.0, 2.0]), np.linspace(-0.05, 0.05, 1001)
    a = centres[:, None] + offsets
    fits = stats.norm.logpdf(y, a[..., None] * (a[..., None] + 0.05 * switch), 0.1).sum(
        -1
    )
    log_masses = special.logsumexp(fits + stats.norm.logpdf(a, prior_mean), 1, 1e-4)
    return of_modes(model, "a", centres, log_masses)


def aliases(decay, slip):
    """Seven frequencies fit a ring-down alike, unless the clock slips late in it."""
    t = 0.1 * np.arange(300) + slip * (np.arange(300) >= 200)
    centres = np.sort(abs(20 * np.pi * np.arange(-3, 4) + 10))
    y = np.exp(-decay * t) * np.cos(centres[1] * t)
    y += np.random.default_rng(0).normal(0, 0.05, len(t))

    def model():
        w = numpyro.sample("w", dist.LogUniform(1, 200))
        d = numpyro.sample("d", dist.Uniform(0, 1))
        numpyro.sample("y", dist.Normal(jnp.exp(-d * t) * jnp.cos(w * t), 0.05), obs=y)

    step, log_masses = 1e-4 + 2e-3 * decay, []
    grid = step * np.arange(-60, 61)
    envelopes = np.exp(-np.outer(decay + grid, t))[:, None]
    for w in centres:
        errors = y - envelopes * np.cos(np.outer(w + grid, t))
        fits = stats.norm.logpdf(errors, 0, 0.05).sum(-1)
        log_masses.append(special.logsumexp(fits, b=step**2 / w / np.log(200)))
    return of_modes(model, "w", centres, np.array(log_masses))


def signs(count=4):
    """Each parameter enters squared, so there are 2 ** count modes of unequal mass."""
    y = np.random.default_rng(0).normal(4, 0.1, (100, count))

    def model():
        a = numpyro.sample("a", dist.Normal(0.2, 1).expand([count]))
        numpyro.sample("y", dist.Normal(a**2, 0.1), obs=y)

    a = np.array([[-2], [2]]) + np.linspace(-0.05, 0.05, 1001)
    fits = stats.norm.logpdf(y, a[..., None, None] ** 2, 0.1).sum(-2)
    sides = special.logsumexp(fits + stats.norm.logpdf(a, 0.2)[..., None], 1, 1e-4)

    def negative(posterior):
        return (posterior["a"] < 0).mean(("chain", "draw")).to_numpy()

    log_evidence = special.logsumexp(sides, 0).sum()
    return Hard(model, log_evidence, negative, special.softmax(sides, 0)[0], 2**count)


def funnel():
    """Rubin's eight schools, centred. The neck is where their spread is under a half."""
    y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
    sd = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])

    def model():
        mu = numpyro.sample("mu", dist.Normal(0, 5))
        tau = numpyro.sample("tau", dist.HalfCauchy(5))
        effects = numpyro.sample("effects", dist.Normal(mu, tau).expand([8]))
        numpyro.sample("y", dist.Normal(effects, sd), obs=y)

    tau = 0.5 * np.exp(0.02 * (np.arange(-600, 400) + 0.5))
    fits = [
        stats.multivariate_normal.pdf(y, None, np.diag(sd**2 + x**2) + 25) for x in tau
    ]
    mass = 0.02 * tau * fits * stats.halfcauchy.pdf(tau, 0, 5)

    def neck(posterior):
        return float((posterior["tau"] < 0.5).mean())

    share = mass[tau < 0.5].sum() / mass.sum()
    return Hard(model, np.log(mass.sum()), neck, share, 1, tolerance=0.02)


def pooled():
    """Twelve alike groups with much data. The density peaks where they are equal."""
    rng = np.random.default_rng(0)
    y = rng.normal(1 + 0.01 * rng.normal(size=12), 0.1, (40, 12))

    def model():
        mu = numpyro.sample("mu", dist.Normal(0, 5))
        tau = numpyro.sample("tau", dist.HalfNormal(1))
        groups = numpyro.sample("groups", dist.Normal(mu, tau).expand([12]))
        numpyro.sample("y", dist.Normal(groups, 0.1), obs=y)

    tau, error = 0.02 * np.exp(0.02 * (np.arange(-500, 300) + 0.5)), 0.1 / np.sqrt(40)
    covariances = (np.eye(12) * (error**2 + x**2) + 25 for x in tau)
    fits = [stats.multivariate_normal.pdf(y.mean(0), None, x) for x in covariances]
    mass = 0.02 * tau * fits * stats.halfnorm.pdf(tau)
    within = stats.norm.logpdf(y, y.mean(0), 0.1).sum() - 12 * stats.norm.logpdf(
        0, 0, error
    )

    def alike(posterior):
        return float((posterior["tau"] < 0.02).mean())

    return Hard(
        model, np.log(mass.sum()) + within, alike, mass[:500].sum() / mass.sum(), 1
    )


def sheet():
    """Two precise measurements leave four parameters on a thin, curved sheet."""

    def model():
        a, b, c, d = numpyro.sample("x", dist.Normal(1, 0.7).expand([4]))
        products = jnp.stack([a * b * c, a * d + jnp.sin(2 * b)])
        numpyro.sample("y", dist.Normal(products, 0.002), obs=np.array([1.0, 1.5]))

    a, b = np.meshgrid(*[0.005 * (np.arange(-600, 1000) + 0.5)] * 2)
    on_it = np.stack([a, b, 1 / a / b, (1.5 - np.sin(2 * b)) / a])
    mass = 0.005**2 * stats.norm.pdf(on_it, 1, 0.7).prod(0) / abs(a * a * b)

    def small(posterior):
        return (posterior["x"].to_numpy() < 1).mean((0, 1))

    return Hard(
        model,
        np.log(mass.sum()),
        small,
        (mass * (on_it < 1)).sum((1, 2)) / mass.sum(),
        None,
    )


def needle():
    """In five dimensions, a needle on a broad peak holds a hundred times its mass."""

    def log_likelihood(x):
        thin = np.log(100) + dist.Normal(0.02, 0.005).log_prob(x).sum()
        return jnp.logaddexp(dist.Normal(0, 0.1).log_prob(x).sum(), thin)

    def inside(posterior):
        return (abs(posterior["x"].to_numpy() - 0.02) < 0.025).all(-1).mean()

    return Hard(in_a_box(log_likelihood, 5, 1.0), np.log(101 / 32), inside, 100 / 101, 1)


def vast_prior():
    y = np.random.default_rng(0).normal(3, 0.1, 300)
    sd = 0.1 / np.sqrt(len(y))

    def model():
        a = numpyro.sample("a", dist.Uniform(-1e15, 1e15))
        numpyro.sample("y", dist.Normal(a, 0.1), obs=y)

    def within_an_sd(posterior):
        return float((abs(posterior["a"] - y.mean()) < sd).mean())

    top = stats.norm.logpdf(y, y.mean(), 0.1).sum()
    log_evidence = top + np.log(np.sqrt(2 * np.pi) * sd / 2e15)
    return Hard(model, log_evidence, within_an_sd, 0.6827, 1)


HARD = {
    "late reversal": late_reversal,
    "equal aliases": lambda: aliases(0.1, 0),
    "resolved aliases": lambda: aliases(0.02, 0.001),
    "signs": signs,
    "funnel": funnel,
    "pooled": pooled,
    "sheet": sheet,
    "needle": needle,
    "vast prior": vast_prior,
}
