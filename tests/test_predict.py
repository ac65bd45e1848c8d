import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import jaxsysid as jsi

NOISE = 2e-3


def response(record, k, x0):
    return jsi.simulate(lambda t, x, u: (x[1], u - 0.3 * x[1] - k * x[0]), record, x0)[0]


def oscillator(record):
    k = numpyro.sample("k", dist.Uniform(5, 500))
    # A prior scaled by the data must not stop a free run.
    scale = np.std(record.y)
    sigma = numpyro.sample("sigma", dist.LogUniform(1e-3 * scale, scale))
    z = numpyro.deterministic(
        "z", response(record, k, (dist.Normal(0, 0.5), dist.Normal(0, 2)))
    )
    numpyro.sample("y", dist.Normal(z, sigma), obs=record.y)


def experiment(seed, x0, dt=0.02, length=200):
    rng = np.random.default_rng(seed)
    record = jsi.Record(u=rng.normal(0, 5, length), dt=dt)
    clean = np.asarray(response(record, 50.0, x0))
    return record.replace(y=clean + rng.normal(0, NOISE, length)), clean


TRAIN, TRAIN_CLEAN = experiment(0, (0.3, 0.0))
TEST, TEST_CLEAN = experiment(1, (-0.2, 1.0))


@pytest.fixture(scope="module")
def fit():
    return jsi.fit(oscillator, TRAIN)


def draws(tree, name="y"):
    values = tree.posterior_predictive[name].to_numpy()
    return values.reshape(-1, values.shape[-1])


def test_the_fitted_record_keeps_its_initial_state(fit):
    tree = jsi.predict(oscillator, fit, TRAIN)
    assert np.abs(draws(tree).mean(0) - TRAIN_CLEAN).max() < NOISE
    assert draws(tree).std(0).mean() == pytest.approx(NOISE, rel=0.15)
    np.testing.assert_array_equal(tree.observed_data["y"], TRAIN.y)


def test_another_record_never_inherits_the_initial_state(fit):
    start = draws(jsi.predict(oscillator, fit, TEST.replace(y=None)), "z")[:, 0]
    assert abs(start.mean()) < 0.05
    assert start.std() == pytest.approx(0.5, rel=0.1)


def test_given_outputs_set_the_state_as_linear_regression_does(fit):
    given = 30
    start = draws(jsi.predict(oscillator, fit, TEST, given=given), "z")[:, 0]
    k, sigma = (fit.posterior[name].mean().item() for name in ("k", "sigma"))
    forced = response(TEST, k, (0.0, 0.0))
    design = np.stack([response(TEST, k, tuple(x0)) - forced for x0 in np.eye(2)], 1)[
        :given
    ]
    covariance = sigma**2 * np.linalg.inv(design.T @ design)
    mean = covariance @ design.T @ (TEST.y - forced)[:given] / sigma**2
    sd = np.sqrt(covariance[0, 0])
    assert abs(start.mean() - mean[0]) < 0.15 * sd
    assert start.std() == pytest.approx(sd, rel=0.1)


def test_scrambling_the_later_outputs_changes_no_free_run(fit):
    scrambled = TEST.replace(y=np.append(TEST.y[:30], TEST.y[:29:-1] * 7))
    first, second = (jsi.predict(oscillator, fit, r, given=30) for r in (TEST, scrambled))
    np.testing.assert_array_equal(draws(first), draws(second))


def test_a_coarser_record_gets_a_finer_step(fit):
    record = jsi.Record(u=np.zeros(200), dt=0.4)
    tree = jsi.predict(oscillator, fit, record.replace(y=0.3 + record.u), given=1)
    assert tree.attrs["substeps"] > fit.attrs["substeps"]


def autoregression(record):
    a = numpyro.sample("a", dist.Uniform(-1, 1))
    numpyro.sample("next", dist.Normal(a * record.y[:-1], 1.0), obs=record.y[1:])


@pytest.mark.filterwarnings("ignore::jaxsysid.MisfitWarning")
def test_a_program_that_reads_outputs_has_one_step_but_no_free_run():
    record = jsi.Record(y=np.random.default_rng(0).normal(size=200).cumsum(), dt=1)
    fit = jsi.fit(autoregression, record)
    with pytest.raises(
        ValueError, match="'next' reads measured outputs after the first 5"
    ):
        jsi.predict(autoregression, fit, record, given=5)
    one_step = draws(jsi.predict(autoregression, fit, record, ahead=1), "next")
    expected = fit.posterior["a"].mean().item() * record.y[:-1]
    np.testing.assert_allclose(one_step.mean(0), expected, atol=0.12)


def test_a_model_without_records_is_predicted_too():
    def model(x, y=None):
        slope = numpyro.sample("slope", dist.Normal(0, 10))
        numpyro.sample("y", dist.Poisson(np.e ** (slope * x)), obs=y)

    x = np.linspace(0, 1, 50)
    fit = jsi.fit(model, x, np.random.default_rng(0).poisson(np.exp(3 * x)))
    predicted = draws(jsi.predict(model, fit, np.array([0.0, 1.0])))
    expected = [1, np.exp(fit.posterior["slope"]).mean()]
    np.testing.assert_allclose(predicted.mean(0), expected, rtol=0.08)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"given": -1}, "given"), ({"given": 999}, "200 samples"), ({"ahead": 2}, "ahead")],
)
def test_bad_arguments_are_named(fit, arguments, message):
    with pytest.raises(ValueError, match=message):
        jsi.predict(oscillator, fit, TEST, **arguments)


def test_the_wrong_model_is_named(fit):
    with pytest.raises(ValueError, match="no draws of 'a'"):
        jsi.predict(autoregression, fit, TEST, ahead=1)


def test_data_that_a_model_closes_over_are_hidden_too():
    y = np.random.default_rng(0).normal(size=200).cumsum()

    def model():
        numpyro.sample("y", jsi.noise.AR(1.0)(np.zeros(200)), obs=y)

    free_run = draws(jsi.predict(model, jsi.fit(model), given=5))
    assert free_run[:, 5].std() < 1.2 < 3 < free_run[:, -1].std()
