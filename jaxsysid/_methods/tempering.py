"""What the two methods that temper populations from the prior have in common."""

import numpy as np

from .._dynamics.control import Resolution
from .._target.target import Target
from .auto.policy import POLICY
from .base import DRAWS, AbstractMethod, Info, Rng, check_between, check_count
from .smc import step as smc
from .smc.paths import DataTempering, Tempering
from .smc.step import Replicates


class AbstractTempering[State](AbstractMethod[State]):
    particles: int | None = None
    populations: int = 4
    anneal: str = "auto"
    ess: float = smc.ESS
    draws: int = DRAWS
    max_simulations: float = 2e7

    def __check_init__(self) -> None:
        check_count("particles", self.particles, 16, optional=True)
        check_count("populations", self.populations, 2)
        check_count("draws", self.draws)
        check_between("ess", self.ess, 0, 1)
        check_between("max_simulations", self.max_simulations, 0)
        if self.anneal not in ("auto", "data", "likelihood"):
            raise ValueError(
                f'anneal must be "auto", "data" or "likelihood", not {self.anneal!r}.'
            )

    @property
    def shape(self) -> tuple[int, int]:
        return self.populations, self.draws

    def from_prior(self, target: Target, resolution: Resolution, rng: Rng) -> Replicates:
        opening = target.opening(POLICY.opening * target.dimension)
        first = Tempering(0, target.length if self.anneal == "likelihood" else opening)
        shape = self.populations, self.particles or smc.population_size(target.dimension)
        path = DataTempering(target, resolution)
        return smc.start(rng, target.draw_prior, shape, path, first)


def describe(target: Target, state: Replicates, resolution: Resolution) -> Info:
    """The history's account of where populations stand."""
    leader = state.particles.values[np.argmax(state.log_evidence)]
    return {
        "terms": state.tempering.terms,
        "log_likelihood": float(np.mean(state.tempering.log_likelihood(leader))),
        "substeps": resolution.substeps,
        "progress": (1 + 1.5 * state.tempering.terms / target.length) / 3,
    }
