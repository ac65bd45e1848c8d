"""The one loop that runs every method."""

import contextlib
import math
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from .._methods.base import (
    CHAINS,
    DRAWS,
    AbstractMethod,
    AbstractRun,
    Candidates,
    Choice,
    Info,
    Outcome,
    Rng,
    thinned,
)
from .._runtime.threads import one_blas_thread
from .._target.budget import OUT_OF_SIMULATIONS, Stop
from .._target.program_target import ProgramTarget
from .._target.summary import distinct_rows
from .checkpoint import Checkpoint, Location, Snapshot, claimed
from .layout import check_names
from .progress import Progress

# The shares of the budgets that are kept back for describing the draws, at most.
_SPARED_SIMULATIONS, _SPARED_SECONDS = 0.3, 0.1
# A run that has converged is not thrown away for passing its budget by so little.
_OVERDRAFT = 1.02
# Entries of a step's row that are shown, and are not worth a row of the history.
_ONLY_SHOWN = {"progress", "attempt"}


class Run:
    """`method`, stepping to its result, with a checkpoint at `location`.

    Each step has a random stream of its own, so that the result depends on the seed
    alone and not on where a run was stopped.
    """

    def __init__(
        self,
        method: AbstractRun[Any, Any, Any],
        problem: ProgramTarget | Candidates,
        seed: int,
        progress: Progress,
        location: Location = None,
    ):
        if not isinstance(seed, Integral) or seed < 0:
            raise ValueError(f"seed must be a non-negative integer, not {seed!r}.")
        self.method, self.problem, self.seed = method, problem, seed
        joint = isinstance(problem, Candidates)
        self.targets = problem.targets if joint else (problem,)
        for target in self.targets:
            check_names(target.program.names)
        settings = {"method": method.name, **vars(method), "seed": seed}
        if joint:
            settings["prior"] = problem.prior
        # A method for one model is only stopped by its budgets, so it may resume with
        # others. Joint methods plan by theirs.
        self._simulations = (
            math.inf if joint else settings.pop("max_simulations", math.inf)
        )
        self._seconds = settings.pop("max_seconds", None) or math.inf
        self._progress, self._location = progress, location
        self._checkpoint = (
            None if location is None else Checkpoint(location, self.targets, settings)
        )
        self._latest: Snapshot | None = None

    @property
    def finished(self) -> bool:
        return bool(self._latest and isinstance(self._latest.state, Outcome | Choice))

    @property
    def result(self) -> tuple[Any, tuple[Info, ...]]:
        """The method's, and the history."""
        assert self._latest is not None
        return self._latest.state, self._latest.history

    @property
    def ceiling(self) -> float:
        """The most that the log evidence can be, as far as is known yet; or NaN."""
        if self._latest is None or not isinstance(self.method, AbstractMethod):
            return math.nan
        if self.finished:
            return self._latest.state.attrs.get("log_evidence_bound", math.nan)
        return self.method.ceiling(self._latest.state)

    def proceed(
        self,
        until: Callable[["Run"], bool] = lambda _: False,
        allowance: float = math.inf,
        cause: str = "",
    ) -> None:
        """Go on to the end, or pause `until`. Past an `allowance`, stop for `cause`."""
        if self.finished:
            return
        budget = self.targets[0].budget
        spared = CHAINS * getattr(self.method, "draws", DRAWS)
        most = self._simulations - min(spared, _SPARED_SIMULATIONS * self._simulations)
        with claimed(self._location), self._progress, one_blas_thread():
            if self._latest is None and self._checkpoint:
                self._resume(self._checkpoint.load())
            limit = min(most, budget.spent + allowance)
            try:
                with budget.holding(limit, (1 - _SPARED_SECONDS) * self._seconds):
                    while not (self.finished or until(self)):
                        self._advance()
            except (Stop, KeyboardInterrupt) as error:
                if self._checkpoint and self._latest:
                    self._checkpoint.save_last(self._latest)
                if not isinstance(error, Stop):
                    raise
                self._stop(cause if limit < most else str(error))
            if self.finished:
                self._fit_to_budget()
                spent = self.problem.simulations
                self._progress.show({"progress": 1, "simulations": spent})

    def within_budgets(self) -> contextlib.AbstractContextManager[None]:
        """For what is done with the result."""
        return self.targets[0].budget.holding(self._simulations, self._seconds)

    def _resume(self, snapshot: Snapshot | None) -> None:
        self._latest = snapshot
        for target, spent in zip(
            self.targets, snapshot.simulations if snapshot else (), strict=False
        ):
            target.budget.spent = spent

    def _advance(self) -> None:
        last = self._latest
        if last is None:
            state, info = self.method.begin(self.problem, self._rng()), {}
        else:
            state, info = self.method.step(self.problem, last.state, self._rng())
        self._reach(state, info)
        assert self._latest is not None
        if self._checkpoint and self.finished:
            self._checkpoint.save_last(self._latest)
        elif self._checkpoint:
            self._checkpoint.save(self._latest)

    def _stop(self, cause: str) -> None:
        """The checkpoint keeps the last whole step, for a larger budget to go on from."""
        method, target = self.method, self.targets[0]
        assert isinstance(method, AbstractMethod)
        state = self._latest and self._latest.state
        with self.within_budgets():
            self._reach(method.stop(target, state, self._rng(), cause), {})

    def _reach(self, state: Any, info: Info) -> None:
        if isinstance(state, Outcome) and state.failure and not math.isnan(self.ceiling):
            state = state.replace(
                attrs={**state.attrs, "log_evidence_bound": self.ceiling}
            )
        row = {**info, "simulations": self.problem.simulations}
        history = self._latest.history if self._latest else ()
        history = (*history, row) if info.keys() - _ONLY_SHOWN else history
        spent = tuple(target.simulations for target in self.targets)
        self._latest = Snapshot(state, self._steps, history, spent)
        self._progress.show(row)

    def _fit_to_budget(self) -> None:
        """Describing each draw costs a simulation, which a small budget may lack."""
        assert self._latest is not None
        outcome, target = self._latest.state, self.targets[0]
        if isinstance(outcome, Outcome):
            distinct = len(distinct_rows(outcome.theta)[0])
            if target.simulations + distinct > _OVERDRAFT * self._simulations:
                cause = outcome.failure or OUT_OF_SIMULATIONS
                with self.within_budgets():
                    outcome = thinned(target, outcome, self._rng(), cause)
                self._latest = self._latest._replace(state=outcome)

    @property
    def _steps(self) -> int:
        return self._latest.steps + 1 if self._latest else 0

    def _rng(self) -> Rng:
        return np.random.default_rng([self.seed, self._steps, 1])
