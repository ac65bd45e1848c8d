"""Process-wide JAX settings, made once, as soon as JAX is imported."""

import contextlib
import os
from types import ModuleType

import platformdirs


def configure_jax(jax: ModuleType) -> None:
    """Turn on 64-bit floats, one CPU device per core and the compilation cache.

    A device count or a cache folder that the user has chosen is left alone.
    """
    config = jax.config
    config.update("jax_enable_x64", True)
    flagged = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if config.values["jax_num_cpu_devices"] < 0 and not flagged:
        # JAX refuses once it has computed anything; runs then use the one device.
        with contextlib.suppress(RuntimeError):
            config.update("jax_num_cpu_devices", _usable_cores())
    if config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("jaxsysid") / "compiled"
        config.update("jax_compilation_cache_dir", str(folder))
        # A fit compiles many kernels that each take less than JAX's default second.
        config.update("jax_persistent_cache_min_compile_time_secs", 0.0)


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
