"""An initial value problem on a record, as `simulate` and the Kalman filter set it up."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters.partial_eval import dce_jaxpr

from .._records import hold
from .._records.record import Record
from . import control, timeline
from .control import Resolution, Simulation
from .events import Event, Jump
from .initial_state import in_program, sample_initial_state
from .runge_kutta import State
from .state import Layout, PyTree
from .switches import switch_times
from .timeline import Interval, Timeline

type Field = Callable[[Any, PyTree, Any], PyTree]
type Output = Callable[[Any, PyTree, Any, PyTree], PyTree]

DEFAULT_SUBSTEPS = 4
_DEFAULT_LEAD_IN_SAMPLES = 2**15
# numpyro's own samplers raise on NaN at their first trial point. This is finite, but
# its square is not, so the likelihood is still zero.
_FAILED_IN_NUMPYRO = 1e200


class Problem:
    """Draws the initial state, and lets the control choose the counts left as `None`.

    Attributes:
        start: The initial state, as the solvers carry it.
        controlled: Whether something outside the program checks the resolution.
    """

    def __init__(
        self,
        field: Field,
        record: Record,
        x0: PyTree,
        substeps: int | None = None,
        lead_in: int | None = None,
        events: Sequence[Event] = (),
        t0: Any = None,
    ):
        self.record, settings = record, control.active()
        self.x0, states = sample_initial_state(x0)
        self.layout = Layout.of(self.x0)
        self.start = self.layout.split(self.x0)
        # The stages of a step, and the search for switches, share one trace of the field.
        self._field = jax.jit(partial(_rate, field, self.layout), inline=True)
        u = None if record.u is None else np.zeros(record.u.shape[1:])
        traced = jax.make_jaxpr(self._field)(np.zeros(()), self.start, u)
        read = dce_jaxpr(traced, [True] * len(traced.outvars))[1]
        timed = read[len(read) - len(traced.invars)]

        open_knobs = substeps is None, lead_in is None and record.periodic
        knobs = zip(Resolution._fields, open_knobs, strict=True)
        adjustable = tuple(knob for knob, is_open in knobs if is_open)
        fixed = len(jax.tree.leaves(self.x0)) > len(states)
        settings.note(Simulation(record, tuple(states), adjustable, fixed, timed))
        self.controlled, self.horizon = bool(settings.resolution), settings.horizon
        chosen = settings.resolution or Resolution(
            DEFAULT_SUBSTEPS, max(4, math.ceil(_DEFAULT_LEAD_IN_SAMPLES / len(record)))
        )
        self.resolution = Resolution(
            substeps or chosen.substeps, lead_in or chosen.lead_in
        )

        t0 = timeline.as_start(t0, record)
        if timed:
            knots = timeline.knots(record, t0)
            margins = timeline.rounding(knots[1:], jnp.diff(knots))
            events = [*events, *map(Event, switch_times(traced, knots, margins))]
        self.timeline = Timeline(record, events, t0)

    def rate(self, interval: Interval, fraction: Any, state: State) -> State:
        """The rate of the state at a fraction of the way through an interval."""
        t, u = _time_and_input(interval, fraction)
        return self._field(t, state, u)

    def output(self, output: Output, interval: Interval, state: State) -> PyTree:
        """The output at the start of an interval."""
        u = interval.polynomial and interval.polynomial[0]
        dx = self.layout.join(self._field(interval.start, state, u))
        return output(interval.start, self.layout.join(state), u, dx)

    def jump(self, jump: Jump, state: State) -> State:
        """The state after an event."""
        return self.layout.split_like(jump(self.layout.join(state)), "An event's map")

    def without_failures(self, result: PyTree) -> PyTree:
        """The result, with no NaN if it goes to one of numpyro's own samplers."""
        if self.controlled or not in_program():
            return result
        return jax.tree.map(
            lambda x: jnp.where(jnp.isfinite(x), x, _FAILED_IN_NUMPYRO), result
        )


def _rate(field: Field, layout: Layout, t: Any, state: State, u: Any) -> State:
    return layout.split_like(field(t, layout.join(state), u), "field")


# A program is traced on every fit, and this keeps the traces of a common part.
@partial(jax.jit, inline=True)
def _time_and_input(interval: Interval, fraction: Any) -> tuple[Any, Any]:
    u = interval.polynomial and hold.evaluate(interval.polynomial, fraction)
    return interval.time(fraction), u
