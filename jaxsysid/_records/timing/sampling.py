"""Telling times that were rounded from times that are uneven."""

from collections.abc import Iterator

import numpy as np

# Times that stay this close to an even grid, as a share of the step, are on it.
JITTER = 0.01
# Fewer times than this often fit an even grid to within their last digit by chance, as
# 0, 2, 5 do. They count as rounded only if that digit is a fine fraction of the step.
_FEW, _FINE = 12, 0.1


def even_step(times: np.ndarray, dt: float | None = None) -> float | None:
    """The step of the even grid that `times` were rounded from; `None` if there is none.

    `dt` is the step that the user expects. It settles cases that the times alone do not.
    """
    elapsed, index = times - times[0], np.arange(len(times), dtype=float)
    centred = index - index.mean()
    slope = float(centred @ elapsed / (centred @ centred))
    if slope <= 0:
        return None
    digit = resolution(times)
    tolerance = max(digit, JITTER * slope) * 1.01
    steps = np.diff(times)

    def spread(step: float) -> float:
        return float(np.ptp(elapsed - step * index))

    # A step equal to the last digit needs no rounding, so it cannot explain any.
    if dt and spread(dt) <= tolerance and not np.isclose(dt * 1.01, tolerance, 1e-3, 0):
        return dt
    if len(times) < _FEW and (digit >= 1 or digit > _FINE * slope):
        tolerance = JITTER * slope
    scatter = spread(slope)
    if scatter > tolerance and _is_single(times) and np.ptp(steps) < 1e-3 * slope:
        # A clock that adds up its steps in single precision drifts off the grid.
        near = (s for s in _round_steps(slope) if abs(s - slope) <= np.ptp(steps) / 2)
        return next(near, slope)
    if scatter > 1.5 * tolerance or np.abs(steps - slope).max() > tolerance:
        return None
    # Rounding 750 Hz to milliseconds doubles one step in three. Rarer double steps
    # are lost rows, which must stay visible.
    doubled = int((steps > 1.9 * steps.min()).sum())
    if steps.min() <= 0 or 0 < doubled < max(5, 0.1 * len(steps)):
        return None
    noise = max(1e-9 * slope, 2 * np.spacing(np.abs(times).max()))
    allowed = max(min(2 * scatter, tolerance), noise)
    for step in _round_steps(slope):
        near = abs(step - slope) * len(steps) <= allowed + scatter
        if near and spread(step) <= allowed:
            return step
    return slope


def first_lost_row(times: np.ndarray) -> int | None:
    """The row after the first hole in times that are otherwise even."""
    steps = np.diff(times)
    ratio = steps / np.median(steps)
    holes = ratio > 1.5
    if holes.any() and np.mean(np.abs(ratio - 1) < 0.4) >= 0.8:
        return int(holes.argmax()) + 1
    return None


def _round_steps(step: float) -> Iterator[float]:
    """`step` with ever more digits, of itself or of its rate: 0.001, 1 / 750, ..."""
    for digits in range(13):
        yield float(f"{step:.{digits}e}")
        yield 1 / float(f"{1 / step:.{digits}e}")


def _is_single(times: np.ndarray) -> bool:
    return np.array_equal(times, times.astype(np.float32))


def resolution(times: np.ndarray) -> float:
    """The last digit of the largest times, where `%g` or float32 is coarsest."""
    sizes = np.abs(times)
    decade = np.floor(np.log10(sizes.max() * (1 - 1e-12)))
    largest = sizes[sizes >= 10**decade]
    largest = np.append(largest[:: len(largest) // 1000 + 1], largest[-50:])
    noise = 4 * np.spacing(sizes.max())
    floor = float(np.spacing(np.float32(sizes.max()))) if _is_single(largest) else noise
    # Whole numbers are exact in float32 by chance, and their last digit is 1.
    for digit in 10.0 ** np.arange(min(decade, 0), decade - 15, -1):
        if np.abs(largest - digit * np.round(largest / digit)).max() <= noise:
            return float(digit if digit >= 1 else max(digit, floor))
    return float(floor)
