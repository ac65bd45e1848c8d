"""The default method on dynamical systems, against independent answers."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from oscillators import OSCILLATORS, Oscillator, errors, linear
from problems import (
    CUBIC_QUINTIC,
    cubic_quintic,
    cubic_quintic_record,
    silverbox_duffing,
    silverbox_scores,
)
from scipy import signal, special

import jaxsysid as jsi


def assert_right(fit, expected):
    found = errors(fit, expected)
    assert abs(found["evidence"]) < min(0.15, 4 * fit.attrs["log_evidence_se"] + 0.05)
    assert found["mean"] < 0.2
    assert found["sd"] < 0.15


@pytest.mark.parametrize("seed", range(3))
def test_cubic_quintic(seed):
    fit = jsi.fit(cubic_quintic, cubic_quintic_record(), seed=seed)
    assert_right(fit, CUBIC_QUINTIC)
    assert fit.attrs["simulations"] <= 30_000


@pytest.mark.parametrize(
    "name",
    [
        "hundred cycles",
        "coarse samples",
        "blow-ups",
        "friction",
        "micro",
        "shifted",
        "centred",
    ],
)
@pytest.mark.slow
def test_oscillators(name):
    oscillator = OSCILLATORS[name]
    record = oscillator.record()
    fit = jsi.fit(oscillator.model, record)
    assert_right(fit, oscillator.reference(record, draws=4096))
    if name == "blow-ups":
        rng = np.random.default_rng(0)
        draws = {
            name: rng.uniform(prior.low, prior.high, 2000)
            for name, (_, prior) in oscillator.parameters.items()
        }
        ends = jax.vmap(lambda p: oscillator.response(p, record, 8)[-1])(draws)
        share = 1 - np.isfinite(ends).mean()
        assert fit.attrs["failed_share"] == pytest.approx(share, abs=0.05)
    if name == "coarse samples":
        assert fit.attrs["substeps"] > 1


@pytest.mark.filterwarnings("ignore::jaxsysid.MisfitWarning")
def test_a_wrong_model_still_gets_its_best_mode():
    """A linear model of a Duffing record has a peak for every count of cycles."""
    record = OSCILLATORS["duffing"].record().replace(hold="zero")

    def fixed_damping(record):
        k = numpyro.sample("k", dist.Uniform(5, 500))
        sigma = numpyro.sample("sigma", dist.LogUniform(1e-5, 10))
        z, _ = jsi.simulate(
            lambda t, x, u: linear({"c": 0.05, "k": k}, x, u), record, (0.0, 0.0)
        )
        numpyro.sample("y", dist.Normal(z, sigma), obs=record.y)

    grid, half = np.linspace(5, 500, 4000), len(record) / 2
    squares = []
    for k in grid:
        top, bottom, _ = signal.cont2discrete(([1], [1, 0.05, k]), record.dt)
        squares.append(((signal.lfilter(top[0], bottom, record.u) - record.y) ** 2).sum())
    # The noise level is integrated out in closed form.
    marginal = (
        special.gammaln(half)
        - half * np.log(np.pi * np.array(squares))
        - np.log(2 * np.log(1e6))
    )
    expected = special.logsumexp(marginal) - np.log(len(grid))
    assert jsi.fit(fixed_damping, record).attrs["log_evidence"] == pytest.approx(
        expected, abs=0.1
    )


def test_the_lead_in_of_a_periodic_record_is_chosen():
    lines = 2j * np.pi * np.fft.rfftfreq(128, 0.02)
    spectrum = np.exp(2j * np.pi * np.random.default_rng(0).random(65)) * (
        abs(lines) < 15
    )
    y = np.fft.irfft(spectrum / (lines**2 + 0.2 * lines + 50))
    y += np.random.default_rng(1).normal(0, 0.01 * y.std(), 128)
    record = jsi.Record(u=np.fft.irfft(spectrum), y=y, dt=0.02, periodic=True)
    priors = {"c": (0.2, dist.Uniform(0.05, 2)), "k": (50, dist.Uniform(5, 200))}
    fit = jsi.fit(Oscillator(linear, priors).model, record)
    for name, (truth, _) in priors.items():
        assert abs(fit.posterior[name].mean() - truth) < 3 * fit.posterior[name].std()
    assert fit.posterior["sigma"].mean() < 0.012 * y.std()


@pytest.mark.filterwarnings("ignore::jaxsysid.MisfitWarning")
@pytest.mark.slow
def test_silverbox(published):
    scores = silverbox_scores(published)
    assert scores["k"] == pytest.approx(0.990, rel=0.01)
    assert scores["arrow_mV"] <= 0.42


def test_a_symmetric_pair_of_modes_is_carried_along_the_record():
    record = jsi.Record(u=np.random.default_rng(0).normal(size=2000), dt=0.1)

    def lag(rate):
        return jsi.simulate(lambda t, x, u: u - rate * x, record, 0.0)

    y = lag(4.0) + np.random.default_rng(1).normal(0, 0.01, 2000)

    def model():
        root = numpyro.sample("root", dist.Normal(0.5, 1))
        numpyro.sample("y", dist.Normal(lag(root**2), 0.01), obs=y)

    # The prior's densities at -2 and 2 are as 1 to e^2.
    negative = (jsi.fit(model).posterior["root"] < 0).mean().item()
    assert negative == pytest.approx(1 / (1 + np.e**2), abs=0.025)


@pytest.mark.filterwarnings("ignore::jaxsysid.MisfitWarning")
def test_populations_keep_up_as_the_noise_level_falls(published):
    """Wide priors on clean data make a funnel, down which particles are slow to move."""
    path = published / "silverbox" / "SNLS80mV.mat"
    record = jsi.read(path, inputs="V1", outputs="V2", dt=2**14 / 1e7)[49278:49478]
    fit = jsi.fit(silverbox_duffing, record, method=jsi.TMCMC(anneal="data"))
    # Populations that lag do so unevenly, and their evidences drift 50 nats apart.
    evidences = fit.stages["log_evidence"]
    assert np.ptp(evidences.to_numpy(), axis=1).max() < 25
    # The benchmark's residual is about a third of a millivolt.
    assert fit.posterior["sigma"].mean() < 5e-4
