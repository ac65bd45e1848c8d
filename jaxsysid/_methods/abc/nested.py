"""ABC by ellipsoidal nested sampling."""

import math
from typing import NamedTuple

import numpy as np

from ..._numerics.mixture import Mixture
from ..base import Rng, check_between
from .descent import Strategy
from .proposal import Density, Outline
from .sequential import AbstractSequentialABC

# The volume of an ellipsoid's outer shell, beside its own.
_SHELL = 2.0


class ABCNS(AbstractSequentialABC):
    """ABC by nested sampling (Ben Abdessalem, Worden, Dervilis and Wagg, 2017).

    Each tolerance kills the worst particles, and new ones are drawn uniformly from
    ellipsoids around the survivors. Unlike the published algorithm it weighs particles
    by `prior / proposal`, keeps each model's volume, and sends some draws outside the
    ellipsoids, so that it samples the same posterior as rejection.

    Attributes:
        tolerance: As in `ABCSMC`.
        distance: As in `ABCSMC`.
        particles: As in `ABCSMC`.
        max_simulations: As in `ABCSMC`.
        alpha0: The share of the particles that each tolerance kills.
        beta0: The share that lives on in the next population; at most `1 - alpha0`.
        f0: Scales the matrix of an ellipsoid that just holds its particles.
    """

    alpha0: float = 0.3
    beta0: float = 0.6
    f0: float = 1.1

    def __check_init__(self) -> None:
        check_between("alpha0", self.alpha0, 0, 1)
        check_between("beta0", self.beta0, 0, 1)
        check_between("f0", self.f0, 0)
        if self.alpha0 + self.beta0 > 1 + 1e-12:
            raise ValueError(
                f"beta0={self.beta0} of the particles cannot live on when alpha0="
                f"{self.alpha0} are killed. Keep their sum at or below 1."
            )

    @property
    def strategy(self) -> Strategy:
        return Strategy(1 - self.alpha0, self.beta0, self._cover)

    def _cover(self, rng: Rng, region: Outline) -> list[tuple[Density, float]]:
        clusters, d = region.clusters, region.x.shape[1]
        cluster, squares = region.membership()
        # An evenly filled ellipsoid ends at d + 2. Particles far beyond are left to the
        # heavy tails, or they would blow it up.
        extent = np.full(len(clusters.shares), d + 2.0)
        np.maximum.at(extent, cluster, np.where(squares < 3 * (d + 2), squares, 0))
        axes = clusters.factors * np.sqrt(self.f0 * extent)[:, None, None]
        return [
            (Ellipsoids(clusters.replace(factors=axes)), 0.1),
            (Ellipsoids(clusters.replace(factors=axes * _SHELL ** (1 / d))), 0.1),
            (clusters.widened(), 0.15),
        ]


class Ellipsoids(NamedTuple):
    """Uniform densities on the unit balls of a mixture's components, in its shares."""

    frames: Mixture

    def sample(self, rng: Rng, count: int) -> np.ndarray:
        frames, d = self.frames, self.frames.dimension
        which = rng.choice(len(frames.shares), count, p=frames.shares)
        # Two dimensions dropped from a sphere leave a uniform ball.
        sphere = rng.standard_normal((count, d + 2))
        ball = sphere[:, :d] / np.linalg.norm(sphere, axis=1, keepdims=True)
        return frames.means[which] + np.einsum("nij,nj->ni", frames.factors[which], ball)

    def log_density(self, x: np.ndarray) -> np.ndarray:
        frames, d = self.frames, self.frames.dimension
        log_ball = d / 2 * math.log(math.pi) - math.lgamma(d / 2 + 1)
        heights = np.log(frames.shares) - frames.log_volumes - log_ball
        inside = (frames.whiten(x) ** 2).sum(-1) <= 1
        return np.logaddexp.reduce(np.where(inside, heights[:, None], -np.inf), 0)
