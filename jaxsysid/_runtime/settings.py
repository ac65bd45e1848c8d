"""Process-wide JAX settings, made once, as soon as JAX is imported."""

import contextlib
import functools
import os
from collections.abc import Iterator
from types import ModuleType
from typing import Any

_DEVICE_COUNT = "--xla_force_host_platform_device_count"
# Before JAX 0.12, XLA compiles only the smallest loops whole, and a solve is seven times
# slower. This cannot be asked for one function alone.
_WHOLE_LOOPS = (
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000"
)


def configure_jax(jax: ModuleType) -> None:
    """Turn on 64-bit floats, and make each usable core a device."""
    from jax.extend.backend import register_backend_factory

    jax.config.update("jax_enable_x64", True)
    # JAX refuses once it has computed anything; runs then use the devices that it has.
    with contextlib.suppress(RuntimeError):
        register_backend_factory("cpu", _cpu_client, fail_quietly=False)


def _cpu_client() -> Any:
    """Runs at the first computation, so that it sees any count chosen after the import.

    JAX's own `jax_num_cpu_devices` outranks the flag that is set here.
    """
    from jax import __version_info__
    from jax._src.xla_bridge import make_cpu_client
    from joblib import cpu_count

    # Unlike XLA's count, joblib's knows of a container's quota.
    cores, flags = cpu_count(), os.environ.get("XLA_FLAGS", "")
    if _DEVICE_COUNT not in flags:
        flags = f"{_DEVICE_COUNT}={cores} {flags}"
    if __version_info__ < (0, 12):
        flags = f"{_WHOLE_LOOPS} {flags}"
    threads = os.environ.get("PJRT_NPROC") or os.environ.get("NPROC") or str(cores)
    with _environment(XLA_FLAGS=flags, PJRT_NPROC=threads):
        return make_cpu_client()


@functools.cache
def lone_device() -> Any:
    """A CPU device apart from JAX's own, whose compiler knows of only one thread.

    Given more threads, XLA does not fuse a loop whose body has independent parts, and
    schedules each part of each turn. For one trajectory that is twenty times slower.
    """
    from jaxlib.xla_client import make_cpu_client

    with _environment(PJRT_NPROC="1"):
        return make_cpu_client(num_devices=1).devices()[0]


@contextlib.contextmanager
def _environment(**values: str) -> Iterator[None]:
    """Only for a moment, as child processes may have other cores."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
