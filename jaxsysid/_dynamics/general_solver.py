"""Implicit and adaptive solvers, through `diffrax.diffeqsolve`.

Each sample interval is a solve of its own. The input is then one polynomial with no
jump and no search, and a step can never pass over a short pulse.
"""

import diffrax
import jax.numpy as jnp
import optimistix as optx
from jax import Array, lax
from jax.typing import ArrayLike

from .runge_kutta import Rate, State

MAX_STEPS_PER_SAMPLE = 4096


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

    # Only `DirectAdjoint` has both modes. It is slow to compile, and the populations
    # that come with a horizon need no gradients.
    adjoint = diffrax.DirectAdjoint() if active is None else diffrax.ForwardMode()

    def scaled_rate(fraction: Array, state: State, _: None) -> State:
        return tuple(width * dx for dx in rate(fraction, state))

    def solve(state: State) -> State:
        # After a failure the span is empty, or every later interval would spend all
        # its steps on NaN while the rest of its batch waits.
        alive = jnp.all(jnp.array([jnp.isfinite(x).all() for x in state]))
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(scaled_rate),  # pyright: ignore[reportArgumentType]
            solver,
            t0=0.0,
            t1=jnp.where(alive, 1.0, 0.0),
            dt0=1.0 / jnp.asarray(substeps, float),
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
