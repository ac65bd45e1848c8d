"""What all Markov chain methods do: start, warm up, sample, and check."""

import abc
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._dynamics.control import Resolution
from ..._numerics import mixture
from ..._numerics.transport import TransportMap, fit_transport, identity_map
from ..._target import gradient
from ..._target.gradient import GRADIENT_COST, Density
from ..._target.program_target import ProgramTarget
from .. import pilot
from .. import resolution as resolutions
from ..auto import engine
from ..base import (
    DRAWS,
    AbstractMethod,
    Info,
    Outcome,
    Rng,
    Value,
    check_between,
    check_count,
    thinned,
)
from ..pilot import Piloting
from . import diagnostics

# The draws that a kernel makes at a time.
BLOCK = 100
_MOST_ROUNDS = 5
# Of a trajectory on a whitened posterior.
_TYPICAL_LEAPFROGS = 7


class Block(NamedTuple):
    """Draws of all chains.

    Attributes:
        z: Whitened positions, `(chains, BLOCK, d)`.
        stats: `(chains, BLOCK)` arrays, with at least `log_density`.
        step_size: Each chain's step size after the block.
        cost: In simulations.
    """

    z: np.ndarray
    stats: Mapping[str, np.ndarray]
    step_size: np.ndarray
    cost: float


class Chains(Value, tag="chains"):
    """The state of a run.

    Attributes:
        theta: Where each chain is.
        centre: With `factor`, the posterior's shape, which the kernel uses as its metric.
        transport: Straightens the posterior first.
        pilot: The pilot's outcome, if there was one.
        warm_up: The blocks of warm-up that are left.
        thin: Kernel steps for each draw that is kept.
        rounds: How often the draws were too correlated, and were made again.
        cost: Of the last block, for each step between its draws.
        draws: The blocks that this round has made, as `(chains, BLOCK, d)`.
        stats: Theirs.
    """

    theta: np.ndarray
    centre: np.ndarray
    factor: np.ndarray
    transport: TransportMap
    step_size: np.ndarray
    resolution: Resolution
    pilot: Outcome | None
    warm_up: int
    thin: int
    rounds: int = 0
    cost: float = 0.0
    draws: tuple[np.ndarray, ...] = ()
    stats: tuple[Mapping[str, np.ndarray], ...] = ()

    @property
    def reference(self) -> np.ndarray | None:
        """The pilot's draws, if it converged."""
        if self.pilot is None or self.pilot.failure:
            return None
        return np.concatenate(self.pilot.theta)


class AbstractChains(AbstractMethod[Piloting | Chains]):
    """Markov chains that start from a pilot run and thin until their draws suffice.

    Attributes:
        chains: How many. They run side by side on the cores.
        draws: Kept from each.
        init: Values of latent sites to start from, in place of the pilot. A value with
            a leading axis gives each chain its own; other sites start from the prior.
        max_simulations: The budget, in whole records; a gradient counts as three.
    """

    chains: int = 4
    draws: int = DRAWS
    init: pilot.Start = None
    max_simulations: float = 1e8

    def __check_init__(self) -> None:
        check_count("chains", self.chains)
        check_count("draws", self.draws, 8)
        pilot.check_start(self.init)
        check_between("max_simulations", self.max_simulations, 0)

    @abc.abstractmethod
    def advance(self, density: Density, state: Chains, rng: Rng, adapt: bool) -> Block:
        """The next block of draws, `state.thin` steps apart."""

    def first_thinning(self, dimension: int) -> int:
        return 1

    def first_cost(self) -> float:
        """What a block is expected to cost without thinning, before any has been made."""
        return self.chains * BLOCK * _TYPICAL_LEAPFROGS * GRADIENT_COST

    def warm_up_blocks(self, from_pilot: bool) -> int:
        return 2 if from_pilot else 10

    def begin(self, problem: ProgramTarget, rng: Rng) -> Piloting | Chains:
        if self.init is None:
            return pilot.start(problem, rng)
        theta = pilot.given_points(problem, self.init, self.chains, rng)
        factor = pilot.cautious_factor(problem, rng)
        return self._chains(theta, factor, pilot.FIRST_RESOLUTION)

    def step(
        self, problem: ProgramTarget, state: Piloting | Chains, rng: Rng
    ) -> tuple[Piloting | Chains | Outcome, Info]:
        if isinstance(state, Piloting):
            then = partial(self._after, rng)
            return pilot.step(problem, state, rng, then)
        density = gradient.density(problem, state.resolution, state.centre, state.factor)
        density = replace(density, transport=state.transport)
        problem.budget.afford(state.thin * (state.cost or self.first_cost()))
        block = self.advance(density, state, rng, adapt=state.warm_up > 0)
        problem.budget.count(block.cost)
        theta = density.to_flat(block.z)
        state = state.replace(
            theta=theta[:, -1],
            step_size=block.step_size,
            cost=block.cost / state.thin,
            draws=(*state.draws, theta),
            stats=(*state.stats, block.stats),
        )
        made = sum(x.shape[1] for x in state.draws)
        info = {
            "thinning": state.thin,
            "step_size": float(np.median(block.step_size)),
            "log_density": block.stats["log_density"].mean(-1),
            "progress": 0.4 + 0.6 * (not state.warm_up) * made / self.draws,
        }
        if state.warm_up:
            return _warmed(problem, state), info
        if made < self.draws:
            return state, info
        return self._conclude(problem, state, rng), info

    def stop(
        self,
        problem: ProgramTarget,
        state: Piloting | Chains | None,
        rng: Rng,
        cause: str,
    ) -> Outcome:
        if not isinstance(state, Chains):
            return engine.stop(problem, state, rng, cause, (self.chains, self.draws))
        theta = np.hstack([*state.draws, state.theta[:, None]])
        theta = theta[:, np.arange(self.draws) * theta.shape[1] // self.draws]
        return thinned(problem, Outcome(theta, state.resolution), rng, cause)

    def _after(self, rng: Rng, found: Outcome) -> Chains:
        """Chains from the pilot. Each starts in a chain of its own."""
        rows = np.arange(self.chains) % len(found.theta)
        theta = found.theta[rows, rng.integers(found.theta.shape[1], size=self.chains)]
        pooled = np.concatenate(found.theta)
        if found.failure:
            factor = mixture.single(found.theta[0]).factors[0]
            return self._chains(theta, factor, found.resolution).replace(pilot=found)
        transport = fit_transport(pooled) or identity_map(pooled.shape[1])
        shape = mixture.single(transport.straighten(pooled))
        return self._chains(theta, shape.factors[0], found.resolution).replace(
            centre=shape.means[0],
            transport=transport,
            pilot=found,
            warm_up=self.warm_up_blocks(True),
        )

    def _chains(
        self, theta: np.ndarray, factor: np.ndarray, resolution: Resolution
    ) -> Chains:
        """Chains that know only a rough scale."""
        dimension = len(factor)
        return Chains(
            theta=theta,
            centre=theta[0],
            factor=factor,
            transport=identity_map(dimension),
            step_size=np.full(self.chains, dimension**-0.25),
            resolution=resolution,
            pilot=None,
            warm_up=self.warm_up_blocks(from_pilot=False),
            thin=self.first_thinning(dimension),
        )

    def _conclude(
        self, target: ProgramTarget, state: Chains, rng: Rng
    ) -> Chains | Outcome:
        """The draws if they suffice; otherwise chains that will thin more."""
        theta = np.hstack(state.draws)[:, : self.draws]
        stats = {
            key: np.hstack([block[key] for block in state.stats])[:, : self.draws]
            for key in state.stats[0]
        }
        report = diagnostics.judge(theta, stats.pop("log_density"), state.reference)
        hopeless = state.rounds >= (1 if report.r_hat > 1.5 else _MOST_ROUNDS)
        if report.failure and not hopeless:
            thin = state.thin * int(np.clip(np.ceil(1.3 * report.shortfall), 2, 4))
            return state.replace(thin=thin, rounds=state.rounds + 1, draws=(), stats=())
        attrs = {"thinning": state.thin, "r_hat": report.r_hat, "ess": report.ess}
        outcome = Outcome(
            theta, state.resolution, report.failure, attrs=attrs, sample_stats=stats
        )
        if state.pilot is not None or report.failure:
            return pilot.with_doubts(outcome, state.pilot)
        pooled = rng.permutation(np.concatenate(theta))
        moved, resolution, error = resolutions.settle(
            target, pooled, state.resolution, rng
        )
        if resolution == state.resolution:
            return resolutions.with_solver_error(outcome, error)
        starts = moved[rng.integers(len(moved), size=self.chains)]
        return state.replace(theta=starts, resolution=resolution, draws=(), stats=())


def _warmed(target: ProgramTarget, state: Chains) -> Chains:
    """The chains after a block of warm-up, with the metric learnt from it."""
    left = state.warm_up - 1
    if not left:
        # The last block only tunes the step size. One for all keeps the chains alike.
        step_size = np.full_like(state.step_size, np.median(state.step_size))
        return state.replace(warm_up=0, step_size=step_size, draws=(), stats=())
    # The later half of the warm-up so far; the rest may be a journey from far away.
    recent = np.hstack(state.draws)
    recent = recent[:, recent.shape[1] // 2 :]
    recent = state.transport.straighten(recent)
    centred = np.concatenate(recent - recent.mean(1, keepdims=True))
    # The old metric steadies the new one. It counts for much if a pilot made it.
    trust = 1e-3 / len(centred) if state.reference is None else 0.9
    old = state.factor @ state.factor.T
    seen = centred.T @ centred / len(centred)
    shrink = target.dimension / (target.dimension + len(centred) / 2)
    if state.reference is None:
        seen = (1 - shrink) * seen + shrink * np.diag(np.diag(seen)) * 0.1
    factor = np.linalg.cholesky(trust * old + (1 - trust) * seen)
    step_size = np.full_like(state.step_size, target.dimension**-0.25)
    return state.replace(
        warm_up=left, factor=factor, centre=recent[0, -1], step_size=step_size
    )
