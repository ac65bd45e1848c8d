"""`simulate`: the response of a vector field to a record's input."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import diffrax
from jax import Array

from .._records.record import Record
from . import control, general_solver, implicit, runge_kutta
from .events import as_events
from .problem import Field, Output, Problem
from .runge_kutta import State
from .state import PyTree
from .timeline import Interval


def simulate(
    field: Field,
    record: Record,
    x0: PyTree,
    output: Output | None = None,
    solver: diffrax.AbstractSolver | None = None,
    substeps: int | None = None,
    *,
    stepsize_controller: diffrax.AbstractStepSizeController | None = None,
    lead_in: int | None = None,
    events: Any = None,
    t0: Any = None,
) -> PyTree:
    """Integrate `dx/dt = field(t, x, u)` over a record.

    It works under `jit`, `vmap`, `grad` and `jacfwd`, and in numpyro's own `MCMC`. A
    solve that fails is NaN from there on, which `fit` takes as zero likelihood.

    Args:
        field: The rate of the state, shaped like `x0`. `u` is a scalar for one input
            channel, `(n,)` for several and `None` without an input.
        record: Gives the times and the input.
        x0: The state at `t0`, any pytree. A leaf may be a numpyro prior: that
            state is inferred and belongs to this record alone.
        output: `output(t, x, u, dx)` is returned in place of the state.
        solver: A diffrax solver, by default `Tsit5()`. Explicit Runge-Kutta solvers are
            unrolled onto the sample grid. Choose an implicit one for stiff systems.
        substeps: Solver steps per sample. By default `fit` chooses them by their effect
            on the posterior, and anywhere else there are 4.
        stepsize_controller: A diffrax controller, for adaptive steps. Its times are
            the record's.
        lead_in: Periods run before a periodic record. By default `fit` chooses them,
            and anywhere else they span at least 4 periods and 32,768 samples.
        events: Times at which the field jumps, so that steps end there. An entry
            `(time, map)` also replaces the state `x` by `map(x)`, which a sample at that
            time shows. Times may be parameters. Those before `t0` do nothing.
        t0: The time of `x0`; by default that of the first sample. Before that sample
            the input holds its first value.

    Returns:
        The state (or output) at each sample time, with time as the first axis of every
        leaf. Row 0 is `x0`, unless the record is periodic or `t0` is earlier.
    """
    check_arguments(record, solver, substeps=substeps, lead_in=lead_in)
    adaptive = stepsize_controller is not None
    events = as_events(events) + general_solver.stops(stepsize_controller)

    def solve() -> PyTree:
        steps = substeps or (1 if adaptive else None)
        problem = Problem(field, record, x0, steps, lead_in, events, t0)
        refined = problem.controlled and not steps
        cross = _interval_solver(
            solver or diffrax.Tsit5(), stepsize_controller, problem.start, refined
        )
        return integrate(problem, output, cross)

    return control.active().respond(record, solve)


def check_arguments(record: Record, solver: Any, **counts: Any) -> None:
    if not isinstance(record, Record):
        raise TypeError(
            f"simulate needs a Record as its second argument, not {type(record)}. "
            "Build one with Record(u=..., dt=...)."
        )
    check_solver(solver)
    for name, count in counts.items():
        if count is not None and not (isinstance(count, Integral) and int(count) > 0):
            raise ValueError(f"{name} must be a positive integer, not {count!r}.")


def check_solver(solver: Any) -> None:
    if solver is not None and not isinstance(solver, diffrax.AbstractSolver):
        raise TypeError(f"solver must be like diffrax.Tsit5(), not {solver!r}.")


def _interval_solver(
    solver: diffrax.AbstractSolver,
    controller: diffrax.AbstractStepSizeController | None,
    state: State,
    refined: bool,
) -> Callable[..., State]:
    """`refined` says that a handler checks the step, so no solver need control it."""
    few = len(state) <= implicit.MOST_STATES and not any(x.ndim for x in state)
    if controller is None and isinstance(solver, diffrax.AbstractERK):
        step = runge_kutta.step
    elif refined and few and isinstance(solver, diffrax.AbstractESDIRK):
        step = implicit.step
    else:
        return partial(general_solver.cross_interval, solver, controller)
    assert isinstance(solver.tableau, diffrax.ButcherTableau)
    return partial(runge_kutta.cross_interval, partial(step, solver.tableau))


def integrate(
    problem: Problem, output: Output | None, cross: Callable[..., State]
) -> PyTree:
    """The state or output at each sample, with `cross` as the solver of one interval."""
    timeline, (substeps, lead_in) = problem.timeline, problem.resolution

    def flow(state: State, interval: Interval, active: Array | None = None) -> State:
        rate = partial(problem.rate, interval)
        return cross(rate, state, interval.width, substeps, active)

    def observe(state: State, interval: Interval) -> PyTree:
        return state if output is None else problem.output(output, interval, state)

    advance, state = timeline.crossing(flow, problem.jump), problem.start
    if problem.record.periodic:
        state = timeline.lead_in(advance, state, lead_in)
    rows = timeline.sweep(advance, observe, state, timeline.intervals, problem.horizon)
    return problem.without_failures(problem.layout.join(rows) if output is None else rows)
