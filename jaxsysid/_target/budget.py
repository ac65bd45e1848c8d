"""The one place where a run's cost is counted, and its limits are kept."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from time import monotonic as now

OUT_OF_SIMULATIONS = "it used up max_simulations"


class Stop(Exception):
    """A run must end with what it has. The message says why."""


@dataclass
class Budget:
    """What a target has cost, in simulations of the whole record.

    Attributes:
        spent: So far.
        limit: The most that may be spent.
        deadline: By `now`.
        seconds: The time that its runs have taken.
    """

    spent: float = 0.0
    limit: float = math.inf
    deadline: float = math.inf
    seconds: float = 0.0

    def charge(self, simulations: float) -> None:
        """Count work that is about to be done, or stop the run if it cannot be."""
        self.afford(simulations)
        self.count(simulations)

    def afford(self, simulations: float) -> None:
        if self.spent + simulations > self.limit:
            raise Stop(OUT_OF_SIMULATIONS)
        if now() > self.deadline:
            raise Stop("it used up max_seconds")

    def count(self, simulations: float) -> None:
        """For work whose size is known only afterwards."""
        self.spent += simulations

    @contextlib.contextmanager
    def holding(self, simulations: float, seconds: float) -> Iterator[None]:
        """Keep to these totals for a while, and count the time that it takes."""
        start, before = now(), (self.limit, self.deadline)
        self.limit, self.deadline = simulations, start + seconds - self.seconds
        try:
            yield
        finally:
            self.seconds += now() - start
            self.limit, self.deadline = before
