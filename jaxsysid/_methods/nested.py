"""Nested sampling, with points replaced in batches."""

from typing import ClassVar

import numpy as np

from .._dynamics.control import Resolution
from .._numerics import mixture, weights
from .._numerics.agreement import agrees
from .._numerics.mixture import Mixture
from .._target.program_target import ProgramTarget
from . import pilot
from . import resolution as resolutions
from .auto import engine
from .base import (
    DRAWS,
    AbstractMethod,
    Info,
    Outcome,
    Rng,
    Value,
    check_between,
    check_count,
    check_kind,
    thinned,
)
from .pilot import Piloting
from .smc import kernels
from .smc.kernels import Particles, Tuning
from .smc.step import population_size

_RUNS = 4
_PRIOR_SHARE = 0.2
# The run may end once the live points hold less than this share of the evidence.
_REMAINDER = 1e-3
# The columns of the particles' values.
_BASE, _LIKELIHOOD, _INTEGRAND = range(3)


class Nest(Value, tag="nest"):
    """Independent runs, side by side.

    Attributes:
        live: Points from the base density, above each run's threshold. Their values are
            the log base density, the log likelihood, and the log of the likelihood times
            the prior over the base density.
        log_volume: The base density's mass above the threshold.
        guide: The pilot's mixture, which makes up most of the base density.
        shells: For each iteration, its live points.
        log_weights: Their shares of the evidence; `-inf` for those that lived on.
        survivors: Which those were.
        idle: The iterations since the remainder became negligible.
    """

    live: Particles
    log_volume: np.ndarray
    resolution: Resolution
    tuning: Tuning
    guide: Mixture | None
    pilot: Outcome | None
    shells: tuple[Particles, ...] = ()
    log_weights: tuple[np.ndarray, ...] = ()
    survivors: tuple[np.ndarray, ...] = ()
    idle: int = 0


class NestedSampling(AbstractMethod[Piloting | Nest]):
    """Skilling's nested sampling (Green and Worden, section 4c).

    Each iteration removes the worse half of the live points, ties included, and replaces
    them by Metropolis moves above the likelihood threshold. It works for any prior. The
    result's `attrs["information"]` is the posterior's relative entropy, in nats.

    Attributes:
        live_points: In each of four independent runs; by default 32 for each
            parameter, and at least 256.
        pilot: Start from a mixture of the prior and a pilot run's posterior,
            and weight each point by the prior over that mixture, which keeps the
            evidence exact. Without it, runs on oscillators end in false modes.
        draws: From each run.
        max_simulations: The budget, in whole records.
    """

    gives_evidence: ClassVar[bool] = True

    live_points: int | None = None
    pilot: bool = True
    draws: int = DRAWS
    max_simulations: float = 2e7

    def __check_init__(self) -> None:
        check_count("live_points", self.live_points, 16, optional=True)
        check_kind("pilot", self.pilot, bool | np.bool_, "True or False")
        check_count("draws", self.draws)
        check_between("max_simulations", self.max_simulations, 0)

    def begin(self, problem: ProgramTarget, rng: Rng) -> Piloting | Nest:
        if self.pilot:
            return pilot.start(problem, rng)
        return self._start(problem, rng, resolutions.initial(problem, rng), None)

    def step(
        self, problem: ProgramTarget, state: Piloting | Nest, rng: Rng
    ) -> tuple[Piloting | Nest | Outcome, Info]:
        if isinstance(state, Piloting):

            def start(found: Outcome) -> Nest:
                return self._start(problem, rng, found.resolution, found)

            return pilot.step(problem, state, rng, start)
        likelihood = state.live.values[..., _LIKELIHOOD]
        if not np.isfinite(likelihood).any():
            raise ValueError(
                "The likelihood is zero or NaN at every live point. Check for a solve "
                "that always blows up, or raise live_points."
            )
        state, last = _check_progress(state, problem.dimension)
        threshold = np.full(_RUNS, np.inf) if last else _threshold(likelihood)
        state = _remove(state, likelihood > threshold[:, None])
        log_evidence = _log_evidence(state)
        if not np.isfinite(state.log_volume).any():
            return self._conclude(problem, state, rng), {}
        state, info = _replace(problem, state, threshold, rng)
        return state, {
            "threshold": float(np.median(threshold)),
            "log_volume": float(np.median(state.log_volume)),
            "log_evidence": log_evidence,
            **info,
        }

    def stop(
        self, problem: ProgramTarget, state: Piloting | Nest | None, rng: Rng, cause: str
    ) -> Outcome:
        if not isinstance(state, Nest):
            return engine.stop(problem, state, rng, cause, (_RUNS, self.draws))
        live = Outcome(state.live.theta, state.resolution, cause, np.nan, np.nan)
        return thinned(problem, state.pilot or live, rng, cause)

    def ceiling(self, state: Piloting | Nest) -> float:
        return np.nan if isinstance(state, Nest) else engine.ceiling(state)

    def _start(
        self,
        target: ProgramTarget,
        rng: Rng,
        resolution: Resolution,
        found: Outcome | None,
    ) -> Nest:
        count = self.live_points or population_size(target.dimension)
        theta, guide = target.draw_prior(rng, _RUNS, count), None
        if found is not None:
            guide = mixture.fit_best(rng, np.concatenate(found.theta)).widened()
            guided = rng.random((_RUNS, count)) > _PRIOR_SHARE
            theta[guided] = guide.sample(rng, int(guided.sum()))
        live = Particles(theta, _evaluate(target, resolution, guide, theta))
        tuning = Tuning(16 + 3 * target.dimension)
        return Nest(live, np.zeros(_RUNS), resolution, tuning, guide, found)

    def _conclude(self, target: ProgramTarget, state: Nest, rng: Rng) -> Nest | Outcome:
        log_weights = np.hstack(state.log_weights)
        dead = Particles(
            np.hstack([shell.theta for shell in state.shells]),
            np.hstack([shell.values for shell in state.shells]),
        )
        rows = weights.resample(rng, log_weights, max(self.draws, DRAWS))
        drawn = dead.take(rng.permuted(rows, axis=1))
        pooled, each = np.concatenate(drawn.theta), _log_evidence(state)
        log_evidence, errors = float(weights.log_mean(each)), _errors(state)
        # Copies that have not quite forgotten their origin add to the formula's error.
        scatter = np.nan_to_num(np.std(np.maximum(each, -1e100), ddof=1))
        error = float(max(1.15 * np.sqrt(np.mean(errors**2)), scatter) / np.sqrt(_RUNS))

        failure = ""
        if np.ptp(np.maximum(each, -1e100)) > 0.3 + 8 * errors.max() or not all(
            agrees(x, pooled) for x in drawn.theta
        ):
            failure = "the independent runs disagree; raise live_points"
        solver_error = 0.0
        if state.pilot is not None:
            if (state.pilot.log_evidence or 0) > log_evidence + 0.3 + 5 * error:
                failure = (
                    failure or "the pilot run found more evidence; raise live_points"
                )
        elif not failure:
            _, resolution, solver_error = resolutions.settle(
                target, pooled[::4], state.resolution, rng
            )
            if resolution != state.resolution:
                return self._start(target, rng, resolution, None)
        information = float(drawn.values[..., _LIKELIHOOD].mean()) - log_evidence
        theta, attrs = drawn.theta[:, : self.draws], {"information": information}
        outcome = Outcome(theta, state.resolution, failure, log_evidence, error, attrs)
        outcome = resolutions.with_solver_error(outcome, solver_error)
        return pilot.with_doubts(outcome, state.pilot)


def _evaluate(
    target: ProgramTarget,
    resolution: Resolution,
    guide: Mixture | None,
    theta: np.ndarray,
) -> np.ndarray:
    prior, likelihood = np.moveaxis(target.evaluate(theta, resolution), -1, 0)
    base = prior
    if guide is not None:
        guided = guide.log_density(theta.reshape(prior.size, -1)).reshape(prior.shape)
        base = np.logaddexp(
            np.log(_PRIOR_SHARE) + prior, np.log1p(-_PRIOR_SHARE) + guided
        )
    likelihood = np.where(np.isfinite(prior), likelihood, -np.inf)
    return np.stack([base, likelihood, likelihood + weights.difference(prior, base)], -1)


def _threshold(likelihood: np.ndarray) -> np.ndarray:
    """Each run's median or, if that lies on the top plateau, the next value below."""
    median = np.sort(likelihood, -1)[:, (likelihood.shape[1] - 1) // 2]
    top = likelihood.max(-1)
    below = np.where(likelihood < top[:, None], likelihood, -np.inf).max(-1)
    # On a plateau that holds every live point, all of them go and the run ends.
    return np.where(
        likelihood.min(-1) == top, np.inf, np.where(median < top, median, below)
    )


def _check_progress(state: Nest, dimension: int) -> tuple[Nest, bool]:
    """Whether to stop: when little evidence is left, and the peak has flattened.

    Waiting for the peak to flatten is what finds a narrow spike on top of a broad slab.
    """
    if not state.shells:
        return state, False
    values, running = state.live.values, np.isfinite(state.log_volume)
    remainder = state.log_volume + values[..., _INTEGRAND].max(-1)
    if (remainder > _log_evidence(state) + np.log(_REMAINDER)).any():
        return state.replace(idle=0), False
    rise = values[running, :, _LIKELIHOOD].max(-1) - np.median(
        values[running, :, _LIKELIHOOD], -1
    )
    return state.replace(
        idle=state.idle + 1
    ), rise.max() < 0.02 or state.idle > 10 + 5 * dimension


def _remove(state: Nest, survivors: np.ndarray) -> Nest:
    """Every live point stands for an equal share of the volume, on plateaus too."""
    share = state.log_volume[:, None] - np.log(survivors.shape[1])
    log_weights = np.where(survivors, -np.inf, share + state.live.values[..., _INTEGRAND])
    with np.errstate(divide="ignore"):
        log_volume = state.log_volume + np.log(survivors.mean(-1))
    return state.replace(
        log_volume=log_volume,
        shells=(*state.shells, state.live),
        log_weights=(*state.log_weights, log_weights),
        survivors=(*state.survivors, survivors),
    )


def _replace(
    target: ProgramTarget, state: Nest, threshold: np.ndarray, rng: Rng
) -> tuple[Nest, Info]:
    """Fill the places of the dead with copies of survivors, moved until independent."""
    survivors, running = state.survivors[-1], np.isfinite(state.log_volume)
    log_weights = np.where(survivors, 0.0, -np.inf)
    count = int((~survivors)[running].sum(-1).max())
    # Even a few replacements move as a crowd, so that their mixing can be measured.
    rows = rng.permuted(weights.resample(rng, log_weights, max(count, 64)), axis=1)

    def score(values: np.ndarray) -> np.ndarray:
        above = values[..., _LIKELIHOOD] > threshold[:, None]
        return np.where(above, values[..., _BASE], -np.inf)

    def evaluate(theta: np.ndarray) -> np.ndarray:
        return _evaluate(target, state.resolution, state.guide, theta)

    guides = state.live.take(weights.resample(rng, log_weights)).theta
    guides = guides[kernels.donors(running)]
    particles, tuning, count, acceptance = kernels.move(
        rng, state.live.take(rows), evaluate, score, state.tuning, running, guides
    )
    places = np.minimum((~survivors).cumsum(-1) - 1, rows.shape[1] - 1)
    live = state.live.where(survivors, particles.take(places))
    done = min(-np.median(state.log_volume) / (8 + 4 * target.dimension), 1.0)
    info = {"moves": count, "acceptance": acceptance, "progress": (1 + 2 * done) / 3}
    return state.replace(live=live, tuning=tuning), info


def _log_evidence(state: Nest) -> np.ndarray:
    log_weights = np.hstack(state.log_weights)
    return weights.log_mean(log_weights) + np.log(log_weights.shape[1])


def _errors(state: Nest) -> np.ndarray:
    """Each run's standard error. An iteration adds the variance of its points' worth."""
    shares = weights.normalise(np.hstack(state.log_weights))
    shares = shares.reshape(_RUNS, len(state.shells), -1)
    survivors = np.stack(state.survivors, 1)
    later = np.maximum(1 - shares.sum(-1).cumsum(-1), 0)
    worth = shares + survivors * (later / np.maximum(survivors.sum(-1), 1))[..., None]
    return np.sqrt(shares.shape[-1] * worth.var(-1).sum(-1))
