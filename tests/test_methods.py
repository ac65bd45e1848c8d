"""Every likelihood method on every known problem."""

import warnings
from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from densities import (
    KNOWN,
    autoregression,
    eight_schools,
    in_a_box,
    lynx_hare,
    posteriordb,
    spike_on_slab,
)
from oscillators import OSCILLATORS, errors
from problems import CUBIC_QUINTIC, cubic_quintic, cubic_quintic_record
from scipy import stats

import jaxsysid as jsi

GLOBAL = [jsi.Auto(), jsi.TMCMC(), jsi.Annealing(), jsi.NestedSampling(), jsi.RJMCMC()]
LOCAL = [jsi.Metropolis(), jsi.HMC(), jsi.NUTS()]
METHODS = [*GLOBAL, *LOCAL, jsi.Laplace()]
# Laplace's method is exact on these, and an approximation on the others.
GAUSSIAN = ("linear 2", "linear 10", "cauchy")


def label(value):
    return value if isinstance(value, str) else type(value).__name__


def assert_close(fit, answer, mean=0.15, sd=0.15):
    assert fit.attrs["converged"]
    found = errors(fit, answer)
    assert found["mean"] < mean
    assert found["sd"] < sd
    if "log_evidence" in fit.attrs and np.isfinite(answer["log_evidence"]):
        assert fit.attrs["log_evidence_se"] <= 0.15
        assert abs(found["evidence"]) < 4 * fit.attrs["log_evidence_se"]


@pytest.mark.parametrize("problem", KNOWN)
@pytest.mark.parametrize("method", METHODS, ids=label)
def test_known_answers(method, problem):
    known, laplace = KNOWN[problem], isinstance(method, jsi.Laplace)
    if (problem == "two modes" and method not in GLOBAL) or (
        laplace and problem == "banana"
    ):
        with pytest.warns(jsi.ConvergenceWarning, match="use Auto"):
            assert not jsi.fit(known.model, method=method).attrs["converged"]
    elif laplace and problem not in GAUSSIAN:
        fit = jsi.fit(known.model, method=method)
        assert (
            abs(errors(fit, known.answer())["evidence"])
            < 2 * fit.attrs["log_evidence_se"]
        )
    else:
        assert_close(jsi.fit(known.model, method=method), known.answer())


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("eight_schools-eight_schools_noncentered", eight_schools),
        ("hudson_lynx_hare-lotka_volterra", lynx_hare),
        ("arK-arK", autoregression),
    ],
    ids=["eight schools", "lynx-hare", "arK"],
)
@pytest.mark.parametrize("method", METHODS, ids=label)
def test_posteriordb(published, method, name, model):
    entry = posteriordb(published)["posteriors"][name]
    if isinstance(method, jsi.Laplace):
        # All have skewed scale parameters, which a Gaussian at the mode cannot follow.
        with pytest.warns(jsi.ConvergenceWarning, match="not close to a Gaussian"):
            jsi.fit(model, entry["data"], method=method)
        return
    means = jsi.fit(model, entry["data"], method=method).posterior.mean(("chain", "draw"))
    for parameter, reference in entry["parameters"].items():
        site, _, index = parameter.rstrip("]").partition("[")
        found = means[site][int(index) - 1] if index else means[site]
        assert abs(found - reference["mean"]) < 0.15 * reference["sd"], parameter


@pytest.mark.parametrize("method", METHODS[1:], ids=label)
def test_cubic_quintic(method):
    assert_close(
        jsi.fit(cubic_quintic, cubic_quintic_record(), method=method),
        CUBIC_QUINTIC,
        mean=0.3,
    )


@pytest.mark.parametrize(
    "kernel",
    [
        partial(numpyro.infer.NUTS, dense_mass=True),
        numpyro.infer.BarkerMH,
        numpyro.infer.AIES,
    ],
    ids=["NUTS", "BarkerMH", "AIES"],
)
def test_numpyro_kernels(kernel):
    assert_close(
        jsi.fit(KNOWN["linear 2"].model, method=kernel), KNOWN["linear 2"].answer()
    )


@pytest.mark.parametrize("method", [jsi.Metropolis, jsi.NUTS, jsi.Laplace])
@pytest.mark.slow
def test_init_replaces_the_pilot_and_the_step_is_still_chosen(method, monkeypatch):
    monkeypatch.delattr("jaxsysid._methods.pilot.start")
    oscillator = OSCILLATORS["coarse samples"]
    record = oscillator.record()[:150]
    init = {"c": 0.45, "k": 50.5, "k3": 900.0, "sigma": 1e-3}
    fit = jsi.fit(oscillator.model, record, method=method(init=init))
    assert_close(fit, oscillator.reference(record, 4096), mean=0.3)


@pytest.mark.slow
def test_a_chain_that_starts_where_the_system_is_unstable_recovers():
    oscillator = OSCILLATORS["blow-ups"]
    record = oscillator.record()
    init = {"c": 0.05, "k": 50.0, "k3": [1e3, 1e3, -9e3, 1e3], "sigma": 0.01}
    fit = jsi.fit(oscillator.model, record, method=jsi.HMC(init=init))
    assert_close(fit, oscillator.reference(record, 4096))


@pytest.mark.parametrize(
    ("init", "message"),
    [
        ({"v": 0}, "latent sites are"),
        ({"x": np.zeros(3)}, "shape"),
        ({"x": 9}, "zero at init"),
    ],
)
def test_a_bad_init_is_explained(init, message):
    with (
        pytest.raises(ValueError, match=message),
        warnings.catch_warnings(action="ignore"),
    ):
        jsi.fit(in_a_box(jnp.sum), method=jsi.NUTS(init=init))


@pytest.mark.parametrize("anneal", ["data", "likelihood"])
def test_annealing_follows_a_given_schedule(anneal):
    known, schedule = KNOWN["linear 2"], np.geomspace(1e-3, 1, 15)
    fit = jsi.fit(known.model, method=jsi.Annealing(anneal=anneal, schedule=schedule))
    np.testing.assert_allclose(fit.stages["terms"], 60 * schedule)
    assert_close(fit, known.answer())


def test_laplace_gives_the_map_and_the_maximum_likelihood():
    def model():
        rate = numpyro.sample("rate", dist.Gamma(20, 10))
        numpyro.sample("y", dist.Poisson(rate), obs=np.array([5, 7, 3, 5]))

    points = jsi.fit(model, method=jsi.Laplace()).point_estimates["rate"]
    assert points.sel(estimate="map").item() == pytest.approx(39 / 14, rel=1e-4)
    assert points.sel(estimate="mle").item() == pytest.approx(5, rel=1e-4)


@pytest.mark.parametrize("pilot", [True, False])
@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (
            in_a_box(lambda x: jnp.where(x @ x < 1, np.log(10), 0.0)),
            np.log(1 + np.pi / 4),
        ),
        (in_a_box(lambda x: 0 * x[0] + 2), 2),
        (in_a_box(lambda x: jnp.where(x[0] > 2.4, 0, -np.inf)), np.log(0.1)),
        spike_on_slab(5),
    ],
    ids=["disc", "constant", "mostly zero", "spike on a slab"],
)
@pytest.mark.filterwarnings("ignore::jaxsysid.MisfitWarning")
def test_nested_sampling_on_plateaus_and_spikes(model, expected, pilot):
    attrs = jsi.fit(model, method=jsi.NestedSampling(pilot=pilot)).attrs
    assert abs(attrs["log_evidence"] - expected) <= 4 * attrs["log_evidence_se"] + 1e-12
    assert attrs["log_evidence_se"] < 0.25


def test_nested_sampling_reports_the_information():
    fit = jsi.fit(in_a_box(lambda x: -(x @ x) / 0.02), method=jsi.NestedSampling())
    expected = np.log(36) - 2 * stats.norm(0, 0.1).entropy()
    assert fit.attrs["information"] == pytest.approx(expected, abs=0.15)


def test_methods_agree_on_models_that_are_hard_to_tell_apart():
    """A line and a sine are not nested, and have different dimensions."""
    x = np.linspace(-1, 1, 25)
    y = 0.2 + np.sin(1.5 * x) + np.random.default_rng(0).normal(0, 0.3, 25)
    designs = {
        "line": np.vander(x, 2),
        "waves": np.stack([np.sin(2 * x), np.cos(x), np.sin(x)], 1),
    }

    def model(design):
        w = numpyro.sample("w", dist.Normal().expand([design.shape[1]]))
        numpyro.sample("y", dist.Normal(design @ w, 0.3), obs=y)

    evidence = [
        stats.multivariate_normal(cov=d @ d.T + 0.09 * np.eye(25)).pdf(y)
        for d in designs.values()
    ]
    exact = evidence[0] / sum(evidence)
    assert 0.2 < exact < 0.8
    models = {name: partial(model, design) for name, design in designs.items()}
    for method in (jsi.Auto(), jsi.TMCMC(), jsi.NestedSampling(), jsi.RJMCMC()):
        choice = jsi.select(models, method=method)
        assert abs(choice.probabilities["line"] - exact) < min(
            0.025, 4 * choice.probability_se["line"]
        )
    fit = choice.fits["waves"]
    assert 0.5 < fit.attrs["jump_rate"] <= 1
    design = designs["waves"]
    mean = np.linalg.solve(design.T @ design + 0.09 * np.eye(3), design.T @ y)
    np.testing.assert_allclose(
        fit.posterior["w"].mean(("chain", "draw")), mean, atol=0.06
    )


def test_a_method_without_evidence_cannot_select():
    with pytest.raises(ValueError, match="NUTS gives no evidence"):
        jsi.select({"a": KNOWN["cauchy"].model}, method=jsi.NUTS())
