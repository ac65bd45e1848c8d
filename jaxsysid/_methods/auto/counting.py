"""How many modes a posterior has, where a ridge may hold any number of peaks."""

import numpy as np

from ..._numerics import weights
from ..._numerics.gauss_newton import Peaks, Surface
from ..._numerics.mixture import Mixture
from .policy import POLICY

# The share of the mass from which a mode is counted.
_COUNTED = 1e-3
# These reach the crest of a ridge from a chord across its bend.
_NEWTON_STEPS = 3


def count_modes(surface: Surface, peaks: Peaks, draws: np.ndarray) -> int:
    """The peaks that hold some of the draws, and that a valley parts from higher ones."""
    shares = weights.normalise(peaks.log_evidence) + 1e-300
    owners = Mixture(shares, peaks.theta, peaks.factors).log_memberships(draws).argmax(0)
    peaks = peaks[np.bincount(owners, minlength=len(peaks)) > _COUNTED * len(draws)]
    if len(peaks) < 2:
        return 1
    peaks = peaks[np.argsort(-peaks.height)]
    gaps = np.linalg.norm((peaks.theta[:, None] - peaks.theta) / surface.scale, axis=-1)
    higher = np.tri(len(peaks), k=-1, dtype=bool)
    ends = peaks.theta[1:], peaks.theta[np.where(higher, gaps, np.inf)[1:].argmin(1)]
    return 1 + int((_saddles(surface, *ends) < peaks.height[1:] - POLICY.gain).sum())


def _saddles(surface: Surface, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The greatest height found on the plane halfway between each pair of points."""
    theta, best = (start + end) / 2, np.full(len(start), -np.inf)
    normal = (end - start) / surface.scale**2
    for _ in range(_NEWTON_STEPS + 1):
        here = surface.at(theta)
        best = np.maximum(best, here.height)
        across = np.linalg.solve(here.precision, normal[..., None])[..., 0]
        excess = (normal * here.newton_steps).sum(-1) / (normal * across).sum(-1)
        theta = theta + here.newton_steps - excess[:, None] * across
    return best
