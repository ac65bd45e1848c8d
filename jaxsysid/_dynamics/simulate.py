"""`simulate`: the response of a vector field to a record's input."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
from jax import Array, lax
from numpyro.primitives import apply_stack

from .._records import hold
from .._records.record import Record
from . import general_solver, implicit, runge_kutta
from .control import SIMULATE, Control, Horizon, Resolution
from .initial_state import in_program, sample_initial_state
from .runge_kutta import State
from .state import Layout, PyTree
from .sweep import scan, sweep

type Field = Callable[[Any, PyTree, Any], PyTree]
type Output = Callable[[Any, PyTree, Any, PyTree], PyTree]
# The start time, duration and input polynomial of one sample interval.
type Interval = tuple[Array, Array, tuple[Array, ...] | None]

DEFAULT_SUBSTEPS = 4
_DEFAULT_LEAD_IN_SAMPLES = 2**15
# numpyro's own samplers raise on NaN at their first trial point. This is finite, but
# its square is not, so the likelihood is still zero.
_FAILED_IN_NUMPYRO = 1e200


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
) -> PyTree:
    """Integrate `dx/dt = field(t, x, u)` over a record.

    It works under `jit`, `vmap`, `grad` and `jacfwd`, and in numpyro's own `MCMC`. A
    solve that fails is NaN from there on, which `fit` takes as zero likelihood.

    Args:
        field: The rate of the state, shaped like `x0`. `u` is a scalar for one input
            channel, `(n,)` for several and `None` without an input.
        record: Gives the times and the input.
        x0: The state at the first sample, any pytree. A leaf may be a numpyro prior:
            that state is inferred and belongs to this record alone.
        output: `output(t, x, u, dx)` is returned in place of the state.
        solver: A diffrax solver, by default `Tsit5()`. Explicit Runge-Kutta solvers are
            unrolled onto the sample grid. Choose an implicit one for stiff systems.
        substeps: Solver steps per sample. By default `fit` chooses them by their effect
            on the posterior, and anywhere else there are 4.
        stepsize_controller: A diffrax controller, for adaptive steps.
        lead_in: Periods run before a periodic record. By default `fit` chooses them,
            and anywhere else they span at least 4 periods and 32,768 samples.

    Returns:
        The state (or output) at each sample time, with time as the first axis of every
        leaf. Row 0 is `x0`, unless the record is periodic.
    """
    check_arguments(record, solver, substeps=substeps, lead_in=lead_in)
    x0, resolution, settings = prepare(
        record, x0, substeps or (None if stepsize_controller is None else 1), lead_in
    )
    refined = bool(settings.resolution) and not substeps and stepsize_controller is None
    cross = _interval_solver(
        solver or diffrax.Tsit5(), stepsize_controller, Layout.of(x0).split(x0), refined
    )
    result = _integrate(field, output, record, x0, cross, resolution, settings.horizon)
    return without_failures(result, settings)


def prepare(
    record: Record, x0: PyTree, substeps: int | None, lead_in: int | None
) -> tuple[PyTree, Resolution, Control]:
    """Draw the initial state, and let the handlers choose the counts left as `None`."""
    x0, states = sample_initial_state(x0)
    adjustable = {
        "substeps": substeps is None,
        "lead_in": lead_in is None and record.periodic,
    }
    settings = announce(record, states, [key for key, on in adjustable.items() if on])
    chosen = settings.resolution or Resolution(
        DEFAULT_SUBSTEPS, max(4, math.ceil(_DEFAULT_LEAD_IN_SAMPLES / len(record)))
    )
    return (
        x0,
        Resolution(substeps or chosen.substeps, lead_in or chosen.lead_in),
        settings,
    )


def without_failures(result: PyTree, settings: Control) -> PyTree:
    """The result, with no NaN if it goes to one of numpyro's own samplers."""
    if settings.resolution is None and in_program():
        return jax.tree.map(
            lambda x: jnp.where(jnp.isfinite(x), x, _FAILED_IN_NUMPYRO), result
        )
    return result


def announce(record: Record, states: list[str], adjustable: list[str]) -> Control:
    """Tell the active handlers of a simulation, and get their settings for it."""
    message = {
        "type": SIMULATE,
        "value": Control(),
        "record": record,
        "states": states,
        "adjustable": adjustable,
    }
    return apply_stack(message)["value"]


def check_arguments(record: Record, solver: Any, **counts: Any) -> None:
    if not isinstance(record, Record):
        raise TypeError(
            f"simulate needs a Record as its second argument, not {type(record)}. "
            "Build one with Record(u=..., dt=...)."
        )
    if solver is not None and not isinstance(solver, diffrax.AbstractSolver):
        raise TypeError(f"solver must be like diffrax.Tsit5(), not {solver!r}.")
    for name, count in counts.items():
        if count is not None and not (isinstance(count, Integral) and int(count) > 0):
            raise ValueError(f"{name} must be a positive integer, not {count!r}.")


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


def _integrate(
    field: Field,
    output: Output | None,
    record: Record,
    x0: PyTree,
    cross: Callable[..., State],
    resolution: Resolution,
    horizon: Horizon | None,
) -> PyTree:
    layout = Layout.of(x0)
    # The stages of a step then share one trace of the field.
    rate = jax.jit(partial(interval_rate, field, layout), inline=True)

    def advance(state: State, interval: Interval, active: Array | None = None) -> State:
        width = interval[1]
        return cross(partial(rate, interval), state, width, resolution.substeps, active)

    def observe(state: State, interval: Interval) -> PyTree:
        if output is None:
            return state
        return interval_output(field, output, layout, interval, state)

    intervals = sample_intervals(record)
    state = layout.split(x0)
    if record.periodic:
        state = run_periods(advance, state, intervals, resolution.lead_in)
    rows = sweep(advance, observe, state, intervals, horizon)
    return layout.join(rows) if output is None else rows


def interval_rate(
    field: Field, layout: Layout, interval: Interval, fraction: Any, state: State
) -> State:
    """The rate of the state at a fraction of the way through a sample interval."""
    start, width, polynomial = interval
    u = polynomial and hold.evaluate(polynomial, fraction)
    return layout.split_rate(field(start + fraction * width, layout.join(state), u))


def interval_output(
    field: Field, output: Output, layout: Layout, interval: Interval, state: State
) -> PyTree:
    """The output at the start of a sample interval."""
    start, _, polynomial = interval
    dx = layout.join(interval_rate(field, layout, interval, 0.0, state))
    return output(start, layout.join(state), polynomial and polynomial[0], dx)


def run_periods(
    advance: Callable[..., PyTree], state: PyTree, intervals: Interval, count: Any
) -> PyTree:
    """The state after `count` passes over a periodic record."""

    def period(_: Any, state: PyTree) -> PyTree:
        return scan(lambda x, span: (advance(x, span), None), state, intervals)[0]

    return lax.fori_loop(0, count, period, state)


def sample_intervals(record: Record) -> Interval:
    """The interval that follows each sample."""
    steps = jnp.asarray(record.steps)
    if record.u is None:
        return jnp.asarray(record.t), steps, None
    # For a concrete record the spline is then solved once, not in every evaluation.
    with jax.ensure_compile_time_eval():
        polynomials = hold.interval_polynomials(
            record.u, record.steps, record.hold, record.periodic
        )
    return jnp.asarray(record.t), steps, polynomials
