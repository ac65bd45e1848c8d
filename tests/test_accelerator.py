"""Where work runs, and that the place does not change the answer.

Without a GPU its kernels run in JAX's interpreter, and the rest is skipped.
"""

import contextlib

import jax
import numpy as np
import numpyro
import pytest
import worker
from jax.experimental.pallas import mosaic_gpu
from numpyro.distributions import Normal
from problems import CUBIC_QUINTIC, cubic_quintic, cubic_quintic_record

import jaxsysid as jsi
from jaxsysid._dynamics.control import Resolution
from jaxsysid._runtime import hardware
from jaxsysid._runtime.gpu import elementary
from jaxsysid._runtime.workload import workload
from jaxsysid._target import devices
from jaxsysid._target.program_target import ProgramTarget

needs_gpu = pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")


@contextlib.contextmanager
def on_gpu(monkeypatch):
    if jax.default_backend() == "gpu":
        with jax.default_device("gpu"):
            yield
        return
    monkeypatch.setattr(hardware, "on_accelerator", lambda: True)
    monkeypatch.setattr(hardware, "runs_kernels", lambda: True)
    monkeypatch.setattr(hardware, "host_devices", lambda: tuple(jax.devices()[:1]))
    with mosaic_gpu.force_gpu_interpret_mode():
        yield


@pytest.fixture
def platforms(monkeypatch):
    """Those that kernels are launched on."""
    seen, kernel = [], devices._kernel

    def noted(job, mesh):
        seen.append(mesh.devices.flat[0].platform)
        return kernel(job, mesh)

    monkeypatch.setattr(devices, "_kernel", noted)
    return seen


def test_values_and_derivatives_are_the_same_on_a_gpu(monkeypatch):
    record, found = worker.RECORD[:12], []
    for place in (jax.default_device("cpu"), on_gpu(monkeypatch)):
        target = ProgramTarget(worker.model, (record,))
        theta = target.draw_prior(np.random.default_rng(0), 9)
        assert not target.hierarchical
        target._kernels.clear()
        with place:
            values = target.evaluate(theta, Resolution(16), [3, 3, 10])
            found.append([values, *target.linearise(theta, Resolution(16), 10)])
    for expected, computed in zip(*found, strict=True):
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(computed, expected, rtol=1e-8, atol=1e-9)


def test_a_users_own_simulation_is_the_same_when_shaped_for_a_gpu(monkeypatch):
    def decay():
        return jsi.simulate(lambda t, x, u: u - x, worker.RECORD, 0.0)

    monkeypatch.setattr(hardware, "on_accelerator", lambda: True)
    np.testing.assert_allclose(decay(), 1 - np.exp(-worker.RECORD.t), atol=1e-10)


def test_a_workload_counts_every_turn_of_a_loop():
    def loop(x, matrix):
        return jax.lax.scan(lambda x, _: (matrix @ (x * x), None), x, length=50)[0]

    found = workload(jax.make_jaxpr(loop)(np.ones(7), np.eye(7)))
    assert found == (50 * (7 + 7 * 7), 50 * 2, 0)


def test_an_accelerator_that_would_go_step_by_step_gets_no_work(monkeypatch):
    cpu = jax.devices("cpu")[0]
    monkeypatch.setattr(hardware, "accelerators", lambda: (cpu,))
    target = ProgramTarget(cubic_quintic, (cubic_quintic_record(),))
    target.evaluate(np.zeros((1, 6)), Resolution())
    (rows,) = target._kernels.values()
    crowd, setting = np.zeros((2**16, 6)), np.ones(12, int)
    assert not rows._accelerated(crowd, setting, 1000)


@needs_gpu
def test_only_crowds_go_to_the_gpu(platforms):
    target = ProgramTarget(cubic_quintic, (cubic_quintic_record(),))
    theta = target.draw_prior(np.random.default_rng(0), 2**16)
    target.evaluate(theta[:8], Resolution())
    target.linearise(theta[:1], Resolution(), target.length)
    assert set(platforms) == {"cpu"}
    platforms.clear()
    target.evaluate(theta, Resolution(4))
    assert set(platforms) == {"gpu"}


@needs_gpu
def test_the_host_does_what_the_gpu_cannot(platforms, monkeypatch):
    def swing(shared, setting, row):
        return jax.lax.scan(lambda x, _: (jax.lax.cbrt(x), None), row[0], length=999)[0]

    # Mosaic GPU has no cube root, which shows only when the kernel is compiled.
    monkeypatch.setitem(elementary.COMPOSED, "cbrt", jax.lax.cbrt)
    found = devices.Rows(swing, None, 1)(np.full((2**16, 1), 8.0), steps=1000)
    np.testing.assert_allclose(found, 1)
    assert (platforms[0], platforms[-1]) == ("gpu", "cpu")


@needs_gpu
@pytest.mark.parametrize("method", [jsi.Auto(), jsi.TMCMC()], ids=["Auto", "TMCMC"])
def test_a_fit_that_is_held_to_the_gpu_is_right(method):
    with jax.default_device("gpu"):
        fit = jsi.fit(cubic_quintic, cubic_quintic_record(), method=method)
    assert fit.attrs["log_evidence"] == pytest.approx(
        CUBIC_QUINTIC["log_evidence"], abs=0.1
    )


@needs_gpu
@pytest.mark.parametrize("method", [jsi.Auto(), jsi.Laplace()], ids=["Auto", "Laplace"])
def test_data_that_the_user_keeps_on_the_gpu(method):
    def model(y):
        numpyro.sample("y", Normal(numpyro.sample("mean", Normal()), 1), obs=y)

    fit = jsi.fit(model, jax.device_put(np.ones(99), jax.devices()[0]), method=method)
    assert fit.posterior["mean"].mean() == pytest.approx(0.99, abs=0.015)
