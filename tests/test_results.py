"""What a result says of itself, what arviz makes of it, and that it is never lost."""

import importlib.metadata
from dataclasses import fields

import arviz as az
import numpy as np
import numpyro.distributions as dist
import pytest
import xarray as xr
from numpyro import deterministic, handlers, sample
from scipy import signal, stats

import jaxsysid as jsi
from jaxsysid._driver import report

# arviz's own use of xarray.
pytestmark = pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")

RNG = np.random.default_rng(0)
U, NOISE = RNG.normal(size=(2, 300))
RECORD = jsi.Record(U, 2 * U + 0.1 * NOISE, dt=0.1)
WIDE = dist.Uniform(0, 5)


def spring(prior=WIDE, sigma=0.1, gain="k", output="y"):
    def model(record):
        sample(output, dist.Normal(sample(gain, prior) * record.u, sigma), obs=record.y)

    return model


@pytest.mark.parametrize("name", ["chain", "draw"])
@pytest.mark.parametrize("role", ["gain", "output"])
def test_arvizs_own_names_are_refused_before_the_run(name, role):
    with pytest.raises(ValueError, match=f"arviz keeps the name '{name}'"):
        jsi.fit(spring(**{role: name}), RECORD)


def test_names_that_would_be_stored_alike_are_refused():
    with pytest.raises(ValueError, match="would share a name"):
        jsi.fit(spring(gain="a/b", output="a.b"), RECORD)


def test_our_own_dimensions_give_way_to_sites(tmp_path):
    def model(record):
        k = sample("estimate", WIDE)
        deterministic("w", k * np.ones(2))
        deterministic("w_dim_0", 10 * k)
        sample("moment", dist.Normal(k * record.u, 0.1), obs=record.y)

    fit = jsi.fit(model, RECORD, method=jsi.Laplace())
    fit.to_netcdf(tmp_path / "fit.nc")
    assert fit.posterior["w_dim_0"].mean().item() == pytest.approx(20, abs=0.2)
    assert fit.point_estimates["estimate"][0].item() == pytest.approx(2, abs=0.02)
    assert jsi.residuals(fit).values["moment"].std() == pytest.approx(1, abs=0.1)


COLOURED = 0.1 * signal.lfilter([0.6], [1, -0.8], NOISE)


@pytest.mark.parametrize(
    ("model", "y", "cause"),
    [
        (spring(dist.Uniform(0, 1.995)), RECORD.y, r"bound \(k against 1.995\)"),
        (spring(dist.LogUniform(2.02, 9)), RECORD.y, r"bound \(k against 2.02\)"),
        (spring(dist.HalfNormal(5)), 0.1 * NOISE - 0.05 * U, r"bound \(k against 0\)"),
        (spring(), 2 * U + COLOURED, "residuals of y are coloured"),
        (spring(), RECORD.y + 0.05 * np.roll(U, 2), "residuals of y follow the input"),
        (spring(sigma=0.05), RECORD.y, "larger than the noise model allows"),
    ],
)
def test_a_misfit_warns_and_shows_in_every_report(model, y, cause):
    with pytest.warns(jsi.MisfitWarning, match=cause) as caught:
        choice = jsi.select({"spring": model}, RECORD.replace(y=y))
    fit = choice.fits["spring"]
    assert (caught[0].filename, fit.attrs["misfit"]) == (__file__, 1)
    assert choice.table["misfit"].item()
    page = jsi.dashboard(fit).html
    for text in (
        repr(choice),
        repr(jsi.identifiability(fit)),
        page[: page.index("<h2>")],
    ):
        assert "may miss the truth" in text


def with_two_gains(record):
    gain = sample("k", WIDE) + sample("absent", WIDE) * record.u**2
    noise = jsi.noise.StudentT(dist.LogUniform(1e-3, 1))
    sample("y", noise(gain * record.u), obs=record.y)


def with_counts(record):
    sample("y", dist.Poisson(sample("k", WIDE) * record.u**2), obs=record.y)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (with_two_gains, RECORD.y),
        (with_counts, RNG.poisson(0.3 * U**2)),
        (spring(), 2 * U),
        (spring(dist.Uniform(1.99, 2.01), sigma=9), RECORD.y),
    ],
)
def test_a_true_model_is_not_accused(model, y):
    fit = jsi.fit(model, RECORD.replace(y=y))
    assert (fit.attrs["misfit"], fit.attrs["misfit_cause"]) == (0, "")
    assert az.loo_pit(fit)["y"].shape == (300,)


def test_only_the_winner_of_a_selection_warns():
    models = {"free": spring(), "held": spring(dist.Uniform(0, 1))}
    assert jsi.select(models, RECORD).table["misfit"].to_dict() == {"free": 0, "held": 1}


@pytest.mark.parametrize("channels", [(), (2,)])
def test_loo_pit_is_the_exact_one_with_missing_samples(channels):
    y = np.random.default_rng(1).normal(1, 1, (40, *channels))
    y.flat[::7] = np.nan
    fit = jsi.fit(lambda: sample("y", dist.Normal(sample("mu", dist.Normal()), 1), obs=y))
    seen = y[~np.isnan(y)]
    others = stats.norm((seen.sum() - seen) / len(seen), np.sqrt(1 + 1 / len(seen)))
    np.testing.assert_allclose(az.loo_pit(fit)["y"], others.cdf(seen), atol=0.05)
    errors = np.array(list(jsi.residuals(fit).values.values())).T.reshape(y.shape)
    np.testing.assert_array_equal(np.isnan(errors), np.isnan(y))


def test_psense_tells_a_prior_that_matters():
    vague, firm = (jsi.fit(spring(dist.Normal(2.01, sd)), RECORD) for sd in (9, 0.005))
    expected = stats.norm(2.01, 9).logpdf(vague.posterior["k"])
    np.testing.assert_allclose(vague.log_prior["k"], expected)
    assert az.psense(vague)["k"] < 0.01 < 0.05 < az.psense(firm)["k"]


def test_nuts_has_the_energy_of_a_gaussian():
    fit = jsi.fit(spring(), RECORD, method=jsi.NUTS())
    assert fit.sample_stats["energy"].var().item() == pytest.approx(1, rel=0.3)
    assert (az.bfmi(fit)["energy"] > 0.6).all()


def test_a_copy_without_a_version_still_gives_its_result(monkeypatch):
    def missing(name):
        raise importlib.metadata.PackageNotFoundError(name)

    monkeypatch.setattr(importlib.metadata, "version", missing)
    assert jsi.fit(spring(), RECORD).attrs["inference_library_version"] == "unknown"


def test_a_failure_after_the_run_costs_only_its_own_part(monkeypatch):
    whole = jsi.fit(spring(), RECORD)
    monkeypatch.setattr(report, "summit", lambda *_: 1 / 0)
    with pytest.warns(RuntimeWarning, match="lacks its peak likelihood"):
        fit = jsi.fit(spring(), RECORD)
    xr.testing.assert_identical(fit.posterior.dataset, whole.posterior.dataset)
    assert fit.attrs["log_evidence"] == whole.attrs["log_evidence"]


METHODS = [
    *(jsi.TMCMC, jsi.Annealing, jsi.NestedSampling, jsi.RJMCMC, jsi.Laplace, jsi.NUTS),
    *(jsi.HMC, jsi.Metropolis, jsi.Conjugate, jsi.ABCRejection, jsi.ABCSMC, jsi.ABCNS),
]


@pytest.mark.parametrize("kind", METHODS)
def test_every_bad_setting_is_refused_when_the_method_is_made(kind):
    for field in fields(kind):
        nonsense = [object(), -1, np.nan, *[None] * (field.default is not None)]
        for value in nonsense:
            with pytest.raises((TypeError, ValueError), match=field.name):
                kind(**{field.name: value})


def test_a_fixed_site_may_stand_for_a_fitted_one_in_a_prediction():
    fit = jsi.fit(spring(), RECORD)
    new = jsi.predict(handlers.substitute(spring(), {"k": 3.0}), fit, RECORD)
    mean = new.posterior_predictive["y"].mean(("chain", "draw"))
    np.testing.assert_allclose(mean, 3 * U, atol=0.02)
