"""Setting the horizon and the step of every simulation from outside a program.

It is no numpyro handler, since `block`, `scan` and `cond` would hide simulations from
one, and a user's `jax.jit` would serve an earlier trace without asking it.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
from jax.extend.core import get_opaque_trace_state
from jax.typing import ArrayLike

from .._records.record import Record

# JAX keeps apart the traces that are made under different values of this.
_TRACES = jax.make_user_context()
_ACTIVE: ContextVar["control | None"] = ContextVar("control", default=None)


class Resolution(NamedTuple):
    """How finely records are simulated. Each entry may be traced.

    Attributes:
        substeps: Solver steps per sample.
        lead_in: Periods run before a periodic record starts.
    """

    substeps: Any = 1
    lead_in: Any = 1

    @property
    def steps(self) -> Any:
        """Roughly how many are taken for each sample."""
        return self.substeps * self.lead_in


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


@dataclass(frozen=True)
class Simulation:
    """What one simulation tells of itself.

    Attributes:
        record: Its record.
        states: The sites of its inferred initial states.
        adjustable: The entries of `Resolution` that it leaves open.
        fixed_states: Whether some of its initial state is given as a number.
        timed: Whether its field reads the time.
    """

    record: Record
    states: tuple[str, ...] = ()
    adjustable: tuple[str, ...] = ()
    fixed_states: bool = False
    timed: bool = False


class Transformed(Exception):
    """A simulation is inside a JAX transformation, although it was assumed `direct`."""


class control:
    """Run every simulation at this resolution, and to this horizon.

    It wraps a program, or is a context. `seen` collects the simulations, and `results`
    their responses. While `replayed` has responses left, they stand for new ones.

    Args:
        direct: Assume that no simulation is inside a `jit`, `scan` or the like, and
            raise `Transformed` if one is. JAX then need not trace everything afresh.
    """

    def __init__(
        self,
        fn: Callable[..., Any] | None = None,
        resolution: Resolution | None = None,
        horizon: Horizon | None = None,
        direct: bool = False,
    ):
        self.fn, self.direct = fn, direct
        self.resolution, self.horizon = resolution, horizon
        self.seen: list[Simulation] = []
        self.results: list[Any] = []
        self.replayed: Iterator[Any] = iter(())

    def __call__(self, *args: Any) -> Any:
        assert self.fn is not None
        with self:
            return self.fn(*args)

    def __enter__(self) -> "control":
        self._trace, self._exits = get_opaque_trace_state(), contextlib.ExitStack()
        self._exits.enter_context(_TRACES(True if self.direct else object()))
        self._exits.callback(_ACTIVE.reset, _ACTIVE.set(self))
        return self

    def __exit__(self, *_: Any) -> None:
        self._exits.close()

    def respond(self, record: Record, solve: Callable[[], Any]) -> Any:
        """The response over `record`: the end of the next one replayed, or `solve()`."""
        if (earlier := next(self.replayed, None)) is not None:
            return jax.tree.map(lambda x: x[-len(record) :], earlier)
        self.results.append(solve())
        return self.results[-1]

    def note(self, simulation: Simulation) -> None:
        # Raising also keeps JAX from caching a trace that holds this resolution.
        if self.direct and get_opaque_trace_state() != self._trace:
            raise Transformed
        self.seen.append(simulation)


def active() -> control:
    """The control in force; outside any, one that leaves all to the defaults."""
    return _ACTIVE.get() or control()
