"""Where to climb from."""

import numpy as np

from ..._numerics import weights
from ..._numerics.gauss_newton import Peaks, Surface
from ..._numerics.quadratic import covariance_factors
from ..._target.target import Target
from ..base import Rng
from .policy import POLICY

# A likelihood that is zero at so many points is taken to be zero everywhere.
_MOST_SCREENED = 2**15


def starts(
    target: Target, surface: Surface, peaks: Peaks | None, count: int, rng: Rng
) -> np.ndarray:
    """Up to `count` points: half are the highest of some tried, and half by chance."""
    theta, height = np.empty((0, target.dimension)), np.empty(0)
    tried = POLICY.screened * count
    # With a peak in hand, a stage need not insist.
    most = max(tried, _MOST_SCREENED * (peaks is None))
    while not len(theta) and tried <= most:
        theta = _candidates(target, peaks, tried, rng)
        height = surface.height(theta)
        theta, height = theta[np.isfinite(height)], height[np.isfinite(height)]
        tried *= 4
    order = np.argsort(-height)
    lucky = rng.permutation(order[count // 2 :])[: count - count // 2]
    return theta[np.append(order[: count // 2], lucky)]


def needles(surface: Surface, peaks: Peaks, count: int, rng: Rng) -> np.ndarray:
    """Of `count` points in the cores of the peaks, the few that stand above their own."""
    own = peaks[weights.resample(rng, peaks.log_evidence / 3, count)]
    noise = rng.standard_normal(own.theta.shape) / POLICY.core ** rng.random((count, 1))
    theta = own.theta + np.einsum("nij,nj->ni", own.factors, noise)
    excess = surface.height(theta) - own.height
    rows = np.argsort(-excess)[: POLICY.beam]
    return theta[rows[excess[rows] > 2 * POLICY.gain]]


def _candidates(target: Target, peaks: Peaks | None, count: int, rng: Rng) -> np.ndarray:
    theta = target.draw_prior(rng, count)
    theta = np.where(np.isfinite(theta), theta, 0.0)
    # The data may want what the prior thinks unlikely, so some draws are stretched.
    middle = np.median(theta, 0)
    theta = middle + (theta - middle) * rng.choice([1, 1, 2.0], (count, 1))
    if peaks is None:
        return theta
    rank = -np.log1p(np.arange(len(peaks)))
    chosen = peaks[rng.permutation(weights.resample(rng, 2 * rank, count))]
    kind = rng.integers(3, size=(count, 1))
    # A peak with a few coordinates drawn afresh escapes a trap that only those are in.
    redrawn = rng.random(theta.shape) * target.dimension < 1
    redrawn[np.arange(count), rng.integers(target.dimension, size=count)] = True
    crossed = np.where(redrawn, theta, chosen.theta)
    return np.select(
        [kind == 0, kind == 1], [theta, crossed], _heated(target, chosen, rng)
    )


def _heated(target: Target, peaks: Peaks, rng: Rng) -> np.ndarray:
    """A draw about each peak, under a likelihood raised to a random small exponent."""
    sharpest = (peaks.precision.diagonal(0, 1, 2) * target.prior_scale**2).max(-1)
    exponents = np.maximum(sharpest, 1) ** -rng.random(len(peaks)) / 4
    factors = heated_factors(target, peaks, exponents)
    noise = rng.standard_normal(peaks.theta.shape)
    return peaks.theta + np.einsum("nij,nj->ni", factors, noise)


def heated_factors(target: Target, peaks: Peaks, exponents: np.ndarray) -> np.ndarray:
    """Those of the peaks' Gaussians, if their likelihoods had these exponents."""
    prior, shares = np.diag(target.prior_scale**-2.0), exponents[:, None, None]
    return covariance_factors(shares * peaks.precision + (1 - shares) * prior)
