"""Importance weights, held as logarithms along the last axis."""

import numpy as np

type Rng = np.random.Generator


def log_mean(log_weights: np.ndarray) -> np.ndarray:
    """The logarithm of the mean weight; `-inf` if all are zero."""
    peak, scaled = _scaled(log_weights)
    with np.errstate(divide="ignore"):
        return peak + np.log(scaled.mean(-1))


def normalise(log_weights: np.ndarray) -> np.ndarray:
    """Weights that add up to one. If all are zero, they become equal."""
    scaled = _scaled(log_weights)[1]
    scaled = np.where(scaled.any(-1, keepdims=True), scaled, 1.0)
    return scaled / scaled.sum(-1, keepdims=True)


def effective_size(log_weights: np.ndarray) -> np.ndarray:
    """Kish's effective sample size; zero if all weights are."""
    scaled = _scaled(log_weights)[1]
    return scaled.sum(-1) ** 2 / np.maximum((scaled**2).sum(-1), 1.0)


def resample(rng: Rng, log_weights: np.ndarray, count: int | None = None) -> np.ndarray:
    """Indices by systematic resampling, in increasing order, `(..., count)`."""
    size: int = log_weights.shape[-1] if count is None else count
    cumulative = normalise(log_weights).cumsum(-1)
    cumulative /= cumulative[..., -1:]
    rows = [
        np.searchsorted(row, (np.arange(size) + rng.random()) / size, side="right")
        for row in cumulative.reshape(-1, cumulative.shape[-1])
    ]
    return np.reshape(rows, (*log_weights.shape[:-1], size))


def largest_exponent(gain: np.ndarray, limit: float, ess: float) -> float:
    """The largest `e <= limit` at which weights `exp(e * gain)` keep a share `ess`.

    The share is of the particles whose gain is finite, since no exponent saves the
    others, and it must hold in every row of `gain`.
    """
    needed = ess * np.isfinite(gain).sum(-1)

    def holds(log_exponent: float) -> bool:
        return bool((effective_size(np.exp(log_exponent) * gain) >= needed).all())

    # Bisection on the logarithm copes with gains of 1e3 and of -1e200 alike.
    low, high = np.log(limit) - 690, np.log(limit)
    if holds(high):
        return limit
    for _ in range(17):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return float(np.exp(low))


def pareto_k(log_weights: np.ndarray) -> float:
    """The shape of the weights' upper tail; above 0.7 their mean is unreliable.

    This is Zhang and Stephens' (2009) estimate. arviz has it too, but importing arviz
    takes longer than a small fit.
    """
    ordered = np.sort(_scaled(log_weights)[1])
    size = int(min(len(ordered) / 5, 3 * np.sqrt(len(ordered))))
    excess = ordered[-size:] - ordered[-size - 1]
    quartile = excess[size // 4]
    if quartile <= 1e-12:
        return -np.inf if excess[-1] <= 1e-6 else np.inf
    points = 30 + int(np.sqrt(size))
    spread = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    rates = 1 / excess[-1] + spread / (3 * quartile)
    shapes = np.log1p(-rates[:, None] * excess).mean(-1)
    profile = size * (np.log(-rates / shapes) - shapes - 1)
    return float(np.log1p(-(normalise(profile) @ rates) * excess).mean())


def probability_errors(probabilities: np.ndarray, log_errors: np.ndarray) -> np.ndarray:
    """The errors of normalised weights whose logarithms have these, to first order."""
    jacobian = np.diag(probabilities) - np.outer(probabilities, probabilities)
    return np.linalg.norm(jacobian * log_errors, axis=1)


def difference(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """The log ratio of two densities: `-inf` wherever either is zero."""
    possible = np.isfinite(new) & np.isfinite(old)
    return np.where(possible, new - np.where(possible, old, 0.0), -np.inf)


def _scaled(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    peak = log_weights.max(-1)
    peak = np.where(np.isfinite(peak), peak, 0.0)
    return peak, np.exp(log_weights - peak[..., None])
