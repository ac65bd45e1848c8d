"""Where sequential Monte Carlo starts when the modes are far from Gaussian.

Particles shrink onto a posterior reliably, but do not spread out over one. So they start
from a density that covers it.
"""

import numpy as np

from ..._dynamics.control import Resolution
from ..._numerics import weights
from ..._numerics.gauss_newton import Peaks
from ..._numerics.mixture import Mixture
from ..._target.target import Target
from ..base import Rng
from ..smc import step as smc
from ..smc.paths import Bridge, DataTempering, Path, Tempering
from ..smc.step import Replicates
from ..surfaces import posterior
from .policy import POLICY
from .starts import heated_factors
from .steps import mattering

# Each doubles the Gaussians' widths, up to a millionfold.
_EXPONENTS = 4.0 ** -np.arange(1, 21)


def gaussians(peaks: Peaks) -> Mixture:
    """Of the peaks that matter. Minor ones get more than their share, in case it errs."""
    peaks = peaks[mattering(peaks)]
    masses = peaks.log_evidence
    shares = (1 - POLICY.defence) * weights.normalise(masses)
    shares += POLICY.defence * weights.normalise(masses / 3)
    return Mixture(shares, peaks.theta, peaks.factors)


def cover(target: Target, peaks: Peaks, resolution: Resolution, rng: Rng) -> Mixture:
    """The peaks' Gaussians, heated until the posterior, heated alike, resembles them.

    A thin ridge bends out of its Gaussian at once, and a heated one does not.
    """
    peaks, height = peaks[mattering(peaks)], posterior(target, resolution).height
    heated = gaussians(peaks)
    for exponent in _EXPONENTS:
        factors = heated_factors(target, peaks, np.full(len(peaks), exponent))
        heated = heated.replace(factors=factors)
        falls = peaks.height.max() - height(heated.sample(rng, POLICY.trial // 4))
        # Under a Gaussian, three draws in four fall by less than this.
        alike = exponent * falls[np.isfinite(falls)] < target.dimension + 1
        if 4 * alike.sum() >= 3 * len(alike):
            break
    return heated.widened()


def start(
    target: Target,
    origin: Mixture | None,
    resolution: Resolution,
    shape: tuple[int, int],
    rng: Rng,
) -> Replicates:
    route = path(target, origin, resolution)
    if origin is None:
        opening = Tempering(0, target.opening(POLICY.opening * target.dimension))
        return smc.start(rng, target.draw_prior, shape, route, opening)
    return smc.start(rng, origin.sample, shape, route, Tempering(0, 1))


def path(target: Target, origin: Mixture | None, resolution: Resolution) -> Path:
    """From the origin if there is one, and else from the prior along the record."""
    if origin is None:
        return DataTempering(target, resolution)
    surface = posterior(target, resolution)

    def ends(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        near = origin.log_density(theta.reshape(-1, target.dimension))
        return near.reshape(theta.shape[:-1]), surface.height(theta)

    return Bridge(ends, surface)
