"""`jit` for the package's own functions, in bounded memory and with a cache on disk.

`jax.jit` keeps the code of every shape that it has seen, which is 13 MB for each length
of record that is fitted.
"""

import contextlib
import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np
from jax._src import config
from jax._src.interpreters import partial_eval, pxla

from . import disk_cache, hardware

# A fit needs up to ten kernels, so a comparison of a dozen models compiles only once.
KERNELS_IN_MEMORY = 128


def jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """As `jax.jit`, for an outermost call, on the host unless `out_shardings` differ.

    `function` must be hashable and lasting.
    """
    settings = tuple(
        (name, tuple(value.items()) if isinstance(value, dict) else value)
        for name, value in options.items()
    )

    def run(*args: Any) -> Any:
        leaves, structure = jax.tree.flatten(args)
        signature = tuple(map(_signature, leaves))
        return _compiled(function, settings, structure, signature)(*leaves)

    return run


def _signature(leaf: Any) -> Hashable:
    if isinstance(leaf, jax.Array):
        return leaf.shape, leaf.dtype, leaf.sharding if leaf.committed else None
    return np.shape(leaf), np.result_type(leaf), None


@functools.lru_cache(KERNELS_IN_MEMORY)
def _compiled(
    function: Callable[..., Any],
    settings: tuple[tuple[str, Any], ...],
    structure: Any,
    signature: tuple[Any, ...],
) -> Callable[..., Any]:
    # JAX's caches hold what they know of this function only for as long as it lives.
    def kernel(*leaves: Any) -> Any:
        return function(*jax.tree.unflatten(structure, leaves))

    # JAX keeps its trace of every operation at every shape, without a limit. Functions
    # that the user has compiled do not need theirs again.
    if not _compiled.cache_info().misses % KERNELS_IN_MEMORY:
        partial_eval.trace_to_jaxpr.cache_clear()
    options: dict[str, Any] = dict(settings)
    compiler_options = dict(options.pop("compiler_options", ()))
    spread = options.get("out_shardings")
    alone = [hardware.first_local(hardware.host_devices())]
    devices = list(spread.mesh.devices.flat) if spread else alone
    shapes = [jax.ShapeDtypeStruct(s, t, sharding=place) for s, t, place in signature]
    # The text of the code is its name on disk, so it must list every argument.
    with hardware.on(devices), _partitioner(devices):
        lowered = jax.jit(kernel, keep_unused=True, **options).lower(*shapes)
        # This cache's entries refer to their own keys, and would keep the code alive.
        pxla._dce_jaxpr.cache_clear()
        return disk_cache.compile_once(lowered, compiler_options, devices)


def _partitioner(devices: list[Any]) -> contextlib.AbstractContextManager[Any]:
    """Before JAX 0.12, Shardy crashes on some programs that are spread over cores."""
    cores = len(devices) > 1 and devices[0].platform == "cpu"
    if cores and jax.__version_info__ < (0, 12):
        return config.use_shardy_partitioner(False)
    return contextlib.nullcontext()
