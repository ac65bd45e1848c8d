"""The effect handler that sets the horizon and the step from outside a program."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from jax.typing import ArrayLike
from numpyro.primitives import Messenger

SIMULATE = "simulate"


class Resolution(NamedTuple):
    """How finely records are simulated. Each entry may be traced.

    Attributes:
        substeps: Solver steps per sample.
        lead_in: Periods run before a periodic record starts.
    """

    substeps: Any = 1
    lead_in: Any = 1


class Horizon(NamedTuple):
    """How much of each record is simulated. Outputs are padded with NaN to full length.

    Attributes:
        samples: The number of samples, which may be traced.
        bound: A static upper bound on `samples`; nothing is spent beyond it.
        stand_in: Solve nothing, and return an arbitrary positive signal up to the
            horizon. It shows which outputs the rest of a program reads.
    """

    samples: ArrayLike
    bound: int = sys.maxsize
    stand_in: bool = False


@dataclass
class Control:
    """What handlers decide about one simulation. `None` leaves it to the defaults."""

    resolution: Resolution | None = None
    horizon: Horizon | None = None


class control(Messenger):
    """Run every simulation in a program at this resolution, and to this horizon.

    `seen` collects the message of each simulation: its `record`, the names of its
    inferred initial `states`, and the entries of `Resolution` that are `adjustable`.
    """

    def __init__(
        self,
        fn: Callable[..., Any] | None = None,
        resolution: Resolution | None = None,
        horizon: Horizon | None = None,
    ):
        self.settings = Control(resolution, horizon)
        self.seen: list[dict[str, Any]] = []
        super().__init__(fn)

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == SIMULATE:
            msg["value"] = self.settings
            self.seen.append(msg)
