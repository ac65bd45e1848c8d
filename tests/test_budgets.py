"""Limits on a run, what it shows on the way, and the verdict on a hopeless model."""

import itertools
import re

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from densities import KNOWN
from hard import HARD

import jaxsysid as jsi

KINDS = [jsi.Auto, jsi.TMCMC, jsi.Annealing, jsi.NestedSampling, jsi.Metropolis, jsi.NUTS]


@pytest.mark.parametrize("budget", [300, 3000, 30_000])
@pytest.mark.parametrize("kind", KINDS)
def test_budgets_hold_to_five_percent(kind, budget):
    with pytest.warns(jsi.ConvergenceWarning, match="max_simulations"):
        fit = jsi.fit(HARD["funnel"]().model, method=kind(max_simulations=budget))
    assert fit.attrs["simulations"] <= 1.05 * budget
    assert np.isnan(fit.attrs.get("log_evidence", np.nan))


def test_a_run_that_stops_early_returns_its_peaks():
    model = KNOWN["two modes"].model
    with pytest.warns(jsi.ConvergenceWarning, match="max_simulations"):
        fit = jsi.fit(model, method=jsi.Auto(max_simulations=4000))
    np.testing.assert_allclose(fit.point_estimates["x"], [2, -2], atol=0.01)


def test_the_time_allowed_ends_a_run_that_can_then_resume(monkeypatch, tmp_path):
    model, ticks = KNOWN["banana"].model, itertools.count()
    with monkeypatch.context() as patch:
        patch.setattr("jaxsysid._target.budget.now", lambda: next(ticks))
        with pytest.warns(jsi.ConvergenceWarning, match="max_seconds"):
            jsi.fit(model, method=jsi.Auto(max_seconds=30), checkpoint=tmp_path / "run")
    assert 27 <= next(ticks) <= 40
    assert jsi.fit(model, checkpoint=tmp_path / "run").identical(jsi.fit(model))


def test_a_log_gets_plain_lines_with_the_time_left(capsys):
    jsi.fit(KNOWN["linear 2"].model, progress=True)
    log = capsys.readouterr().err
    assert "\r" not in log
    pattern = r"model: 100%, \d\d:\d\d gone, 00:00 left, [\d,]+ simulations"
    assert re.fullmatch(pattern, log.splitlines()[-1])


def test_a_hopeless_model_that_will_not_converge_is_ruled_out():
    t = np.linspace(0, 1, 200)
    y = np.random.default_rng(0).normal(3 * t, 0.1)

    def line():
        numpyro.sample(
            "y", dist.Normal(numpyro.sample("a", dist.Normal(0, 5)) * t, 0.1), obs=y
        )

    def rugged():
        x = numpyro.sample("x", dist.Normal().expand([3]))
        level = 1.5 + 0.1 * jnp.sin(12 * x).prod()
        numpyro.sample("y", dist.Normal(level * (1 + t / 9), 0.1), obs=y)

    choice = jsi.select({"rugged": rugged, "line": line})
    assert choice.best == "line"
    assert choice.probabilities.to_dict() == {"rugged": 0, "line": 1}
    assert choice.table["ruled_out"].to_dict() == {"line": False, "rugged": True}
    assert not choice.fits["rugged"].attrs["converged"]
    assert jsi.compare(choice.fits)["probability"].tolist() == [1, 0]


def test_a_model_that_was_stopped_before_a_fair_search_is_not_ruled_out():
    def shifted(offset):
        x = numpyro.sample("x", dist.Normal())
        numpyro.sample("y", dist.Normal(x + offset, 0.1), obs=np.zeros(50))

    with pytest.warns(jsi.ConvergenceWarning):
        stopped = jsi.fit(shifted, 30.0, method=jsi.Auto(max_simulations=50))
    table = jsi.compare({"near": jsi.fit(shifted, 0.0), "far": stopped})
    assert not table["ruled_out"].any()
    assert table["probability"].isna().all()
