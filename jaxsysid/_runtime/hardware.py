"""The host, any accelerator beside it, and which of them code is being traced for.

Programs are traced for the host. Only work that an accelerator does faster goes there.
"""

import contextlib
import functools
from collections.abc import Iterable
from typing import Any

import jax

from .settings import lone_device

# Kernels have run on Hopper, and not on earlier chips.
_OLDEST_FOR_KERNELS = 9.0


@functools.cache
def host_devices() -> tuple[Any, ...]:
    try:
        return tuple(jax.devices("cpu"))
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out.
        return (lone_device(),)


def accelerators() -> tuple[Any, ...]:
    return () if jax.default_backend() == "cpu" else tuple(jax.devices())


def runs_kernels() -> bool:
    """Whether the accelerators can run a loop as one kernel."""
    version = getattr(jax.devices()[0], "compute_capability", "")
    return version[:1].isdigit() and float(version) >= _OLDEST_FOR_KERNELS


def chosen_platform() -> str | None:
    """That of a `jax.default_device` which is in force."""
    device = jax.default_device.value
    return getattr(device, "platform", device)


def on_accelerator() -> bool:
    return (chosen_platform() or jax.default_backend()) != "cpu"


def on_host() -> contextlib.AbstractContextManager[Any]:
    return on(host_devices()) if accelerators() else contextlib.nullcontext()


def on(devices: Iterable[Any]) -> contextlib.AbstractContextManager[Any]:
    return jax.default_device(first_local(devices))


def first_local(devices: Iterable[Any]) -> Any:
    return next(d for d in devices if d.process_index == d.client.process_index())
