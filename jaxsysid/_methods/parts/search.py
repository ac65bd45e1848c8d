"""The attempts that annealing methods make until their populations agree."""

import abc
from functools import partial

import numpy as np

from ..._dynamics.control import Resolution
from ..._target.target import Target
from ..base import (
    DRAWS,
    AbstractMethod,
    Info,
    Outcome,
    Rng,
    Value,
    check_between,
    check_count,
)
from . import populations, refinement, verdict
from .mixture import Mixture
from .moves import move_limit
from .populations import Path, Populations
from .verdict import Finisher

MAX_DIMENSION = 300
_MOST_STAGES = 1000
# While populations disagree, the effort on the first path is doubled this many times.
_MOST_DOUBLINGS = 3
# If the model fits badly it is doubled once, and then the best modes so far are searched
# around, with the effort doubled this often in each round.
_NEARBY_DOUBLINGS = (0, 0, 0, 1, 1)
_ADVICE = "; narrow the priors, or raise particles="
_MISFIT_ADVICE = (
    "; the model seems to fit badly, which gives its likelihood many peaks, so improve "
    "it or its noise model, or leave it out of a comparison"
)


class Search(Value):
    """The state of a search.

    Attributes:
        current: The populations of the attempt in progress.
        paths: The path of each attempt so far, this one included.
        retries: How many of those were made because populations disagreed.
        finishers: The populations of earlier attempts.
        misfit: Whether any attempt saw the best fit move as the record grew.
        solver_error: The change that a finer resolution would still make.
    """

    current: Populations
    paths: tuple[Path, ...]
    retries: int = 0
    finishers: tuple[Finisher, ...] = ()
    misfit: bool = False
    solver_error: float = 0.0


class AbstractSearch(AbstractMethod[Search]):
    """Anneal independent populations, and more of them until they agree."""

    particles: int | None = None
    populations: int = 4
    anneal: str = "auto"
    ess: float = 0.4
    draws: int = DRAWS
    max_simulations: float = 2e7

    def __check_init__(self) -> None:
        check_count("particles", self.particles, 16, optional=True)
        check_count("populations", self.populations, 2)
        check_count("draws", self.draws)
        check_between("ess", self.ess, 0, 1)
        check_between("max_simulations", self.max_simulations, 0)
        if self.anneal not in ("auto", "data", "likelihood"):
            raise ValueError(
                f'anneal must be "auto", "data" or "likelihood", not {self.anneal!r}.'
            )

    @abc.abstractmethod
    def stage(
        self, target: Target, state: Populations, rng: Rng, ess: float
    ) -> tuple[Populations, Info]:
        """Take the populations to their next level."""

    @abc.abstractmethod
    def finish(
        self, target: Target, rng: Rng, leaders: list[Finisher], resolution: Resolution
    ) -> Outcome:
        """The answer, from populations that roughly agree."""

    def begin(self, problem: Target, rng: Rng) -> Search:
        if problem.dimension > MAX_DIMENSION:
            raise ValueError(
                f"The model has {problem.dimension} parameters, and annealing handles at "
                f"most {MAX_DIMENSION}. Use NUTS(init=...) or Laplace(init=...)."
            )
        resolution = refinement.initial(problem, rng)
        return Search(
            self.start(problem, rng, self.first_path, resolution), (self.first_path,)
        )

    def step(
        self, problem: Target, state: Search, rng: Rng
    ) -> tuple[Search | Outcome, Info]:
        current = state.current
        if problem.simulations > self.max_simulations:
            return self._give_up(state, rng, "it used up max_simulations"), {}
        if current.extinct or current.arrived(problem):
            return self._conclude(problem, state, rng), {}
        if current.stages >= _MOST_STAGES:
            cause = (
                f"{_MOST_STAGES} stages covered only {current.level.terms:.0f} of "
                f"{problem.length} terms; if the response is chaotic, fit less of it"
            )
            return self._give_up(state, rng, cause), {}
        # Following a mode that keeps moving takes many stages, and need not be exact.
        ess = self.ess / 2.5 if current.misfit and self.anneal == "auto" else self.ess
        current, info = self.stage(problem, current, rng, ess)
        leapt = current.level.terms > 1.5 * state.current.level.terms + 8
        due = leapt or current.stages % 2 == 0
        if due and current.path == self.first_path and not current.extinct:
            current = refinement.adjust(problem, current, rng, ess)
        return state.replace(current=current), {**info, "attempt": len(state.paths)}

    def start(
        self,
        target: Target,
        rng: Rng,
        path: Path,
        resolution: Resolution,
        doublings: int = 0,
        origin: Mixture | None = None,
    ) -> Populations:
        """New populations, drawn from the prior or, on the nearby path, from `origin`."""
        particles = self.particles or populations.population_size(target.dimension)
        most_moves = move_limit(target.dimension) * (1 + doublings)
        shape = self.populations, particles * 2**doublings
        return populations.start(target, rng, shape, path, resolution, most_moves, origin)

    @property
    def first_path(self) -> Path:
        return "likelihood" if self.anneal == "likelihood" else "data"

    def _conclude(self, target: Target, state: Search, rng: Rng) -> Search | Outcome:
        """Finish an attempt, then either accept the answer or start another."""
        if state.current.extinct:
            populations.explain_extinction(target, state.current, bool(state.finishers))
        else:
            state = self._collect(target, state, rng)
        resolution = state.current.resolution
        untried = self.anneal == "auto" and "likelihood" not in state.paths
        if untried and (
            not state.finishers
            or (state.misfit and populations.fits_poorly(target, state.current))
        ):
            return _attempt(state, self.start(target, rng, "likelihood", resolution))

        outcome, best = self._judge(target, state, rng)
        if isinstance(outcome, Outcome):
            outcome = outcome.replace(
                attrs={**outcome.attrs, "misfit": int(state.misfit)}
            )
            return refinement.with_solver_error(outcome, state.solver_error)
        failure = outcome + (_MISFIT_ADVICE if state.misfit else _ADVICE)
        return self._retry(target, state, rng, best) or self._give_up(state, rng, failure)

    def _judge(
        self, target: Target, state: Search, rng: Rng
    ) -> tuple[Outcome | str, list[np.ndarray]]:
        """The answer, or why there is none yet; and draws from the best modes so far."""
        if not state.finishers:
            return "every population met a zero likelihood", []
        resolution = state.current.resolution
        leaders, failure = verdict.leaders(
            target, rng, state.finishers, resolution, self.populations
        )
        best = [leader.theta for leader in leaders]
        if failure:
            return failure, best
        outcome = self.finish(target, rng, leaders, resolution)
        # The draws may have strayed into a better mode than any population holds.
        return outcome.failure or outcome, [*best, *outcome.theta]

    def _retry(
        self, target: Target, state: Search, rng: Rng, best: list[np.ndarray]
    ) -> Search | None:
        """The next attempt, unless enough have been made."""
        start = partial(self.start, target, rng, resolution=state.current.resolution)
        # A search nearby ends by agreeing on some mode. That is an answer only for a
        # model that fits badly, whose likelihood has many peaks and no true one.
        nearby = best and state.retries and state.misfit and self.anneal == "auto"
        if nearby and state.retries <= len(_NEARBY_DOUBLINGS):
            doublings = _NEARBY_DOUBLINGS[state.retries - 1]
            origin = verdict.cover(best).neighbourhood()
            current = start("nearby", doublings=doublings, origin=origin)
        elif not nearby and state.retries < _MOST_DOUBLINGS:
            current = start(self.first_path, doublings=state.retries + 1)
        else:
            return None
        return _attempt(state, current).replace(retries=state.retries + 1)

    def _collect(self, target: Target, state: Search, rng: Rng) -> Search:
        """Add the populations that have arrived to the finishers."""
        current, error = state.current, state.solver_error
        best = max(state.finishers, key=lambda f: f.log_density.mean(), default=None)
        densities = current.level.score(current.cloud.values).mean(-1)
        if best is None or densities.max() > best.log_density.mean() - 10:
            current, error = refinement.settle(target, current, rng, self.ess)
            resolution = current.resolution
        else:
            # These populations lost, so the step that suits them is of no interest.
            resolution = best.resolution
        return state.replace(
            current=current.replace(resolution=resolution),
            finishers=(*state.finishers, *verdict.finishers(current)),
            misfit=state.misfit
            or current.misfit
            or populations.fit_moved(target, current),
            solver_error=error,
        )

    def _give_up(self, state: Search, rng: Rng, cause: str) -> Outcome:
        """The best populations so far, as chains, so that their disagreement shows."""
        ranked = sorted(state.finishers, key=lambda f: -f.log_density.mean())
        best = [f.theta for f in ranked] + list(state.current.cloud.theta)
        chains = [rng.choice(theta, self.draws) for theta in best[: self.populations]]
        return Outcome(np.stack(chains), state.current.resolution, cause, np.nan, np.nan)


def _attempt(state: Search, current: Populations) -> Search:
    return state.replace(current=current, paths=(*state.paths, current.path))
