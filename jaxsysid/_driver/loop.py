"""The one loop that runs every method."""

from numbers import Integral
from typing import Any

import numpy as np

from .._methods.base import AbstractRun, Candidates, Choice, Info, Outcome
from .._runtime.threads import one_blas_thread
from .._target.target import Target
from .checkpoint import Checkpoint, Location, Snapshot, claimed
from .layout import check_names
from .progress import Progress


def run(
    method: AbstractRun[Any, Any, Any],
    problem: Target | Candidates,
    seed: int,
    progress: Progress,
    location: Location = None,
) -> tuple[Any, tuple[Info, ...]]:
    """Step `method` to its result, keeping a checkpoint at `location`; add the history.

    Each step has a random stream of its own, so that the result depends on the seed
    alone and not on where a run was stopped.
    """
    if not isinstance(seed, Integral) or seed < 0:
        raise ValueError(f"seed must be a non-negative integer, not {seed!r}.")
    joint = isinstance(problem, Candidates)
    targets = problem.targets if joint else (problem,)
    for target in targets:
        check_names(target.program.names)
    settings = {"method": type(method).__name__, **vars(method), "seed": seed}
    if joint:
        settings["prior"] = problem.prior
    # A method for one model reads its budget only to give up, so it may resume with
    # another. Joint methods plan by theirs.
    budget = np.inf if joint else settings.pop("max_simulations", np.inf)
    checkpoint = None if location is None else Checkpoint(location, targets, settings)

    def advance(last: Snapshot | None) -> Snapshot:
        steps, history = (last.steps + 1, last.history) if last else (0, ())
        rng = np.random.default_rng([seed, steps, 1])
        if last is None:
            state = method.begin(problem, rng)
        else:
            state, info = method.step(problem, last.state, rng)
            if info:
                history = (*history, {**info, "simulations": problem.simulations})
                progress.show(history[-1])
        return Snapshot(state, steps, history, tuple(t.simulations for t in targets))

    with claimed(location), progress, one_blas_thread():
        kept = latest = checkpoint.load() if checkpoint else None
        for target, spent in zip(
            targets, latest.simulations if latest else (), strict=False
        ):
            target.simulations = spent
        while not (latest and _finished(latest)):
            try:
                latest = advance(latest)
            except KeyboardInterrupt:
                if checkpoint and kept:
                    checkpoint.save(kept, now=True)
                raise
            within_budget = problem.simulations <= budget
            if within_budget or (_finished(latest) and not latest.state.failure):
                kept = latest
            if checkpoint and kept and _finished(latest):
                checkpoint.save_last(kept)
            elif checkpoint and kept:
                checkpoint.save(kept)
        progress.show({"progress": 1.0, "simulations": problem.simulations})
    return latest.state, latest.history


def _finished(snapshot: Snapshot) -> bool:
    return isinstance(snapshot.state, Outcome | Choice)
