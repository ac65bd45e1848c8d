"""Compiled kernels on disk.

JAX's own cache is process-wide: it would take in all of the user's code too. It also
writes in place, and never replaces an entry that was cut short.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import zlib
from pathlib import Path
from typing import Any

import jax
import jaxlib.version
import platformdirs
from jax.experimental import serialize_executable
from jaxlib import xla_client

from .files import replacing

# Some thousands of kernels. Those that were used longest ago go first.
MOST_BYTES = 2**28
# Every one of these counts as a hit in JAX's own statistics too.
_HIT = "/jax/compilation_cache/cache_hits"


def compile_once(
    lowered: jax.stages.Lowered, options: dict[str, Any], devices: list[Any]
) -> Any:
    """`lowered.compile(options)`, from the disk if any process has compiled it."""
    text = lowered.as_text() if _in_use() else ""
    # A call back into Python refers to an object of this process.
    if not text or "callback" in text:
        return lowered.compile(options)
    name = hashlib.sha256(
        f"{_machine(devices[0].client)}{options}{text}".encode()
    ).hexdigest()
    path = folder() / name
    # Whatever is wrong with an entry, compiling again is right, and replaces it.
    with contextlib.suppress(Exception):
        return _load(path, lowered, devices)
    compiled = lowered.compile(options)
    with contextlib.suppress(OSError, ValueError, jax.errors.JaxRuntimeError):
        _store(path, compiled)
    return compiled


def folder() -> Path:
    return platformdirs.user_cache_path("jaxsysid") / "compiled"


def _in_use() -> bool:
    """A user who has set up JAX's cache, or switched it off, gets just that."""
    settings = jax.config.values
    chosen = settings["jax_compilation_cache_dir"] is not None
    wanted = settings["jax_enable_compilation_cache"]
    return wanted and not chosen and jax.process_count() == 1


@functools.cache
def _machine(client: Any) -> str:
    # Home folders are shared among nodes whose processors differ.
    topology = xla_client.get_topology_for_devices(client.devices()).fingerprint()
    build = client.platform_version
    flags = os.environ.get("XLA_FLAGS")
    return f"{jax.__version__} {jaxlib.version.__version__} {build} {topology} {flags}"


def _load(path: Path, lowered: jax.stages.Lowered, devices: list[Any]) -> Any:
    # zlib's checksum finds any damage before the code is run.
    code, count = pickle.loads(zlib.decompress(path.read_bytes()))
    compiled = serialize_executable.deserialize_and_load(
        code, lowered.in_tree, lowered.out_tree, devices[0].client, devices[:count]
    )
    with contextlib.suppress(OSError):
        path.touch()
    jax.monitoring.record_event(_HIT)
    return compiled


def _store(path: Path, compiled: Any) -> None:
    code, _, _ = serialize_executable.serialize(compiled)
    count = len(compiled.runtime_executable().local_devices())
    with replacing(path) as draft:
        draft.write_bytes(zlib.compress(pickle.dumps((code, count)), 1))
    entries = [(entry.stat(), entry) for entry in path.parent.iterdir()]
    total = 0
    for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        total += status.st_size
        if total > MOST_BYTES:
            os.unlink(entry)
