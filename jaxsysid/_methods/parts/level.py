"""How much of the likelihood a stage includes, and how the next stage is chosen."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..._target.target import SEGMENTS
from ..base import Value
from . import weights
from .moves import Cloud

# The log prior and the sums over segments that end at the given terms.
type Sums = Callable[[np.ndarray, Sequence[int]], np.ndarray]

_RUNGS = SEGMENTS - 1


class Level(Value):
    """The first `whole` terms, times the terms from there to `stop` raised to `exponent`.

    Annealing over the data tempers an opening block, and then one term at a time.
    The likelihood exponent of
    Green and Worden (3.9) keeps `whole` at 0 and `stop` at the record's end. A cloud's
    three columns are the log prior and those two sums.

    Attributes:
        stride: The spacing of the record lengths to try next.
    """

    whole: int
    stop: int
    exponent: float = 0.0
    stride: int = 1

    @property
    def edges(self) -> tuple[int, int]:
        return self.whole, self.stop

    @property
    def terms(self) -> float:
        """How many terms are included, counting fractions."""
        return self.whole + self.exponent * (self.stop - self.whole)

    def log_likelihood(self, values: np.ndarray) -> np.ndarray:
        return values[..., 1] + (self.exponent * values[..., 2] if self.exponent else 0)

    def score(self, values: np.ndarray) -> np.ndarray:
        return values[..., 0] + self.log_likelihood(values)


def raise_exponent(
    level: Level, cloud: Cloud, watched: np.ndarray, ess: float
) -> tuple[Level, Cloud, np.ndarray]:
    """The next level within the tempered block, the cloud at it, and its log weights."""
    gain, rest = cloud.values[..., 2], 1 - level.exponent
    rise = weights.largest_exponent(gain[watched], rest, ess)
    if rise < rest:
        return level.replace(exponent=level.exponent + rise), cloud, rise * gain
    finished = _with_sums(cloud, cloud.values[..., 1] + gain, np.zeros_like(gain))
    return Level(level.stop, level.stop), finished, rest * gain


def add_terms(
    level: Level, cloud: Cloud, watched: np.ndarray, ess: float, sums: Sums, length: int
) -> tuple[Level, Cloud, np.ndarray]:
    """The next level along the record, the cloud at it, and its log weights."""
    particles = cloud.theta.shape[1]

    def kept(log_weights: np.ndarray) -> np.ndarray:
        return weights.effective_size(log_weights[..., watched, :]).min(-1) / particles

    if level.stop > level.whole + 1 or (
        level.exponent and kept((1 - level.exponent) * cloud.values[..., 2]) < ess
    ):
        return raise_exponent(level, cloud, watched, ess)
    current = level.log_likelihood(cloud.values)
    stride, refined = level.stride, False
    while True:
        ends = np.unique(np.minimum(level.whole + stride * np.arange(SEGMENTS), length))
        segments = np.moveaxis(sums(cloud.theta, ends.tolist())[..., 1:], -1, 0)
        totals = segments.cumsum(0)
        shares = kept(weights.difference(totals[1:], current))
        rung = int(np.argmin(np.append(shares >= ess, False)))
        if rung == 0 and stride > 1:
            stride, refined = math.ceil(stride / _RUNGS), True
        elif (
            rung == _RUNGS and ends[-1] < length and not refined and shares[-1] > ess**0.5
        ):
            stride *= 3
        else:
            break
    end, zeros = int(ends[rung]), np.zeros_like(current)
    next_stride = max(1, round(1.8 * (end - level.whole) / _RUNGS))
    if stride > 1 or rung == len(shares):
        reached = _with_sums(cloud, totals[rung], zeros)
        log_weights = weights.difference(totals[rung], current)
        return Level(end, end, 0.0, next_stride), reached, log_weights
    # The next term is too much to take whole, so take a power of it.
    before = weights.difference(totals[rung], current) if rung else zeros
    partial = _with_sums(cloud, totals[rung], segments[rung + 1])
    start = Level(end, end + 1, 0.0 if rung else level.exponent, next_stride)
    if rung == 0:
        return raise_exponent(start, partial, watched, ess)
    for exponent in (0.75, 0.5, 0.25, 0.1):
        log_weights = before + exponent * segments[rung + 1]
        if kept(log_weights) >= ess:
            return start.replace(exponent=exponent), partial, log_weights
    return Level(end, end), _with_sums(cloud, totals[rung], zeros), before


def _with_sums(cloud: Cloud, whole: np.ndarray, tempered: np.ndarray) -> Cloud:
    return Cloud(cloud.theta, np.stack([cloud.values[..., 0], whole, tempered], -1))
