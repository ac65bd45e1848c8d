"""Evaluate one function for many particles, in batches, over all devices."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding

from .._runtime import compilation, hardware
from .._runtime.settings import lone_device

type PyTree = Any

_ROWS_PER_CALL = 1024
# Rows in a batch, and the numbers that a batch may hold. On a CPU 128 rows fill the
# vector units and stay in cache; an accelerator wants all the rows that fit.
_CPU_BATCH, _CPU_NUMBERS = 128, 2**20
_ACCELERATOR_BATCH, _ACCELERATOR_NUMBERS = 4096, 2**27
_MOST_NUMBERS = 2**24
_THOROUGH = {"xla_cpu_prefer_vector_width": 512}
_HASTY = {"xla_backend_optimization_level": 0}


class Rows:
    """`function(shared, setting, row)`, mapped over the rows of an array.

    Any number of rows is served by one compiled kernel.

    Args:
        function: Must be hashable and lasting, such as a module's function: it is the
            key of the compiled kernel.
        shared: A pytree that is copied to the devices once.
        width: Roughly how many numbers one row needs at a time. It bounds the batch.
        wide_output: Each row returns about `width` numbers, so few rows go in a call.
        singly: Expect this many rows, and give each device one at a time. That suits a
            few long Markov chains, whose loops differ from row to row.
        batch: Give `function` batches of this many rows, in place of single ones.
            Such batches are few and narrow, so on a CPU they go to the `lone_device`.
        brief: It runs for less time than it compiles, so compile it hastily.
    """

    def __init__(
        self,
        function: Callable[[PyTree, PyTree, Array], PyTree],
        shared: PyTree,
        width: int,
        wide_output: bool = False,
        singly: int = 0,
        batch: int = 0,
        brief: bool = False,
    ):
        self.mesh = mesh = _mesh(lone=bool(batch))
        self.kernel = _kernel(function, mesh, bool(singly), bool(batch), brief)
        self.shared = _replicate(shared, mesh)
        self.batch = mesh.size * (batch or _batch_size(width, mesh.size))
        self.batches = 1 if wide_output else max(1, _ROWS_PER_CALL // self.batch)
        if singly:
            self.batch, self.batches = mesh.size, -(-singly // mesh.size)

    def __call__(self, rows: np.ndarray, setting: PyTree = None) -> PyTree:
        """The results for `rows`, whose last axis is the row. Other axes are kept.

        For a JAX array they stay on the device, and nothing waits for them.
        """
        xp, flat = rows.__array_namespace__(), rows.reshape(-1, rows.shape[-1])
        # Launching every call before reading any keeps the devices busy.
        launched = list(self._launch(flat, setting))
        return jax.tree.map(
            lambda *parts: xp.concatenate(parts).reshape(
                rows.shape[:-1] + parts[0].shape[1:]
            ),
            *(_as_rows(xp, *call) for call in launched),
        )

    def chunks(self, rows: np.ndarray, setting: PyTree = None) -> Iterator[PyTree]:
        """The results for a matrix of rows, a few at a time, to bound the memory."""
        return (_as_rows(np, *call) for call in self._launch(rows, setting))

    def _launch(self, rows: np.ndarray, setting: PyTree) -> Iterator[tuple[PyTree, int]]:
        xp, capacity = rows.__array_namespace__(), self.batches * self.batch
        for start in range(0, len(rows), capacity):
            part = rows[start : start + capacity]
            block = xp.resize(part, (self.batches, self.batch, rows.shape[-1]))
            used = -(-len(part) // self.batch)
            yield (
                self.kernel(self.shared, setting, _spread(block, self.mesh), used),
                len(part),
            )


def jit(
    function: Callable[..., Any], brief: bool = False, **options: Any
) -> Callable[..., Any]:
    """Compile an outermost function for this device, hastily if it is `brief`."""
    if not hardware.on_accelerator():
        options["compiler_options"] = _HASTY if brief else _THOROUGH
    return compilation.jit(function, **options)


def batch_of_jacobians(width: int, columns: int) -> int:
    """How many points, each with so many columns, make one batch for a device."""
    if hardware.on_accelerator():
        wanted, room = _ACCELERATOR_BATCH, _ACCELERATOR_NUMBERS
    else:
        wanted, room = _CPU_BATCH, _CPU_NUMBERS // 4
    return 1 << (max(1, min(wanted, room // width) // columns).bit_length() - 1)


@cache
def _mesh(lone: bool) -> Mesh:
    several = len(jax.devices()) > 1 and jax.process_count() == 1
    lone = lone and several and not hardware.on_accelerator()
    return Mesh(np.array([lone_device()] if lone else jax.devices()), ("rows",))


def _batch_size(width: int, devices: int) -> int:
    if not hardware.on_accelerator():
        wanted = min(_CPU_BATCH, max(32, _ROWS_PER_CALL // devices))
        room = _CPU_NUMBERS // max(width, 1)
    else:
        wanted, room = _ACCELERATOR_BATCH, _ACCELERATOR_NUMBERS // max(width, 1)
    # Below 32 rows a step waits on its own results, so only memory is worth that.
    least = min(max(_MOST_NUMBERS // max(width, 1), 8), 32)
    return 1 << (max(least, min(wanted, room)).bit_length() - 1)


@cache
def _kernel(
    function: Callable[..., PyTree], mesh: Mesh, singly: bool, whole: bool, brief: bool
) -> Callable[..., PyTree]:
    def on_device(shared: PyTree, setting: PyTree, block: Array, used: Array) -> PyTree:
        @jax.jit  # traced once, although both its shapes and its values are needed
        def batched(rows: Array) -> PyTree:
            if whole:
                return function(shared, setting, rows)
            if singly:
                return jax.tree.map(lambda x: x[None], function(shared, setting, rows[0]))
            return jax.vmap(lambda row: function(shared, setting, row))(rows)

        if len(block) == 1:
            return jax.tree.map(lambda x: x[None], batched(block[0]))

        def fill(index: Array, results: PyTree) -> PyTree:
            new = batched(block[index])
            return jax.tree.map(lambda x, row: x.at[index].set(row), results, new)

        shapes = jax.eval_shape(batched, block[0])
        empty = jax.tree.map(lambda x: jnp.zeros((len(block), *x.shape), x.dtype), shapes)
        return lax.fori_loop(0, used, fill, empty)

    rows = jax.P(None, "rows")
    sharded = jax.shard_map(
        on_device,
        mesh=mesh,
        in_specs=(jax.P(), jax.P(), rows, jax.P()),
        out_specs=rows,
        check_vma=False,
    )
    # Every process runs the same method, so each needs every row's result.
    gathered = jax.P() if jax.process_count() > 1 else rows
    return jit(sharded, brief, out_shardings=NamedSharding(mesh, gathered))


def _replicate(shared: PyTree, mesh: Mesh) -> PyTree:
    sharding = NamedSharding(mesh, jax.P())
    if jax.process_count() == 1:
        return jax.device_put(shared, sharding)
    # `device_put` would compare the processes' copies, and NaN is never equal.
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(np.shape(x), sharding, lambda _: x), shared
    )


def _spread(block: np.ndarray, mesh: Mesh) -> Any:
    sharding = NamedSharding(mesh, jax.P(None, "rows"))
    if jax.process_count() > 1:
        return jax.make_array_from_callback(block.shape, sharding, block.__getitem__)
    return jax.device_put(block, sharding) if hardware.on_accelerator() else block


def _as_rows(xp: Any, results: PyTree, count: int) -> PyTree:
    return jax.tree.map(
        lambda x: xp.asarray(x).reshape(x.shape[0] * x.shape[1], *x.shape[2:])[:count],
        results,
    )
