"""Implicit and adaptive solvers, through `diffrax.diffeqsolve`.

Each interval is a solve of its own. The input is then one polynomial with no jump and no
search, and a step can never pass over a short pulse.
"""

import diffrax
import jax.numpy as jnp
import optimistix as optx
from jax import Array, lax
from jax.typing import ArrayLike

from .events import Event, as_times
from .runge_kutta import Rate, State

MAX_STEPS_PER_SAMPLE = 4096


def stops(controller: diffrax.AbstractStepSizeController | None) -> list[Event]:
    """A controller's `jump_ts` and `step_ts`."""
    if isinstance(controller, diffrax.StepTo):
        raise ValueError("In place of diffrax.StepTo(ts), pass events=ts, substeps=1.")
    if not isinstance(controller, diffrax.ClipStepSizeController):
        return []
    given = {"jump_ts": controller.jump_ts, "step_ts": controller.step_ts}
    own = [Event(as_times(name, ts)) for name, ts in given.items() if ts is not None]
    return own + stops(controller.controller)


def cross_interval(
    solver: diffrax.AbstractSolver,
    controller: diffrax.AbstractStepSizeController | None,
    rate: Rate,
    state: State,
    width: Array,
    substeps: ArrayLike,
    active: Array | None = None,
) -> State:
    """Advance `state` over a sample interval; a failed solve gives NaN."""
    if controller is None:
        controller = _default_controller(solver, substeps)
    # Its times to stop at are ends of intervals already.
    while isinstance(controller, diffrax.ClipStepSizeController):
        controller = controller.controller

    # Only `DirectAdjoint` has both modes. It is slow to compile, and the populations
    # that come with a horizon need no gradients.
    adjoint = diffrax.DirectAdjoint() if active is None else diffrax.ForwardMode()

    # Time runs in the record's units, as a controller's `dtmax` and `dtmin` do.
    def timed_rate(elapsed: Array, state: State, _: None) -> State:
        return rate(elapsed / width, state)

    def solve(state: State) -> State:
        # After a failure the span is empty, or every later interval would spend all
        # its steps on NaN while the rest of its batch waits.
        alive = jnp.all(jnp.array([jnp.isfinite(x).all() for x in state]))
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(timed_rate),  # pyright: ignore[reportArgumentType]
            solver,
            t0=0.0,
            t1=jnp.where(alive, width, 0.0),
            dt0=width / jnp.asarray(substeps, float),
            y0=state,
            stepsize_controller=controller,
            adjoint=adjoint,
            max_steps=MAX_STEPS_PER_SAMPLE,
            throw=False,
        )
        solved = alive & (solution.result == diffrax.RESULTS.successful)
        return tuple(jnp.where(solved, x[0], jnp.nan) for x in solution.ys or ())

    return solve(state) if active is None else lax.cond(active, solve, tuple, state)


def _default_controller(
    solver: diffrax.AbstractSolver, substeps: ArrayLike
) -> diffrax.AbstractStepSizeController:
    implicit = isinstance(solver, diffrax.AbstractImplicitSolver)
    if not (implicit and isinstance(solver, diffrax.AbstractAdaptiveSolver)):
        return diffrax.ConstantStepSize()
    # Tied to the substeps, so that the refinement in `fit` tightens it too. The error
    # is relative, because a state may be in metres or in nanometres.
    tolerance = jnp.maximum(1e-5 / jnp.asarray(substeps, float) ** 4, 1e-12)
    return diffrax.PIDController(
        rtol=tolerance, atol=1e-8 * tolerance, norm=optx.rms_norm
    )
