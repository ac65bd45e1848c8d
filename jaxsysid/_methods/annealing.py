"""Simulated annealing as a sampler."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from .._dynamics.control import Resolution
from .._target.target import Target
from .base import Info, Outcome, Rng, check_kind
from .parts import populations, verdict, weights
from .parts.level import Level
from .parts.moves import Cloud
from .parts.populations import Populations
from .parts.search import AbstractSearch
from .parts.verdict import Finisher


class Annealing(AbstractSearch):
    """Simulated annealing (Green and Worden, section 3c), with many chains at once.

    Every chain takes Metropolis moves while the target cools from the prior to the
    posterior. Unlike in `TMCMC`, no chain is ever copied or dropped, and there is no
    evidence. The chains learn their proposals from each other, which is how one leaves
    a local trap. The other arguments are those of `TMCMC`.

    Attributes:
        schedule: Increasing numbers that end at 1: exponents on the likelihood, or
            shares of the record when annealing over the data. By default each stage is
            as large as `ess` allows.
    """

    ess: float = 0.7
    schedule: Sequence[float] | None = None

    def __check_init__(self) -> None:
        if self.schedule is None:
            return
        check_kind("schedule", self.schedule, Iterable, "a list of numbers")
        levels = np.asarray(self.schedule, float)
        if not (
            levels.ndim == 1
            and len(levels)
            and levels[0] >= 0
            and (np.diff(levels) > 0).all()
            and np.isclose(levels[-1], 1)
        ):
            raise ValueError(
                f"schedule must increase from 0 up to 1, not {self.schedule}."
            )

    def stage(
        self, target: Target, state: Populations, rng: Rng, ess: float
    ) -> tuple[Populations, Info]:
        if self.schedule is None or state.path != self.first_path:
            state, log_weights = populations.next_level(target, state, ess)
        else:
            shares = [share for share in self.schedule[:-1] if share > 0] + [1.0]
            state, log_weights = _scheduled(target, state, shares[state.stages])
        evaluate = state.evaluator(target)
        state, info = populations.resample_and_move(
            rng, state, log_weights, evaluate, resample=False
        )
        return populations.close_stage(target, state, info)

    def finish(
        self, target: Target, rng: Rng, leaders: list[Finisher], resolution: Resolution
    ) -> Outcome:
        shape = self.populations, self.draws
        return verdict.by_moves(target, rng, leaders, resolution, shape)


def _scheduled(
    target: Target, state: Populations, share: float
) -> tuple[Populations, np.ndarray]:
    """The chains at a given share of the likelihood, and their change in log density."""
    if share == 1:
        level = Level(target.length, target.length)
    elif state.path == "data":
        whole = math.floor(share * target.length)
        level = Level(whole, whole + 1, share * target.length - whole)
    else:
        level = Level(0, target.length, share)
    before = state.level.score(state.cloud.values)
    state = state.replace(level=level, stages=state.stages + 1)
    cloud = Cloud(state.cloud.theta, state.evaluator(target)(state.cloud.theta))
    return state.replace(cloud=cloud), weights.difference(
        level.score(cloud.values), before
    )
