"""Quadratic forms: their regression on draws, and their factors."""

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


def absolute(matrices: np.ndarray) -> np.ndarray:
    """Symmetric matrices with the signs taken off their eigenvalues."""
    values, axes = np.linalg.eigh((matrices + matrices.swapaxes(-1, -2)) / 2)
    return (axes * np.abs(values)[..., None, :]) @ axes.swapaxes(-1, -2)


def cholesky(matrices: np.ndarray) -> np.ndarray:
    """Lower factors of matrices that may be singular to rounding, or wildly scaled."""
    scales = np.sqrt(np.diagonal(matrices, axis1=-2, axis2=-1))[..., None] + 1e-150
    size = matrices.shape[-1]
    balanced = matrices / scales / scales.swapaxes(-1, -2)
    try:
        return scales * np.linalg.cholesky(balanced + 1e-15 * size * np.eye(size))
    except np.linalg.LinAlgError:
        return scales * np.linalg.cholesky(absolute(balanced) + 1e-12 * np.eye(size))


def covariance_factors(precisions: np.ndarray) -> np.ndarray:
    """Lower factors of the inverses."""
    # Reversing both axes turns an upper factor into a lower one.
    roots = cholesky(precisions[..., ::-1, ::-1])
    scales = np.linalg.norm(roots, axis=-1, keepdims=True)
    inverses = np.tril(np.linalg.inv(roots / scales)) / scales.swapaxes(-1, -2)
    return inverses.swapaxes(-1, -2)[..., ::-1, ::-1]
