"""The code that is shaped for an accelerator, run on whatever device there is."""

import jax
import numpy as np
import pytest
import worker
from densities import KNOWN
from oscillators import errors

import jaxsysid as jsi
from jaxsysid._dynamics.control import Resolution
from jaxsysid._methods.smc import kernels
from jaxsysid._runtime import hardware
from jaxsysid._target.program_target import ProgramTarget


@pytest.fixture
def shape_for(monkeypatch):
    return lambda on: monkeypatch.setattr(hardware, "on_accelerator", lambda: on)


def test_likelihoods_are_the_same_in_either_shape(shape_for):
    found = []
    for accelerator in (False, True):
        shape_for(accelerator)
        target = ProgramTarget(worker.model, (worker.RECORD,))
        theta = target.draw_prior(np.random.default_rng(0), 600)
        found.append(target.evaluate(theta, Resolution(16), [3, 3, 20]))
    assert np.isfinite(found[0]).all()
    np.testing.assert_allclose(*found, rtol=1e-9)


def test_a_populations_solver_has_no_loop_whose_length_depends_on_data(shape_for):
    shape_for(True)
    target = ProgramTarget(worker.model, (worker.RECORD,))
    target.evaluate(np.zeros((512, 2)), Resolution(2))
    (kernel,) = target._kernels.values()
    program = str(kernel.shared[0].graph.jaxpr)
    assert "scan" in program
    assert "while" not in program


def test_moves_report_to_the_host_once(shape_for, monkeypatch):
    shape_for(True)
    target, rng = ProgramTarget(worker.model, (worker.RECORD,)), np.random.default_rng(0)
    theta = target.program.unconstrain(
        {"rate": rng.normal(1, 0.01, 1024), "sigma": rng.uniform(0.008, 0.012, 1024)},
        1024,
        rng,
    ).reshape(4, 256, 2)
    cloud, events = kernels.Particles(theta, target.evaluate(theta, Resolution())), []

    def evaluate(theta):
        values = target.evaluate(theta, Resolution())
        events.append(isinstance(theta, jax.Array) and isinstance(values, jax.Array))
        return values

    fetch = jax.device_get
    monkeypatch.setattr(jax, "device_get", lambda x: events.append("wait") or fetch(x))
    kernels.move(rng, cloud, evaluate, lambda v: v.sum(-1), kernels.Tuning(20, needed=7))
    assert events == [True] * 8 + ["wait"]


@pytest.mark.parametrize(
    ("problem", "method"),
    [("banana", jsi.TMCMC()), ("linear 2", jsi.NestedSampling(pilot=False))],
    ids=["banana", "linear 2"],
)
def test_moves_on_the_device_find_known_answers(shape_for, problem, method):
    shape_for(True)
    fit = jsi.fit(KNOWN[problem].model, method=method)
    found = errors(fit, KNOWN[problem].answer())
    assert fit.attrs["converged"]
    assert max(found["mean"], found["sd"]) < 0.15
    assert abs(found["evidence"]) < 4 * fit.attrs["log_evidence_se"]


def test_a_fit_is_the_same_in_either_shape(shape_for):
    evidences = []
    for accelerator in (False, True):
        shape_for(accelerator)
        evidences.append(jsi.fit(worker.model, worker.RECORD).attrs["log_evidence"])
    assert evidences[1] == pytest.approx(evidences[0], abs=0.06)
