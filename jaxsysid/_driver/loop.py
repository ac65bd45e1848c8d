"""The one loop that runs every method."""

from numbers import Integral
from typing import Any

import numpy as np

from .._methods.base import AbstractRun, Candidates, Choice, Info, Outcome
from .._target.target import Target
from .progress import Progress


def run(
    method: AbstractRun[Any, Any, Any],
    problem: Target | Candidates,
    seed: int,
    progress: Progress,
) -> tuple[Any, list[Info]]:
    """Step `method` to its result; also return the history.

    Each step has a random stream of its own, so that the result depends on the seed
    alone and not on where a run was stopped.
    """
    if not isinstance(seed, Integral) or seed < 0:
        raise ValueError(f"seed must be a non-negative integer, not {seed!r}.")
    with progress:
        state, steps, history = (
            method.begin(problem, np.random.default_rng([seed, 0])),
            0,
            [],
        )
        while not isinstance(state, Outcome | Choice):
            steps += 1
            state, info = method.step(
                problem, state, np.random.default_rng([seed, steps])
            )
            if info:
                history.append({**info, "simulations": problem.simulations})
                progress.show(history[-1])
        progress.show({"progress": 1.0, "simulations": problem.simulations})
    return state, history
