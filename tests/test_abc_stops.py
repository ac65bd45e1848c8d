"""How ABC runs end, and what they refuse."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats

import jaxsysid as jsi

SEQUENTIAL = [jsi.ABCSMC, jsi.ABCNS]
METHODS = [jsi.ABCRejection, *SEQUENTIAL]
TIMES = np.linspace(0, 1, 100)
NOISY = 2 * TIMES + np.random.default_rng(0).normal(0, 0.1, len(TIMES))


def ramp(y, noise=dist.Delta):
    slope = numpyro.sample("slope", dist.Uniform(0, 5))
    numpyro.sample("y", noise(slope * TIMES), obs=y)


def known_noise(z):
    return dist.Normal(z, 0.1)


@pytest.mark.parametrize("noise", [dist.Delta, known_noise])
@pytest.mark.parametrize("method", METHODS)
def test_a_tolerance_below_the_noise_floor_returns_a_whole_population(method, noise):
    with pytest.warns(jsi.ConvergenceWarning, match="short of tolerance 0.001"):
        fit = jsi.fit(ramp, NOISY, noise, method=method(1e-3, max_simulations=30_000))
    assert fit.attrs["converged"] == 0
    assert fit.attrs["simulations"] <= 30_000
    assert fit.attrs["ess"] > 80
    assert fit.sample_stats["distance"].max() <= fit.attrs["tolerance"] < 10
    assert fit.attrs["tolerance"] == fit.stages["tolerance"][-1]
    assert fit.posterior["slope"].mean() == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("method", METHODS)
def test_a_constant_distance_stops_with_the_prior(method):
    def constant(simulated, observed):
        return 1.0

    fit = jsi.fit(ramp, NOISY, method=method(distance=constant))
    assert fit.attrs["converged"] == 1
    assert fit.posterior["slope"].std() == pytest.approx(5 / 12**0.5, rel=0.1)
    with pytest.warns(jsi.ConvergenceWarning):
        jsi.fit(ramp, NOISY, method=method(0.5, constant, max_simulations=20_000))


@pytest.mark.parametrize("method", SEQUENTIAL)
def test_noise_free_data_stop_near_the_truth(method):
    fit = jsi.fit(ramp, 2 * TIMES, method=method())
    np.testing.assert_allclose(fit.posterior["slope"], 2, rtol=1e-3)
    assert fit.attrs["converged"] == 1


@pytest.mark.parametrize("method", METHODS)
def test_an_exact_match_of_counts_gives_the_conjugate_posterior(method):
    def counts(y):
        numpyro.sample(
            "y", dist.Binomial(30, numpyro.sample("p", dist.Beta(2, 2))), obs=y
        )

    fit = jsi.fit(counts, 24, method=method(0, lambda new, old: 1.0 * (new != old)))
    exact = stats.beta(26, 8)
    assert fit.posterior["p"].mean() == pytest.approx(exact.mean(), abs=0.01)
    assert fit.posterior["p"].var() == pytest.approx(exact.var(), rel=0.2)


def test_a_seed_fixes_the_result():
    fits = [
        jsi.fit(ramp, NOISY, known_noise, method=jsi.ABCNS(8), seed=seed).posterior
        for seed in (0, 0, 1)
    ]
    assert fits[0].equals(fits[1])
    assert not fits[0].equals(fits[2])


def test_a_free_noise_level_is_refused_with_the_reason():
    def free_noise(z):
        return dist.Normal(z, numpyro.sample("sigma", dist.HalfNormal(1.0)))

    with pytest.raises(ValueError, match=r"'sigma' sets only the noise.*from above"):
        jsi.fit(ramp, NOISY, free_noise, method=jsi.ABCSMC())


def test_a_factor_is_refused():
    def scored(y):
        ramp(y)
        numpyro.factor("extra", 1.0)

    with pytest.raises(ValueError, match="'extra' is a factor"):
        jsi.fit(scored, NOISY, method=jsi.ABCSMC())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"distance": lambda new, old: new - old}, "must return one number"),
        ({"distance": lambda new, old: jnp.nan}, "not finite for any"),
        ({"distance": jsi.Features(lambda y: jnp.log(-(y**2)))}, "features are not"),
        ({"max_simulations": 10}, "does not cover"),
    ],
)
def test_a_run_that_cannot_start_says_why(settings, message):
    with pytest.raises(ValueError, match=message):
        jsi.fit(ramp, NOISY, method=jsi.ABCSMC(**settings))


@pytest.mark.parametrize(
    "settings",
    [
        {"tolerance": -1},
        {"tolerance": np.nan},
        {"tolerance": []},
        {"tolerance": [1, 2]},
        {"tolerance": "small"},
        {"particles": 2.5},
        {"distance": "spectrum"},
        {"alpha0": 0.5},
        {"f0": 0},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises((ValueError, TypeError), match=next(iter(settings))):
        jsi.ABCNS(**settings)


def test_an_unknown_feature_lists_the_known_ones():
    with pytest.raises(ValueError, match="spectrum"):
        jsi.Features("cepstrum")


@pytest.mark.parametrize(
    "noise",
    [
        jsi.noise.Process(0.1, dist.HalfNormal(1.0)),
        jsi.noise.AR(dist.HalfNormal(1.0), pacf=0.5),
        jsi.noise.StudentT(dist.HalfNormal(1.0), 4.0),
    ],
)
def test_the_library_s_free_noise_levels_are_refused(noise):
    model = jsi.Oscillator(jsi.terms.Linear(dist.Uniform(1, 9)), noise=noise)
    with pytest.raises(ValueError, match="sets only the noise"):
        jsi.fit(model, jsi.Record(u=TIMES, y=NOISY, t=TIMES), method=jsi.ABCSMC())
