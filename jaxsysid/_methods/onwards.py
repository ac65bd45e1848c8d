"""The posterior, starting from draws that are already close to it."""

import numpy as np

from .._dynamics.control import Resolution
from .._target.target import Target
from .base import CHAINS, DRAWS, AbstractMethod, Info, Outcome, Rng, Value
from .parts import importance, leap, mixture, populations, refinement, verdict
from .parts.populations import Populations, population_size
from .tmcmc import TMCMC

_MOST_TEMPERINGS = 3
_MOST_STAGES = 60
_LEAST_ESS = 0.15


class Nearby(Value):
    """Draws close to the posterior, and any populations that are tempering from them."""

    theta: np.ndarray
    resolution: Resolution
    leapt: bool = False
    temperings: int = 0
    tempering: Populations | None = None


class Onwards(AbstractMethod[Nearby]):
    """Importance sampling, after a leap or tempering if the draws are not close enough.

    It finds the mode that the draws lead to, and looks for no other.
    """

    theta: np.ndarray
    resolution: Resolution

    def begin(self, problem: Target, rng: Rng) -> Nearby:
        return Nearby(self.theta[np.isfinite(self.theta).all(1)], self.resolution)

    def step(
        self, problem: Target, state: Nearby, rng: Rng
    ) -> tuple[Nearby | Outcome, Info]:
        if state.tempering is not None:
            return _temper(problem, state, state.tempering, rng)
        density = verdict.log_posterior(problem, state.resolution)
        last = state.temperings == _MOST_TEMPERINGS
        found = importance.estimate(rng, density, state.theta, CHAINS * DRAWS, not last)
        info = {"ess": found.effective_size / len(found.theta), "progress": 0.5}
        if not found.reliable and last:
            theta = rng.choice(state.theta, (CHAINS, DRAWS))
            failure = "no proposal fits the posterior, which may have many peaks"
            return Outcome(theta, state.resolution, failure, np.nan, np.nan), info
        if not (found.reliable or state.leapt):
            return _leap(problem, state, rng), info
        if not found.reliable:
            origin = mixture.fit_best(rng, state.theta).widened()
            brief = TMCMC(particles=population_size(problem.dimension, 16))
            start = brief.start(problem, rng, "nearby", state.resolution, 0, origin)
            return state.replace(tempering=start, temperings=state.temperings + 1), info
        theta = found.draws(rng, population_size(problem.dimension))
        theta, resolution, error = refinement.settle_draws(
            problem, theta, state.resolution, rng
        )
        if resolution != state.resolution:
            return state.replace(theta=theta, resolution=resolution), info
        outcome = found.outcome(rng, resolution, CHAINS, DRAWS)
        return refinement.with_solver_error(outcome, error), info


def _leap(target: Target, state: Nearby, rng: Rng) -> Nearby:
    """Draws from where a regression puts the posterior, if it is nearly Gaussian."""
    theta = state.theta[: population_size(target.dimension, 48)]
    near = populations.of_draws(target, theta, state.resolution)
    if landed := leap.to_goal(target, near, rng, _LEAST_ESS):
        state = state.replace(theta=landed.cloud.theta[0])
    return state.replace(leapt=True)


def _temper(
    target: Target, state: Nearby, run: Populations, rng: Rng
) -> tuple[Nearby, Info]:
    if not (run.arrived(target) or run.extinct or run.stages >= _MOST_STAGES):
        run, info = TMCMC().stage(target, run, rng, TMCMC().ess)
        return state.replace(tempering=run), info
    if run.arrived(target):
        run, _ = refinement.settle(target, run, rng, TMCMC().ess)
    theta = np.concatenate(run.cloud.theta[run.watched])
    return state.replace(theta=theta, resolution=run.resolution, tempering=None), {}
