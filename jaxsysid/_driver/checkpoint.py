"""A run's state on disk: one file, replaced atomically."""

import contextlib
import dataclasses
import hashlib
import inspect
import json
import os
import re
import time
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import equinox as eqx
import filelock
import jax
import numpy as np
import platformdirs
from jax.experimental import multihost_utils

from .._dynamics.control import Resolution
from .._methods.base import Info
from .._runtime.files import replacing
from .._target.forward import Forward
from .._target.program_target import ProgramTarget
from .._target.summary import summarise
from .._target.target import SEGMENTS
from . import migration
from .alarms import warn
from .digests import arguments_digest, digest
from .layout import FORMAT_VERSION
from .storage import decode, encode

type Location = str | os.PathLike[str] | None

# Stages can be much shorter than a write, so writes are at least this far apart.
_SECONDS_BETWEEN_WRITES = 1.0
_PROBES, _FINE = 8, Resolution(substeps=4)


class Snapshot(NamedTuple):
    """A run after some steps. `simulations` has an entry for each model."""

    state: Any
    steps: int
    history: tuple[Info, ...]
    simulations: tuple[float, ...]


class Checkpoint:
    """The file at `path`, for one run: these models, data, method and seed."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        targets: Sequence[ProgramTarget],
        settings: Any,
    ):
        self.path, self._targets = Path(path), targets
        self._identity = {
            "data": [_data(target) for target in targets],
            "model": [_layout(target) for target in targets],
            "settings": _describe(settings),
        }
        self._behaviour = np.concatenate([_behaviour(target) for target in targets])
        self._due = -np.inf

    def load(self) -> Snapshot | None:
        """The stored state, if there is one. A file from another run is refused."""
        if jax.process_count() > 1:
            return self._load_everywhere()
        return self._read() if self.path.exists() else None

    def save(self, snapshot: Snapshot, now: bool = False) -> None:
        """Write the state if it is due. Of several processes, only the first writes."""
        if jax.process_index() or not (now or time.monotonic() >= self._due):
            return
        start, arrays = time.monotonic(), {}
        header = {
            "format_version": FORMAT_VERSION,
            "identity": self._identity,
            "snapshot": encode(tuple(snapshot), arrays),
        }
        arrays |= {
            "header": np.array(json.dumps(header).encode()),
            "behaviour": self._behaviour,
        }
        with replacing(self.path) as draft, draft.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
        spent = time.monotonic() - start
        self._due = time.monotonic() + max(_SECONDS_BETWEEN_WRITES, 20 * spent)

    def save_last(self, snapshot: Snapshot) -> None:
        """A run that has ended, or been stopped, is worth more than its checkpoint."""
        try:
            self.save(snapshot, now=True)
        except OSError as error:
            warn(f"{error.strerror} The result is not affected.", RuntimeWarning)

    def _load_everywhere(self) -> Snapshot | None:
        snapshot = self._read() if self.path.exists() else None
        # This also keeps the writer from replacing the file while others still read it.
        steps = multihost_utils.process_allgather(
            np.array(snapshot.steps if snapshot else -1)
        )
        if np.ptp(steps):
            raise ValueError(
                f"The processes see different files at {self.path}. Put the checkpoint "
                "on a file system that they share."
            )
        return snapshot

    def _read(self) -> Snapshot:
        with self._damage():
            with self.path.open("rb") as file:
                arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
            header = json.loads(arrays["header"].item())
            version, identity = header["format_version"], header["identity"]
            behaviour = arrays["behaviour"]
        if version > FORMAT_VERSION:
            raise ValueError(
                f"{self.path} has format {version}, from a newer jaxsysid. Upgrade."
            )
        if version == 1:
            identity = migration.identity(identity, self._identity)
        changed = [part for part, own in self._identity.items() if identity[part] != own]
        if not changed and not _same(behaviour, self._behaviour):
            changed = ["model"]
        if changed:
            detail = f" ({identity['settings']})" if "settings" in changed else ""
            raise ValueError(
                f"The checkpoint {self.path} belongs to a run with different "
                f"{' and '.join(changed)}{detail}. It was left as it is; choose another "
                "path, or delete it to start afresh."
            )
        with self._damage():
            stored = header["snapshot"]
            if version == 1:
                stored = migration.snapshot(stored, arrays, self._targets)
            return Snapshot(*decode(stored, arrays))

    @contextlib.contextmanager
    def _damage(self) -> Iterator[None]:
        try:
            yield
        except (PermissionError, MemoryError):
            raise
        # One wrong byte can make a zip file's reader raise almost anything.
        except Exception as error:
            raise ValueError(
                f"{self.path} is not a jaxsysid checkpoint, or is damaged. It was left "
                "as it is; choose another path, or delete it to start afresh."
            ) from error


def within(folder: Location, name: str) -> Path | None:
    """The checkpoint of one of several runs. Any name is safe as a file's."""
    if folder is None:
        return None
    if Path(folder).is_file():
        raise ValueError(
            f"Several runs need a folder as their checkpoint, but {folder} is a file."
        )
    # The checksum keeps apart names that differ only in case, or after the cut.
    label = re.sub(r"[^A-Za-z0-9]+", "-", str(name))[:60]
    return Path(folder) / f"{label}-{zlib.crc32(str(name).encode()):08x}.npz"


@contextlib.contextmanager
def claimed(location: Location) -> Iterator[None]:
    """Refuse a checkpoint that another run is using. A run that dies lets go of it."""
    with contextlib.ExitStack() as held:
        if location is not None and not jax.process_index():
            name = hashlib.sha256(os.fsencode(Path(location).resolve())).hexdigest()
            lock = platformdirs.user_cache_path("jaxsysid") / "locks" / name
            try:
                held.enter_context(filelock.FileLock(lock, blocking=False))
            except filelock.Timeout:
                raise OSError(
                    f"The checkpoint {location} is in use by another run. Wait for that "
                    "to end, or give each run a path of its own."
                ) from None
            # Without locks, each write is still whole.
            except (OSError, NotImplementedError):
                pass
        yield


def _data(target: ProgramTarget) -> str:
    """The data, whether they are arguments or the model closes over them."""
    program = target.program
    records = [
        record
        for record in program.records
        if all(isinstance(x, np.ndarray) for x in jax.tree.leaves(record))
    ]
    holds = "".join(f" {record.hold} {record.periodic}" for record in records)
    return arguments_digest((program.args, records, list(program.data.values()))) + holds


def _layout(target: ProgramTarget) -> str:
    shapes = {name: latent.shape for name, latent in target.program.latents.items()}
    return f"{shapes} {target.program.observed}"


def _behaviour(target: ProgramTarget) -> np.ndarray:
    """What the program computes at a few points, which any real edit changes."""
    program, spent = target.program, target.simulations
    rng = np.random.default_rng(0)
    found = summarise(target, target.draw_prior(rng, _PROBES), _FINE, likelihood=False)
    values = {name: found.values[name] for name in program.latents}
    parts = [found.log_prior, *values.values()]
    if program.noise_free:
        outputs = Forward(program, values, _PROBES, rng)(_FINE)
        parts += [x.reshape(_PROBES, -1)[:, :4096] for x in outputs.values()]
    else:
        edges = np.geomspace(1, target.length, SEGMENTS).round().astype(int).tolist()
        parts.append(target.evaluate(target.draw_prior(rng, _PROBES), _FINE, edges))
    target.budget.spent = spent
    return np.concatenate([np.ravel(part) for part in parts])


def _same(stored: np.ndarray, own: np.ndarray) -> bool:
    return stored.shape == own.shape and np.allclose(stored, own, 1e-7, 0, equal_nan=True)


def _describe(item: Any) -> str:
    """Settings as text that is the same in every process."""
    if dataclasses.is_dataclass(item) and not isinstance(item, type):
        fields = [
            f"{f.name}={_describe(getattr(item, f.name))}"
            for f in dataclasses.fields(item)
        ]
        return f"{type(item).__name__}({', '.join(fields)})"
    if isinstance(item, dict):
        return ", ".join(f"{key}={_describe(value)}" for key, value in item.items())
    if isinstance(item, tuple | list):
        return f"[{', '.join(map(_describe, item))}]"
    if isinstance(item, np.ndarray | jax.Array):
        return digest(item)
    if isinstance(item, partial):
        return _describe([item.func, item.args, item.keywords])
    if inspect.isfunction(item):
        cells = [cell.cell_contents for cell in item.__closure__ or ()]
        bound = [x for x in (*cells, *(item.__defaults__ or ())) if eqx.is_array_like(x)]
        return f"{item.__qualname__} {_describe([item.__code__, bound])}"
    if inspect.iscode(item):
        constants = _describe([x for x in item.co_consts if not isinstance(x, frozenset)])
        return f"{zlib.crc32(f'{item.co_names}{constants}'.encode() + item.co_code):08x}"
    if callable(item):
        return getattr(item, "__qualname__", type(item).__name__)
    return str(item)
