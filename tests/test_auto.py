"""The default method where samplers lose mass, and what it costs."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import worker
from densities import KNOWN, linear_gaussian
from hard import HARD
from oscillators import DUFFING, FINE, OSCILLATORS, Oscillator, duffing, errors
from scipy import stats

import jaxsysid as jsi
from jaxsysid._dynamics.control import Resolution
from jaxsysid._target.program_target import ProgramTarget


@pytest.mark.parametrize("name", HARD)
def test_no_mass_is_lost(name):
    case = HARD[name]()
    for method in (jsi.Auto(), jsi.TMCMC()):
        fit = jsi.fit(case.model, method=method)
        assert case.solved_by(fit), case.errors(fit)
        assert case.modes in (None, fit.attrs["modes"])


def test_chains_share_no_draw():
    draws = jsi.fit(KNOWN["linear 2"].model).posterior["w"].to_numpy()[..., 0]
    assert len(np.unique(draws)) == sum(len(np.unique(chain)) for chain in draws)


def test_thirty_parameters_take_a_few_thousand_evaluations():
    known = linear_gaussian(30)
    fit = jsi.fit(known.model)
    assert max(map(abs, errors(fit, known.answer()).values())) < 0.15
    assert fit.attrs["simulations"] < 30_000


def test_a_sensor_that_starts_late_costs_no_more():
    both = Oscillator(duffing, DUFFING, measured=lambda t, x, u, dx: jnp.stack(x))
    record = both.record()
    y = np.where(np.arange(1000)[:, None] < [0, 600], np.nan, record.y)

    def model(record):
        p = {name: numpyro.sample(name, prior) for name, (_, prior) in DUFFING.items()}
        scatter = dist.Normal(both.response(p, record, None), 0.02 * np.nanstd(y))
        numpyro.sample("y", scatter, obs=record.y)

    assert jsi.fit(model, record.replace(y=y)).attrs["simulations"] < 6000


def test_a_stop_that_is_first_hit_late_is_found():
    def field(p, x, u):
        z, v = x
        return v, u - 0.3 * v - p["k"] * z - p["ks"] * jnp.maximum(z - p["gap"], 0)

    truth = {"k": 50.0, "ks": 200.0, "gap": 0.1}
    priors = dist.Uniform(5, 500), dist.LogUniform(10, 1e4), dist.Uniform(0, 1)
    pairs = zip(truth.values(), priors, strict=True)
    oscillator = Oscillator(field, dict(zip(truth, pairs, strict=True)))
    u = np.random.default_rng(0).normal(size=1500) * np.repeat([1, 1, 15], 500)
    record = jsi.Record(u=u, dt=0.01)
    y = np.asarray(oscillator.response(truth, record, FINE))
    assert y[:1000].max() < truth["gap"] < y.max()
    y = y + np.random.default_rng(1).normal(0, 1e-3, 1500)
    posterior = jsi.fit(oscillator.model, record.replace(y=y)).posterior
    for name, value in truth.items():
        assert abs(posterior[name].mean() - value) < 4 * posterior[name].std() < value / 5


def test_a_peak_at_the_edge_of_the_solvers_stability_is_no_mode():
    for seed in range(8):
        fit = jsi.fit(worker.model, worker.RECORD, seed=seed)
        assert fit.attrs["modes"] == 1
        assert fit.posterior["rate"].max() < 1.1


def test_a_program_without_derivatives_is_climbed_by_differences():
    x = np.linspace(0, 1, 30)
    y = np.random.default_rng(0).normal(2 * x, 0.1)

    def model():
        slope = numpyro.sample("slope", dist.Normal(0, 3))
        line = jax.pure_callback(
            lambda a: np.asarray(a)[..., None] * x, x, slope, vmap_method="expand_dims"
        )
        numpyro.sample("y", dist.Normal(line, 0.1), obs=y)

    exact = stats.multivariate_normal(cov=9 * np.outer(x, x) + 0.01 * np.eye(30)).logpdf(
        y
    )
    assert jsi.fit(model).attrs["log_evidence"] == pytest.approx(exact, abs=0.06)


def test_the_linearisation_of_a_linear_model_is_its_posterior():
    known = KNOWN["linear 10"]
    target = ProgramTarget(known.model, ())
    found = target.linearise(np.ones((1, 10)), Resolution(), target.length)
    precision = found.curvatures[0].sum(0)
    # The prior's curvature comes from the scatter of its draws.
    precision += np.eye(10) - found.curvatures[0, 0]
    top = 1 + np.linalg.solve(precision, found.gradients[0, :2].sum(0))
    np.testing.assert_allclose(top, known.mean["w"])
    np.testing.assert_allclose(np.linalg.inv(precision).diagonal() ** 0.5, known.sd["w"])


@pytest.mark.slow
def test_a_chaotic_record_is_not_passed_off_as_fitted():
    chaotic = Oscillator(
        duffing,
        OSCILLATORS["two wells"].parameters | {"c": (0.3, dist.Uniform(0.01, 5))},
        3000,
        0.05,
        force=3.0,
        x0=(0.17, 0.0),
    )
    with pytest.warns((jsi.ConvergenceWarning, jsi.MisfitWarning)):
        jsi.fit(chaotic.model, chaotic.record(), method=jsi.Auto(max_simulations=10_000))
