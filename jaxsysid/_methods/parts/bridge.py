"""Tempering from one density to another, when reweighting alone would collapse."""

import numpy as np

from ..base import Rng
from . import weights
from .level import Level, raise_exponent
from .moves import Cloud, Evaluate
from .placement import namespace
from .populations import Populations, resample_and_move

_MOST_STAGES = 40


def bridge(
    rng: Rng, state: Populations, old: Evaluate, new: Evaluate, ess: float
) -> Populations:
    """Carry populations that sample the log density `old` over to `new`, by tempering.

    The returned cloud's values are left for the caller to renew.
    """

    def between(theta: np.ndarray) -> np.ndarray:
        before = old(theta)
        gain = weights.difference(new(theta), before)
        xp = namespace(gain)
        return xp.stack([xp.zeros_like(gain), before, gain], -1)

    def beyond(theta: np.ndarray) -> np.ndarray:
        after = new(theta)
        xp = namespace(after)
        return xp.stack([xp.zeros_like(after), after, xp.zeros_like(after)], -1)

    theta = state.cloud.theta
    crossing = state.replace(cloud=Cloud(theta, between(theta)), level=Level(0, 1))
    stages = 0
    while not (crossing.level.whole or crossing.extinct):
        # A bridge that will not end is cut short; the checks on the run then see that.
        stages += 1
        kept = ess if stages < _MOST_STAGES else 0.0
        level, cloud, log_weights = raise_exponent(
            crossing.level, crossing.cloud, crossing.watched, kept
        )
        crossing = crossing.replace(level=level, cloud=cloud)
        evaluate = beyond if level.whole else between
        crossing, _ = resample_and_move(rng, crossing, log_weights, evaluate)
    return crossing.replace(level=state.level)
