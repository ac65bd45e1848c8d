import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from scipy import linalg, signal, stats

import jaxsysid as jsi
from jaxsysid import noise, terms

RESPONSE, MEASURED = np.random.default_rng(0).normal(size=(2, 30))
PACF = np.array([0.8, -0.4])
COEFFICIENTS = np.array([0.8 * 1.4, -0.4])
SIGMA = dist.LogUniform(1e-4, 1)


def ar_covariance(length):
    impulse = signal.lfilter([0.5], [1, *-COEFFICIENTS], np.eye(1, 400)[0])
    return linalg.toeplitz(np.correlate(impulse, impulse, "full")[399 : 399 + length])


def ar_density(errors):
    return stats.multivariate_normal(cov=ar_covariance(len(errors))).logpdf(errors)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (noise.White(0.5), stats.norm(RESPONSE + 3, 0.5)),
        (noise.StudentT(0.5, 4.0), stats.t(4, RESPONSE + 3, 0.5)),
        (noise.AR(0.5, pacf=0.0, dof=4.0), stats.t(4, RESPONSE + 3, 0.5)),
        (
            noise.AmplitudeDependent(0.5, 0.2),
            stats.norm(RESPONSE + 3, np.hypot(0.5, 0.2 * RESPONSE)),
        ),
    ],
)
def test_independent_noise_matches_scipy(model, expected):
    terms = model(RESPONSE, 3.0).log_prob(MEASURED)
    np.testing.assert_allclose(terms, expected.logpdf(MEASURED), rtol=1e-6)


def test_every_prefix_of_ar_terms_is_the_stationary_density():
    series = noise.AR(0.5, 2, PACF)(RESPONSE)
    expected = [ar_density((MEASURED - RESPONSE)[:n]) for n in range(1, 31)]
    np.testing.assert_allclose(series.log_prob(MEASURED).cumsum(), expected)
    np.testing.assert_allclose(jax.jit(series.log_prob)(MEASURED).cumsum(), expected)


def test_ar_noise_restarts_after_a_gap_in_one_channel():
    response, measured = (np.column_stack([x, x]) for x in (RESPONSE, MEASURED))
    measured[10, 1] = np.nan
    errors = MEASURED - RESPONSE

    def density(response):
        return noise.AR(0.5, 2, PACF)(response).log_prob(measured).sum(0)

    expected = ar_density(errors), ar_density(errors[:10]) + ar_density(errors[11:])
    np.testing.assert_allclose(density(response), expected)
    assert np.isfinite(jax.jacrev(density)(response)).all()


def test_ar_draws_are_stationary_from_the_first_sample():
    draws = noise.AR(0.5, 2, PACF)(RESPONSE[:5]).sample(jax.random.key(0), (20_000,))
    np.testing.assert_allclose(np.cov(draws.T), ar_covariance(5), atol=0.04)


@pytest.mark.slow
def test_the_evidence_picks_the_noise_in_a_program_written_by_hand():
    def program(scatter):
        def model(record):
            slope = numpyro.sample("slope", dist.Normal(0, 3))
            numpyro.sample("y", scatter(slope * record.u), obs=record.y)

        return model

    candidates = {
        "white": noise.White(SIGMA),
        "heavy": noise.StudentT(SIGMA),
        "growing": noise.AmplitudeDependent(SIGMA),
        "coloured": noise.AR(SIGMA),
    }
    rng = np.random.default_rng(1)
    u, white = rng.normal(size=(2, 400))
    errors = {
        "heavy": rng.standard_t(2.5, 400),
        "growing": white * np.hypot(0.2, 2 * u),
        "coloured": signal.lfilter([1], [1, -0.7], white),
    }
    models = {name: program(scatter) for name, scatter in candidates.items()}
    for truth, error in errors.items():
        record = jsi.Record(u=u, y=2 * u + 0.05 * error, dt=1)
        assert jsi.select(models, record).probabilities[truth] > 0.99


def disturbed_covariance(length, dt, k=50.0, c=2.0, m=2.0, q=0.3):
    """Of the displacement and velocity of a linear oscillator, by Van Loan's method."""
    a = np.array([[0, 1], [-k / m, -c / m]])
    block = linalg.expm(dt * np.block([[-a, np.diag([0, (q / m) ** 2])], [0 * a, a.T]]))
    flow = block[2:, 2:].T
    added = flow @ block[:2, 2:]
    powers = [np.linalg.matrix_power(flow, n) for n in range(length)]
    effect = np.block(
        [[powers[i - j] * (0 < j <= i) for j in range(length)] for i in range(length)]
    )
    return effect @ np.kron(np.eye(length), added) @ effect.T, np.array(powers)


def test_the_filter_is_exact_for_a_linear_system_with_two_sensors_and_gaps():
    covariance, powers = disturbed_covariance(25, 0.02)
    covariance += np.diag(np.tile([1e-3, 1e-2], 25) ** 2)
    mean = (powers @ [0.1, 0]).ravel()
    y = np.random.default_rng(0).multivariate_normal(mean, covariance)
    y[[9, 20, 21]] = np.nan
    seen = ~np.isnan(y)
    model = jsi.Structure(
        [2.0],
        {(0, "ground"): terms.Linear(50) + terms.Viscous(2)},
        [("displacement", 0), ("velocity", 0)],
        "none",
        x0=[(0.1, 0)],
        noise=noise.Process(np.array([1e-3, 1e-2]), 0.3),
    )
    record = jsi.Record(y=y.reshape(-1, 2), dt=0.02)
    series = handlers.trace(model).get_trace(record)["y"]["fn"]
    exact = stats.multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)])
    assert series.log_prob(record.y).sum() == pytest.approx(
        exact.logpdf(y[seen]), abs=0.01
    )
    draws = series.sample(jax.random.key(0), (4000,)).reshape(4000, -1)
    np.testing.assert_allclose(draws.std(0), np.sqrt(covariance.diagonal()), rtol=0.06)


@pytest.mark.slow
def test_process_noise_is_recovered_from_a_nonlinear_system():
    rng, dt, fine = np.random.default_rng(0), 0.05, 50
    u, z, v, y = rng.normal(0, 5, 400), 0.0, 0.0, []
    for force in u:
        y.append(z + rng.normal(0, 2e-3))
        for kick in rng.normal(0, 0.2 * np.sqrt(dt / fine), fine):
            z += v * dt / fine / 2
            v += (force - 2 * v - 30 * z - 400 * z**3) * dt / fine + kick
            z += v * dt / fine / 2

    def model(record):
        k3 = numpyro.sample("k3", dist.Uniform(0, 2000))

        def field(t, x, u):
            return x[1], u - 2 * x[1] - 30 * x[0] - k3 * x[0] ** 3

        measurement = noise.Process(SIGMA, SIGMA)(
            field, record, (0.0, 0.0), lambda t, x, u, dx: x[0], drives=(0.0, 1.0)
        )
        numpyro.sample("y", measurement, obs=record.y)

    record = jsi.Record(u=u, y=y, dt=dt, hold="zero")
    fit = jsi.fit(model, record[:200])
    for name, truth in {"k3": 400, "q": 0.2, "sigma": 2e-3}.items():
        draws = fit.posterior[name]
        assert abs(draws.mean() - truth) < 4 * draws.std() < truth
    widths = {}
    for ahead in (None, 1):
        draws = jsi.predict(model, fit, record, ahead=ahead).posterior_predictive["y"]
        low, high = draws.quantile([0.025, 0.975], ["chain", "draw"]).to_numpy()
        assert np.mean((low < y) & (y < high)) > 0.88
        widths[ahead] = np.mean(high - low)
    assert widths[1] < widths[None] / 2


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: noise.White(0), "sigma of White must be positive"),
        (lambda: noise.AR(1, order=0), "order of AR"),
        (lambda: noise.AR(1, 3, PACF), "pacf has 2 entries"),
        (lambda: noise.AR(1, pacf=1.0), "between -1 and 1"),
        (lambda: jsi.Oscillator([], delay=0.1, noise=noise.Process(1, 1)), "delay"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_student_noise_draws_follow_its_density():
    draws = noise.StudentT(2.0, 3.0)(np.full(20000, 5.0)).sample(jax.random.key(0))
    assert stats.kstest(draws, stats.t(3, 5, 2).cdf).pvalue > 0.001
