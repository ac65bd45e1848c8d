"""A triangular transport map that straightens a curved posterior.

An oscillator's posterior is long in a few directions and so thin in the others that the
slightest curvature rules out any Gaussian proposal or metric. Subtracting from the thin
directions a polynomial of the long ones removes that, and keeps volumes, so densities
need no correction.
"""

from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

_AXES = 6
# The numbers of long directions, and the degrees, that are tried.
_SHAPES = ((1, 2), (1, 4), (2, 2), (2, 3), (3, 2), (3, 3), (4, 2), (5, 2), (6, 2))
_MONOMIALS = sorted(
    {
        monomial
        for axes, degree in _SHAPES
        for power in range(2, degree + 1)
        for monomial in combinations_with_replacement(range(axes), power)
    }
)
# Each monomial as four factors; the spare ones point at a constant 1.
_FACTORS = np.array([(*m, *[_AXES] * (4 - len(m))) for m in _MONOMIALS]).T
_ONE = np.eye(_AXES + 1)[_AXES]
# Polynomials are not to be trusted beyond the draws that they were fitted to.
_REACH = 5.0


class TransportMap(NamedTuple):
    """The map. Its shapes depend on the dimension alone, and it takes JAX arrays too."""

    centre: Any
    axes: Any
    coefficients: Any

    def straighten(self, theta: Any) -> Any:
        return theta - self._monomials(theta) @ self.coefficients

    def restore(self, straight: Any) -> Any:
        # The shift leaves the long directions alone, so it can be found from either side.
        return straight + self._monomials(straight) @ self.coefficients

    def _monomials(self, theta: Any) -> Any:
        long = ((theta - self.centre) @ self.axes).clip(-_REACH, _REACH) + _ONE
        first, second, third, fourth = (long[..., factor] for factor in _FACTORS)
        return first * second * third * fourth


def identity_map(dimension: int) -> TransportMap:
    zeros = np.zeros((dimension, _AXES + 1)), np.zeros((len(_MONOMIALS), dimension))
    return TransportMap(np.zeros(dimension), *zeros)


def fit_transport(theta: np.ndarray) -> TransportMap | None:
    """The map that most shrinks the rows' volume, or `None` if none is worth it."""
    count, dimension = theta.shape
    centre, scale = theta.mean(0), theta.std(0)
    if dimension < 2 or count < 4 * dimension or not (scale > 0).all():
        return None
    white, lengths, rotation = np.linalg.svd(
        (theta - centre) / scale, full_matrices=False
    )
    if lengths[-1] < 1e-10 * lengths[0]:
        return None
    white, lengths = white * np.sqrt(count), lengths / np.sqrt(count)
    axes = np.zeros((dimension, _AXES + 1))
    used = min(dimension, _AXES)
    axes[:, :used] = (rotation.T / lengths / scale[:, None])[:, :used]
    transport = identity_map(dimension)._replace(centre=centre, axes=axes)
    monomials = transport._monomials(theta)
    monomials -= monomials.mean(0)
    cross, gram = monomials.T @ white / count, monomials.T @ monomials / count

    best, best_gain = None, 0.1
    for long, degree in _SHAPES:
        terms = [i for i, m in enumerate(_MONOMIALS) if m[-1] < long and len(m) <= degree]
        if long >= dimension or 8 * len(terms) > count:
            continue
        # The long directions' linear part is left to the covariance that follows.
        linear, thin = cross[terms, :long], cross[terms, long:]
        spread = gram[np.ix_(terms, terms)] - linear @ linear.T
        slopes = np.linalg.solve(spread + 1e-9 * np.eye(len(terms)), thin)
        sign, shrinkage = np.linalg.slogdet(np.eye(dimension - long) - thin.T @ slopes)
        # Resampled rows repeat, so each coefficient is charged twice Akaike's price.
        gain = -shrinkage / 2 - 2 * slopes.size / count
        if sign > 0 and gain > best_gain:
            coefficients = np.zeros_like(transport.coefficients)
            coefficients[terms] = slopes * lengths[long:] @ rotation[long:] * scale
            best, best_gain = transport._replace(coefficients=coefficients), gain
    return best
