"""Replicates at falling tolerances, which ABC-SMC and ABC-NS share.

Each model has populations of its own, so that none dies out by chance before the
tolerance at which it would win. The models share the tolerances, and their volumes give
their probabilities.
"""

import abc
import math

import numpy as np

from ..base import Candidates, Choice, Info, Rng, Value
from .descent import Descent, Strategy, descend, early_size
from .method import (
    BUDGET,
    FLOOR,
    LEAST_EFFICIENCY,
    REACHED,
    AbstractABC,
    Standing,
    describe,
    log_prior_of,
)
from .pilot import run_pilot
from .population import from_draws, quantile
from .trials import BudgetSpent, Particles, Trial

# A costly model that fits worse than the leader is dropped below these odds.
_LEAST_ODDS = 1e-3
# Noise-free data can be fitted ever better; this share of a prior distance is exact.
_EXACT = 1e-8
# How far above its floor a user's own distance ends.
_MARGIN = 0.01
_MOST_REDRAWS = 4


class Ladder(Value, tag="abc ladder"):
    """The state of a sequential ABC run.

    Attributes:
        descents: Of each model.
        whole: The models' standings at the last tolerance that all of them reached.
        scale: A small distance under the prior.
        piloted: Whether the trails have been laid.
    """

    descents: tuple[Descent, ...]
    whole: tuple[Standing, ...]
    scale: float
    piloted: bool = False

    @property
    def live(self) -> list[int]:
        return [i for i, descent in enumerate(self.descents) if not descent.eliminated]

    @property
    def champion(self) -> int:
        """The model that has come closest to the data."""
        return min(self.live, key=lambda i: self.descents[i].best)


class AbstractSequentialABC(AbstractABC[Ladder]):
    """An ABC method that learns each proposal from the population before."""

    @property
    @abc.abstractmethod
    def strategy(self) -> Strategy:
        """How it steps and proposes."""

    def start(self, problem: Candidates, first: list[Particles]) -> Ladder:
        descents, trials = [], self.trials(problem)
        for trial, draws, prior in zip(trials, first, problem.prior, strict=True):
            kept, count = draws[draws.within(np.inf)], len(draws)
            population = from_draws(kept, np.zeros(len(kept)), np.inf, count, count)
            best = kept.distances.min()
            descents.append(Descent(population, trial.coarsest, not prior, best=best))
        scale = min(np.quantile(d.population.particles.distances, 0.1) for d in descents)
        return Ladder(tuple(descents), tuple(descents), float(scale))

    def step(
        self, problem: Candidates, state: Ladder, rng: Rng
    ) -> tuple[Ladder | Choice, Info]:
        try:
            return self._step(problem, state, rng)
        except BudgetSpent:
            return self.conclude(problem, state.whole, rng, BUDGET), {}

    def _step(
        self, problem: Candidates, state: Ladder, rng: Rng
    ) -> tuple[Ladder | Choice, Info]:
        trials = self.trials(problem)
        if not state.piloted:
            descents = tuple(
                descent if descent.eliminated else _piloted(rng, trial, descent)
                for trial, descent in zip(trials, state.descents, strict=True)
            )
            return state.replace(descents=descents, piloted=True), {}
        goal = self.tolerances[-1] if self.tolerances else _own_goal(trials, state)
        tolerance = max(self._next_tolerance(problem, state), goal)
        last = tolerance == goal
        full = last or len(self.tolerances) > 1
        stalled = all(state.descents[i].stalled_above(goal) for i in state.live)
        lower = None if stalled else self._lower(problem, state, rng, tolerance, full)
        if lower is None:
            return self.conclude(problem, state.whole, rng, FLOOR), {}
        if lower.whole is state.whole:
            return lower, {}
        info = describe(problem, lower.descents)
        if last:
            stop = REACHED if self.tolerances else FLOOR
            return self.conclude(problem, lower.descents, rng, stop), info
        known = 0 < goal < tolerance < state.scale
        progress = math.log(state.scale / tolerance, state.scale / goal) if known else 0
        return lower, {**info, "progress": progress}

    def _next_tolerance(self, problem: Candidates, state: Ladder) -> float:
        populations = {i: state.descents[i].population for i in state.live}
        if len(self.tolerances) > 1:
            current = state.whole[state.champion].population.tolerance
            return next(x for x in self.tolerances if x < current)
        log_prior = log_prior_of(problem)
        distances = np.hstack([p.particles.distances for p in populations.values()])
        masses = np.hstack([p.log_weights + log_prior[i] for i, p in populations.items()])
        return quantile(distances, masses, self.strategy.survive)

    def _lower(
        self, problem: Candidates, state: Ladder, rng: Rng, tolerance: float, full: bool
    ) -> Ladder | None:
        """Every model at `tolerance` or eliminated; `None` if none can get there.

        A finer solver step moves a model's distances, so it cuts this short, and the
        tolerance is chosen again.
        """
        trials, log_prior = self.trials(problem), log_prior_of(problem)
        descents = list(state.descents)

        def log_mass(index: int) -> float:
            within = descents[index].population.below(tolerance)
            return log_prior[index] + within.log_volume

        leader: int | None = None
        for index in sorted(state.live, key=lambda i: (-log_mass(i), descents[i].best)):
            rival = None if leader is None else descents[leader]
            handicap = 0.0 if leader is None else log_prior[index] - log_mass(leader)
            descents[index] = self._arrive(
                rng, trials[index], descents[index], tolerance, full, rival, handicap
            )
            if descents[index].resolution != state.descents[index].resolution:
                mixed = list(state.descents)
                mixed[index] = descents[index]
                return state.replace(descents=tuple(mixed))
            ahead = leader is None or log_mass(index) > log_mass(leader)
            if ahead and not descents[index].eliminated:
                leader = index
        if leader is None:
            return None
        return state.replace(descents=tuple(descents), whole=tuple(descents))

    def _arrive(
        self,
        rng: Rng,
        trial: Trial,
        state: Descent,
        tolerance: float,
        full: bool,
        rival: Descent | None,
        handicap: float,
    ) -> Descent:
        """One model at `tolerance`, by way of larger ones if need be; or eliminated.

        Its log volume plus `handicap` is its log odds against `rival`.
        """
        wanted = self.particles if full else early_size(trial.dimension)
        redraws = 0
        while not state.stalled_above(tolerance):
            population, size = state.population, wanted
            if rival is not None:
                # At a larger tolerance these odds are an upper bound.
                odds = math.exp(min(population.log_volume + handicap, 0))
                costly = population.efficiency < LEAST_EFFICIENCY
                if costly and odds < _LEAST_ODDS and state.best > rival.best:
                    break
                # An improbable model may not take many more simulations than its rival.
                affordable = 4 * population.efficiency / rival.population.efficiency
                least = min(8 * (trial.dimension + 2), wanted)
                size = max(wanted * min(max(odds, affordable), 1), least)
            resolution = state.resolution
            state = descend(rng, trial, state, self.strategy, tolerance, size, full)
            arrived = state.population.tolerance == tolerance
            redraws += arrived
            enough = state.population.ess >= (0.9 if full else 0.5) * size
            done = arrived and (enough or redraws > _MOST_REDRAWS)
            if done or state.resolution != resolution:
                return state
        return state.replace(eliminated=True)


def _piloted(rng: Rng, trial: Trial, state: Descent) -> Descent:
    found = run_pilot(rng, trial)
    if found is None:
        return state
    trail, distances = found
    best = min(state.best, distances.min())
    typical = np.sort(distances)[len(distances) // 2]
    return state.replace(trail=trail, best=best, promised=typical)


def _own_goal(trials: list[Trial], state: Ladder) -> float:
    """The tolerance at which the distance has stopped falling.

    For `p` samples with white noise and `d` parameters, the squared errors within
    `1 + (d + 2) / (p - d)` times their least fill an ellipsoid whose covariance is that
    of the exact posterior.
    """
    trial, champion = trials[state.champion], state.descents[state.champion]
    population, margin = champion.population, _MARGIN
    if trial.simulator.distance is None:
        spare = max(trial.simulator.observations - trial.dimension, 1)
        margin = (trial.dimension + 2) / spare
    goal = max(champion.best + margin * abs(champion.best), _EXACT * state.scale)
    costly = population.efficiency < LEAST_EFFICIENCY
    if costly and population.tolerance <= champion.promised:
        return max(goal, population.tolerance)
    return goal
