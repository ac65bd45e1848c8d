"""Independent populations on their way from the prior to the posterior."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np

from ..._dynamics.control import Resolution
from ..._target.target import SEGMENTS, Target
from ..base import Info, Rng, Value
from . import moves, weights
from .level import Level, add_terms, raise_exponent
from .mixture import Mixture
from .moves import Cloud, Evaluate, Tuning
from .placement import namespace

type Path = Literal["data", "likelihood", "nearby"]

# A population this far behind in log evidence no longer sets the pace. It keeps
# moving, because later data may favour its mode.
_BEHIND = 25.0
_MOST_PRIOR_DOUBLINGS = 7
_MOST_CATCH_UPS = 30


class Populations(Value):
    """The state of an annealing run.

    Attributes:
        cloud: Equally weighted particles at `level`.
        level: How much of the likelihood they have seen.
        log_evidence: Each population's estimate at that level.
        resolution: How finely they are simulated.
        tuning: Of the moves.
        path: The level rises along the record, or by an exponent on the likelihood, or
            by an exponent that turns `origin` into the posterior.
        origin: Where the nearby path starts.
        stages: The stages so far.
        trail: `(terms, mean log likelihood)` at earlier whole-numbered levels.
        misfit: Whether the best fit has moved as the record grew; see `fit_moved`.
        next_leap: The terms from which a leap may be tried.
    """

    cloud: Cloud
    level: Level
    log_evidence: np.ndarray
    resolution: Resolution
    tuning: Tuning
    path: Path
    origin: Mixture | None = None
    stages: int = 0
    trail: tuple[tuple[int, float], ...] = ()
    misfit: bool = False
    next_leap: int = 0

    @property
    def watched(self) -> np.ndarray:
        return self.log_evidence >= self.log_evidence.max() - _BEHIND

    @property
    def extinct(self) -> bool:
        """Whether every particle has met a zero likelihood."""
        return not np.isfinite(self.log_evidence).any()

    def arrived(self, target: Target) -> bool:
        return self.level.whole == target.length

    def evaluator(self, target: Target) -> Evaluate:
        origin = None if self.arrived(target) else self.origin
        return partial(_evaluate, target, self.resolution, self.level, origin)


def _evaluate(
    target: Target,
    resolution: Resolution,
    level: Level,
    origin: Mixture | None,
    theta: np.ndarray,
) -> np.ndarray:
    values = target.evaluate(theta, resolution, level.edges)
    if origin is None:
        return values
    start = origin.log_density(theta.reshape(-1, target.dimension))
    excess = weights.difference(start.reshape(theta.shape[:-1]), values[..., 0])
    columns = values[..., 0], excess, weights.difference(values[..., 2], excess)
    return namespace(theta).stack(columns, -1)


def population_size(dimension: int, per_parameter: int = 32) -> int:
    """The default number of particles, which must grow for proposals to be learnt."""
    return 32 * math.ceil(per_parameter * max(dimension, 8) / 32)


def start(
    target: Target,
    rng: Rng,
    shape: tuple[int, int],
    path: Path,
    resolution: Resolution,
    most_moves: int,
    origin: Mixture | None = None,
) -> Populations:
    """`shape = (populations, particles)` first draws, all with some likelihood."""
    # With fewer samples than parameters, exact fits would make the posterior a funnel.
    # So would the exact zeros that a sensor gives before anything moves.
    opening = math.ceil(1.5 * target.dimension * target.length / target.survey.width)
    opening += target.survey.still
    level = Level(0, min(opening, target.length) if path == "data" else target.length)
    theta = np.empty((shape[0], 0, target.dimension))
    values = np.empty((shape[0], 0, 3))
    possible = np.empty((shape[0], 0), bool)
    for _ in range(1 + _MOST_PRIOR_DOUBLINGS):
        count = max(shape[1], theta.shape[1])
        if origin is None:
            more = target.draw_prior(rng, shape[0], count)
        else:
            more = np.stack([origin.sample(rng, count) for _ in range(shape[0])])
        theta = np.hstack([theta, more])
        values = np.hstack([values, _evaluate(target, resolution, level, origin, more)])
        possible = np.isfinite(values).all(-1) & np.isfinite(theta).all(-1)
        if possible.sum(-1).min() >= shape[1] / 2:
            break
    log_weights = np.where(possible, 0.0, -np.inf)
    finite = Cloud(np.where(np.isfinite(theta), theta, 0.0), values)
    cloud = finite.take(weights.resample(rng, log_weights, shape[1]))
    log_evidence, tuning = weights.log_mean(log_weights), Tuning(most_moves)
    return Populations(cloud, level, log_evidence, resolution, tuning, path, origin)


def of_draws(target: Target, theta: np.ndarray, resolution: Resolution) -> Populations:
    """Draws `(n, d)` at or near the posterior, as one population that has arrived."""
    level, tuning = (
        Level(target.length, target.length),
        Tuning(moves.move_limit(target.dimension)),
    )
    cloud = Cloud(theta[None], target.evaluate(theta[None], resolution, level.edges))
    return Populations(cloud, level, np.zeros(1), resolution, tuning, "data")


def next_level(
    target: Target, state: Populations, ess: float
) -> tuple[Populations, np.ndarray]:
    """The same particles at the next level that keeps a share `ess`; their weights."""
    if state.path == "data":

        def sums(theta: np.ndarray, edges: Sequence[int]) -> np.ndarray:
            return target.evaluate(theta, state.resolution, edges)

        found = add_terms(
            state.level, state.cloud, state.watched, ess, sums, target.length
        )
    else:
        found = raise_exponent(state.level, state.cloud, state.watched, ess)
    level, cloud, log_weights = found
    return state.replace(level=level, cloud=cloud, stages=state.stages + 1), log_weights


def close_stage(
    target: Target, state: Populations, info: Info
) -> tuple[Populations, Info]:
    """Note where a stage ended, for the history and for `fit_moved`."""
    info = {**describe(target, state), **info}
    if state.path == "data" and not state.level.exponent:
        mark = state.level.whole, float(info["log_likelihood"])
        state = state.replace(trail=(*state.trail, mark))
    if not (state.stages % 16 or state.misfit or state.extinct):
        state = state.replace(misfit=fit_moved(target, state))
    return state, info


def fit_moved(target: Target, state: Populations) -> bool:
    """Whether the particles fit the start of the record worse than they once did.

    Then the model is wrong, short records point to other modes than long ones, and
    annealing over the data may have lost the best of them.
    """
    return bool((_losses(target, state)[1] > 12 + 2 * target.dimension).any())


def _losses(target: Target, state: Populations) -> tuple[np.ndarray, np.ndarray]:
    """Some earlier record lengths, and how much worse those are fitted now."""
    if not state.trail:
        return np.zeros(0), np.zeros(0)
    marks = np.linspace(0, len(state.trail) - 1, SEGMENTS).round().astype(int)
    edges, then = np.array(state.trail)[marks].T
    theta = state.cloud.theta[np.argmax(state.log_evidence), :128]
    sums = target.evaluate(theta, state.resolution, edges.astype(int).tolist())
    return edges, then - sums[:, 1:].cumsum(-1).mean(0)


def fits_poorly(target: Target, state: Populations) -> bool:
    """Whether so much of the data is unexplained that another mode could do better.

    Two nats a sample above the best prior draw is a residual of a seventh of its own.
    Half a nat a sample lost on the record's start is a residual that grew by two thirds.
    """
    edges, losses = _losses(target, state)
    if (losses > 50 + 0.5 * edges * target.survey.width / target.length).any():
        return True
    fitted = state.level.log_likelihood(state.cloud.values).mean(-1).max()
    chance = target.prior_likelihoods(state.resolution).max()
    return bool(fitted - chance < 2 * target.survey.width)


def explain_extinction(target: Target, state: Populations, others_survived: bool) -> None:
    """Raise if the likelihood seems to be zero everywhere."""
    if not others_survived and np.isinf(target.prior_likelihoods(state.resolution)).all():
        raise ValueError(
            "The likelihood is zero or NaN for every parameter value tried, from term "
            f"{state.level.whole} on. Check for a solve that always blows up, a negative "
            "noise level, or data outside the support of the noise."
        )


def resample_and_move(
    rng: Rng,
    state: Populations,
    log_weights: np.ndarray,
    evaluate: Evaluate | None,
    resample: bool = True,
) -> tuple[Populations, Info]:
    """Make weighted particles at `state.level` equally weighted and distinct.

    Without `resample` every particle stays, and the weights only shape the proposals.
    Without `evaluate` none is moved, which suits independent draws.
    """
    kept = weights.effective_size(log_weights[state.watched]).min()
    survivors = np.isfinite(log_weights[state.watched]).sum(-1).min()
    state = state.replace(log_evidence=state.log_evidence + weights.log_mean(log_weights))
    if state.extinct:
        return state, {}
    chosen = state.cloud.take(weights.resample(rng, log_weights))
    info = {"ess": kept / max(survivors, 1), "log_evidence": state.log_evidence}
    if evaluate is None:
        return state.replace(cloud=chosen), info | {"moves": 0}
    cloud, score = chosen if resample else state.cloud, state.level.score
    tuning, count = state.tuning, 0
    # In equilibrium, moves leave the mean log density as it is. Where it rises, the
    # particles lag behind in a funnel, and would be left in a false mode of their own.
    for errors in (3, *[1] * _MOST_CATCH_UPS):
        before = score(chosen.values[state.watched])
        cloud, tuning, made, info["acceptance"] = moves.move(
            rng, cloud, evaluate, score, tuning, state.watched, chosen.theta
        )
        chosen, count = cloud, count + made
        if not _rose(before, score(cloud.values[state.watched]), errors):
            break
    return state.replace(cloud=cloud, tuning=tuning), info | {"moves": count}


def _rose(before: np.ndarray, after: np.ndarray, errors: float) -> bool:
    """Whether any population's log density rose by so many standard errors."""
    if not (np.abs(after) < 1e100).all():
        return False
    # The earlier particles are resampled, and count for two fifths of their number.
    error = after.std(-1) * np.sqrt(3.5 / after.shape[-1])
    return bool((after.mean(-1) - before.mean(-1) > errors * error).any())


def describe(target: Target, state: Populations) -> Info:
    """The history's account of where a run stands."""
    leader = state.cloud.values[np.argmax(state.log_evidence)]
    share = state.level.terms / target.length
    return {
        "terms": state.level.terms,
        "log_likelihood": float(np.mean(state.level.log_likelihood(leader))),
        "substeps": state.resolution.substeps,
        "progress": share,
    }
