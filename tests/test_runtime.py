"""Sharing a process and a machine with the user's other work."""

import gc
import os
import subprocess
import sys
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsysid._runtime import compilation, disk_cache


@pytest.fixture
def cache(tmp_path, monkeypatch):
    if jax.config.values["jax_compilation_cache_dir"]:
        pytest.skip("JAX's own cache is in use")
    monkeypatch.setattr(disk_cache, "folder", lambda: tmp_path)
    return tmp_path


def run_afresh(power, caplog):
    """Whether a kernel that is new to this process had to be compiled."""
    caplog.clear()
    with jax.log_compiles():
        found = compilation.jit(lambda unused, x: x**power)(1.0, np.arange(3.0))
    np.testing.assert_array_equal(found, np.arange(3.0) ** power)
    return "Finished XLA compilation" in caplog.text


def test_a_truncated_entry_is_healed(cache, caplog):
    assert [run_afresh(3, caplog) for _ in range(2)] == [True, False]
    (entry,) = cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert [run_afresh(3, caplog) for _ in range(2)] == [True, False]


def test_the_cache_is_bounded_and_drops_what_was_used_longest_ago(
    cache, caplog, monkeypatch
):
    run_afresh(2, caplog)
    (entry,) = cache.iterdir()
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 2.5 * entry.stat().st_size)
    compiled = [run_afresh(power, caplog) for power in (3, 2, 4, 2, 3)]
    assert compiled == [True, False, True, False, True]
    assert len(list(cache.iterdir())) == 2


def test_the_users_code_and_settings_are_left_alone(cache):
    jax.jit(lambda x: jnp.sin(x) * 1.2345)(1.0)
    assert not list(cache.iterdir())
    assert jax.config.values["jax_persistent_cache_min_compile_time_secs"] == 1


def test_old_kernels_leave_the_memory(monkeypatch):
    def double(x):
        return 2 * x

    def executables():
        compilation._compiled.cache_clear()
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    monkeypatch.setattr(disk_cache, "_in_use", lambda: False)
    before = executables()
    compilation.jit(double)(1.0)
    assert executables() <= before
    alive = weakref.ref(double)
    del double
    gc.collect()
    assert alive() is None
    assert compilation._compiled.cache_info().maxsize == compilation.KERNELS_IN_MEMORY


@pytest.mark.parametrize(
    ("setup", "devices"),
    [
        ("import numpyro; numpyro.set_host_device_count(5)", 5),
        ("jax.config.update('jax_num_cpu_devices', 3)", 3),
        # A quota of one core, as a container sees it.
        ("import joblib; joblib.cpu_count = lambda: 1", 1),
    ],
)
def test_the_devices_are_those_asked_for_or_allowed(setup, devices):
    shown = "print(jax.device_count('cpu'), os.environ.get('PJRT_NPROC'))"
    script = f"import os, jaxsysid, jax; {setup}; {shown}"
    chosen = ("JAX_NUM_CPU_DEVICES", "XLA_FLAGS", "PJRT_NPROC")
    env = {name: value for name, value in os.environ.items() if name not in chosen}
    out = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert out.split() == [str(devices), "None"]
