"""`fit` with each kind of record and solver, and the paper's case study."""

import diffrax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from scipy import signal, special, stats

import jaxsysid as jsi
from jaxsysid import noise, terms
from jaxsysid._dynamics.control import Resolution
from jaxsysid._target.program_target import ProgramTarget

TIMES = np.random.default_rng(0).uniform(0.05, 0.3, 30).cumsum()


def decay(rate):
    """Two channels, `x` and its integral, in closed form."""
    x = np.exp(-np.multiply.outer(rate, TIMES - TIMES[0]))
    return np.stack([x, (1 - x) / np.asarray(rate)[..., None]], -1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"solver": diffrax.Kvaerno3()},
        {"stepsize_controller": diffrax.PIDController(1e-7, 1e-9)},
    ],
    ids=["explicit", "implicit", "adaptive"],
)
def test_uneven_times_two_channels_and_gaps(options):
    y = decay(0.8) + np.random.default_rng(1).normal(0, 0.02, (30, 2))
    y[4:9, 0] = y[20] = np.nan

    def model(record):
        rate = numpyro.sample("rate", dist.Uniform(0.1, 3))
        x = jsi.simulate(
            lambda t, x, u: jnp.array([-rate * x[0], x[0]]),
            record,
            jnp.array([1.0, 0.0]),
            **options,
        )
        numpyro.sample("y", dist.Normal(x, 0.02).to_event(), obs=record.y)

    grid = np.linspace(0.1, 3, 5000)
    scores = np.nansum(stats.norm(decay(grid), 0.02).logpdf(y), (1, 2))
    fit = jsi.fit(model, jsi.Record(y=y, t=TIMES), method=jsi.TMCMC(particles=64))
    exact = special.logsumexp(scores) - np.log(len(grid))
    assert fit.attrs["log_evidence"] == pytest.approx(exact, abs=0.05)
    assert fit.attrs["observations"] == 53
    if not options:
        draws = jsi.predict(model, fit, jsi.Record(t=TIMES)).posterior_predictive["y"]
        expected = decay(special.softmax(scores) @ grid)
        np.testing.assert_allclose(draws.mean(("chain", "draw")), expected, atol=3e-3)


def test_a_stiff_truth_is_found_although_it_blows_up_at_one_step_a_sample():
    t = 0.1 * np.arange(100)
    y = np.imag(np.exp(1j * t) * 150 / (150 + 1j)) + np.random.default_rng(0).normal(
        0, 1e-4, 100
    )

    def model(record):
        rate = numpyro.sample("rate", dist.LogUniform(0.1, 1e3))
        x = jsi.simulate(lambda t, x, u: rate * (u - x), record, 0.0)
        numpyro.sample("y", dist.Normal(x[5:], 1e-4), obs=record.y[5:])

    rate = jsi.fit(model, jsi.Record(u=np.sin(t), y=y, t=t)).posterior["rate"]
    assert abs(rate.mean() - 150) < 3 * rate.std() < 2


def harvester(cm, friction, sigma):
    return jsi.Harvester(8.0, 1e-4, 0.02, 250.0, cm, friction, noise=noise.White(sigma))


@pytest.mark.parametrize(("level", "winner"), [(4.0, "friction"), (0.0, "viscous")])
def test_the_evidence_tells_whether_the_harvester_has_friction(level, winner):
    record = jsi.Record(u=np.random.default_rng(0).normal(0, 8, 400), dt=0.02)
    truth = handlers.seed(harvester(3e-4, terms.Coulomb(level, 30.0), 0.05), 0)
    record = record.replace(y=handlers.trace(truth).get_trace(record)["y"]["value"])
    cm, sigma = dist.Uniform(0, 2e-3), dist.LogUniform(1e-3, 3)
    friction = terms.Coulomb(dist.Uniform(0, 20), dist.Uniform(1, 100))
    models = {
        "viscous": harvester(cm, (), sigma),
        "friction": harvester(cm, friction, sigma),
    }
    probability = jsi.select(models, record).probabilities[winner]
    assert probability > (0.99 if level else 0.5)


def lag(record, rate, x0=0.0):
    return jsi.simulate(lambda t, x, u: rate * (u - x), record, x0)


@pytest.mark.parametrize(
    "second",
    [
        lambda record, x: lag(record.replace(u=x), 3.0),
        lambda record, x: lag(record, 3.0, x[-1]),
        lambda record, x: lag(record, 3.0 + x.var()),
    ],
    ids=["input", "state", "parameter"],
)
def test_a_simulation_that_reads_another_is_not_cut_short(second):
    def model(record):
        first = lag(record, numpyro.sample("rate", dist.Uniform(1, 2)))
        numpyro.sample("y", dist.Normal(second(record, first)), obs=record.y)

    wave = np.sin(np.arange(60.0))
    target = ProgramTarget(model, (jsi.Record(u=wave, y=wave, dt=0.1),))
    theta = np.zeros((1, 1))
    whole = target.evaluate(theta, Resolution(), [10, 60])[:, :2]
    np.testing.assert_allclose(target.evaluate(theta, Resolution(), [10]), whole)
    assert np.isfinite(whole).all()


def test_a_record_may_start_with_exact_zeros():
    u = np.append(np.zeros(60), np.random.default_rng(0).normal(size=140))
    record, rates = jsi.Record(u=u, dt=0.1, hold="zero"), np.linspace(1.9, 2.1, 401)
    held = [signal.lfilter([0, 1 - a], [1, -a], u) for a in np.exp(-0.1 * rates)]
    y = np.round(held[200], 2)

    def model(record):
        x = lag(record, numpyro.sample("rate", dist.Uniform(0, 10)))
        sigma = numpyro.sample("sigma", dist.Uniform(0, 1))
        numpyro.sample("y", dist.Normal(x, sigma), obs=record.y)

    sigmas = np.linspace(1e-3, 5e-3, 201)[:, None]
    squares = ((np.array(held) - y) ** 2).sum(1)
    scores = -squares / (2 * sigmas**2) - 200 * np.log(sigmas * np.sqrt(2 * np.pi))
    exact = special.logsumexp(scores) + np.log(5e-4 / 10 * 2e-5)
    fit = jsi.fit(model, record.replace(y=y))
    assert fit.attrs["log_evidence"] == pytest.approx(exact, abs=0.06)
