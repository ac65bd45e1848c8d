"""Transitional Markov chain Monte Carlo, annealed over the data."""

from typing import ClassVar

import numpy as np

from .._dynamics.control import Resolution
from .._target.target import SEGMENTS, Target
from .base import (
    DRAWS,
    AbstractMethod,
    Info,
    Outcome,
    Rng,
    Value,
    check_between,
    check_count,
)
from .parts import populations, refinement
from .parts.populations import Path, Populations
from .parts.verdict import Finisher, judge

MAX_DIMENSION = 300
_MOST_ATTEMPTS = 5
_MOST_STAGES = 600
_CHECK_EVERY = 4


class Search(Value):
    """The state of a TMCMC run.

    Attributes:
        current: The populations of the attempt in progress.
        paths: The path of each attempt so far, this one included.
        trail: `(terms, mean log likelihood)` at this attempt's whole-numbered levels.
        finishers: The populations of earlier attempts.
        misfit: Whether the best fit moved as the record grew.
        solver_error: The change that a finer resolution would still make.
    """

    current: Populations
    paths: tuple[Path, ...]
    trail: tuple[tuple[int, float], ...] = ()
    finishers: tuple[Finisher, ...] = ()
    misfit: bool = False
    solver_error: float = 0.0


class TMCMC(AbstractMethod[Search]):
    """Transitional MCMC (Green and Worden, section 4a): the default method.

    Independent populations go from the prior to the posterior in stages of reweighting,
    resampling and Metropolis moves. Stages, proposals, moves and the solver's step adapt
    by themselves. More and larger populations run until enough of them agree, and
    importance sampling then gives the evidence and the draws.

    Attributes:
        particles: In each population of the first attempt; by default 256, and more
            above 8 parameters.
        populations: How many run side by side and must agree. They become the chains.
        anneal: `"data"` adds the record sample by sample, which avoids the false modes
            of oscillators. `"likelihood"` raises the paper's exponent. `"auto"` starts
            with the data, and tries the exponent too when the model fits badly.
        ess: The share of effective particles that each stage keeps.
        draws: In each chain of the result.
        max_simulations: The budget, in whole records.
    """

    gives_evidence: ClassVar[bool] = True

    particles: int | None = None
    populations: int = 4
    anneal: str = "auto"
    ess: float = 0.5
    draws: int = DRAWS
    max_simulations: float = 2e7

    def __check_init__(self) -> None:
        check_count("particles", self.particles, 16)
        check_count("populations", self.populations, 2)
        check_count("draws", self.draws)
        check_between("ess", self.ess, 0, 1)
        check_between("max_simulations", self.max_simulations, 0)
        if self.anneal not in ("auto", "data", "likelihood"):
            raise ValueError(
                f'anneal must be "auto", "data" or "likelihood", not {self.anneal!r}.'
            )

    def init(self, problem: Target, rng: Rng) -> Search:
        if problem.dimension > MAX_DIMENSION:
            raise ValueError(
                f"The model has {problem.dimension} parameters, and annealing handles at "
                f"most {MAX_DIMENSION}. Use NUTS(init=...) or Laplace(init=...)."
            )
        path = "likelihood" if self.anneal == "likelihood" else "data"
        resolution = refinement.initial(problem, rng)
        return Search(self._start(problem, rng, path, resolution, 0), (path,))

    def step(
        self, problem: Target, state: Search, rng: Rng
    ) -> tuple[Search | Outcome, Info]:
        current = state.current
        stalled = current.extinct or current.stages >= _MOST_STAGES
        if problem.simulations > self.max_simulations:
            return self._give_up(state, rng, "it used up max_simulations"), {}
        if stalled or current.arrived(problem):
            return self._conclude(problem, state, rng), {}
        current, info = populations.stage(problem, current, rng, self.ess)
        if not current.level.exponent:
            mark = (current.level.whole, float(info["log_likelihood"]))
            state = state.replace(trail=(*state.trail, mark))
        scouting = current.path != state.paths[0]
        if not (current.stages % _CHECK_EVERY or scouting or current.extinct):
            current = refinement.adjust(problem, current, rng, self.ess)
        return state.replace(current=current), {**info, "attempt": len(state.paths)}

    def _start(
        self, target: Target, rng: Rng, path: Path, resolution: Resolution, repeats: int
    ) -> Populations:
        particles = (self.particles or 256 * -(-target.dimension // 8)) * 2**repeats
        most_moves = (16 + 2 * target.dimension) * (1 + repeats)
        shape = self.populations, particles
        return populations.start(target, rng, shape, path, resolution, most_moves)

    def _conclude(self, target: Target, state: Search, rng: Rng) -> Search | Outcome:
        """Finish an attempt, then either accept the answer or start another."""
        current = state.current
        if (
            current.extinct
            and not state.finishers
            and target.failed_share(current.resolution) == 1
        ):
            raise ValueError(
                "The likelihood is zero or NaN for every parameter value tried, from "
                f"term {current.level.stop - 1} on. Check for a solve that always blows "
                "up, a negative noise level, or data outside the noise model's support."
            )
        if current.arrived(target) and not current.extinct:
            state = self._collect(target, state, rng)
        untried = self.anneal == "auto" and "likelihood" not in state.paths
        if untried and (state.misfit or not state.finishers):
            return self._again(target, state, rng, "likelihood")
        failure = "no population reached the end of the record"
        if state.finishers:
            resolution = state.current.resolution
            outcome = judge(
                target, rng, state.finishers, resolution, self.populations, self.draws
            )
            if not outcome.failure:
                return _with_solver_error(outcome, state.solver_error)
            failure = outcome.failure
        if len(state.paths) >= _MOST_ATTEMPTS:
            return self._give_up(state, rng, failure)
        best = max(state.finishers, key=lambda f: f.log_evidence, default=None)
        return self._again(target, state, rng, best.path if best else state.paths[0])

    def _collect(self, target: Target, state: Search, rng: Rng) -> Search:
        current = state.current
        leader = max((f.log_evidence for f in state.finishers), default=-np.inf)
        if current.log_evidence.max() > leader - 10:
            current, error = refinement.settle(target, current, rng, self.ess)
            state = state.replace(current=current, solver_error=error)
        else:
            # These populations lost, so the step that suits them is of no interest.
            best = max(state.finishers, key=lambda f: f.log_evidence)
            state = state.replace(current=current.replace(resolution=best.resolution))
        finishers = [
            Finisher(
                theta,
                current.level.score(values),
                float(log_z),
                current.path,
                current.resolution,
            )
            for theta, values, log_z in zip(
                current.cloud.theta,
                current.cloud.values,
                current.log_evidence,
                strict=True,
            )
            if np.isfinite(log_z)
        ]
        misfit = state.misfit or _fit_moved(target, current, state.trail)
        return state.replace(finishers=(*state.finishers, *finishers), misfit=misfit)

    def _again(self, target: Target, state: Search, rng: Rng, path: Path) -> Search:
        resolution, repeats = state.current.resolution, state.paths.count(path)
        current = self._start(target, rng, path, resolution, repeats)
        return state.replace(current=current, paths=(*state.paths, path), trail=())

    def _give_up(self, state: Search, rng: Rng, cause: str) -> Outcome:
        """The best populations so far, as chains, so that their disagreement shows."""
        ranked = sorted(state.finishers, key=lambda f: -f.log_evidence)
        best = [f.theta for f in ranked] + list(state.current.cloud.theta)
        chains = [rng.choice(theta, self.draws) for theta in best[: self.populations]]
        return Outcome(np.stack(chains), state.current.resolution, cause, np.nan, np.nan)


def _fit_moved(
    target: Target, state: Populations, trail: tuple[tuple[int, float], ...]
) -> bool:
    """Whether the final posterior fits the start of the record worse than it once did.

    Then the model is wrong, short records point to other modes than the whole one, and
    annealing over the data may have lost the best of them.
    """
    marks = dict(trail[:-1])
    if not marks:
        return False
    wanted = np.linspace(0, len(marks) - 1, SEGMENTS).round().astype(int)
    edges = sorted({list(marks)[index] for index in wanted})
    theta = state.cloud.theta[np.argmax(state.log_evidence), :128]
    now = target.evaluate(theta, state.resolution, edges)[:, 1:].cumsum(-1).mean(0)
    loss = np.array([marks[edge] for edge in edges]) - now
    return bool(loss.max() > 12 + 2 * target.dimension)


def _with_solver_error(outcome: Outcome, error: float) -> Outcome:
    if error > refinement.ROUGH / 2:
        failure = (
            f"the log likelihood still changes by {error:.2g} when the solver's step is "
            "halved or the lead-in doubled; smooth the field, use an implicit solver if "
            "it is stiff, or fit a shorter record if it is chaotic"
        )
        return outcome.replace(failure=failure)
    return outcome.replace(
        log_evidence_se=float(np.hypot(outcome.log_evidence_se or 0, error))
    )
