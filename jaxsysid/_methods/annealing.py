"""Simulated annealing as a sampler."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from .._numerics import weights
from .._numerics.agreement import agrees, with_density
from .._target.target import Target
from . import pilot
from .auto import engine
from .auto.policy import POLICY
from .base import Info, Outcome, Rng, Value, check_kind, thinned
from .pilot import Piloting
from .smc import step as smc
from .smc.diagnostics import by_moves
from .smc.kernels import Particles
from .smc.paths import Advance, DataTempering, Tempering
from .smc.step import Replicates
from .tempering import AbstractTempering, describe


class Cooling(Value, tag="cooling"):
    """The chains, and the pilot's outcome, which they are checked against."""

    replicates: Replicates
    pilot: Outcome


type State = Piloting | Cooling


class Annealing(AbstractTempering[State]):
    """Simulated annealing (Green and Worden, section 3c), with many chains at once.

    Every chain takes Metropolis moves while the target cools from the prior to the
    posterior. Unlike in `TMCMC`, no chain is ever copied or dropped, and there is no
    evidence. The chains learn their proposals from each other, which is how one leaves
    a local trap. If they end anywhere but where a pilot run did, they start again from
    there, and `attrs["restarted"]` is 1. The other arguments are those of `TMCMC`.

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

    def begin(self, problem: Target, rng: Rng) -> State:
        return pilot.start(problem, rng)

    def step(
        self, problem: Target, state: State, rng: Rng
    ) -> tuple[State | Outcome, Info]:
        if not isinstance(state, Cooling):

            def start(found: Outcome) -> Cooling:
                return Cooling(self.from_prior(problem, found.resolution, rng), found)

            # The history is that of the schedule alone.
            found, info = pilot.step(problem, state, rng, start)
            return found, {key: info[key] for key in info.keys() & {"progress"}}
        run, resolution = state.replicates, state.pilot.resolution
        path = DataTempering(problem, resolution)
        endless = self.schedule is None and run.stages >= POLICY.most_stages
        if run.ended(path) or endless:
            return self._conclude(problem, state, rng), {}
        if self.schedule is not None:
            share = [*(x for x in self.schedule[:-1] if x > 0), 1.0][run.stages]
            path = _Scheduled(problem, resolution, share, self.anneal == "likelihood")
        run, info = smc.step(rng, run, path, self.ess, resample=False)
        return state.replace(replicates=run), {
            **describe(problem, run, resolution),
            **info,
        }

    def stop(self, problem: Target, state: State | None, rng: Rng, cause: str) -> Outcome:
        if isinstance(state, Cooling):
            return thinned(problem, state.pilot, rng, cause)
        return engine.stop(problem, state, rng, cause, self.shape)

    def _conclude(self, target: Target, state: Cooling, rng: Rng) -> Outcome:
        theta, resolution = state.replicates.particles.theta, state.pilot.resolution
        reference = np.concatenate(state.pilot.theta)
        outcome = by_moves(target, rng, theta, resolution, self.draws)
        lost = outcome.failure or _strayed(target, outcome, reference)
        if lost := bool(lost and not state.pilot.failure):
            theta = rng.choice(reference, theta.shape[:2])
            outcome = by_moves(target, rng, theta, resolution, self.draws)
        outcome = outcome.replace(attrs={"restarted": int(lost)})
        return pilot.with_doubts(outcome, state.pilot)


def _strayed(target: Target, outcome: Outcome, reference: np.ndarray) -> bool:
    """Whether the chains disagree with these draws, or even one is in a trap."""
    own, pilots = (
        with_density(x, target.evaluate(x, outcome.resolution).sum(-1))
        for x in (np.concatenate(outcome.theta), reference)
    )
    margin = np.ptp(pilots, axis=0) / 2 + 1e-9
    beyond = (own < pilots.min(0) - margin) | (own > pilots.max(0) + margin)
    return bool(beyond.any()) or not agrees(own, pilots, 0.05 + 2 / np.sqrt(len(own)))


@dataclass(frozen=True)
class _Scheduled(DataTempering):
    """One step to a given `share` of the record, or of its likelihood's exponent."""

    share: float
    by_exponent: bool

    def advance(
        self, tempering: Tempering, particles: Particles, watched: np.ndarray, ess: float
    ) -> Advance:
        whole = math.floor(self.share * self.length)
        if self.share == 1:
            goal = Tempering(whole, whole)
        elif self.by_exponent:
            goal = Tempering(0, self.length, self.share)
        else:
            goal = Tempering(whole, whole + 1, self.share * self.length - whole)
        values = self.evaluator(goal)(particles.theta)
        change = weights.difference(goal.score(values), tempering.score(particles.values))
        return goal, Particles(particles.theta, values), change
