"""The posterior, starting from draws that are already close to it."""

import numpy as np

from .._dynamics.control import Resolution
from .._target.target import Target
from .base import DRAWS, AbstractMethod, Info, Outcome, Rng, Value
from .parts import importance, mixture, refinement, verdict, weights
from .parts.populations import population_size
from .parts.search import Search
from .tmcmc import TMCMC

_CHAINS = 4


class Nearby(Value):
    """Draws close to the posterior."""

    theta: np.ndarray
    resolution: Resolution


class Onwards(AbstractMethod[Nearby | Search]):
    """Importance sampling if the draws are close enough; otherwise tempering from them.

    If the tempered populations disagree, it goes on as `TMCMC` from the prior.
    """

    theta: np.ndarray
    resolution: Resolution
    max_simulations: float = TMCMC().max_simulations

    def begin(self, problem: Target, rng: Rng) -> Nearby:
        return Nearby(self.theta[np.isfinite(self.theta).all(1)], self.resolution)

    def step(
        self, problem: Target, state: Nearby | Search, rng: Rng
    ) -> tuple[Nearby | Search | Outcome, Info]:
        if isinstance(state, Search):
            return TMCMC(max_simulations=self.max_simulations).step(problem, state, rng)
        density = verdict.log_posterior(problem, state.resolution)
        found = importance.estimate(
            rng, density, state.theta, _CHAINS * DRAWS, patient=False
        )
        info = {"ess": found.effective_size / len(found.theta), "progress": 0.5}
        if not found.reliable:
            origin = mixture.fit_best(rng, state.theta).widened()
            brief = TMCMC(particles=population_size(problem.dimension, 16))
            start = brief.start(problem, rng, "nearby", state.resolution, 0, origin)
            return Search(start, ("nearby",)), info
        theta = found.theta[weights.resample(rng, found.log_weights, 1024)]
        theta, resolution, error = refinement.settle_draws(
            problem, theta, state.resolution, rng
        )
        if resolution != state.resolution:
            return Nearby(theta, resolution), info
        evidence = found.log_evidence, found.standard_error
        outcome = Outcome(
            found.draws(rng, _CHAINS, DRAWS), resolution, "", *evidence, found.attrs
        )
        return refinement.with_solver_error(outcome, error), info
