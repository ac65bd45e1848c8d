"""Moves that follow a density's local shape, for thin ridges that bend.

The proposal is that of the simplified manifold Langevin algorithm (Girolami and
Calderhead, 2011). With the gradient g and the Gauss-Newton curvature H at a particle x,

    x' ~ Normal(x + h P^-1 g / 2, h P^-1),   P = H + I / r^2,

in units of the prior's widths. So it crosses a thin ridge in a step, however that bends,
and goes no further than r along it.
"""

import numpy as np

from ..._numerics import weights
from ..._numerics.gauss_newton import Peaks, Surface
from ..base import Rng
from .kernels import Evaluate, Particles, Score

# Each costs a Jacobian, and a few renew a particle across a ridge.
_SWEEPS = 4
# A little under the rate on a Gaussian, so that r grows until the bends are felt.
_ACCEPTANCE = 0.5


def move(
    rng: Rng,
    particles: Particles,
    evaluate: Evaluate,
    score: Score,
    guide: Surface,
    reach: float,
) -> tuple[Particles, float]:
    """The particles after some sweeps, and the next `reach`, which is about r.

    The `guide` need only resemble the density, since `score` alone decides.
    """
    shape = particles.theta.shape
    here = guide.at(particles.theta.reshape(-1, shape[-1]))
    # The scaling of Roberts and Rosenthal (1998).
    h = 1.5 * shape[-1] ** (-1 / 3)
    for _ in range(_SWEEPS):
        r = reach * np.exp(rng.standard_normal((len(here), 1, 1)))
        damping = np.diag(guide.scale**-2.0) / r**2
        forth = _proposal(here, damping, h)
        noise = rng.standard_normal(here.theta.shape)
        there = guide.at(forth.theta + np.einsum("nij,nj->ni", forth.factors, noise))
        theta = there.theta.reshape(shape)
        proposed = Particles(theta, evaluate(theta))
        ratio = weights.difference(
            score(proposed.values), score(particles.values)
        ).ravel()
        ratio += _log_density(_proposal(there, damping, h), here.theta)
        accept = ratio - _log_density(forth, there.theta) > -rng.exponential(
            size=len(here)
        )
        particles = proposed.where(accept.reshape(shape[:2]), particles)
        here = (here + there)[np.arange(len(here)) + len(here) * accept]
        reach = float(np.clip(reach * np.exp(3 * (accept.mean() - _ACCEPTANCE)), 1e-6, 1))
    return particles, reach


def _proposal(points: Peaks, damping: np.ndarray, h: float) -> Peaks:
    """The Gaussian to draw from at each point."""
    local, size = points.replace(precision=points.precision + damping), damping.shape[-1]
    # Far from the crest a Newton step is no guide, so it is cut to a typical length.
    cut = np.sqrt(size / np.maximum(local.left / 2, size))[:, None]
    centre = local.theta + h / 2 * cut * local.newton_steps
    return local.replace(theta=centre, precision=local.precision / h)


def _log_density(gaussians: Peaks, theta: np.ndarray) -> np.ndarray:
    step = theta - gaussians.theta
    squares = np.einsum("ni,nij,nj->n", step, gaussians.precision, step)
    return -squares / 2 - gaussians.log_volume
