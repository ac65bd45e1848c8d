"""What the ABC methods share: their settings, their history and their result."""

import abc
import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import equinox as eqx
import numpy as np

from ..._dynamics.control import Resolution
from ..._dynamics.refinement import at_limit
from ..._numerics import weights
from ..._target.features import Features
from ..._target.simulator import Distance
from ..base import (
    CHAINS,
    DRAWS,
    AbstractJointMethod,
    Candidates,
    Choice,
    Info,
    Outcome,
    Rng,
    Value,
    check_between,
    check_count,
)
from .population import Population
from .trials import BudgetSpent, Particles, Trial, join, trials_of

BUDGET, REACHED, FLOOR = "budget", "tolerance", "distance"
# Without a requested tolerance, a run ends when fewer simulations than this count.
LEAST_EFFICIENCY = 0.01
_FIRST_DRAWS, _MOST_FIRST_DRAWS = 256, 2**16


class Standing(Value, tag="abc standing"):
    """Where one model stands.

    Attributes:
        population: Its last whole population.
        resolution: How finely that was simulated.
        eliminated: Whether the model has dropped out, with probability zero.
    """

    population: Population
    resolution: Resolution
    eliminated: bool = False


def _as_tolerance(value: Any) -> Any:
    return tuple(np.asarray(value).tolist()) if np.ndim(value) == 1 else value


class AbstractABC[State](AbstractJointMethod[State]):
    """A sampler of `prior(model, theta) * P(distance <= tolerance | model, theta)`."""

    tolerance: Any = eqx.field(default=None, converter=_as_tolerance)
    distance: Distance = None
    particles: int = 1000
    max_simulations: float = 5e6

    def __check_init__(self) -> None:
        check_count("particles", self.particles, 10)
        check_between("max_simulations", self.max_simulations, 0)
        listed = self.tolerances
        numbers = all(isinstance(x, int | float | np.number) and x >= 0 for x in listed)
        falling = numbers and all(a > b for a, b in pairwise(listed))
        if not falling or (self.tolerance is not None and not listed):
            raise ValueError(
                "tolerance must be a number that is not negative, or a decreasing list "
                f"of them, not {self.tolerance!r}."
            )
        distance = self.distance
        is_function = callable(distance) and not isinstance(distance, type)
        if not (is_function or isinstance(distance, Features | None)):
            raise TypeError(
                "distance must be a function distance(simulated, observed) or "
                f'jaxsysid.Features("spectrum", ...), not {distance!r}.'
            )

    @property
    def tolerances(self) -> tuple[float, ...]:
        """Those that were asked for."""
        if isinstance(self.tolerance, tuple):
            return self.tolerance
        return () if self.tolerance is None else (self.tolerance,)

    def begin(self, problem: Candidates, rng: Rng) -> State:
        try:
            trials = self.trials(problem)
            first = list(map(partial(_first_draws, rng), trials, problem.names))
        except BudgetSpent:
            raise ValueError(
                f"max_simulations={self.max_simulations:g} does not cover the first "
                "draws from the prior. Raise it."
            ) from None
        return self.start(problem, first)

    @abc.abstractmethod
    def start(self, problem: Candidates, first: list[Particles]) -> State:
        """The first state, from each model's draws from its prior."""

    def trials(self, problem: Candidates) -> list[Trial]:
        return trials_of(problem, self.distance, self.max_simulations)

    def conclude(
        self, problem: Candidates, standings: Sequence[Standing], rng: Rng, stop: str
    ) -> Choice:
        """The result, once the run has stopped for the reason `stop`."""
        probabilities = model_probabilities(problem, standings)
        leader = standings[int(np.argmax(probabilities))]
        failure = self._failure(leader, stop)
        draws = max(DRAWS, math.ceil(self.particles / CHAINS))
        outcomes = []
        for trial, standing in zip(self.trials(problem), standings, strict=True):
            population = standing.population
            rows = weights.resample(rng, population.log_weights, CHAINS * draws)
            chosen = population.particles[rng.permutation(rows)]
            outcomes.append(
                Outcome(
                    trial.simulator.flat(chosen.x).reshape(CHAINS, draws, -1),
                    standing.resolution,
                    failure,
                    attrs={
                        "tolerance": float(population.tolerance),
                        "ess": population.ess,
                        "log_volume": population.log_volume,
                        "log_volume_se": population.error,
                        "eliminated": int(standing.eliminated),
                        "stopped_on": stop,
                    },
                    sample_stats={"distance": chosen.distances.reshape(CHAINS, draws)},
                    has_likelihood=False,
                )
            )
        errors = np.array([standing.population.error for standing in standings])
        probability_se = weights.probability_errors(probabilities, errors)
        return Choice(tuple(outcomes), probabilities, probability_se)

    def _failure(self, leader: Standing, stop: str) -> str:
        population = leader.population
        if self.tolerances and stop != REACHED:
            cause = {
                BUDGET: "it used up max_simulations",
                FLOOR: "the distance stopped falling",
            }[stop]
            return (
                f"{cause} short of tolerance "
                f"{self.tolerances[-1]:g}; the draws are those at "
                f"{population.tolerance:.4g}, and their best distance is "
                f"{population.particles.distances.min():.4g}"
            )
        if stop == BUDGET and population.tolerance == np.inf:
            return "it used up max_simulations while the draws were still the prior's"
        if at_limit(leader.resolution):
            return (
                "the distances still change when the solver's step is halved or the "
                "lead-in doubled; smooth the field, or compare jaxsysid.Features()"
            )
        if stop != BUDGET and population.ess < self.particles / 4:
            return (
                f"the last population has only {population.ess:.0f} effective particles; "
                "raise the tolerance or narrow the priors"
            )
        return ""


def log_prior_of(problem: Candidates) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(problem.prior)


def model_probabilities(problem: Candidates, standings: Sequence[Standing]) -> np.ndarray:
    """Each model's prior probability times its prior mass within the tolerance."""
    volumes = [-np.inf if s.eliminated else s.population.log_volume for s in standings]
    return weights.normalise(log_prior_of(problem) + volumes)


def describe(problem: Candidates, standings: Sequence[Standing]) -> Info:
    """A row of history. With several models, `ess` and `entropy` hold one value each."""
    live = [s.population for s in standings if not s.eliminated]

    def each(name: str) -> Any:
        values = [
            np.nan if s.eliminated else getattr(s.population, name) for s in standings
        ]
        return np.array(values) if len(values) > 1 else values[0]

    return {
        "tolerance": live[0].tolerance,
        "acceptance": sum(p.accepted for p in live) / sum(p.simulated for p in live),
        "ess": each("ess"),
        "entropy": each("entropy"),
        "log_volume": each("log_volume"),
        "probability": model_probabilities(problem, standings),
    }


def _first_draws(rng: Rng, trial: Trial, name: str) -> Particles:
    """Draws from the prior, failures included, of which enough have a distance."""
    found = trial.run_prior(rng, _FIRST_DRAWS, trial.coarsest)
    while (finite := found.within(np.inf).sum()) < _FIRST_DRAWS / 4:
        if len(found) >= _MOST_FIRST_DRAWS or len(found) > trial.room:
            if finite:
                break
            raise ValueError(
                f"The distance is not finite for any of {len(found)} draws from the "
                f"prior of {name!r}. Check for a solve that always blows up, or a "
                "distance that returns NaN."
            )
        found = join(found, trial.run_prior(rng, len(found), trial.coarsest))
    return found
