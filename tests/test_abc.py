"""The three ABC methods sample one posterior, and give its model probabilities."""

from functools import cache

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from abc_problems import CUBIC, EXAMPLE_3, EXAMPLE_4, NARROW, oscillator, record_of
from scipy import stats

import jaxsysid as jsi

SEQUENTIAL = [jsi.ABCSMC, jsi.ABCNS]
METHODS = [jsi.ABCRejection, *SEQUENTIAL]
RECORD = record_of(CUBIC)


def assert_matches(fit, reference):
    for name, draws in reference.items():
        found = fit.posterior[name].to_numpy()
        assert found.mean() == pytest.approx(draws.mean(), abs=0.15 * draws.std()), name
        assert found.std() == pytest.approx(draws.std(), rel=0.15), name


def numpy_distances(c, k, k3=0.0):
    """The slides' distance, by a Runge-Kutta solver that shares no code with ours."""
    z = v = total = np.zeros_like(k)
    h = RECORD.dt
    for u, y in zip(RECORD.u, RECORD.y, strict=True):

        def force(z, v, u=u):
            return u - c * v - z * (k + k3 * z * z)

        total = total + (z - y) ** 2
        a1 = force(z, v)
        a2 = force(z + h / 2 * v, v + h / 2 * a1)
        a3 = force(z + h / 2 * v + h * h / 4 * a1, v + h / 2 * a2)
        a4 = force(z + h * v + h * h / 2 * a2, v + h * a3)
        z = z + h * v + h * h / 6 * (a1 + a2 + a3)
        v = v + h / 6 * (a1 + 2 * a2 + 2 * a3 + a4)
    return 100 * total / (len(RECORD) * RECORD.y.var())


@cache
def plain_rejection(priors):
    rng, count = np.random.default_rng(1), 40_000
    draws = {name: rng.uniform(*bounds, count) for name, bounds in NARROW.items()}
    if priors == "shaped":
        draws = {
            "c": rng.exponential(0.05, count),
            "k": rng.normal(60, 8, count),
            "k3": rng.lognormal(7, 0.5, count),
        }
    if priors == "linear":
        del draws["k3"]
    return draws, numpy_distances(**draws)


MODELS = {
    "uniform": EXAMPLE_3,
    "shaped": oscillator(
        c=dist.Exponential(20.0), k=dist.Normal(60, 8), k3=dist.LogNormal(7, 0.5)
    ),
}


@pytest.mark.parametrize("priors", MODELS)
@pytest.mark.parametrize("method", METHODS)
def test_posterior_matches_plain_rejection(method, priors):
    draws, distances = plain_rejection(priors)
    fit = jsi.fit(MODELS[priors], RECORD, method=method(tolerance=3))
    accepted = distances <= 3
    assert_matches(fit, {name: x[accepted] for name, x in draws.items()})
    assert np.exp(fit.attrs["log_volume"]) == pytest.approx(accepted.mean(), rel=0.12)
    assert (fit.attrs["converged"], fit.attrs["tolerance"]) == (1, 3)
    assert fit.sample_stats["distance"].max() <= 3


@pytest.mark.parametrize("method", METHODS)
def test_probabilities_match_rejection_at_every_tolerance(method):
    tolerances, prior = [150, 100, 60, 40, 30, 20, 10], np.array([0.7, 0.3])
    choice = jsi.select(EXAMPLE_4, RECORD, method=method(tolerances), prior=prior)
    distances = np.stack([plain_rejection(name)[1] for name in ("linear", "uniform")])
    masses = np.array([prior * (distances <= x).mean(1) for x in tolerances])
    history = choice.fits["cubic"].stages
    np.testing.assert_array_equal(history["tolerance"], tolerances)
    expected = masses / masses.sum(1, keepdims=True)
    np.testing.assert_allclose(history["probability"], expected, atol=0.05)
    np.testing.assert_array_equal(choice.probabilities, history["probability"][-1])


def ring(y):
    a = numpyro.sample("a", dist.Cauchy(1.0, 2.0))
    b = numpyro.sample("b", dist.LogUniform(0.01, 100.0))
    numpyro.sample("y", dist.Delta(a**2 + b**2), obs=y)


@pytest.mark.parametrize("method", SEQUENTIAL)
def test_curved_region_with_uneven_weights(method):
    rng = np.random.default_rng(0)
    a, b = 1 + 2 * rng.standard_cauchy(10**6), 10 ** rng.uniform(-2, 2, 10**6)
    accepted = np.abs(a**2 + b**2 - 4) <= 0.1
    fit = jsi.fit(ring, 4.0, method=method(0.1, lambda new, old: jnp.abs(new - old)))
    assert_matches(fit, {"a": a[accepted], "b": b[accepted]})
    assert np.exp(fit.attrs["log_volume"]) == pytest.approx(accepted.mean(), rel=0.12)


def spread(y):
    sigma = numpyro.sample("sigma", dist.LogUniform(0.01, 10.0))
    numpyro.sample("y", dist.Normal(0.0, sigma), obs=y)


@pytest.mark.parametrize("method", SEQUENTIAL)
def test_a_feature_infers_the_noise_level(method):
    y = np.random.default_rng(0).normal(0, 0.5, 40)
    distance = jsi.Features(lambda y: jnp.log(jnp.mean(y**2)))
    fit = jsi.fit(spread, y, method=method(distance=distance))
    # The feature is sufficient, so the posterior is the exact scaled inverse chi.
    exact = np.sqrt(y @ y / stats.chi2.ppf(np.linspace(0, 1, 2002)[1:-1], len(y)))
    assert_matches(fit, {"sigma": exact})


TIMES = np.linspace(0, 1, 200)


def line(y):
    slope = numpyro.sample("slope", dist.Normal(0.0, 10.0))
    offset = numpyro.sample("offset", dist.Uniform(-10, 10))
    numpyro.sample("y", dist.Delta(offset + slope * TIMES), obs=y)


@pytest.mark.parametrize("method", SEQUENTIAL)
def test_default_stop_gives_the_least_squares_posterior(method):
    y = 1 + 2 * TIMES + np.random.default_rng(0).normal(0, 0.1, len(TIMES))
    fit = jsi.fit(line, y, method=method())
    mean, covariance = np.polyfit(TIMES, y, 1, cov=True)
    exact = np.random.default_rng(0).multivariate_normal(mean, covariance, 10**5)
    assert_matches(fit, {"slope": exact[:, 0], "offset": exact[:, 1]})
    assert (fit.attrs["converged"], fit.attrs["stopped_on"]) == (1, "distance")
    # An evenly filled ellipse has semi-axes of two standard deviations.
    area = 4 * np.pi * np.sqrt(np.linalg.det(covariance))
    assert fit.stages["entropy"][-1] == pytest.approx(np.log(area), abs=0.1)


@pytest.mark.parametrize("method", METHODS)
def test_identical_models_are_equally_probable(method):
    choice = jsi.select({"a": line, "b": line}, 8 * TIMES, method=method(100))
    np.testing.assert_allclose(choice.probabilities, 0.5, atol=0.05)
    assert 0 < choice.probability_se["a"] < 0.03


def channels(pair, third, scale):
    a = numpyro.sample("a", dist.Uniform(0, 3))
    b = numpyro.sample("b", dist.Gamma(2.0, 1.0))
    both = scale * jnp.stack([a * TIMES, 1e4 * b * TIMES**2], -1)
    numpyro.sample("pair", dist.Delta(both), obs=pair)
    numpyro.sample("third", dist.Delta(scale * a * b * TIMES[:50]), obs=third)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
@pytest.mark.parametrize("method", METHODS)
def test_units_gaps_and_several_sites(method, scale):
    columns = [TIMES.copy(), 2e4 * TIMES**2, 2 * TIMES[:50]]
    columns[0][::3] = columns[1][150:] = np.nan
    rng = np.random.default_rng(0)
    a, b = rng.uniform(0, 3, 10**5), rng.gamma(2, 1, 10**5)
    errors = [a - 1, b / 2 - 1, a * b / 2 - 1]
    total = sum(
        e**2 * np.nansum(y**2) / np.nanvar(y)
        for e, y in zip(errors, columns, strict=True)
    )
    accepted = 100 * total / sum(np.isfinite(y).sum() for y in columns) <= 15
    data = scale * np.stack(columns[:2], -1), scale * columns[2]
    fit = jsi.fit(channels, *data, scale, method=method(15))
    assert_matches(fit, {"a": a[accepted], "b": b[accepted]})
