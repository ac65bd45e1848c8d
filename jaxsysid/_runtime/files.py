"""Files that are written whole or not at all."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which takes the place of `path` if nothing is raised."""
    # A link stays a link, and writers that pick a format by the suffix still can.
    path = path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        cause = error.strerror or error
        message = f"Could not write {path} ({cause}); what it held is unchanged."
        raise OSError(error.errno, message) from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def own_version() -> str:
    """The label of what is written. A copy that was never installed has none."""
    try:
        return metadata.version("jaxsysid")
    except metadata.PackageNotFoundError:
        return "unknown"
