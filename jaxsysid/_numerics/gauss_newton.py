"""Levenberg and Marquardt's climb, from many starts at once, to a set of peaks.

Each step maximises the quadratic `g s - s H s / 2` within a trust region (More, 1978),
whose length is measured in the prior's standard deviations. So the directions that the
data pin down are mended first, and the loose ones are not thrown far.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._runtime.values import Value
from .quadratic import cholesky, covariance_factors

# The lengths that are tried, beside the one that is trusted, when that one disappoints.
_OTHER_LENGTHS = np.array([3, 1 / 3, 1 / 10])
# A step that gains this share of what was predicted, or up to its inverse, is kept.
AS_PREDICTED = 0.6
# A climber is given up if this many more steps like its last would leave it behind.
_PATIENCE = 8


class Peaks(Value, tag="peaks"):
    """Points on a log density, each with the Gaussian that fits there.

    Attributes:
        theta: `(n, d)`.
        height: The log density.
        gradient: Its gradient.
        precision: Its curvature, negated and positive, `(n, d, d)`.
        settled: Whether each has stopped climbing for want of anything higher nearby.
    """

    theta: np.ndarray
    height: np.ndarray
    gradient: np.ndarray
    precision: np.ndarray
    settled: np.ndarray

    def __len__(self) -> int:
        return len(self.theta)

    def __getitem__(self, rows: np.ndarray | slice) -> "Peaks":
        return Peaks(*(x[rows] for x in self._arrays))

    def __add__(self, other: "Peaks") -> "Peaks":
        return Peaks(*map(np.concatenate, zip(self._arrays, other._arrays, strict=True)))

    @cached_property
    def log_evidence(self) -> np.ndarray:
        """Laplace's approximation to the mass of each."""
        return self.height + self.log_volume

    @property
    def log_volume(self) -> np.ndarray:
        log_widths = np.log(np.sqrt(2 * np.pi) / self._roots.diagonal(0, 1, 2))
        return log_widths.sum(-1)

    @cached_property
    def factors(self) -> np.ndarray:
        """The Cholesky factors of the covariances."""
        return covariance_factors(self.precision)

    @cached_property
    def newton_steps(self) -> np.ndarray:
        white = np.einsum("nji,nj->ni", self.factors, self.gradient)
        return np.einsum("nij,nj->ni", self.factors, white)

    @property
    def left(self) -> np.ndarray:
        """What Newton's steps would gain, if the surface were quadratic."""
        return (self.gradient * self.newton_steps).sum(-1) / 2

    def near(self, other: "Peaks") -> np.ndarray:
        """Which pairs lie within each other's Gaussians, `(len(self), len(other))`."""
        typical = 2 + self.theta.shape[1]
        return (self._distances(other) < typical) & (typical > other._distances(self).T)

    def distinct(self) -> np.ndarray:
        """The rows that are near no higher one which is kept, highest first."""
        near, kept = self.near(self), np.zeros(len(self), bool)
        order = np.argsort(-self.height, kind="stable")
        for row in order:
            kept[row] = not (near[row] & kept).any()
        return order[kept[order]]

    def ranked(self) -> "Peaks":
        return self[np.argsort(-self.log_evidence, kind="stable")]

    @property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.theta, self.height, self.gradient, self.precision, self.settled

    @cached_property
    def _roots(self) -> np.ndarray:
        return cholesky(self.precision)

    def _distances(self, other: "Peaks") -> np.ndarray:
        with np.errstate(over="ignore"):
            return (((other.theta - self.theta[:, None]) @ self._roots) ** 2).sum(-1)


class Surface(NamedTuple):
    """A log density, which is `-inf` where it fails.

    Attributes:
        height: Its value at rows `(n, d)`.
        quadratic: Its value, its gradient and its curvature, negated and positive.
        scale: The size of each coordinate, in which steps are measured.
    """

    height: Callable[[np.ndarray], np.ndarray]
    quadratic: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]
    scale: np.ndarray

    def at(self, theta: np.ndarray) -> Peaks:
        return Peaks(theta, *self.quadratic(theta), np.zeros(len(theta), bool))

    def heated(self, exponent: float) -> "Surface":
        """Raised to this power, but with no direction wider than the `scale`."""

        def quadratic(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            height, gradient, precision = self.quadratic(theta)
            floor = (1 - exponent) * np.diag(self.scale**-2.0)
            return exponent * height, exponent * gradient, exponent * precision + floor

        return Surface(lambda theta: exponent * self.height(theta), quadratic, self.scale)


def climb(
    surface: Surface,
    starts: np.ndarray | Peaks,
    steps: int,
    tolerance: float,
    behind: float = np.inf,
    known: Peaks | None = None,
) -> Peaks:
    """The distinct peaks that the starts lead to, with the greatest mass first.

    Args:
        surface: What to climb.
        starts: `(n, d)`, or the surface there. Those of zero density are left out.
        steps: The most that any climber takes.
        tolerance: It has settled once no more than this is left to gain.
        behind: It is left where it stands once it cannot come within this of the best.
        known: Peaks of the same surface. They are among the result, and climbers that
            reach one stop there.
    """
    fresh = starts if isinstance(starts, Peaks) else surface.at(starts)
    fresh = fresh[np.isfinite(fresh.height)]
    peaks = fresh if known is None else known + fresh
    climbing = np.arange(len(peaks)) >= len(peaks) - len(fresh)
    radius = np.full(len(peaks), np.sqrt(len(surface.scale)) / 2)
    gains = np.full((len(peaks), 2), np.inf)
    for step in range(steps + 1 if len(peaks) else 0):
        rows = peaks.distinct()
        peaks = peaks[rows]
        climbing, radius, gains = climbing[rows], radius[rows], gains[rows]
        # On a kink, or at the edge of stability, the gradient promises what is not there.
        stalled = gains.sum(-1) < tolerance / 10
        settled = peaks.settled | (peaks.left < tolerance) | stalled
        hope = peaks.log_evidence + _PATIENCE * np.maximum(gains[:, 0] / 3, gains[:, 1])
        climbing &= ~settled & (hope >= peaks.log_evidence.max() - behind)
        peaks = peaks.replace(settled=settled)
        if step == steps or not climbing.any():
            break
        moved, radius[climbing] = _step(surface, peaks[climbing], radius[climbing])
        gain = moved.height - peaks.height[climbing]
        gains[climbing] = np.column_stack([gains[climbing, 1], gain])
        order = np.append(np.flatnonzero(climbing), np.flatnonzero(~climbing))
        peaks = (moved + peaks[~climbing])[np.argsort(order)]
    return peaks.ranked()


def _step(surface: Surface, peaks: Peaks, radius: np.ndarray) -> tuple[Peaks, np.ndarray]:
    """The climbers after their best step, if any is upwards, and the next radii."""
    full = np.linalg.norm(peaks.newton_steps / surface.scale, axis=-1)
    length = np.minimum(radius, full)
    step = _of_length(peaks, surface.scale, length[:, None], full)[:, 0]
    height = surface.height(peaks.theta + step)
    pull = peaks.gradient - np.einsum("nij,nj->ni", peaks.precision, step) / 2
    gain, predicted = height - peaks.height, (pull * step).sum(-1)
    off = ~((gain > AS_PREDICTED * predicted) & (AS_PREDICTED * gain < predicted))
    radius = 3 * np.where(off, length, np.maximum(length, radius / 3))
    if off.any():
        lengths = length[off, None] * _OTHER_LENGTHS
        others = _of_length(peaks[off], surface.scale, lengths, full[off])
        points = (peaks.theta[off, None] + others).reshape(-1, len(surface.scale))
        heights = np.column_stack([height[off], surface.height(points).reshape(-1, 3)])
        best = np.arange(len(heights)), heights.argmax(1)
        step[off] = np.concatenate([step[off, None], others], 1)[best]
        height[off] = heights[best]
        radius[off] = 1.5 * np.column_stack([length[off], lengths])[best]
    rose = height > peaks.height
    radius = np.where(rose, radius, length * _OTHER_LENGTHS[-1] ** 2)
    if not rose.any():
        return peaks, radius
    moved = surface.at((peaks.theta + step)[rose])
    rose[rose] = sound = np.isfinite(moved.height)
    order = np.append(np.flatnonzero(rose), np.flatnonzero(~rose))
    return (moved[sound] + peaks[~rose])[np.argsort(order)], radius


def _of_length(
    peaks: Peaks, scale: np.ndarray, lengths: np.ndarray, full: np.ndarray
) -> np.ndarray:
    """The best steps of the `lengths` `(n, k)`, where Newton's own are `full` long."""
    newton = peaks.newton_steps[:, None] * (lengths / (full[:, None] + 1e-300))[..., None]
    short = lengths < full[:, None]
    if not short.any():
        return newton
    curvatures, axes = np.linalg.eigh(peaks.precision * scale * scale[:, None])
    curvatures = np.maximum(curvatures, 1e-15 * curvatures[:, -1:])[:, None]
    slopes = np.einsum("nji,nj->ni", axes, peaks.gradient * scale)[:, None]
    damping = np.zeros((*lengths.shape, 1))
    # Hebden's iteration: the inverse of a step's length is nearly linear in the damping.
    with np.errstate(all="ignore"):
        for _ in range(6):
            step = slopes / (curvatures + damping)
            size = np.linalg.norm(step, axis=-1, keepdims=True)
            rate = (step**2 / (curvatures + damping)).sum(-1, keepdims=True)
            rise = size**2 / rate * (size / lengths[..., None] - 1)
            damping = np.maximum(damping + np.nan_to_num(rise), 0)
        damped = np.einsum("nij,nkj->nki", axes, slopes / (curvatures + damping)) * scale
    return np.where(short[..., None], damped, newton)
