"""The shortcuts that long records take give what the plain way gives."""

import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpyro.distributions import LogUniform, Normal
from scipy import stats

import jaxsysid as jsi
from jaxsysid import noise
from jaxsysid._dynamics.control import Resolution
from jaxsysid._runtime import hardware
from jaxsysid._target import program_target, segments
from jaxsysid._target.program_target import ProgramTarget
from jaxsysid._target.summary import summarise

rng = np.random.default_rng(0)
GAPPY = np.where(rng.random((6000, 2)) < 0.1, np.nan, rng.normal(size=(6000, 2)))
RECORD = jsi.Record(u=rng.normal(size=6000), y=GAPPY, dt=0.1)


def lag(record, field=lambda rate, t, x, u: rate * (u - x), scatter=noise.White):
    rate = numpyro.sample("rate", LogUniform(0.1, 3))
    x = jsi.simulate(lambda *at: field(rate, *at), record, 0.0)
    numpyro.sample(
        "y", scatter(LogUniform(0.1, 3))(jnp.stack([x, x**2], 1)), obs=record.y
    )


@pytest.mark.parametrize("scatter", [noise.White, noise.AR])
def test_a_short_or_narrow_kernel_agrees_with_the_whole_one(scatter, monkeypatch):
    found = []
    for cutting, narrowing in [(10**9, 10**9), (5000, 0)]:
        monkeypatch.setattr(program_target, "_WORTH_CUTTING", cutting)
        monkeypatch.setattr(program_target, "_WORTH_NARROWING", narrowing)
        target = ProgramTarget(lambda: lag(RECORD, scatter=scatter), ())
        theta = target.draw_prior(np.random.default_rng(0), 3)
        values = target.evaluate(theta, Resolution(), [7, 500])
        found.append([values, *target.linearise(theta, Resolution(), 500)])
    for whole, short in zip(*found, strict=True):
        assert np.isfinite(whole).all()
        np.testing.assert_allclose(short, whole, rtol=1e-9, atol=1e-12)


def test_blocks_add_up_neighbouring_terms_and_skip_gaps():
    def model():
        numpyro.sample("y", Normal(numpyro.sample("mean", Normal()), 1), obs=GAPPY)

    summary = summarise(ProgramTarget(model, ()), np.array([[0.3]]), Resolution())
    terms = stats.norm.logpdf(GAPPY[np.isfinite(GAPPY)], 0.3)
    assert summary.block == 3
    expected = np.add.reduceat(terms, np.arange(0, len(terms), 3))
    np.testing.assert_allclose(summary.terms["y"], [expected])


@pytest.mark.parametrize("count", [2, 40])
def test_sums_in_the_shape_for_a_gpu(count, monkeypatch):
    monkeypatch.setattr(hardware, "on_accelerator", lambda: True)
    sums = segments.sums_between(jnp.arange(200.0), 3 * jnp.arange(count + 1))
    np.testing.assert_allclose(sums, 3 + 9 * np.arange(count))


def test_only_a_field_that_reads_the_time_is_searched_for_pulses():
    assert not ProgramTarget(lag, (RECORD,)).timed
    assert ProgramTarget(lag, (RECORD, lambda rate, t, x, u: jnp.sin(t) - rate * x)).timed
