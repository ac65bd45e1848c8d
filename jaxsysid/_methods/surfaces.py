"""A target as something to climb."""

import numpy as np

from .._dynamics.control import Resolution
from .._numerics.gauss_newton import Surface, climb
from .._target.target import Target

# Where the likelihood alone is climbed, this much of the prior's curvature keeps a flat
# direction from having none.
_TRACE = 1e-9
# What is left to gain at a top that is reported: it is then right to 1e-5 sd.
EXACT = 1e-10


def posterior(
    target: Target, resolution: Resolution, terms: int | None = None
) -> Surface:
    """Given the first `terms` terms, or all."""
    terms = terms or target.length

    def quadratic(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        values, gradients, curvatures, _ = target.linearise(theta, resolution, terms)
        precision = curvatures.sum(1) + np.diag(_TRACE / target.prior_scale**2)
        return values[:, :2].sum(1), gradients[:, :2].sum(1), precision

    def height(theta: np.ndarray) -> np.ndarray:
        return target.evaluate(theta, resolution, [terms]).sum(-1)

    return Surface(height, quadratic, target.prior_scale)


def summit(
    target: Target,
    resolution: Resolution,
    start: np.ndarray,
    prior: bool,
    steps: int,
    tolerance: float = EXACT,
) -> tuple[np.ndarray, float]:
    """The top of the likelihood, or with `prior` of the posterior in its own units."""
    shares = np.array([prior, 1, -int(prior)])

    def quadratic(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        found = target.linearise(theta, resolution, target.length)
        sound = np.isfinite(found.values).all(1)
        values = np.where(sound[:, None], found.values, 0) @ shares
        precision = found.curvatures[:, 1] + prior * found.curvatures[:, 0]
        precision += np.diag(_TRACE / target.prior_scale**2)
        return np.where(sound, values, -np.inf), shares @ found.gradients, precision

    def height(theta: np.ndarray) -> np.ndarray:
        return quadratic(theta)[0] if prior else target.evaluate(theta, resolution)[:, 1]

    top = climb(
        Surface(height, quadratic, target.prior_scale), start[None], steps, tolerance
    )
    return (top.theta[0], float(top.height[0])) if len(top) else (start, -np.inf)
