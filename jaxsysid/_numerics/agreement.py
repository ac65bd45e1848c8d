"""Whether independent sets of draws describe the same posterior."""

import numpy as np

# Two sets agree if each quartile of one lies at about the same rank in the other.
# Ranks are blind to units, heavy tails and the gaps between modes.
_QUANTILES = np.array([0.1, 0.25, 0.5, 0.75, 0.9])
_TOLERANCE = 0.2


def agrees(
    draws: np.ndarray, reference: np.ndarray, tolerance: float = _TOLERANCE
) -> bool:
    """Whether every column of `draws` `(n, k)` is distributed as in `reference`.

    A `tolerance` of 0.2 passes a shift of about half a standard deviation.
    """
    ordered = np.sort(reference, 0)
    marks = ordered[(_QUANTILES * len(ordered)).astype(int)]
    # The allowance keeps a column that is constant up to rounding from being judged.
    rounding = 1e-11 * np.abs(marks)
    below = (draws[:, None] < marks - rounding).mean(0) - _QUANTILES[:, None]
    above = (draws[:, None] > marks + rounding).mean(0) - (1 - _QUANTILES[:, None])
    return bool(max(below.max(), above.max()) < tolerance)


def with_density(theta: np.ndarray, log_density: np.ndarray) -> np.ndarray:
    """Draws with their log density as a last column, so that it must agree too."""
    return np.concatenate([theta, log_density[..., None]], -1)
