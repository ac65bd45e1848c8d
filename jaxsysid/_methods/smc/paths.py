"""Paths of densities for sequential Monte Carlo, and how far each step goes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..._dynamics.control import Resolution
from ..._numerics import weights
from ..._numerics.gauss_newton import Surface
from ..._target.target import SEGMENTS, Target
from ..base import Value
from ..surfaces import posterior
from .kernels import Evaluate, Particles

# The log densities at the two ends of a bridge.
type Ends = Callable[[np.ndarray], Sequence[np.ndarray]]
# The log prior and the sums over segments that end at the given terms.
type Sums = Callable[[np.ndarray, Sequence[int]], np.ndarray]
# A step's end, the same particles with their values there, and their log weights.
type Advance = tuple[Tempering, Particles, np.ndarray]

_RUNGS = SEGMENTS - 1


class Tempering(Value, tag="tempering"):
    """The first `whole` terms, times the terms from there to `stop` raised to `exponent`.

    The particles' three columns of values are the log prior and those two sums.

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


class Path(Protocol):
    @property
    def length(self) -> int:
        """The `Tempering.whole` at which it ends."""
        ...

    def evaluator(self, tempering: Tempering) -> Evaluate: ...

    def guide(self, tempering: Tempering) -> Surface | None:
        """A density of much the same local shape, with derivatives; if there is one."""
        ...

    def advance(
        self, tempering: Tempering, particles: Particles, watched: np.ndarray, ess: float
    ) -> Advance:
        """The furthest step that keeps a share `ess` in the `watched` replicates."""
        ...


@dataclass(frozen=True)
class DataTempering:
    """An opening block rises by its exponent, and then terms are added (Chopin, 2002).

    With the whole record as that block, it is Green and Worden's exponent (3.9).
    """

    target: Target
    resolution: Resolution

    @property
    def length(self) -> int:
        return self.target.length

    def evaluator(self, tempering: Tempering) -> Evaluate:
        return lambda theta: self._sums(theta, tempering.edges)

    def guide(self, tempering: Tempering) -> Surface | None:
        # Short records leave no ridge thin, and a funnel has the prior's help.
        if tempering.stop < self.length or self.target.hierarchical:
            return None
        surface = posterior(self.target, self.resolution)
        return surface if tempering.whole else surface.heated(tempering.exponent)

    def advance(
        self, tempering: Tempering, particles: Particles, watched: np.ndarray, ess: float
    ) -> Advance:
        return _add_terms(tempering, particles, watched, ess, self._sums, self.length)

    def _sums(self, theta: np.ndarray, edges: Sequence[int]) -> np.ndarray:
        return self.target.evaluate(theta, self.resolution, edges)


@dataclass(frozen=True)
class Bridge:
    """The geometric path between two densities. It starts at `Tempering(0, 1)`."""

    ends: Ends
    goal: Surface | None = None
    length: int = 1

    def guide(self, tempering: Tempering) -> Surface | None:
        return self.goal and self.goal.heated(tempering.terms)

    def evaluator(self, tempering: Tempering) -> Evaluate:
        def evaluate(theta: np.ndarray) -> np.ndarray:
            old, new = self.ends(theta)
            zeros = np.zeros_like(new)
            sums = (
                (new, zeros) if tempering.whole else (old, weights.difference(new, old))
            )
            return np.stack([zeros, *sums], -1)

        return evaluate

    def advance(
        self, tempering: Tempering, particles: Particles, watched: np.ndarray, ess: float
    ) -> Advance:
        return _raise_exponent(tempering, particles, watched, ess)


def _raise_exponent(
    tempering: Tempering, particles: Particles, watched: np.ndarray, ess: float
) -> Advance:
    """A step within the tempered block."""
    gain, rest = particles.values[..., 2], 1 - tempering.exponent
    rise = weights.largest_exponent(gain[watched], rest, ess)
    if rise < rest:
        return (
            tempering.replace(exponent=tempering.exponent + rise),
            particles,
            rise * gain,
        )
    finished = _with_sums(particles, particles.values[..., 1] + gain, np.zeros_like(gain))
    return Tempering(tempering.stop, tempering.stop), finished, rest * gain


def _add_terms(
    tempering: Tempering,
    particles: Particles,
    watched: np.ndarray,
    ess: float,
    sums: Sums,
    length: int,
) -> Advance:
    """A step along the record."""
    count = particles.theta.shape[1]

    def kept(log_weights: np.ndarray) -> np.ndarray:
        return weights.effective_size(log_weights[..., watched, :]).min(-1) / count

    if tempering.stop > tempering.whole + 1 or (
        tempering.exponent
        and kept((1 - tempering.exponent) * particles.values[..., 2]) < ess
    ):
        return _raise_exponent(tempering, particles, watched, ess)
    current = tempering.log_likelihood(particles.values)
    stride, refined = tempering.stride, False
    while True:
        ends = np.unique(
            np.minimum(tempering.whole + stride * np.arange(SEGMENTS), length)
        )
        segments = np.moveaxis(sums(particles.theta, ends.tolist())[..., 1:], -1, 0)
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
    next_stride = max(1, round(1.8 * (end - tempering.whole) / _RUNGS))
    if stride > 1 or rung == len(shares):
        reached = _with_sums(particles, totals[rung], zeros)
        log_weights = weights.difference(totals[rung], current)
        return Tempering(end, end, 0.0, next_stride), reached, log_weights
    # The next term is too much to take whole, so take a power of it.
    before = weights.difference(totals[rung], current) if rung else zeros
    partial = _with_sums(particles, totals[rung], segments[rung + 1])
    start = Tempering(end, end + 1, 0.0 if rung else tempering.exponent, next_stride)
    if rung == 0:
        return _raise_exponent(start, partial, watched, ess)
    for exponent in (0.75, 0.5, 0.25, 0.1):
        log_weights = before + exponent * segments[rung + 1]
        if kept(log_weights) >= ess:
            return start.replace(exponent=exponent), partial, log_weights
    return Tempering(end, end), _with_sums(particles, totals[rung], zeros), before


def _with_sums(
    particles: Particles, whole: np.ndarray, tempered: np.ndarray
) -> Particles:
    return Particles(
        particles.theta, np.stack([particles.values[..., 0], whole, tempered], -1)
    )
