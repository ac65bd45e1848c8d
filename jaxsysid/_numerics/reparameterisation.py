"""Coordinates in which a population is as nearly Gaussian as can be found.

Terms that trade against each other, as kinds of damping do, leave a thin flat sheet in
their own units. The logit or logarithm that frees a parameter from its bounds curls that
sheet up. So a reparameterisation first undoes those where that helps, and a transport map
then straightens what is left.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .transport import TransportMap, fit_transport

# A coordinate is left as it is, or becomes 1 / (a + exp(-theta)): exp, or the logistic.
# The kinds' numbers are those of the bounds that each undoes.
_PLAIN, _EXPONENTIAL, _LOGISTIC = range(3)
# Beyond these the change would lose digits.
_LEAST, _MOST_LOGISTIC = -60.0, 10.0
# In nats of a Gaussian's entropy, for each coordinate that is changed.
_WORTHWHILE = 0.01


class Reparameterisation(NamedTuple):
    """The change of each coordinate, and then the transport map. Either may be absent."""

    kinds: np.ndarray | None = None
    transport: TransportMap | None = None

    @property
    def plain(self) -> bool:
        return self.kinds is None and self.transport is None

    @classmethod
    def undoing(cls, bounds: np.ndarray, theta: np.ndarray) -> "Reparameterisation":
        """Back to the parameters' own units, where that costs these rows no digits."""
        most = np.where(bounds == _LOGISTIC, _MOST_LOGISTIC, -_LEAST)
        return cls(bounds * ((theta.min(0) > _LEAST) & (theta.max(0) < most)))

    def slopes(self, theta: np.ndarray) -> np.ndarray:
        """The derivative of each coordinate's own change."""
        return np.exp(-_warp(theta, self.kinds)[1])

    def straighten(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows in the new coordinates, and the log Jacobian of the way back."""
        x, log_jacobian = theta, np.zeros(theta.shape[:-1])
        if self.kinds is not None:
            x, log_jacobians = _warp(theta, self.kinds)
            log_jacobian = log_jacobians.sum(-1)
        return self.transport.straighten(x) if self.transport else x, log_jacobian

    def restore(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse. Beyond the bounds the Jacobian is zero."""
        x = self.transport.restore(x) if self.transport else x
        if self.kinds is None:
            return x, np.zeros(x.shape[:-1])
        changed, limit = self.kinds != _PLAIN, self.kinds == _LOGISTIC
        inside = ~changed | ((x > 1e-200) & (limit * x < 1))
        safe = np.where(changed & inside, x, 0.5)
        theta = np.where(changed, np.log(safe) - np.log1p(-(limit * safe)), x)
        log_jacobian = np.where(changed, theta - 2 * np.log(safe), 0.0).sum(-1)
        return theta, np.where(inside.all(-1), log_jacobian, -np.inf)


def fit_reparameterisations(
    populations: Sequence[np.ndarray], bent: bool = True
) -> list[Reparameterisation]:
    """One for each population. Without `bent`, only the coordinates are changed."""
    maps = [Reparameterisation(_best_kinds(theta)) for theta in populations]
    if not bent:
        return maps
    return [
        each._replace(transport=fit_transport(each.straighten(theta)[0]))
        for each, theta in zip(maps, populations, strict=True)
    ]


def _warp(theta: np.ndarray, kinds: Any) -> tuple[np.ndarray, np.ndarray]:
    clipped, changed = theta.clip(2 * _LEAST, -2 * _LEAST), kinds != _PLAIN
    x = 1 / ((kinds == _LOGISTIC) + np.exp(-clipped))
    return np.where(changed, x, theta), changed * (clipped - 2 * np.log(x))


def _best_kinds(theta: np.ndarray) -> np.ndarray | None:
    """The changes under which a Gaussian through the rows has the least entropy."""
    count, size = theta.shape
    if count < 4 * size:
        return None
    x, log_jacobians = _warp(np.tile(theta, 3), np.arange(3).repeat(size))
    x -= x.mean(0)
    spreads = np.sqrt(np.einsum("nd,nd->d", x, x) / count) + 1e-300
    x /= spreads
    correlation = x.T @ x / count
    costs = (np.log(spreads) + log_jacobians.mean(0)).reshape(3, size)
    costs[1:] += _WORTHWHILE
    lowest, highest = theta.min(0), theta.max(0)
    barred = (lowest < _LEAST) | (highest > -_LEAST) | (spreads[:size] < 1e-9)
    costs[_EXPONENTIAL, barred] = np.inf
    costs[_LOGISTIC, barred | (highest > _MOST_LOGISTIC)] = np.inf
    axes = np.arange(size)

    def best(choices: np.ndarray) -> np.ndarray:
        columns = choices * size + axes
        blocks = correlation[columns[:, :, None], columns[:, None]] + 1e-13 * np.eye(size)
        entropies = np.linalg.slogdet(blocks)[1] / 2 + costs[choices, axes].sum(-1)
        return choices[np.argmin(entropies)]

    # A sheet flattens only once all its coordinates change, so start from there too.
    kinds = best(np.where(np.isfinite(costs), np.arange(3)[:, None], _PLAIN))
    unit = np.eye(size, dtype=int)
    shifts = np.vstack([0 * axes, unit, 2 * unit])
    for _ in range(size):
        kinds, earlier = best((kinds + shifts) % 3), kinds
        if np.array_equal(kinds, earlier):
            break
    return kinds if kinds.any() else None
