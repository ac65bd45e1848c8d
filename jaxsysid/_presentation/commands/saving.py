"""Writing a command's files, so that neither they nor an earlier run's are lost."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from ..._runtime.files import replacing

type Writer = Callable[[Path], object]


def save(
    folder: Path, writers: Mapping[str, Writer], outdated: Iterable[str] = ()
) -> tuple[list[Path], list[str]]:
    """Write each file whole; return those that were written, and why any other was not.

    Earlier files of these names, or of the `outdated` ones, go to `earlier/1` and so on.
    """
    earlier = [folder / name for name in {*writers, *outdated}]
    try:
        _set_aside([path for path in earlier if path.is_file()], folder / "earlier")
    except OSError:
        # Windows will not move a file that is open, so it is the new ones that give way.
        folder = _first_free(folder / "later")
    written, errors = [], []
    for name, write in writers.items():
        try:
            with replacing(folder / name) as draft:
                write(draft)
            written.append(folder / name)
        # Whatever spoils one file, the run's other files and its report must survive.
        except Exception as error:
            errors.append(f"{name} was not written: {error}")
    return written, errors


def _set_aside(paths: list[Path], archive: Path) -> None:
    if paths:
        (folder := _first_free(archive)).mkdir(parents=True)
        for path in paths:
            path.rename(folder / path.name)


def _first_free(archive: Path) -> Path:
    folders = (archive / str(number) for number in itertools.count(1))
    return next(folder for folder in folders if not folder.exists())
