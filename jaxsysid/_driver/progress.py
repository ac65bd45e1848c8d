"""A progress bar for terminals and notebooks, and plain lines for a log."""

import sys
import time
from typing import Any

import jax
from tqdm import tqdm

from .._methods.base import Info

_SHOWN = {"simulations": "{:,.0f} simulations", "tolerance": "tolerance {:.3g}"}
_BAR = "{desc}: {percentage:3.0f}%|{bar:20}| {elapsed}, {remaining} left{postfix}"
_LINE = "{desc}: {percentage:.0f}%, {elapsed} gone, {remaining} left{postfix}"
_SECONDS_BETWEEN_LINES = 10


class Progress:
    """A text bar, which a notebook shows as well as a terminal and needs no widgets.

    Args:
        label: What is running.
        shown: `None` shows the bar to a person, in a terminal or a notebook, and nothing
            elsewhere. There, `True` writes a plain line now and then.
    """

    def __init__(self, label: str, shown: bool | None):
        self._watched = sys.stderr.isatty() or "ipykernel" in sys.modules
        shown = self._watched if shown is None else shown
        self._label, self._shown = label, shown and jax.process_index() == 0
        self._done = self._seconds = self._due = 0.0

    def __enter__(self) -> None:
        self._start = time.monotonic() - self._seconds
        self._bar = tqdm(
            desc=self._label,
            total=1.0,
            initial=self._done,
            disable=not (self._shown and self._watched),
            mininterval=0.25,
            miniters=0,
            smoothing=0,
            bar_format=_BAR,
        )

    def __exit__(self, *_: Any) -> None:
        # A run that pauses will draw its bar again.
        self._bar.leave = self._done >= 1
        self._bar.close()

    def show(self, info: Info) -> None:
        notes = [text.format(info[key]) for key, text in _SHOWN.items() if key in info]
        if info.get("attempt", 1) > 1:
            notes.append(f"attempt {info['attempt']}")
        before, postfix = self._done, ", ".join(notes)
        self._done = min(float(info.get("progress", before)), 1)
        self._seconds = time.monotonic() - self._start
        self._bar.set_postfix_str(postfix, refresh=False)
        self._bar.update(self._done - before)
        due = self._seconds >= self._due or before < self._done == 1
        if self._shown and due and not self._watched:
            self._due = self._seconds + _SECONDS_BETWEEN_LINES
            line = tqdm.format_meter(
                self._done,
                1,
                self._seconds,
                None,
                self._label,
                bar_format=_LINE,
                postfix=postfix,
            )
            print(line, file=sys.stderr, flush=True)
