"""Evaluate one function for many particles, in batches, wherever that is quickest."""

import itertools
from collections.abc import Callable, Iterator
from functools import cache, cached_property, lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding

from .._runtime import compilation, hardware
from .._runtime.gpu import over_threads
from .._runtime.settings import lone_device
from .._runtime.workload import Workload, workload

type PyTree = Any

# As many rows as fill one vector, and so take no longer than one row.
FEW = 8
_ROWS_PER_CALL = 1024
# Rows in a batch, and the numbers that a batch may hold. On a CPU 128 rows fill the
# vector units and stay in cache; an accelerator wants all the rows that fit.
_CPU_BATCH, _CPU_NUMBERS = 128, 2**20
_ACCELERATOR_BATCH = 4096
# Of its memory, for each number of a row's width: several arrays, and as much to spare.
_ACCELERATOR_BYTES = 128
# What is assumed of one whose allocator does not tell.
_LEAST_MEMORY = 2**33
_MOST_NUMBERS = 2**24
# Seconds that an accelerator must save in a call: a hundred such repay its compilation.
_WORTH_MOVING = 0.02
_THOROUGH = {"xla_cpu_prefer_vector_width": 512}
_HASTY = {"xla_backend_optimization_level": 0}


class _Job(NamedTuple):
    """What decides a kernel, beside its devices. The arguments of `Rows` explain it."""

    function: Callable[[PyTree, PyTree, Array], PyTree]
    singly: bool
    whole: bool
    brief: bool


class _Station(NamedTuple):
    """Devices with their copy of what is shared. A call is `batches` of `batch` rows."""

    mesh: Mesh
    shared: PyTree
    batch: int
    batches: int


class Rows:
    """`function(shared, setting, row)`, mapped over the rows of an array.

    Any number of rows is served by one compiled kernel on the host, or by one on the
    accelerators if they are clearly quicker, unless `jax.default_device` says which.

    Args:
        function: Must be hashable and lasting, such as a module's function: it is the
            key of the compiled kernel.
        shared: A pytree that is copied to the devices once.
        width: Roughly how many numbers one row needs at a time. It bounds the batch.
        wide_output: Each row returns about `width` numbers, so few rows go in a call.
        singly: Expect this many rows, and give each device one at a time. That suits a
            few long Markov chains, whose loops differ from row to row.
        columns: Give `function` whole batches, in which a row has so many derivatives.
            Such batches are few and narrow, so the host's go to the `lone_device`.
        few: Expect a `FEW` rows, and likewise give them to the `lone_device`.
        brief: It runs for less time than it compiles, so compile it hastily for the host.
    """

    def __init__(
        self,
        function: Callable[[PyTree, PyTree, Array], PyTree],
        shared: PyTree,
        width: int,
        wide_output: bool = False,
        singly: int = 0,
        columns: int = 0,
        few: bool = False,
        brief: bool = False,
    ):
        self._job = _Job(function, bool(singly), bool(columns), brief)
        self._shared, self._width, self._wide_output = shared, max(width, 1), wide_output
        self._singly, self._columns, self._few = singly, columns, few
        self._movable = not brief

    def __call__(
        self, rows: np.ndarray, setting: PyTree = None, steps: int = 1
    ) -> PyTree:
        """The results for `rows`, whose last axis is the row. Other axes are kept.

        `steps` is how many turns a loop of unknown length takes.
        """
        # Launching every call before reading any keeps the devices busy.
        launched = list(self._launch(rows.reshape(-1, rows.shape[-1]), setting, steps))
        return jax.tree.map(
            lambda *parts: np.concatenate(parts).reshape(
                rows.shape[:-1] + parts[0].shape[1:]
            ),
            *(_as_rows(*call) for call in launched),
        )

    def chunks(
        self, rows: np.ndarray, setting: PyTree, steps: int = 1
    ) -> Iterator[PyTree]:
        """The results for a matrix of rows, a few at a time, to bound the memory."""
        return (_as_rows(*call) for call in self._launch(rows, setting, steps))

    def _launch(
        self, rows: np.ndarray, setting: PyTree, steps: int
    ) -> Iterator[tuple[PyTree, int]]:
        try:
            if hardware.accelerators() and self._accelerated(rows, setting, steps):
                calls = self._calls(self._accelerator, rows, setting)
                return itertools.chain([next(calls)], calls)
        # It may lack an operation or the memory. A fault of the model's own recurs below.
        except Exception:
            if hardware.chosen_platform():
                raise
            self._movable = False
        return self._calls(self._host, rows, setting)

    def _calls(
        self, station: _Station, rows: np.ndarray, setting: PyTree
    ) -> Iterator[tuple[PyTree, int]]:
        mesh, shared, batch, batches = station
        for start in range(0, len(rows), batches * batch):
            part = rows[start : start + batches * batch]
            block = _spread(np.resize(part, (batches, batch, rows.shape[-1])), mesh)
            used = -(-len(part) // batch)
            yield _kernel(self._job, mesh)(shared, setting, block, used), len(part)

    def _accelerated(self, rows: np.ndarray, setting: PyTree, steps: int) -> bool:
        if not (self._movable and len(rows)):
            return False
        if platform := hardware.chosen_platform():
            return platform != "cpu"

        def load(station: _Station) -> tuple[int, Workload]:
            """How many batches each device runs, and the work of one."""
            mesh, shared, batch, _ = station
            example = np.empty((batch // mesh.size, rows.shape[-1]), rows.dtype)
            leaves, structure = jax.tree.flatten((shared, setting, example))
            kinds = tuple(jax.typeof(x) for x in leaves)
            shapes = tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in kinds)
            work = _workload(self._job, mesh, structure, shapes)
            return steps * -(-len(rows) // batch), work

        count, work = load(self._host)
        saving = count * work.on_core()
        if saving < _WORTH_MOVING:
            return False
        count, work = load(self._accelerator)
        return saving - count * work.on_accelerator() > _WORTH_MOVING

    @cached_property
    def _host(self) -> _Station:
        devices = hardware.host_devices()
        if self._columns or self._few:
            lone = len(devices) > 1 and jax.process_count() == 1
            lanes = (
                FEW if self._few else min(_CPU_BATCH, _CPU_NUMBERS // 4 // self._width)
            )
            return self._station((lone_device(),) if lone else devices, lanes)
        wanted = min(_CPU_BATCH, max(32, _ROWS_PER_CALL // len(devices)))
        # Below 32 rows a step waits on its own results, so only memory is worth that.
        least = min(max(_MOST_NUMBERS // self._width, 8), 32)
        return self._station(
            devices, max(least, min(wanted, _CPU_NUMBERS // self._width))
        )

    @cached_property
    def _accelerator(self) -> _Station:
        devices = hardware.accelerators()
        memory = hardware.first_local(devices).memory_stats() or {}
        room = (
            memory.get("bytes_limit", _LEAST_MEMORY) // _ACCELERATOR_BYTES // self._width
        )
        return self._station(devices, min(_ACCELERATOR_BATCH, room))

    def _station(self, devices: tuple[Any, ...], lanes: int) -> _Station:
        """Each device takes as many rows as fill these lanes, to a power of two."""
        mesh, each = _mesh(devices), max(lanes // (self._columns or 1), 1)
        batch = mesh.size << (each.bit_length() - 1)
        batches = 1 if self._wide_output or self._few else max(1, _ROWS_PER_CALL // batch)
        if self._singly:
            batch, batches = mesh.size, -(-self._singly // mesh.size)
        return _Station(mesh, _replicate(self._shared, mesh), batch, batches)


@cache
def _mesh(devices: tuple[Any, ...]) -> Mesh:
    return Mesh(np.array(devices), ("rows",))


def _over_batch(job: _Job, shared: PyTree, setting: PyTree, rows: Array) -> PyTree:
    function = partial(job.function, shared, setting)
    if job.whole:
        return function(rows)
    if job.singly:
        return jax.tree.map(lambda x: x[None], function(rows[0]))
    return over_threads(function)(rows)


@lru_cache(compilation.KERNELS_IN_MEMORY)
def _workload(job: _Job, mesh: Mesh, structure: Any, shapes: tuple[Any, ...]) -> Workload:
    trace = jax.make_jaxpr(partial(_over_batch, job))
    with hardware.on(mesh.devices.flat):
        return workload(trace(*jax.tree.unflatten(structure, shapes)))


@cache
def _kernel(job: _Job, mesh: Mesh) -> Callable[..., PyTree]:
    def on_device(shared: PyTree, setting: PyTree, block: Array, used: Array) -> PyTree:
        # It is traced once, although both its shapes and its values are needed.
        batched = jax.jit(partial(_over_batch, job, shared, setting))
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
    options: dict[str, Any] = {"out_shardings": NamedSharding(mesh, gathered)}
    if mesh.devices.flat[0].platform == "cpu":
        options["compiler_options"] = _HASTY if job.brief else _THOROUGH
    return compilation.jit(sharded, **options)


def _replicate(shared: PyTree, mesh: Mesh) -> PyTree:
    sharding = NamedSharding(mesh, jax.P())
    if jax.process_count() == 1:
        return jax.device_put(shared, sharding)
    # `device_put` would compare the processes' copies, and NaN is never equal.
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(np.shape(x), sharding, lambda _: x), shared
    )


def _spread(block: np.ndarray, mesh: Mesh) -> Any:
    if jax.process_count() == 1:
        return block
    sharding = NamedSharding(mesh, jax.P(None, "rows"))
    return jax.make_array_from_callback(block.shape, sharding, block.__getitem__)


def _as_rows(results: PyTree, count: int) -> PyTree:
    return jax.tree.map(
        lambda x: np.asarray(x).reshape(x.shape[0] * x.shape[1], *x.shape[2:])[:count],
        results,
    )
