"""Signals that share their times, and what the user says about those times."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..channel import Channel
from ..units import seconds_in

type Repeats = Literal["last", "replicates"] | None


@dataclass(frozen=True)
class Timing:
    """`read`'s arguments. `clocks` are the named time channels, `None` for `False`."""

    clocks: Sequence[Channel] | None
    dt: float | None
    unit: str | None
    rows: slice | None
    repeats: Repeats
    align: bool

    def __post_init__(self) -> None:
        if self.unit is not None and not seconds_in(str(self.unit)):
            raise ValueError(f"time_unit must be such as 's' or 'ms', not {self.unit!r}.")
        if self.repeats not in (None, "last", "replicates"):
            raise ValueError(
                f"repeats must be 'last' or 'replicates', not {self.repeats!r}."
            )
        rows = slice(None) if self.rows is None else self.rows
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise ValueError(f"rows must be such as slice(100, 5000), not {rows!r}.")


@dataclass(frozen=True)
class Signal:
    """A column of the record. `order` is its place among the chosen channels."""

    channel: Channel
    is_input: bool
    order: int
    name: str
    unit: str
    values: np.ndarray


@dataclass(frozen=True)
class Grid:
    """Increasing times in seconds, with the signals that were sampled at them.

    Attributes:
        step: `None` if the times are uneven.
        source: The channel that messages about these times name.
        origin: The instant of time zero in nanoseconds, if the file gives it.
        kind: Where the times are from: a "column", the channel's own "axis", or a
            "step" alone, which does not say when they start.
    """

    times: np.ndarray
    step: float | None
    signals: list[Signal]
    source: Channel
    origin: int | None
    kind: Literal["column", "axis", "step"]

    @property
    def has_input(self) -> bool:
        return any(signal.is_input for signal in self.signals)

    @property
    def label(self) -> Channel:
        """The channel that stands for the grid in a message."""
        return self.signals[0].channel if self.signals else self.source

    @property
    def usual_step(self) -> float:
        return self.step or float(np.median(np.diff(self.times)))
