"""Each model's distances, on one scale and under one budget."""

import weakref
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..._dynamics.control import Resolution
from ..._target.features import Features
from ..._target.program_target import ProgramTarget
from ..._target.simulator import Distance, Simulated, Simulator
from ..base import Candidates, Rng, Value

_PROBES = 64
_PILOT_DRAWS = 1024


class BudgetSpent(Exception):
    """The simulations ran out inside a population."""


class Particles(Value, tag="abc particles"):
    """Simulated parameters, one row each.

    Attributes:
        x: In the simulator's coordinates.
        seeds: Of their noise.
        distances: From the data; `inf` for a failure.
        log_prior: The prior density of `x`.
        log_natural: The prior density of the parameters, in their own units.
    """

    x: np.ndarray
    seeds: np.ndarray
    distances: np.ndarray
    log_prior: np.ndarray
    log_natural: np.ndarray

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: np.ndarray | slice) -> "Particles":
        return Particles(*(column[rows] for column in vars(self).values()))

    def within(self, tolerance: float) -> np.ndarray:
        return (self.distances <= tolerance) & np.isfinite(self.distances)


def join(*parts: Particles) -> Particles:
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    return Particles(*map(np.concatenate, columns))


def draw_seeds(rng: Rng, count: int) -> np.ndarray:
    return rng.integers(2**32, size=(count, 2), dtype=np.uint32)


class Trial:
    """One model on trial: its simulator, and its share in the common budget.

    Attributes:
        simulator: Runs the model.
        scales: Of the features, if the distance compares features.
    """

    def __init__(
        self, simulator: Simulator, targets: Sequence[ProgramTarget], budget: float
    ):
        self.simulator, self._targets, self._budget = simulator, targets, budget
        self.dimension = simulator.target.dimension
        self.adjustable = simulator.target.program.adjustable
        self.scales: np.ndarray | None = None

    @property
    def room(self) -> int:
        """The simulations left."""
        return int(min(self._budget - sum(t.simulations for t in self._targets), 1e18))

    def serves(self, distance: Distance, budget: float) -> bool:
        return self.simulator.distance is distance and self._budget == budget

    def simulate(
        self,
        x: np.ndarray,
        seeds: np.ndarray,
        resolution: Resolution,
        ends: Sequence[int] = (),
    ) -> Simulated:
        if len(x) > self.room:
            raise BudgetSpent
        return self.simulator(x, seeds, resolution, ends)

    def run(self, x: np.ndarray, seeds: np.ndarray, resolution: Resolution) -> Particles:
        found = self.simulate(x, seeds, resolution)
        distances = found.misfit[:, 0]
        if self.scales is not None:
            with np.errstate(over="ignore"):
                squares = (found.misfit / self.scales) ** 2
                distances = 100 * squares @ self.simulator.shares
        possible = np.isfinite(found.log_prior)
        distances = np.where(possible, distances, np.inf)
        return Particles(x, seeds, distances, found.log_prior, found.log_natural)

    def run_prior(self, rng: Rng, count: int, resolution: Resolution) -> Particles:
        x = self.simulator.draw_prior(rng, count)
        x = x[self.simulator.inside(x)]
        return self.run(x, draw_seeds(rng, len(x)), resolution)

    @cached_property
    def coarsest(self) -> Resolution:
        """The coarsest step at which few prior draws fail only because of the step."""

        def sound(substeps: int) -> float:
            return np.isfinite(self.pilot(_PROBES, Resolution(substeps))).all(-1).mean()

        if "substeps" not in self.adjustable or (first := sound(1)) == 1:
            return Resolution()
        enough = 0.97 * sound(64)
        if first >= enough:
            return Resolution()
        return Resolution(next((n for n in (2, 4, 8, 16) if sound(n) >= enough), 64))

    def pilot(self, count: int, resolution: Resolution) -> np.ndarray:
        """Misfits under the prior. They are the same for every method and seed."""
        rng = np.random.default_rng(0)
        x = self.simulator.draw_prior(rng, count)
        return self.simulate(x, draw_seeds(rng, count), resolution).misfit


# Compiled simulators cannot be part of a state, so they live as long as their targets.
_KNOWN: weakref.WeakKeyDictionary[ProgramTarget, list[Trial]] = (
    weakref.WeakKeyDictionary()
)


def trials_of(problem: Candidates, distance: Distance, budget: float) -> list[Trial]:
    """A trial for each candidate, made once in a run."""
    key = problem.targets[0]
    if key not in _KNOWN or not _KNOWN[key][0].serves(distance, budget):
        targets = [weakref.proxy(target) for target in problem.targets]
        trials = [Trial(Simulator(t, distance), targets, budget) for t in targets]
        if isinstance(distance, Features):
            pilots = [trial.pilot(_PILOT_DRAWS, trial.coarsest) for trial in trials]
            scales = _feature_scales(np.concatenate(pilots))
            for trial in trials:
                trial.scales = scales
        _KNOWN[key] = trials
    return _KNOWN[key]


def _feature_scales(misfits: np.ndarray) -> np.ndarray:
    sizes = np.abs(misfits[np.isfinite(misfits).all(-1)])
    if not len(sizes):
        raise ValueError(
            "The features are not finite for any draw from the prior. Check that they "
            "are finite for the observed data, and that the solve does not always fail."
        )
    typical = np.median(sizes, 0)
    typical = np.where(typical > 0, typical, sizes.mean(0))
    return np.where(typical > 0, typical, 1.0)
