"""A progress bar for terminals and notebooks."""

import sys
from typing import Any

import jax
from tqdm import tqdm

from .._methods.base import Info

_SHOWN = {"simulations": "{:,.0f} simulations", "tolerance": "tolerance {:.3g}"}


class Progress:
    """A text bar, which a notebook shows as well as a terminal and needs no widgets.

    Args:
        label: What is running.
        shown: `None` shows it only to a person: in a terminal or a notebook.
    """

    def __init__(self, label: str, shown: bool | None):
        if shown is None:
            shown = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._label, self._shown = label, shown and jax.process_index() == 0

    def __enter__(self) -> None:
        self._bar = tqdm(
            desc=self._label,
            total=1.0,
            disable=not self._shown,
            mininterval=0.25,
            miniters=0,
            bar_format="{desc}: {percentage:3.0f}%|{bar:20}| {elapsed}{postfix}",
        )

    def __exit__(self, *_: Any) -> None:
        self._bar.close()

    def show(self, info: Info) -> None:
        notes = [text.format(info[key]) for key, text in _SHOWN.items() if key in info]
        if info.get("attempt", 1) > 1:
            notes.append(f"attempt {info['attempt']}")
        self._bar.set_postfix_str(", ".join(notes), refresh=False)
        self._bar.update(min(float(info.get("progress", self._bar.n)), 1) - self._bar.n)
