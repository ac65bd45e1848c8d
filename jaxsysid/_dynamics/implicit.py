"""One step of a diagonally implicit Runge-Kutta method, for a few scalar states.

Its work is fixed, so a whole population runs in step on the vector units. It has no
control of its error, which is left to the refinement in `fit`.
"""

from collections.abc import Callable
from functools import partial

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from .runge_kutta import Rate, State, kept

# The elimination is unrolled, and grows as the cube of this.
MOST_STATES = 8
# From the stage before, the error falls as the step to the power 2, 4 and then 8.
_NEWTON_STEPS = 3


def step(
    tableau: diffrax.ButcherTableau,
    rate: Rate,
    state: State,
    start: ArrayLike,
    fraction: ArrayLike,
    duration: Array,
) -> State:
    """As `runge_kutta.step`, for a tableau whose first stage alone is explicit."""
    assert tableau.a_diagonal is not None
    rows = [*tableau.a_lower, tableau.b_sol]
    # Entry j of column i is the weight of stage i's slope in the j-th stage after it.
    columns = jnp.array(
        [[row[i] for row in rows[i:]] + [0.0] * i for i in range(len(rows))]
    )

    def add(sums: list[State], column: Array, slope: State) -> list[State]:
        return [
            tuple(x + weight * duration * dx for x, dx in zip(total, slope, strict=True))
            for total, weight in zip(sums, column, strict=True)
        ]

    # A loop over the stages compiles far sooner, so the sums move up by one each time.
    def stage(
        carry: tuple[State, list[State]], row: tuple[Array, Array, Array]
    ) -> tuple[tuple[State, list[State]], None]:
        (guess, (known, *later)), (node, diagonal, column) = carry, row
        span = diagonal * duration
        improve = partial(_newton, partial(rate, start + node * fraction), known, span)
        solved = lax.fori_loop(0, _NEWTON_STEPS, lambda _, x: improve(x), guess)
        slope = tuple((x - y) / span for x, y in zip(solved, known, strict=True))
        return (solved, add([*later, known], column, slope)), None

    sums = add([state] * len(rows), columns[0], rate(start, state))
    stages = jnp.array(tableau.c), jnp.array(tableau.a_diagonal[1:]), columns[1:]
    (_, sums), _ = lax.scan(stage, (state, sums), stages)
    return sums[0]


def _newton(
    rate: Callable[[State], State], known: State, span: Array, guess: State
) -> State:
    """A better root of `x = known + span * rate(x)`."""
    slopes, change = jax.linearize(rate, guess)
    unit = np.eye(len(guess))
    jacobian = [change(tuple(map(jnp.asarray, axis))) for axis in unit]
    rows = [
        [unit[i, j] - span * column[i] for j, column in enumerate(jacobian)]
        + [known[i] + span * slopes[i] - guess[i]]
        for i in range(len(guess))
    ]
    # The matrix tends to the identity as the step is refined, so it needs no pivoting.
    for i in range(len(rows)):
        scale, *rest = rows[i]
        pivot = kept(tuple(x / scale for x in rest))
        rows = [
            list(pivot)
            if index == i
            else [x - row[0] * y for x, y in zip(row[1:], pivot, strict=True)]
            for index, row in enumerate(rows)
        ]
    return tuple(x + shift for x, (shift,) in zip(guess, rows, strict=True))
