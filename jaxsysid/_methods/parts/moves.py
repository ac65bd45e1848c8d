"""Metropolis moves for populations, with proposals learnt from each population."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._target.bend import Bend, fit_bend
from ..base import Rng, Value
from . import mixture, weights
from .mixture import Mixture

# Whatever is costly to know about each particle: `(..., d)` to `(..., columns)`.
type Evaluate = Callable[[np.ndarray], np.ndarray]
# The log density from those values.
type Score = Callable[[np.ndarray], np.ndarray]

_INDEPENDENT, _DRIFT, _DIFFERENTIAL = range(3)
# Moves go on until no coordinate is more correlated than this with its start.
_CORRELATION = 0.25
_ACCEPTANCE = 0.3
# While this share of independent draws is accepted, plain proposals serve.
GOOD_ENOUGH = 0.55


class Cloud(Value):
    """Independent populations: `theta` `(C, P, d)` and its `values` `(C, P, columns)`."""

    theta: np.ndarray
    values: np.ndarray

    def take(self, indices: np.ndarray) -> "Cloud":
        """The particles at `indices`, `(C, n)`, within each population."""
        rows = np.arange(len(indices))[:, None]
        return Cloud(self.theta[rows, indices], self.values[rows, indices])

    def where(self, keep: np.ndarray, other: "Cloud") -> "Cloud":
        """These particles where `keep`, `(C, P)`, and the other's elsewhere."""
        keep = keep[..., None]
        return Cloud(
            np.where(keep, self.theta, other.theta),
            np.where(keep, self.values, other.values),
        )


class Tuning(Value):
    """What earlier moves have learnt.

    Attributes:
        most_moves: The limit on moves in one call.
        components: The size of the proposal mixtures.
        bent: Whether the populations needed straightening.
        independent: The latest acceptance rate of independent draws.
        drift: The length of Crank-Nicolson steps, up to 1.
        differential: The length of differential steps, in particle differences.
        jumps: The recent mean squared jump of each kind of move.
    """

    most_moves: int
    components: int = 1
    bent: bool = False
    independent: float = 1.0
    drift: float = 0.5
    differential: float = 0.5
    jumps: tuple[float, ...] = (1.0, 0.0, 0.0)


class Moved(NamedTuple):
    cloud: Cloud
    tuning: Tuning
    moves: int
    acceptance: float


def move(
    rng: Rng,
    cloud: Cloud,
    evaluate: Evaluate,
    score: Score,
    tuning: Tuning,
    watched: np.ndarray | None = None,
    guides: np.ndarray | None = None,
) -> Moved:
    """Move every particle until the populations have forgotten where they started.

    Three kinds of proposal compete, and the one that jumps furthest is used most: an
    independent draw from a fitted mixture, a step within its components, and the
    difference of two other particles.

    Args:
        rng: The source of randomness.
        cloud: The particles.
        evaluate: Gives the values of proposed particles.
        score: Gives the log density that the moves leave invariant.
        tuning: From the previous call.
        watched: The populations that steer the tuning and the stop; by default all.
        guides: The particles to learn proposals from; by default the cloud's own.
    """
    guides = cloud.theta if guides is None else guides
    watched = np.ones(len(guides), bool) if watched is None else watched
    bends = []
    if tuning.bent or tuning.independent < GOOD_ENOUGH:
        bends = list(map(fit_bend, guides))
    tuning = tuning.replace(bent=any(bends))
    if not tuning.bent:
        return _sweep(rng, cloud, evaluate, score, tuning, watched, guides)

    def each(
        change: Callable[[Bend, np.ndarray], np.ndarray], x: np.ndarray
    ) -> np.ndarray:
        pairs = zip(bends, x, strict=True)
        return np.stack([change(bend, rows) if bend else rows for bend, rows in pairs])

    straight = cloud.replace(theta=each(Bend.straighten, cloud.theta))
    moved = _sweep(
        rng,
        straight,
        lambda theta: evaluate(each(Bend.restore, theta)),
        score,
        tuning,
        watched,
        each(Bend.straighten, guides),
    )
    stayed = (moved.cloud.theta == straight.theta).all(-1)
    restored = moved.cloud.replace(theta=each(Bend.restore, moved.cloud.theta))
    return moved._replace(cloud=cloud.where(stayed, restored))


def _sweep(
    rng: Rng,
    cloud: Cloud,
    evaluate: Evaluate,
    score: Score,
    tuning: Tuning,
    watched: np.ndarray,
    guides: np.ndarray,
) -> Moved:
    size = tuning.components
    if size > 1 or tuning.independent < GOOD_ENOUGH:
        size = mixture.best_size(rng, guides[np.argmax(watched)])
    tuning = tuning.replace(components=size)
    proposals = [mixture.fit(rng, x, size) for x in guides]
    frames = proposals if size == 1 else list(map(mixture.single, guides))
    current = score(cloud.values)
    start = position = _coordinates(frames, cloud.theta, watched)
    first_score = current[watched]
    rates: list[float] = []
    for count in range(tuning.most_moves):
        kind = _choose_kind(rng, tuning, count)
        theta, correction = _propose(rng, kind, cloud.theta, guides, proposals, tuning)
        proposed = Cloud(theta, evaluate(theta))
        new = score(proposed.values)
        ratio = weights.difference(new, current) + correction
        escapes = np.isfinite(new) & ~np.isfinite(current)
        accept = (ratio > -rng.standard_exponential(ratio.shape)) | escapes
        cloud, current = proposed.where(accept, cloud), np.where(accept, new, current)

        previous, position = position, _coordinates(frames, cloud.theta, watched)
        rates.append(float(accept[watched].mean()))
        jump = np.minimum(((position - previous) ** 2).mean(-1) / 2, 1).mean()
        tuning = _adapt(tuning, kind, rates[-1], float(jump))
        memory = max(
            _correlation(start, position),
            _correlation(*_ranks(first_score, current[watched])),
        )
        if count and memory < _CORRELATION:
            break
    return Moved(cloud, tuning, len(rates), float(np.mean(rates)))


def _choose_kind(rng: Rng, tuning: Tuning, count: int) -> int:
    if count == 0:
        return _INDEPENDENT
    # Each kind reaches places that the others miss, so none is ever dropped.
    if count % 3 == 2:
        return int(rng.choice([_DRIFT, _DIFFERENTIAL]))
    return int(np.argmax(tuning.jumps))


def _propose(
    rng: Rng,
    kind: int,
    theta: np.ndarray,
    guides: np.ndarray,
    proposals: list[Mixture],
    tuning: Tuning,
) -> tuple[np.ndarray, np.ndarray | float]:
    """Proposed particles, and the log ratio of the reverse to the forward density."""
    if kind == _DIFFERENTIAL:
        pairs = rng.integers(guides.shape[1], size=(2, *theta.shape[:2]))
        first, second = guides[np.arange(len(guides))[:, None], pairs]
        # Mixed lengths serve thin ridges and funnels; whole ones jump between modes.
        length = tuning.differential * np.exp(0.7 * rng.standard_normal(theta.shape[:2]))
        length = np.where(rng.random(length.shape) < 0.05, 1.0, length)
        return theta + length[..., None] * (first - second), 0.0
    new, corrections = np.empty_like(theta), np.empty(theta.shape[:2])
    for index, (q, x) in enumerate(zip(proposals, theta, strict=True)):
        independent = kind == _INDEPENDENT
        new[index] = (
            q.sample(rng, len(x)) if independent else q.drift(rng, x, tuning.drift)
        )
        corrections[index] = q.log_density(x) - q.log_density(new[index])
    return new, corrections


def _adapt(tuning: Tuning, kind: int, rate: float, jump: float) -> Tuning:
    factor = float(np.exp(2.5 * (rate - _ACCEPTANCE)))
    return tuning.replace(
        jumps=(*tuning.jumps[:kind], jump, *tuning.jumps[kind + 1 :]),
        independent=rate if kind == _INDEPENDENT else tuning.independent,
        drift=min(max(tuning.drift * factor ** (kind == _DRIFT), 1e-6), 0.9),
        differential=min(
            max(tuning.differential * factor ** (kind == _DIFFERENTIAL), 1e-6), 1.0
        ),
    )


def _coordinates(
    frames: list[Mixture], theta: np.ndarray, watched: np.ndarray
) -> np.ndarray:
    """Whitened positions, clipped so that a few outliers cannot rule a correlation."""
    white = [frames[i].whiten(theta[i])[0] for i in np.flatnonzero(watched)]
    return np.clip(white, -3, 3)


def _ranks(*scores: np.ndarray) -> list[np.ndarray]:
    return [x.argsort(-1).argsort(-1)[..., None].astype(float) for x in scores]


def _correlation(start: np.ndarray, end: np.ndarray) -> float:
    """The largest over the coordinates, each pooled over the populations."""
    start, end = (x - x.mean(1, keepdims=True) for x in (start, end))
    products = [
        np.einsum("cpd,cpd->d", a, b)
        for a, b in ((start, end), (start, start), (end, end))
    ]
    return float((products[0] / np.sqrt(products[1] * products[2] + 1e-300)).max())
