"""Metropolis moves for populations, with proposals learnt from each population."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._numerics import mixture
from ..._numerics.reparameterisation import Reparameterisation, fit_reparameterisations
from ..base import Rng, Value
from .transition import DIFFERENTIAL, INDEPENDENT, PCN, Report, Walkers, decide, propose

# Whatever is costly to know about each particle: `(..., d)` to `(..., columns)`.
type Evaluate = Callable[[np.ndarray], np.ndarray]
# The log density from those values.
type Score = Callable[[np.ndarray], np.ndarray]

# Moves go on until no coordinate is more correlated than this with its start.
_CORRELATION = 0.25
_ACCEPTANCE = 0.3
# While this share of independent draws is accepted, plain proposals serve.
_GOOD_ENOUGH = 0.55


class Particles(Value, tag="particles"):
    """Independent populations: `theta` `(C, P, d)` and its `values` `(C, P, columns)`."""

    theta: np.ndarray
    values: np.ndarray

    def take(self, indices: np.ndarray) -> "Particles":
        """The particles at `indices`, `(C, n)`, within each population."""
        rows = np.arange(len(indices))[:, None]
        return Particles(self.theta[rows, indices], self.values[rows, indices])

    def where(self, keep: np.ndarray, other: "Particles") -> "Particles":
        """These particles where `keep`, `(C, P)`, and the other's elsewhere."""
        keep = keep[..., None]
        return Particles(
            np.where(keep, self.theta, other.theta),
            np.where(keep, self.values, other.values),
        )


class Tuning(Value, tag="tuning"):
    """What earlier moves have learnt.

    Attributes:
        most_moves: The limit on moves in one call.
        components: The size of the proposal mixtures.
        bent: Whether the populations needed straightening.
        independent: The latest acceptance rate of independent draws.
        pcn: The length of Crank-Nicolson steps, up to 1.
        differential: The length of differential steps, in particle differences.
        langevin: The reach of Langevin steps, which are made when the others stall.
        jumps: The recent mean squared jump of each kind of move.
        needed: How many moves the last call needed.
    """

    most_moves: int
    components: int = 1
    bent: bool = False
    independent: float = 1.0
    pcn: float = 0.5
    differential: float = 0.5
    langevin: float = 0.1
    jumps: tuple[float, ...] = (1.0, 0.0, 0.0)
    needed: int = 1

    @property
    def stalled(self) -> bool:
        """Whether the last call ran out of moves."""
        return self.needed >= self.most_moves

    @property
    def simple(self) -> bool:
        """Whether each population is one mode, which independent draws cover well."""
        return self.components == 1 and self.independent > _GOOD_ENOUGH


def move_limit(dimension: int) -> int:
    """The usual `Tuning.most_moves`."""
    return 16 + 2 * dimension


def donors(watched: np.ndarray) -> np.ndarray:
    """For each population, the next watched one, from which to learn its proposals.

    A proposal that is learnt from the particles which it moves favours the places where
    they are. It leads them out of a tail more readily than into it.
    """
    rows = np.flatnonzero(watched)
    return rows[np.searchsorted(rows, np.arange(len(watched)), "right") % len(rows)]


class Moved(NamedTuple):
    particles: Particles
    tuning: Tuning
    moves: int
    acceptance: float


def move(
    rng: Rng,
    particles: Particles,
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
        particles: The particles.
        evaluate: Gives the values of proposed particles.
        score: Gives the log density that the moves leave invariant.
        tuning: From the previous call.
        watched: The populations that steer the tuning and the stop; by default all.
        guides: The particles to learn proposals from; by default the particles' own.
    """
    guides = particles.theta if guides is None else guides
    watched = np.ones(len(guides), bool) if watched is None else watched
    maps = []
    if tuning.bent or tuning.independent < _GOOD_ENOUGH:
        maps = fit_reparameterisations(list(guides))
    tuning = tuning.replace(bent=not all(each_map.plain for each_map in maps))
    if not tuning.bent:
        return _sweep(rng, particles, evaluate, score, tuning, watched, guides)

    def each(change: Callable[..., Any], x: np.ndarray) -> list[np.ndarray]:
        changed = map(change, maps, x)
        return list(map(np.stack, zip(*changed, strict=True)))

    # The maps' log Jacobian rides along as a last column of values.
    def with_jacobian(values: np.ndarray, log_jacobian: np.ndarray) -> np.ndarray:
        return np.concatenate([values, log_jacobian[..., None]], -1)

    def evaluate_straight(x: np.ndarray) -> np.ndarray:
        theta, log_jacobian = each(Reparameterisation.restore, x)
        return with_jacobian(evaluate(theta), log_jacobian)

    start, log_jacobian = each(Reparameterisation.straighten, particles.theta)
    moved = _sweep(
        rng,
        Particles(start, with_jacobian(particles.values, log_jacobian)),
        evaluate_straight,
        lambda values: score(values[..., :-1]) + values[..., -1],
        tuning,
        watched,
        each(Reparameterisation.straighten, guides)[0],
    )
    x, values = moved.particles.theta, moved.particles.values
    restored = Particles(each(Reparameterisation.restore, x)[0], values[..., :-1])
    return moved._replace(particles=particles.where((x == start).all(-1), restored))


def _sweep(
    rng: Rng,
    particles: Particles,
    evaluate: Evaluate,
    score: Score,
    tuning: Tuning,
    watched: np.ndarray,
    guides: np.ndarray,
) -> Moved:
    size = tuning.components
    if size > 1 or tuning.independent < _GOOD_ENOUGH:
        size = mixture.best_size(rng, guides[np.argmax(watched)])
    tuning = tuning.replace(components=size)
    proposals = [mixture.fit(rng, x, size) for x in guides]
    frames = [
        proposals[index] if size == 1 else mixture.single(guides[index])
        for index in np.flatnonzero(watched)
    ]
    current = start = Walkers(particles.theta, particles.values, score(particles.values))
    rates, rows = [], np.flatnonzero(watched)
    for count in range(tuning.most_moves):
        kind = _choose_kind(rng, tuning, count)
        step = tuning.pcn if kind == PCN else tuning.differential
        theta, correction = propose(rng, current.theta, guides, proposals, step, kind)
        values = evaluate(theta)
        proposed = Walkers(theta, values, score(values))
        current, report = decide(rng, start, current, proposed, correction, frames, rows)
        rates.append(report.rate)
        tuning = _adapt(tuning, kind, report)
        if _forgotten(tuning, count, report):
            break
    particles, moves = Particles(current.theta, current.values), len(rates)
    return Moved(particles, tuning.replace(needed=moves), moves, float(np.mean(rates)))


def _forgotten(tuning: Tuning, count: int, report: Report) -> bool:
    # One move is enough only where most particles were drawn afresh.
    return bool(report.memory < _CORRELATION * (1 if count else 1.4 * tuning.simple))


def _choose_kind(rng: Rng, tuning: Tuning, count: int) -> int:
    if count == 0:
        return INDEPENDENT
    # Each kind reaches places that the others miss, so none is ever dropped.
    if count % 3 == 2:
        return int(rng.choice([PCN, DIFFERENTIAL]))
    return int(np.argmax(tuning.jumps))


def _adapt(tuning: Tuning, kind: int, report: Report) -> Tuning:
    rate, jump = float(report.rate), float(report.jump)
    factor = math.exp(2.5 * (rate - _ACCEPTANCE))
    pcn = tuning.pcn * factor ** (kind == PCN)
    differential = tuning.differential * factor ** (kind == DIFFERENTIAL)
    return tuning.replace(
        jumps=(*tuning.jumps[:kind], jump, *tuning.jumps[kind + 1 :]),
        independent=rate if kind == INDEPENDENT else tuning.independent,
        pcn=min(max(pcn, 1e-6), 0.9),
        differential=min(max(differential, 1e-6), 1.0),
    )
