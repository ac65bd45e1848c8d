"""Which columns of a linear regression to keep, by the closed-form evidence.

The weights are standard normal. The evidence of a set `S` of columns `X` is then, up to
a constant, `-(n log s2 + log det(A / s2) + misfit / s2) / 2`, with `A = X'X + s2 I` over
`S`, `misfit` the ridge regression's objective and `s2` the noise variance. One
factorisation gives the change in it for adding or dropping any single column.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.special import betaln

_MOST_ROUNDS = 2000
# Relative to the signals, these are what products of columns can still resolve.
_LEAST_VARIANCE, _ROUNDING = 1e-12, 1e-14


class _Regression(NamedTuple):
    kept: list[int]
    variance: float
    score: float
    residuals: np.ndarray
    # The change in the log evidence from taking each column in, or out.
    gains: np.ndarray


def select(columns: np.ndarray, outputs: np.ndarray, noise_lags: int = 0) -> list[int]:
    """The columns at a local peak of the posterior over subsets, in their order.

    Lagged residuals stand in for coloured noise, as in extended least squares.
    """
    found = _search(columns, outputs, [], 0)
    for _ in range(3 if noise_lags else 0):
        padded = np.pad(found.residuals, (noise_lags, 0))
        past = [padded[lag : lag + len(outputs)] for lag in range(noise_lags)]
        extended = np.column_stack([columns, *past])
        forced = list(range(columns.shape[1], extended.shape[1]))
        own = [column for column in found.kept if column < columns.shape[1]]
        found = _search(extended, outputs, own + forced, noise_lags)
    return sorted(column for column in found.kept if column < columns.shape[1]) or [0]


def _search(
    columns: np.ndarray, outputs: np.ndarray, start: list[int], forced: int
) -> _Regression:
    """Climb by single changes, then try to do without each column. The last stay in."""
    candidates = columns.shape[1] - forced
    products = _Products(columns, outputs)

    def log_prior(size: int) -> float:
        return float(betaln(size - forced + 1, max(candidates - size + forced, 0) + 1))

    def climb(kept: list[int], variance: float, barred: int | None = None) -> _Regression:
        best = products.regress(kept, variance)
        for _ in range(_MOST_ROUNDS):
            size = len(best.kept)
            gains = best.gains[:candidates] + log_prior(size + 1)
            inside = [column for column in best.kept if column < candidates]
            gains[inside] = best.gains[inside] + log_prior(max(size - 1, forced))
            if barred is not None:
                gains[barred] = -np.inf
            changed = sorted({*best.kept} ^ {int(np.argmax(gains))})
            trial = products.regress(changed, best.variance)
            if not value(trial) > value(best) + 1e-6:
                break
            best = trial
        return best

    def value(regression: _Regression) -> float:
        return regression.score + log_prior(len(regression.kept))

    best = climb(start, float(np.mean(outputs**2)))
    # A column that came in early may be standing in for better ones.
    tried: set[int] = set()
    while untried := [c for c in best.kept if c < candidates and c not in tried]:
        tried.add(untried[0])
        others = [column for column in best.kept if column != untried[0]]
        trial = climb(others, best.variance, barred=untried[0])
        if value(trial) > value(best) + 1e-6:
            best = climb(trial.kept, trial.variance)
    return best


class _Products:
    """A regression problem, with the products of columns that it has needed so far."""

    def __init__(self, columns: np.ndarray, outputs: np.ndarray):
        self.columns, self.outputs = np.asfortranarray(columns), outputs
        self.energies = np.einsum("ij,ij->j", columns, columns)
        self.with_outputs = outputs @ columns
        self._rows: dict[int, np.ndarray] = {}

    def regress(self, kept: list[int], variance: float) -> _Regression:
        count, size, design = len(self.outputs), len(kept), self.columns[:, kept]
        crossed = np.reshape([self._row(c) for c in kept], (size, len(self.energies)))
        gram = crossed[:, kept] + np.diag(_ROUNDING * self.energies[kept])

        def ridge(variance: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            root = cholesky(gram + variance * np.eye(size))
            weights = cho_solve((root, False), self.with_outputs[kept])
            return root, weights, self.outputs - design @ weights

        # The variance and the ridge depend on each other, weakly.
        for _ in range(2):
            squares = (ridge(variance)[2] ** 2).sum()
            variance = max(squares / max(count - size, 1), _LEAST_VARIANCE)
        root, weights, residuals = ridge(variance)
        misfit = residuals @ residuals + variance * (weights @ weights)
        volume = 2 * np.log(np.abs(root.diagonal())).sum() - size * np.log(variance)
        score = -(count * np.log(variance) + volume + misfit / variance) / 2

        explained = (solve_triangular(root, crossed, trans=1) ** 2).sum(0)
        floor = _ROUNDING * self.energies
        novelty = np.maximum(self.energies - explained, floor) + variance
        change = -((self.with_outputs - weights @ crossed) ** 2) / novelty
        gains = -np.log(novelty / variance) / 2
        spread = (solve_triangular(root, np.eye(size)) ** 2).sum(1)
        change[kept], gains[kept] = weights**2 / spread, -np.log(spread * variance) / 2
        gains -= count / 2 * np.log(np.maximum(1 + change / misfit, 1e-16))
        return _Regression(kept, variance, float(score), residuals, gains)

    def _row(self, column: int) -> np.ndarray:
        if column not in self._rows:
            self._rows[column] = self.columns[:, column] @ self.columns
        return self._rows[column]
