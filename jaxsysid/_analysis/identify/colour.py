"""The noise model that best explains some residuals."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.special import gammaln

from .space import Noise

_MOST_LAGS = 6


@dataclass(frozen=True)
class Colour:
    """Autoregressive noise at its best parameters.

    Attributes:
        pacf: The partial autocorrelations; none for white noise.
        coefficients: The weights of the earlier residuals.
        sigma: The size of the innovations.
        log_evidence: Of the residuals, with the lags integrated out roughly.
    """

    pacf: tuple[float, ...] = ()
    coefficients: np.ndarray = field(default_factory=lambda: np.zeros(0))
    sigma: float = 1.0
    log_evidence: float = -np.inf

    def whiten(self, series: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Standard innovations along the last axis; zero where lags are missing."""
        white = series.copy()
        for lag, weight in enumerate(self.coefficients, 1):
            white[..., lag:] -= weight * series[..., :-lag]
        # The first samples have no past, and are scored by the noise's whole variance.
        order = len(self.pacf)
        white[..., :order] = (
            series[..., :order] * math.prod(1 - p**2 for p in self.pacf) ** 0.5
        )
        return white * (_unbroken(known, order) / self.sigma)

    def noise(self, errors: np.ndarray, known: np.ndarray) -> tuple[Noise, float, float]:
        """The noise model, heavy-tailed or not; its scale; its degrees of freedom."""
        white = self.whiten(errors, known)[_unbroken(known, len(self.pacf))]
        best = float(-(white**2 + math.log(2 * math.pi)).sum() / 2) + 5, 1.0, np.inf
        for dof in (2.5, 3.5, 5.0, 8.0, 13.0, 25.0):
            variance = 1.0
            for _ in range(20):
                variance = float(
                    np.mean((dof + 1) * white**2 / (dof + white**2 / variance))
                )
            peak = (
                gammaln((dof + 1) / 2)
                - gammaln(dof / 2)
                - math.log(dof * math.pi * variance) / 2
            )
            fit = (peak - (dof + 1) / 2 * np.log1p(white**2 / variance / dof)).sum()
            best = max(best, (float(fit), variance**0.5, dof))
        _, scale, dof = best
        # Residuals at the floor are the solver's, and their tails mean nothing.
        heavy = math.isfinite(dof) and bool(white.std() > 0.9)
        return Noise(len(self.pacf), heavy), self.sigma * (scale if heavy else 1), dof


def fit_colour(
    errors: np.ndarray, known: np.ndarray, floor: float, coloured: bool
) -> Colour:
    """Burg's method, keeping the number of lags with the most evidence."""
    count = int(known.sum())
    power = float(errors @ errors) / count

    def colour(pacf: tuple[float, ...], coefficients: np.ndarray) -> Colour:
        variance = power + floor**2
        # A lag's uniform prior against its posterior's width, and odds of a half.
        price = len(pacf) * (math.log(count / (2 * math.pi)) / 2 + math.log(4))
        fit = -count * (math.log(2 * math.pi * variance) + 1) / 2
        return Colour(pacf, coefficients, variance**0.5, fit - price)

    best = latest = colour((), np.zeros(0))
    ahead, behind = errors, errors
    for order in range(1, 1 + coloured * min(_MOST_LAGS, count // 30)):
        ahead, behind = ahead[1:], behind[:-1]
        rows = _unbroken(known, order)[order:]
        a, b = ahead[rows], behind[rows]
        partial = float(
            np.clip(2 * (a @ b) / (a @ a + b @ b + count * floor**2), -0.9999, 0.9999)
        )
        ahead, behind = ahead - partial * behind, behind - partial * ahead
        power *= 1 - partial**2
        weights = np.append(
            latest.coefficients - partial * latest.coefficients[::-1], partial
        )
        latest = colour((*latest.pacf, partial), weights)
        best = max(best, latest, key=lambda found: found.log_evidence)
    return best


def _unbroken(known: np.ndarray, order: int) -> np.ndarray:
    """The samples that are known along with the `order` before them."""
    gaps = np.convolve(~known, np.ones(order + 1))[: len(known)]
    return gaps == 0
