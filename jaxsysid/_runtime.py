"""Process-wide JAX settings, made once at import."""

import contextlib
import os

import jax
import platformdirs


def configure_jax() -> None:
    """Turn on 64-bit floats, one CPU device per core and the compilation cache.

    A device count or a cache folder that the user has chosen is left alone.
    """
    jax.config.update("jax_enable_x64", True)
    if not _device_count_is_chosen():
        # JAX refuses once it has computed anything; runs then use the one device.
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", _usable_cores())
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("jaxsysid") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        # A fit compiles many kernels that each take less than JAX's default second.
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def _device_count_is_chosen() -> bool:
    flags = os.environ.get("XLA_FLAGS", "")
    chosen = jax.config.values["jax_num_cpu_devices"] >= 0
    return chosen or "xla_force_host_platform_device_count" in flags


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
