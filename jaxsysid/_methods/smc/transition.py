"""One Metropolis move of whole populations: the proposal, and then the decision."""

from typing import NamedTuple

import numpy as np

from ..._numerics import weights
from ..._numerics.mixture import Mixture
from ..base import Rng

INDEPENDENT, PCN, DIFFERENTIAL = range(3)


class Walkers(NamedTuple):
    """Particles `(C, P, d)`, with their `values` and their log density `scores`."""

    theta: np.ndarray
    values: np.ndarray
    scores: np.ndarray


class Report(NamedTuple):
    """How a move went in the watched populations.

    Attributes:
        rate: The share that was accepted.
        jump: The mean squared jump, up to 1 for an independent draw.
        memory: The largest correlation with the start of all the moves.
    """

    rate: float
    jump: float
    memory: float


def propose(
    rng: Rng,
    theta: np.ndarray,
    guides: np.ndarray,
    proposals: list[Mixture],
    step: float,
    kind: int,
) -> tuple[np.ndarray, np.ndarray | float]:
    """Proposed particles, and the log ratio of the reverse to the forward density."""
    shape = theta.shape[:2]
    if kind == DIFFERENTIAL:
        pairs = rng.integers(guides.shape[1], size=(2, *shape))
        first, second = guides[np.arange(len(guides))[:, None], pairs]
        # Mixed lengths serve thin ridges and funnels; whole ones jump between modes.
        length = step * np.exp(0.7 * rng.standard_normal(shape))
        length = np.where(rng.random(shape) < 0.05, 1.0, length)
        return theta + length[..., None] * (first - second), 0.0
    moved, corrections = [], []
    for q, x in zip(proposals, theta, strict=True):
        new = q.sample(rng, len(x)) if kind == INDEPENDENT else q.pcn(rng, x, step)
        densities = q.log_density(np.concatenate([x, new]))
        moved.append(new)
        corrections.append(densities[: len(x)] - densities[len(x) :])
    return np.stack(moved), np.stack(corrections)


def decide(
    rng: Rng,
    start: Walkers,
    current: Walkers,
    proposed: Walkers,
    correction: np.ndarray | float,
    frames: list[Mixture],
    watched: np.ndarray,
) -> tuple[Walkers, Report]:
    """Accept or refuse each proposal. `frames` whiten the populations `watched`."""
    ratio = weights.difference(proposed.scores, current.scores) + correction
    escapes = np.isfinite(proposed.scores) & ~np.isfinite(current.scores)
    accept = (ratio > -rng.standard_exponential(ratio.shape)) | escapes
    moved = Walkers(
        np.where(accept[..., None], proposed.theta, current.theta),
        np.where(accept[..., None], proposed.values, current.values),
        np.where(accept, proposed.scores, current.scores),
    )
    path = np.stack([x.theta[watched] for x in (start, current, moved)], 1)
    pairs = zip(frames, path.reshape(len(frames), -1, path.shape[-1]), strict=True)
    # Clipped, so that a few outliers cannot rule a correlation.
    white = np.concatenate([frame.whiten(x) for frame, x in pairs]).clip(-3, 3)
    first, before, after = white.reshape(path.shape).swapaxes(0, 1)
    ranks = [x.scores[watched].argsort(-1).argsort(-1)[..., None] for x in (start, moved)]
    jump = np.minimum(((after - before) ** 2).mean(-1) / 2, 1).mean()
    memory = max(_correlation(first, after), _correlation(*ranks))
    return moved, Report(accept[watched].mean(), jump, memory)


def _correlation(start: np.ndarray, end: np.ndarray) -> float:
    """The largest over the coordinates, each pooled over the populations."""
    start, end = (x - x.mean(1, keepdims=True) for x in (start, end))
    shared, first, second = (
        np.einsum("cpd,cpd->d", a, b)
        for a, b in ((start, end), (start, start), (end, end))
    )
    return (shared / (first * second + 1e-300) ** 0.5).max()
