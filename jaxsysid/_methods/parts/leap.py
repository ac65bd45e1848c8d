"""Double the record in one stage, once the posterior is a single near-Gaussian mode.

Reweighting can shift a population by about one standard deviation a stage, and on
measured data the posterior drifts by hundreds of them. But where the log density is
quadratic, a regression on the particles shows where it is going. Fresh draws from there
carry exact importance weights, and the leap is kept only if those are even.
"""

import numpy as np

from ..._target.bend import Bend, fit_bend, no_bend
from ..._target.target import Target
from ..base import Rng
from . import mixture, weights
from .level import Level
from .mixture import Mixture
from .moves import GOOD_ENOUGH, Cloud
from .populations import Populations
from .quadratic import regress, triangular

_GROWTH = 2
_MOST_REGRESSIONS = 4
# After a refusal, the record must grow by this factor before the next try.
_PATIENCE = 1.25


def leap(
    target: Target, state: Populations, rng: Rng, ess: float
) -> tuple[Populations, np.ndarray | None]:
    """Populations at a longer record with their log weights, or `None` for those."""
    _, particles, dimension = state.cloud.theta.shape
    whole, tuning = state.level.whole, state.tuning
    simple = tuning.components == 1 and tuning.independent > GOOD_ENOUGH
    # Resampled particles repeat, and the regression needs several for each coefficient.
    enough = particles > 1.5 * (dimension + 1) * (dimension + 2) / 2
    if not (simple and enough and whole >= max(state.next_leap, 8 * dimension, 16)):
        return state, None
    end = min(_GROWTH * whole, target.length)
    landed = state.replace(level=Level(end, end, stride=_GROWTH * state.level.stride))
    evaluate, watched = landed.evaluator(target), state.watched
    cloud = Cloud(state.cloud.theta, evaluate(state.cloud.theta))
    bends = [(tuning.bent and fit_bend(x)) or no_bend(dimension) for x in cloud.theta]
    for _ in range(_MOST_REGRESSIONS):
        scores = landed.level.score(cloud.values)
        found = [_peak(*each) for each in zip(bends, cloud.theta, scores, strict=True)]
        if not all(
            trusted for (_, trusted), lead in zip(found, watched, strict=True) if lead
        ):
            break
        draws = [q.sample(rng, particles) for q, _ in found]
        theta = np.stack([bend.restore(x) for bend, x in zip(bends, draws, strict=True)])
        cloud = Cloud(theta, evaluate(theta))
        proposed = [q.log_density(x) for (q, _), x in zip(found, draws, strict=True)]
        log_weights = landed.level.score(cloud.values) - proposed
        if weights.effective_size(log_weights[watched]).min() >= ess * particles:
            # These weights estimate the whole evidence, not an increment of it.
            fresh = np.where(np.isfinite(state.log_evidence), 0.0, -np.inf)
            return landed.replace(
                cloud=cloud, log_evidence=fresh, stages=state.stages + 1
            ), log_weights
    return state.replace(next_leap=int(_PATIENCE * whole) + 1), None


def _peak(bend: Bend, theta: np.ndarray, score: np.ndarray) -> tuple[Mixture, bool]:
    """The Gaussian that a quadratic through the scores implies, and whether it fits."""
    x = bend.straighten(theta)
    frame = mixture.single(x)
    if not np.isfinite(score).all():
        return frame, False
    white = frame.whiten(x)[0]
    misfit, slopes, curvature = regress(white, score)
    precisions, axes = np.linalg.eigh(curvature)
    if precisions.min() < 0.1 or misfit > max(1.0, 0.15 * score.std()):
        return frame, False
    centre = frame.means[0] + frame.factors[0] @ np.linalg.solve(curvature, slopes)
    factor = triangular(frame.factors[0] @ axes / np.sqrt(precisions))
    return Mixture(np.ones(1), centre[None], factor[None]), True
