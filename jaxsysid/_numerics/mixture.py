"""Mixtures of Student-t densities, fitted to particles and used as proposals."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .._runtime.values import Value
from . import weights
from .weights import Rng

_ITERATIONS = 10
_SIZES = (1, 2, 4, 7, 12, 24, 48)


class Mixture(Value, tag="mixture"):
    """Student-t components with `shares` `(K,)`, `means` `(K, d)` and Cholesky `factors`.

    The tails are lighter in many dimensions, where heavy ones would waste most draws.
    """

    shares: np.ndarray
    means: np.ndarray
    factors: np.ndarray

    @property
    def dimension(self) -> int:
        return self.means.shape[1]

    @property
    def dof(self) -> int:
        return 4 + self.dimension

    def sample(self, rng: Rng, count: int) -> np.ndarray:
        component = (self.shares.cumsum()[:-1, None] < rng.random(count)).sum(0)
        stretch = (self.dof / rng.chisquare(self.dof, count)) ** 0.5
        return self.means[component] + self._noise(rng, component, stretch)

    def log_density(self, x: np.ndarray) -> np.ndarray:
        """The density at each row of `x`, `(n, d)`."""
        return _log_sum(self._log_components(self._distances(x)))

    def log_memberships(self, x: np.ndarray) -> np.ndarray:
        """The log probability that each row came from each component, `(K, n)`."""
        if len(self.shares) == 1:
            return np.zeros((1, len(x)))
        joint = self._log_components(self._distances(x))
        return joint - _log_sum(joint)

    def pcn(self, rng: Rng, x: np.ndarray, step: float) -> np.ndarray:
        """A random step from each row that is reversible with respect to the mixture.

        It is a Crank-Nicolson step within the row's own component; `step` runs from 0
        (stay) to 1 (forget the start).
        """
        component = choose(rng, self.log_memberships(x))
        distance = self._distances(x)[component, np.arange(len(x))]
        shrinkage = rng.chisquare(self.dof + self.dimension, len(x))
        centre = self.means[component]
        noise = self._noise(
            rng, component, step * ((self.dof + distance) / shrinkage) ** 0.5
        )
        return centre + (1 - step**2) ** 0.5 * (x - centre) + noise

    def widened(self) -> "Mixture":
        """With a tenth of the mass in wider copies, which bounds importance weights."""
        wide = self.scaled(1 + 2.5 / math.sqrt(self.dimension))
        return pool([self, wide], [0.9, 0.1])

    def scaled(self, factor: float) -> "Mixture":
        return self.replace(factors=self.factors * factor)

    def whiten(self, x: np.ndarray) -> np.ndarray:
        """The rows of `x` in each component's standard coordinates, `(K, n, d)`."""
        return (x - self.means[:, None]) @ self._inverses

    @cached_property
    def log_volumes(self) -> np.ndarray:
        """The log determinant of each factor."""
        return np.log(self.factors.diagonal(0, 1, 2)).sum(-1)

    @cached_property
    def _inverses(self) -> np.ndarray:
        # Rows are scaled first: parameters may differ by twenty orders of magnitude.
        scales = np.linalg.norm(self.factors, axis=-1, keepdims=True)
        return np.linalg.inv(self.factors / scales).swapaxes(1, 2) / scales

    def _distances(self, x: np.ndarray) -> np.ndarray:
        white = self.whiten(x)
        return np.einsum("knd,knd->kn", white, white)

    def _log_components(self, distances: np.ndarray) -> np.ndarray:
        half = (self.dof + self.dimension) / 2
        constant = math.lgamma(half) - math.lgamma(self.dof / 2)
        constant -= self.dimension / 2 * math.log(self.dof * math.pi)
        offsets = np.log(self.shares) - self.log_volumes + constant
        return offsets[:, None] - half * np.log1p(distances / self.dof)

    def _noise(self, rng: Rng, component: np.ndarray, scale: np.ndarray) -> np.ndarray:
        noise = scale[:, None] * rng.standard_normal((len(component), self.dimension))
        if len(self.factors) == 1:
            return noise @ self.factors[0].T
        # A copy of its factor for each draw would take gigabytes in a large model.
        for index in np.unique(component):
            noise[component == index] @= self.factors[index].T
        return noise


def choose(rng: Rng, log_shares: np.ndarray) -> np.ndarray:
    """A random row index for each column."""
    return (log_shares + rng.gumbel(size=log_shares.shape)).argmax(0)


def pool(mixtures: Sequence[Mixture], shares: Sequence[float]) -> Mixture:
    """The mixture of several mixtures."""
    parts = [share * part.shares for part, share in zip(mixtures, shares, strict=True)]
    return Mixture(
        np.concatenate(parts) / sum(shares),
        np.concatenate([part.means for part in mixtures]),
        np.concatenate([part.factors for part in mixtures]),
    )


def single(x: np.ndarray, mass: np.ndarray | None = None) -> Mixture:
    """One component with the mean and covariance of the rows of `x`."""
    mass = np.full(len(x), 1 / len(x)) if mass is None else mass
    return _from_masses(x, mass[None], 0.0)


def fit(
    rng: Rng, x: np.ndarray, components: int, mass: np.ndarray | None = None
) -> Mixture:
    """Expectation maximisation with up to `components`; `mass` adds up to one."""
    mass = np.full(len(x), 1 / len(x)) if mass is None else mass
    whole = single(x, mass)
    if components == 1:
        return whole
    # A component needs more points than dimensions.
    least = min((x.shape[1] + 2) * (mass @ mass), 1 / components)
    masses = _seed_clusters(rng, x, mass, components, whole) * mass
    mixture = whole
    for _ in range(_ITERATIONS):
        masses = masses[masses.sum(-1) >= 0.999 * least]
        mixture = _from_masses(x, masses, 0.05 * float(mass @ mass))
        distances = mixture._distances(x)
        offsets = np.log(mixture.shares) - mixture.log_volumes
        log_shares = offsets[:, None] - distances / 2
        masses = np.exp(log_shares - _log_sum(log_shares)) * mass
    return mixture


def fit_best(rng: Rng, x: np.ndarray, mass: np.ndarray | None = None) -> Mixture:
    """The mixture with the best number of components."""
    return fit(rng, x, best_size(rng, x, mass), mass)


def best_size(rng: Rng, x: np.ndarray, mass: np.ndarray | None = None) -> int:
    """The number of components that best predicts rows which were held out."""
    mass = np.full(len(x), 1 / len(x)) if mass is None else mass
    # Blocks keep together the neighbouring copies that resampling makes.
    held = np.arange(len(x)) // 16 % 4 == 0
    most = 1 / (mass @ mass) / (5 * (x.shape[1] + 2))
    if most < 2 or not mass[~held].any():
        return 1
    best, best_score = 1, -np.inf
    for components in _SIZES:
        if components > min(most, 4 * best):
            break
        trial = fit(rng, x[~held], components, mass[~held] / mass[~held].sum())
        score = mass[held] @ trial.log_density(x[held])
        if score > best_score + 0.02 * mass[held].sum():
            best, best_score = components, score
    return best


def _from_masses(x: np.ndarray, masses: np.ndarray, pooling: float) -> Mixture:
    totals = masses.sum(-1)
    means = masses @ x / totals[:, None]
    centred = x - means[:, None]
    scatter = (centred * masses[..., None]).swapaxes(1, 2) @ centred
    within = scatter.sum(0) / totals.sum()
    covariances = (scatter + pooling * within) / (totals + pooling)[:, None, None]
    # A floor near rounding keeps a collapsed population from failing the factorisation.
    variances = np.diagonal(covariances, axis1=1, axis2=2)
    floor = 1e-13 * variances + (1e-14 * means) ** 2 + 1e-200
    factors = np.linalg.cholesky(covariances + floor[:, None] * np.eye(x.shape[1]))
    return Mixture(totals / totals.sum(), means, factors)


def _seed_clusters(
    rng: Rng, x: np.ndarray, mass: np.ndarray, components: int, whole: Mixture
) -> np.ndarray:
    """Membership of the nearest of some well-spread rows (k-means++), `(K, n)`."""
    white = whole.whiten(x)[0]
    distances: list[np.ndarray] = []
    nearest = np.ones(len(x))
    for _ in range(components):
        with np.errstate(divide="ignore"):
            centre = white[weights.resample(rng, np.log(mass * nearest), 1)]
        distances.append(((white - centre) ** 2).sum(-1))
        nearest = (
            distances[0] if len(distances) == 1 else np.minimum(nearest, distances[-1])
        )
    return np.argmin(distances, 0) == np.arange(components)[:, None]


def _log_sum(values: np.ndarray) -> np.ndarray:
    if len(values) == 1:
        return values[0]
    peak = values.max(0)
    return peak + np.log(np.exp(values - peak).sum(0))
