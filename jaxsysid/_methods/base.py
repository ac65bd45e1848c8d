"""The contract between a method and the driver.

A method is a frozen value with pure `begin` and `step`. Particles live in NumPy arrays
between evaluations: their bookkeeping is a small part of the cost, needs no
compilation, and is what a checkpoint stores. All simulation runs in JAX, in the target.
"""

import abc
from collections.abc import Mapping
from dataclasses import field
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import numpy as np

from .._dynamics.control import Resolution
from .._numerics.weights import Rng as Rng
from .._runtime.values import Value as Value
from .._target.program_target import ProgramTarget
from .._target.target import Target

# One row of a run's history. Rows may differ in their keys.
type Info = Mapping[str, float | np.ndarray]

# The chains of a result, unless a method has its own, and the draws in each.
CHAINS, DRAWS = 4, 500
# Draws that have not converged only sketch the posterior, and time may be up.
_STOPPED_DRAWS = 256


class Outcome(Value, tag="outcome"):
    """What a method found.

    Attributes:
        theta: Equally weighted flat vectors, `(chains, draws, dimension)`.
        resolution: How finely they were simulated.
        failure: Why the run has not converged; empty if it has.
        log_evidence: `None` for a method that has none.
        log_evidence_se: Its standard error.
        attrs: Further numbers or strings for the result's `attrs`.
        sample_stats: Further arrays of shape `(chains, draws)`.
        points: Named flat vectors, such as the mode.
        has_likelihood: False for likelihood-free methods.
    """

    theta: np.ndarray
    resolution: Resolution
    failure: str = ""
    log_evidence: float | None = None
    log_evidence_se: float | None = None
    attrs: Mapping[str, float | str] = field(default_factory=dict)
    sample_stats: Mapping[str, np.ndarray] = field(default_factory=dict)
    points: Mapping[str, np.ndarray] = field(default_factory=dict)
    has_likelihood: bool = True


class Candidates(NamedTuple):
    """Several models of the same data, with their prior probabilities."""

    names: tuple[str, ...]
    targets: tuple[ProgramTarget, ...]
    prior: np.ndarray

    @property
    def simulations(self) -> float:
        return sum(target.simulations for target in self.targets)


class Choice(Value, tag="choice"):
    """What a joint method found: the models' probabilities, and each one's posterior."""

    outcomes: tuple[Outcome, ...]
    probabilities: np.ndarray
    probability_se: np.ndarray


class AbstractRun[Problem, State, Result](eqx.Module):
    """Anything that the driver can run."""

    @abc.abstractmethod
    def begin(self, problem: Problem, rng: Rng) -> State:
        """The first state. It is not called `init`, as that is a setting of some."""

    @abc.abstractmethod
    def step(
        self, problem: Problem, state: State, rng: Rng
    ) -> tuple[State | Result, Info]:
        """The next state, or the result once there is one; and a row of history.

        A state is a `Value` that holds all that later steps need. The row's `progress`,
        from 0 to 1, moves the progress bar.
        """

    @property
    def name(self) -> str:
        """What results and checkpoints call it."""
        return type(self).__name__


class AbstractMethod[State](AbstractRun[ProgramTarget, State, Outcome]):
    """A method for one model.

    The driver holds it to any `max_simulations` and `max_seconds` that it has.
    """

    gives_evidence: ClassVar[bool] = False

    def stop(
        self, problem: ProgramTarget, state: State | None, rng: Rng, cause: str
    ) -> Outcome:
        """What there is to show when a budget ends the run after `state`."""
        return from_prior(problem, rng, cause, (CHAINS, DRAWS))

    def ceiling(self, state: State) -> float:
        """The highest log likelihood, which no evidence passes; NaN until it is known."""
        return np.nan


class AbstractJointMethod[State](AbstractRun[Candidates, State, Choice]):
    """A method that samples over several models at once. `fit` gives it one."""


def few_draws(target: Target, shape: tuple[int, int]) -> int:
    """How many distinct draws a stopped run can afford to have described."""
    left = target.budget.limit - target.budget.spent
    return int(np.clip(0.8 * left, 1, min(shape[0] * shape[1], _STOPPED_DRAWS)))


def from_prior(target: Target, rng: Rng, cause: str, shape: tuple[int, int]) -> Outcome:
    """The outcome of a run that was stopped before it had learnt anything."""
    theta = target.draw_prior(rng, few_draws(target, shape))
    theta = np.resize(theta, (*shape, target.dimension))
    return Outcome(theta, Resolution(), cause, np.nan, np.nan)


def thinned(target: Target, outcome: Outcome, rng: Rng, cause: str) -> Outcome:
    """An outcome that a budget cut short, with no more draws than it allows."""
    chains, draws = outcome.theta.shape[:2]
    kept = rng.permutation(draws)[: max(few_draws(target, (chains, draws)) // chains, 1)]
    kept = np.sort(np.resize(kept, draws))
    stats = {name: x[:, kept] for name, x in outcome.sample_stats.items()}
    return outcome.replace(
        theta=outcome.theta[:, kept], failure=cause, sample_stats=stats
    )


def check_count(name: str, value: Any, least: int = 1, optional: bool = False) -> None:
    """Refuse a setting that is not an integer of at least `least`."""
    counts = isinstance(value, Integral) and not isinstance(value, bool)
    if not ((counts and int(value) >= least) or (optional and value is None)):
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}.")


def check_between(
    name: str, value: Any, low: float, high: float = np.inf, optional: bool = False
) -> None:
    """Refuse a setting that is not strictly between two bounds."""
    number = isinstance(value, Real) and not isinstance(value, bool)
    if not ((number and low < float(value) < high) or (optional and value is None)):
        raise ValueError(f"{name} must lie between {low} and {high}, not {value!r}.")


def check_kind(name: str, value: Any, kind: Any, example: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {example}, not {value!r}.")
