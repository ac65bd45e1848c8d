"""`Auto`: a search for the modes, and then their weighing."""

from typing import ClassVar

from ..._target.target import Target
from ..base import (
    CHAINS,
    DRAWS,
    AbstractMethod,
    Info,
    Outcome,
    Rng,
    check_between,
    check_count,
)
from . import engine
from .engine import State


class Auto(AbstractMethod[State]):
    """The default method. It has nothing to tune.

    It finds the posterior's modes from many starts on a short record, carries them along
    the record by Gauss-Newton steps with exact derivatives, and weighs them by importance
    sampling, which gives the evidence and the draws. Where the modes are far from
    Gaussian, sequential Monte Carlo bridges from them to the posterior. The result's
    `attrs["modes"]` counts those that hold over 0.1 % of the mass.

    Attributes:
        max_simulations: The budget, in whole records. A derivative counts at its cost.
        max_seconds: The time allowed, by default any. A run that reaches either limit
            has not converged, and its `point_estimates` hold its best peaks.
        draws: In each of four chains, which share no importance draw.
    """

    gives_evidence: ClassVar[bool] = True

    max_simulations: float = 2e7
    max_seconds: float | None = None
    draws: int = DRAWS

    def __check_init__(self) -> None:
        check_between("max_simulations", self.max_simulations, 0)
        check_between("max_seconds", self.max_seconds, 0, optional=True)
        check_count("draws", self.draws)

    def begin(self, problem: Target, rng: Rng) -> State:
        return engine.begin(problem, rng)

    def step(
        self, problem: Target, state: State, rng: Rng
    ) -> tuple[State | Outcome, Info]:
        return engine.step(problem, state, rng, (CHAINS, self.draws))

    def stop(self, problem: Target, state: State | None, rng: Rng, cause: str) -> Outcome:
        return engine.stop(problem, state, rng, cause, (CHAINS, self.draws))

    def ceiling(self, state: State) -> float:
        return engine.ceiling(state)
