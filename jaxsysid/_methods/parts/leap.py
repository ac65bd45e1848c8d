"""Cover many stages in one, once the posterior is a single near-Gaussian mode.

Reweighting can shift a population by about one standard deviation a stage, and on
measured data the posterior drifts by hundreds of them. But where the log density is
quadratic, a regression on the particles shows where it is going. Fresh draws from there
carry exact importance weights, and the leap is kept only if those are even.
"""

from itertools import compress
from typing import NamedTuple

import numpy as np

from ..._target.target import Target
from ..base import Rng
from . import mixture, weights
from .chart import Chart, fit_charts
from .level import Level
from .mixture import Mixture
from .moves import Cloud
from .populations import Populations, resample_and_move
from .quadratic import regress, triangular

_GROWTHS = np.array([1.3, 1.6, 2, 3])
_MOST_REGRESSIONS = 4
# After a refusal, the record must grow by this factor before the next try.
_PATIENCE = 1.25
# A quadratic may miss by this many nats near the best particle, and by as much again
# for every `_LENIENCE` nats below it.
_TRUSTED, _LENIENCE = 2.0, 10.0
# Within this, its draws are likely to be kept.
_CLOSE = 0.5


class _Guess(NamedTuple):
    """The Gaussian that a quadratic implies, and how far the quadratic misses."""

    chart: Chart
    gaussian: Mixture
    misfit: float

    def draw(self, rng: Rng, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Draws and their log density, which is `inf` beyond the chart's bounds."""
        x = self.gaussian.sample(rng, count)
        theta, gain = self.chart.restore(x)
        return theta, self.gaussian.log_density(x) - gain


def along_record(
    target: Target, state: Populations, rng: Rng, ess: float
) -> tuple[Populations, np.ndarray | None]:
    """Populations at a longer record with their log weights, or `None` for those."""
    whole, probes = state.level.whole, _probes(state)
    if probes is None or whole < max(state.next_leap, 3 * target.dimension, 12):
        return state, None
    ends = np.unique(np.minimum(whole * _GROWTHS, target.length).astype(int)).tolist()
    scores = target.evaluate(probes, state.resolution, ends).cumsum(-1)[..., 1:]
    charts, guesses, end = _charts(state), None, whole
    while ends and not guesses:
        guesses = _guesses(charts, probes, scores[..., len(ends) - 1], state.watched)
        end = ends.pop()
    level = Level(end, end, stride=2 * state.level.stride)
    goal = state.replace(level=level, stages=state.stages + 1)
    refused = state.replace(next_leap=int(_PATIENCE * whole) + 1), None
    return _land(target, goal, guesses, rng, ess) or refused


def to_goal(
    target: Target, goal: Populations, rng: Rng, ess: float
) -> Populations | None:
    """Equally weighted particles for `goal`, whose own are only nearby."""
    probes = _probes(goal)
    if probes is None:
        return None
    scores = goal.level.score(goal.evaluator(target)(probes))
    guesses = _guesses(_charts(goal), probes, scores, goal.watched)
    landed = _land(target, goal, guesses, rng, ess)
    return resample_and_move(rng, *landed, None)[0] if landed else None


def _probes(state: Populations) -> np.ndarray | None:
    """Enough particles for a regression, if the populations are simple enough for one."""
    _, particles, dimension = state.cloud.theta.shape
    # Resampled particles repeat, and the regression needs several for each coefficient.
    coefficients = (dimension + 1) * (dimension + 2) // 2
    if not state.tuning.simple or particles <= 1.5 * coefficients:
        return None
    return state.cloud.theta[:, :: max(1, particles // max(4 * coefficients, 64))]


def _charts(state: Populations) -> list[Chart]:
    return fit_charts(list(state.cloud.theta), state.tuning.bent)


def _land(
    target: Target, goal: Populations, guesses: list[_Guess] | None, rng: Rng, ess: float
) -> tuple[Populations, np.ndarray] | None:
    """Draw from the guesses, and guess again from the draws, until weights are even."""
    particles, watched, probes = goal.cloud.theta.shape[1], goal.watched, _probes(goal)
    for attempt in range(_MOST_REGRESSIONS):
        if not guesses or probes is None:
            break
        close = attempt or all(x.misfit < _CLOSE for x in compress(guesses, watched))
        draws = [x.draw(rng, particles if close else probes.shape[1]) for x in guesses]
        theta, proposed = map(np.stack, zip(*draws, strict=True))
        cloud = Cloud(theta, goal.evaluator(target)(theta))
        scores = goal.level.score(cloud.values)
        log_weights = scores - proposed
        if weights.effective_size(log_weights[watched]).min() >= ess * particles:
            # These weights estimate the whole evidence, not an increment of it.
            fresh = np.where(np.isfinite(goal.log_evidence), 0.0, -np.inf)
            return goal.replace(cloud=cloud, log_evidence=fresh), log_weights
        guesses = _guesses([x.chart for x in guesses], theta, scores, watched)
    return None


def _guesses(
    charts: list[Chart], theta: np.ndarray, scores: np.ndarray, watched: np.ndarray
) -> list[_Guess] | None:
    """One for each population, if those of the watched ones can be trusted."""
    found = []
    for chart, rows, score, matters in zip(charts, theta, scores, watched, strict=True):
        x, gain = chart.straighten(rows)
        found.append(_Guess(chart, *_peak(x, score + gain)))
        if matters and found[-1].misfit > _TRUSTED:
            return None
    return found


def _peak(x: np.ndarray, score: np.ndarray) -> tuple[Mixture, float]:
    frame = mixture.single(x)
    if not np.isfinite(score).all():
        return frame, np.inf
    tolerance = 1 + (score.max() - score) / _LENIENCE
    misfit, slopes, curvature = regress(frame.whiten(x)[0], score, tolerance)
    precisions, axes = np.linalg.eigh(curvature)
    if precisions.min() < 0.1 or misfit > _TRUSTED:
        return frame, np.inf
    centre = frame.means[0] + frame.factors[0] @ np.linalg.solve(curvature, slopes)
    factor = triangular(frame.factors[0] @ axes / np.sqrt(precisions))
    return Mixture(np.ones(1), centre[None], factor[None]), misfit
