"""Particles as a posterior in their own right, and whether to believe them."""

import numpy as np

from ..._dynamics.control import Resolution
from ..._numerics.agreement import agrees, with_density
from ..._target.target import Target
from ..base import Outcome, Rng
from . import kernels
from .kernels import Particles, Tuning
from .paths import DataTempering, Tempering
from .step import Replicates, move

# Of moves. The third is compared with the last, to see whether they still wander.
_ROUNDS = 8


def by_moves(
    target: Target, rng: Rng, replicates: np.ndarray, resolution: Resolution, draws: int
) -> Outcome:
    """Each of the replicates `(C, P, d)` as a chain, after further moves."""
    size = max(replicates.shape[1], draws)
    theta = replicates[:, np.arange(size) % replicates.shape[1]]
    path, end = DataTempering(target, resolution), Tempering(target.length, target.length)
    particles = Particles(theta, path.evaluator(end)(theta))
    tuning, rounds = Tuning(kernels.move_limit(target.dimension)), []
    state = Replicates(particles, end, np.zeros(len(theta)), tuning)
    for _ in range(_ROUNDS):
        state, _ = move(rng, state, path, state.particles)
        particles = state.particles
        rounds.append(with_density(particles.theta, end.score(particles.values)))
    # With no exact reference, the replicates must agree closely and have stopped moving.
    pooled, tolerance, failure = np.concatenate(rounds[-1]), 0.05 + 2 / np.sqrt(size), ""
    if not all(agrees(x, pooled, tolerance) for x in rounds[-1]):
        failure = "independent populations disagree on the posterior"
    elif not agrees(np.concatenate(rounds[2]), pooled, tolerance):
        failure = "the populations were still drifting at the end"
    return Outcome(particles.theta[:, rng.permutation(size)[:draws]], resolution, failure)
