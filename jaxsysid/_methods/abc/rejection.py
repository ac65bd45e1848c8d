"""ABC by rejection: the reference that the other methods must match."""

import math

import numpy as np

from ..._dynamics.control import Resolution
from ..base import Candidates, Choice, Info, Rng, Value
from .method import (
    BUDGET,
    FLOOR,
    LEAST_EFFICIENCY,
    REACHED,
    AbstractABC,
    Standing,
    describe,
)
from .population import from_draws
from .resolution import QUIET, refine
from .trials import BudgetSpent, Particles, Trial, join

_LARGEST_BATCH = 2**16


class Heap(Value, tag="abc heap"):
    """One model's draws from its prior: the `closest` of all that were `drawn`."""

    closest: Particles
    drawn: int
    resolution: Resolution


class Heaps(Value, tag="abc heaps"):
    """The state of a rejection run, which has passed `filled` listed tolerances."""

    heaps: tuple[Heap, ...]
    filled: int = 0


class ABCRejection(AbstractABC[Heaps]):
    """Rejection ABC: keep the draws from the prior that come within the tolerance.

    It is exact and cannot miss a mode, but costs `particles` over the prior mass within
    the tolerance. Use it to check `ABCSMC` and `ABCNS` at a loose tolerance.

    Attributes:
        tolerance: A number or a decreasing list. By default the closest 1 % are kept.
        distance: As in `ABCSMC`.
        particles: The accepted draws, over all models.
        max_simulations: As in `ABCSMC`.
    """

    def start(self, problem: Candidates, first: list[Particles]) -> Heaps:
        pairs = zip(self.trials(problem), first, strict=True)
        return Heaps(tuple(_heap(draws, trial.coarsest) for trial, draws in pairs))

    def step(
        self, problem: Candidates, state: Heaps, rng: Rng
    ) -> tuple[Heaps | Choice, Info]:
        try:
            return self._step(problem, state, rng)
        except BudgetSpent:
            standings = self._standings(state, self._reached(problem, state))
            choice = self.conclude(problem, standings, rng, BUDGET)
            return choice, describe(problem, standings)

    def _step(
        self, problem: Candidates, state: Heaps, rng: Rng
    ) -> tuple[Heaps | Choice, Info]:
        trials, reached = self.trials(problem), self._reached(problem, state)
        tolerance = self.tolerances[state.filled] if self.tolerances else reached
        counts = [heap.drawn for heap in state.heaps]
        if self.tolerances:
            share = len(self._distances(problem, state, tolerance)) / self.particles
        else:
            share = sum(counts) * LEAST_EFFICIENCY / self.particles
        # Every model gets the same number of draws.
        wanted = max(counts)
        if share < 1 and min(counts) == wanted:
            wanted = math.ceil(wanted * min(1.02 / max(share, 1e-9), 4))
        if min(counts) < wanted:
            room = trials[0].room // len(trials)
            if room < 1:
                raise BudgetSpent
            most, bound = min(_LARGEST_BATCH, room), max(tolerance, reached)
            heaps = tuple(
                self._grow(rng, trial, heap, min(wanted - heap.drawn, most), bound)
                for trial, heap in zip(trials, state.heaps, strict=True)
            )
            return state.replace(heaps=heaps), {}
        heaps = tuple(
            _checked(rng, trial, heap, tolerance)
            for trial, heap in zip(trials, state.heaps, strict=True)
        )
        if any(new is not old for new, old in zip(heaps, state.heaps, strict=True)):
            return state.replace(heaps=heaps), {}
        standings = self._standings(state, tolerance)
        info, filled = describe(problem, standings), state.filled + 1
        if filled < len(self.tolerances):
            progress = filled / len(self.tolerances)
            return state.replace(filled=filled), {**info, "progress": progress}
        stop = REACHED if self.tolerances else FLOOR
        return self.conclude(problem, standings, rng, stop), info

    def _grow(self, rng: Rng, trial: Trial, heap: Heap, count: int, bound: float) -> Heap:
        if not count:
            return heap
        new = trial.run_prior(rng, count, heap.resolution)
        if len(heap.closest) >= self.particles:
            new = new[new.within(max(bound, heap.closest.distances[-1]))]
        closest = _heap(join(heap.closest, new), heap.resolution).closest
        kept = max(closest.within(bound).sum(), self.particles)
        return Heap(closest[:kept], heap.drawn + count, heap.resolution)

    def _distances(self, problem: Candidates, state: Heaps, bound: float) -> np.ndarray:
        pairs = zip(state.heaps, problem.prior, strict=True)
        found = np.concatenate([heap.closest.distances for heap, p in pairs if p])
        return np.sort(found[found <= bound])

    def _reached(self, problem: Candidates, state: Heaps) -> float:
        """The smallest tolerance that holds a whole population."""
        return float(self._distances(problem, state, np.inf)[: self.particles][-1])

    def _standings(self, state: Heaps, tolerance: float) -> list[Standing]:
        standings = []
        for heap in state.heaps:
            kept = heap.closest[heap.closest.within(tolerance)]
            eliminated = not len(kept)
            kept = heap.closest[: self.particles] if eliminated else kept
            bound = max(tolerance, kept.distances[-1])
            found = from_draws(kept, np.zeros(len(kept)), bound, heap.drawn, heap.drawn)
            standings.append(Standing(found, heap.resolution, eliminated))
        return standings


def _heap(draws: Particles, resolution: Resolution) -> Heap:
    finite = draws[draws.within(np.inf)]
    return Heap(finite[np.argsort(finite.distances)], len(draws), resolution)


def _checked(rng: Rng, trial: Trial, heap: Heap, tolerance: float) -> Heap:
    """The same heap if its resolution is fine enough, and otherwise a new one."""
    accepted = heap.closest[heap.closest.within(tolerance)]
    if not len(accepted):
        return heap
    depth = tolerance - accepted.distances[0]
    finer = refine(rng, trial, accepted, heap.resolution, depth, QUIET)
    if finer == heap.resolution:
        return heap
    count = min(heap.drawn, _LARGEST_BATCH)
    return _heap(trial.run_prior(rng, count, finer), finer)
