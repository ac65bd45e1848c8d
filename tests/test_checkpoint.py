import errno
import math
import os
import shutil
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import worker
import xarray as xr
from densities import KNOWN

import jaxsysid as jsi
from jaxsysid._driver import progress
from jaxsysid._driver.checkpoint import Checkpoint, claimed
from jaxsysid._driver.layout import FORMAT_VERSION
from jaxsysid._driver.stored import read_records
from jaxsysid._methods.base import Value

STORED = Path(__file__).parent / "data"


def noise_free():
    x = numpyro.sample("x", dist.Uniform(0, 5))
    numpyro.sample("y", dist.Delta(x * np.arange(5.0)), obs=2 * np.arange(5.0))


def interrupt_at(monkeypatch, rows):
    """Press Ctrl-C after the given number of further history rows."""
    left = [rows]

    def show(self, info):
        left[0] -= 1
        if left[0] < 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(progress.Progress, "show", show)


LIKELIHOOD = [
    jsi.Auto(),
    jsi.TMCMC(),
    jsi.Annealing(),
    jsi.NestedSampling(),
    jsi.RJMCMC(),
    jsi.Metropolis(),
    jsi.Laplace(),
]
ABC = [
    jsi.ABCRejection(tolerance=5),
    jsi.ABCSMC(tolerance=0.01),
    jsi.ABCNS(tolerance=0.01),
]


@pytest.mark.parametrize("method", LIKELIHOOD + ABC, ids=lambda m: type(m).__name__)
def test_a_run_that_is_interrupted_again_and_again_ends_the_same(
    method, tmp_path, monkeypatch
):
    model = noise_free if method in ABC else KNOWN["linear 2"].model
    unbroken, resumed, attempts = jsi.fit(model, method=method), None, 0
    while resumed is None:
        attempts += 1
        interrupt_at(monkeypatch, attempts - 1)
        try:
            resumed = jsi.fit(model, method=method, checkpoint=tmp_path / "run")
        except KeyboardInterrupt:
            assert (tmp_path / "run").exists()
    assert attempts > 1
    xr.testing.assert_identical(resumed, unbroken)


@pytest.mark.parametrize("kind", [jsi.Auto, jsi.TMCMC, jsi.NestedSampling])
def test_a_run_that_spent_its_budget_resumes_with_more(kind, tmp_path):
    model, path = KNOWN["linear 2"].model, tmp_path / "run"
    with pytest.warns(jsi.ConvergenceWarning, match="max_simulations"):
        jsi.fit(model, method=kind(max_simulations=2000), checkpoint=path)
    assert path.exists()
    resumed = jsi.fit(model, method=kind(), checkpoint=path)
    xr.testing.assert_identical(resumed, jsi.fit(model, method=kind()))


def test_an_edited_distance_is_noticed(tmp_path):
    def fit(distance):
        method = jsi.ABCSMC(tolerance=1.0, distance=distance, particles=100)
        return jsi.fit(noise_free, method=method, checkpoint=tmp_path / "run")

    first = fit(lambda a, b: abs(a - b).max())
    xr.testing.assert_identical(fit(lambda a, b: abs(a - b).max()), first)
    with pytest.raises(ValueError, match="different settings"):
        fit(lambda a, b: abs(a - b).sum())


def test_stored_classes_have_distinct_tags():
    def descendants(kind):
        return [kind] + [x for child in kind.__subclasses__() for x in descendants(child)]

    assert set(descendants(Value)[1:]) == set(Value.by_tag.values())


def test_select_keeps_a_checkpoint_for_each_model(tmp_path, monkeypatch):
    models = {"../a": KNOWN["cauchy"].model, "../A": KNOWN["cauchy"].model}
    first = jsi.select(models, checkpoint=tmp_path / "runs")
    assert len(list((tmp_path / "runs").iterdir())) == 2
    monkeypatch.setattr(jsi.Auto, "step", lambda *_: pytest.fail("It sampled again."))
    again = jsi.select(models, checkpoint=tmp_path / "runs")
    assert again.probabilities.equals(first.probabilities)


def stiffer(record):
    rate = numpyro.sample("rate", dist.LogUniform(0.01, 100))
    sigma = numpyro.sample("sigma", dist.LogUniform(1e-4, 1))
    x = jsi.simulate(lambda t, x, u: rate * (u - 1.001 * x), record, 0.0)
    numpyro.sample("y", dist.Normal(x, sigma), obs=record.y)


@pytest.fixture
def stored(tmp_path):
    path = tmp_path / "run.npz"
    jsi.fit(worker.model, worker.RECORD, checkpoint=path)
    return path


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model": stiffer}, "different model"),
        ({"record": worker.RECORD.replace(y=worker.RECORD.y + 1e-9)}, "different data"),
        ({"record": worker.RECORD.replace(hold="zero")}, "different data"),
        ({"seed": 1}, "different settings.*seed=0"),
        ({"method": jsi.Auto(draws=60)}, "different settings.*draws=500"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_untouched(stored, changes, cause):
    before, options = stored.read_bytes(), dict(changes)
    arguments = options.pop("model", worker.model), options.pop("record", worker.RECORD)
    with pytest.raises(ValueError, match=cause):
        jsi.fit(*arguments, checkpoint=stored, **options)
    assert stored.read_bytes() == before


def one_wrong_byte(data, offset):
    place = data.rfind(b"PK\x01\x02") + offset
    return data[:place] + b"c" + data[place + 1 :]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:999],
        lambda data: b"notes",
        lambda data: b"",
        lambda data: data.replace(b"snapshot", b"snapshut"),
        *(partial(one_wrong_byte, offset=offset) for offset in (6, 8, 10)),
    ],
)
def test_a_file_that_is_no_checkpoint_is_refused_and_untouched(stored, damage):
    stored.write_bytes(content := damage(stored.read_bytes()))
    with pytest.raises(ValueError, match="not a jaxsysid checkpoint"):
        jsi.fit(worker.model, worker.RECORD, checkpoint=stored)
    assert stored.read_bytes() == content


def test_a_checkpoint_in_use_is_refused(stored):
    with claimed(stored), pytest.raises(OSError, match="in use by another run"):
        jsi.fit(worker.model, worker.RECORD, checkpoint=stored)
    assert jsi.fit(worker.model, worker.RECORD, checkpoint=stored).attrs["converged"]


def test_a_run_that_has_ended_outlives_a_full_disk(stored, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def fill_the_disk(self, snapshot, original=Checkpoint.save_last):
        monkeypatch.setattr(os, "fsync", full)
        original(self, snapshot)

    monkeypatch.setattr(Checkpoint, "save_last", fill_the_disk)
    with pytest.warns(RuntimeWarning, match="No space left"):
        fit = jsi.fit(worker.model, worker.RECORD, checkpoint=stored.with_name("new"))
    assert fit.attrs["converged"]


def test_a_full_disk_gives_an_error_and_spoils_nothing(tmp_path, monkeypatch):
    model, path = KNOWN["linear 2"].model, tmp_path / "run"
    with monkeypatch.context() as patch:
        interrupt_at(patch, 3)
        with pytest.raises(KeyboardInterrupt):
            jsi.fit(model, checkpoint=path)
    before = path.read_bytes()

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match="No space left"):
            jsi.fit(model, checkpoint=path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]
    xr.testing.assert_identical(jsi.fit(model, checkpoint=path), jsi.fit(model))


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stored_samples_of_each_format_open(version, tmp_path):
    old = xr.load_datatree(STORED / f"result-{version}.nc")
    (tmp_path / "run").write_bytes((STORED / f"checkpoint-{version}.npz").read_bytes())
    method = jsi.TMCMC(particles=64, draws=25)
    resumed = jsi.fit(
        worker.model, worker.RECORD, method=method, checkpoint=tmp_path / "run"
    )
    (record,) = read_records(old)
    for part in "tuy":
        np.testing.assert_array_equal(getattr(record, part), getattr(worker.RECORD, part))
    table = jsi.compare({"stored": old, "resumed": resumed})
    np.testing.assert_allclose(table["probability"], 0.5, atol=0.02)
    draws = jsi.predict(worker.model, old, worker.RECORD).posterior_predictive["y"]
    np.testing.assert_allclose(draws.mean(("chain", "draw")), worker.RECORD.y, atol=0.04)


@pytest.mark.parametrize(
    "method",
    [
        None,
        jsi.Annealing(),
        jsi.NUTS(),
        jsi.NestedSampling(live_points=64),
        jsi.RJMCMC(),
        jsi.Laplace(),
    ],
    ids=lambda method: method.name if method else "default",
)
def test_an_unfinished_run_of_format_1_resumes_under_the_same_call(method, tmp_path):
    name, options = (method.name, {"method": method}) if method else ("default", {})
    path = Path(shutil.copy(STORED / "unfinished-1" / f"{name}.npz", tmp_path))
    fit = jsi.fit(worker.model, worker.RECORD, checkpoint=path, **options)
    rate, t = np.linspace(0.9, 1.1, 2001), worker.RECORD.t
    squares = ((1 - np.exp(-np.outer(rate, t)) - worker.RECORD.y) ** 2).sum(1)
    # The noise level is integrated out in closed form.
    density = (np.pi * squares) ** -20 * math.gamma(20) / 2 / rate / np.log(1e4) ** 2
    mean = np.average(rate, weights=density)
    sd = np.sqrt(np.cov(rate, aweights=density))
    assert fit.attrs["converged"]
    assert abs(fit.posterior["rate"].mean() - mean) < 0.15 * sd
    if "log_evidence" in fit.attrs:
        error = fit.attrs["log_evidence"] - np.log(np.trapezoid(density, rate))
        assert abs(error) < 4 * fit.attrs["log_evidence_se"]


def test_an_unfinished_abc_run_of_format_1_resumes(tmp_path):
    path = shutil.copy(STORED / "unfinished-1" / "ABCSMC.npz", tmp_path)
    fit = jsi.fit(noise_free, method=jsi.ABCSMC(tolerance=0.01), checkpoint=path)
    # The error is 100 mean((x t - 2 t)^2) / var(2 t) = 75 (x - 2)^2.
    assert fit.posterior["x"].std() == pytest.approx(np.sqrt(0.01 / 75 / 3), rel=0.1)
    assert fit.posterior["x"].mean() == pytest.approx(2, abs=1e-3)


def launch(folder, *arguments, die_at=-1):
    command = [sys.executable, worker.__file__, str(folder), *map(str, arguments)]
    settings = {"DIE_AT": str(die_at), "JAX_NUM_CPU_DEVICES": "1", "JAX_PLATFORMS": "cpu"}
    return subprocess.Popen(command, env=os.environ | settings)


def finish(*processes):
    try:
        return [process.wait(150) for process in processes]
    finally:
        for process in processes:
            process.kill()


def assert_unbroken_answer(path):
    found, expected = xr.load_datatree(path), jsi.fit(worker.model, worker.RECORD)
    xr.testing.assert_allclose(
        found.posterior.to_dataset(), expected.posterior.to_dataset(), rtol=1e-8
    )
    assert found.attrs["simulations"] == expected.attrs["simulations"]
    return found


def test_a_killed_run_resumes(tmp_path):
    assert finish(launch(tmp_path, die_at=5)) == [-9]
    jsi.fit(worker.model, worker.RECORD, checkpoint=tmp_path / "run.npz").to_netcdf(
        tmp_path / "fit.nc"
    )
    assert_unbroken_answer(tmp_path / "fit.nc")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.mark.slow
def test_two_processes_end_with_a_killed_worker_and_then_resume(tmp_path):
    port = free_port()
    codes = finish(launch(tmp_path, port, 0), launch(tmp_path, port, 1, die_at=5))
    assert 0 not in codes
    assert [path.name for path in tmp_path.iterdir()] == ["run.npz"]
    port = free_port()
    assert finish(launch(tmp_path, port, 0), launch(tmp_path, port, 1)) == [0, 0]
    for process in range(2):
        assert assert_unbroken_answer(tmp_path / f"fit{process}.nc").attrs["devices"] == 2
