"""Quadratic regression, which reads a log density's peak off some draws."""

import numpy as np


def regress(
    white: np.ndarray, values: np.ndarray, tolerance: np.ndarray | float = 1.0
) -> tuple[float, np.ndarray, np.ndarray]:
    """Fit `values = constant + slopes @ z - z @ curvature @ z / 2` at whitened rows `z`.

    Returns:
        The residuals' standard deviation in units of each row's `tolerance`, the
        slopes and the curvature.
    """
    count, size = white.shape
    rows, columns = np.triu_indices(size)
    design = np.column_stack([white[:, rows] * white[:, columns], white, np.ones(count)])
    design, values = (design.T / tolerance).T, (values - values.max()) / tolerance
    # Whitened rows make the normal equations safe, and they are far quicker.
    gram = design.T @ design + 1e-9 * np.eye(design.shape[1])
    coefficients = np.linalg.solve(gram, design.T @ values)
    upper = np.zeros((size, size))
    upper[rows, columns] = coefficients[: len(rows)]
    misfit = np.linalg.norm(values - design @ coefficients) / np.sqrt(count - len(gram))
    return float(misfit), coefficients[len(rows) : -1], -upper - upper.T


def triangular(root: np.ndarray) -> np.ndarray:
    """The Cholesky factor of `root @ root.T`, without squaring its condition."""
    lower = np.linalg.qr(root.T, mode="r").T
    return lower * np.sign(np.diag(lower))
