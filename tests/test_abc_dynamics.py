"""ABC on oscillators: false modes, blow-ups, the solver's step and chaos."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import xarray as xr
from abc_problems import (
    CUBIC,
    EXAMPLE_1,
    EXAMPLE_3,
    EXAMPLE_4,
    QUINTIC,
    oscillator,
    record_of,
)
from scipy import signal

import jaxsysid as jsi

SEQUENTIAL = [jsi.ABCSMC, jsi.ABCNS]


def assert_covers(fit, truth):
    for name, value in truth.items():
        low, high = np.quantile(fit.posterior[name], [0.025, 0.975])
        assert low < value < high, name


@pytest.mark.parametrize("method", SEQUENTIAL)
def test_example_1_finds_the_quintic_term_under_wide_priors(method):
    record = record_of(QUINTIC, seed=7, noise=0.01)
    choice = jsi.select(EXAMPLE_1, record, method=method(0.03))
    assert choice.probabilities["cubic-quintic"] == 1
    assert_covers(choice.fits["cubic-quintic"], QUINTIC)


@pytest.mark.parametrize("method", SEQUENTIAL)
def test_example_3_is_frugal(method):
    fit = jsi.fit(EXAMPLE_3, record_of(CUBIC), method=method(0.035))
    assert fit.attrs["simulations"] < 29_500 / 3
    assert fit.attrs["ess"] > 900
    assert (np.diff(fit.stages["tolerance"]) < 0).all()
    assert_covers(fit, {name: CUBIC[name] for name in fit.posterior})


@pytest.mark.parametrize("method", SEQUENTIAL)
def test_example_4_eliminates_the_linear_model(method, tmp_path):
    record = record_of(CUBIC)
    choice = jsi.select(EXAMPLE_4, record, method=method(0.035))
    linear = choice.fits["linear"]
    assert choice.probabilities.to_dict() == {"linear": 0, "cubic": 1}
    assert (linear.attrs["eliminated"], linear.attrs["converged"]) == (1, 1)
    assert linear.attrs["tolerance"] > 1
    assert choice.table.index[0] == choice.best == "cubic"
    linear.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    assert xr.load_datatree(tmp_path / "fit.nc").stages.equals(linear.stages)


@pytest.mark.parametrize("method", SEQUENTIAL)
def test_blow_ups_are_rejected(method):
    model = oscillator(c=(0.002, 0.2), k=(20, 80), k3=(-1e4, 1e4))
    assert_covers(jsi.fit(model, record_of(CUBIC), method=method(0.035)), {"k3": 1e3})


@pytest.mark.parametrize("method", SEQUENTIAL)
def test_the_step_follows_the_tolerance(method):
    # Four samples a cycle, from the exact discretisation, with 0.1 % noise.
    rng, c, k, dt = np.random.default_rng(0), 0.3, 240.0, 0.1
    u = rng.standard_normal(300)
    z = signal.lsim(([1], [1, c, k]), u, dt * np.arange(len(u)), interp=False)[1]
    y = z + 1e-3 * z.std() * rng.standard_normal(len(u))
    record = jsi.Record(u=u, y=y, dt=dt, hold="zero")
    fit = jsi.fit(oscillator(c=(0.01, 1), k=(5, 500)), record, method=method())
    assert fit.attrs["substeps"] > 2
    for name, truth in {"c": c, "k": k}.items():
        draws = fit.posterior[name]
        assert abs(draws.mean() - truth) < 3 * draws.std() < 1e-3 * truth


def lorenz(record, rho=None):
    rho = rho or numpyro.sample("rho", dist.Uniform(10, 60))

    def field(t, state, u):
        x, y, z = state
        return 10 * (y - x), x * (rho - z) - y, x * y - 8 / 3 * z

    z = jsi.simulate(field, record, x0=(1.0, 1.0, 20.0))[2]
    if record.y is not None:
        numpyro.sample("y", dist.Delta(z), obs=record.y)
    return z


def test_features_identify_a_chaotic_system():
    t = 0.03 * np.arange(2000)
    record = jsi.Record(y=np.asarray(lorenz(jsi.Record(t=t), 28.0)), t=t)
    method = jsi.ABCSMC(distance=jsi.Features(), particles=100)
    fit = jsi.fit(lorenz, record, method=method)
    assert_covers(fit, {"rho": 28})
    assert fit.posterior["rho"].std() < 1
    assert fit.attrs["substeps"] <= 16
