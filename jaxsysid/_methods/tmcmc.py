"""Transitional Markov chain Monte Carlo, tempered over the data."""

from typing import ClassVar

import numpy as np

from .._target.target import Target
from .auto import engine, search
from .auto.policy import POLICY
from .auto.search import Modes, Search
from .auto.weighing import Weighing, arrived
from .base import Info, Outcome, Rng, Value
from .smc import step as smc
from .smc.paths import DataTempering
from .smc.step import Replicates
from .tempering import AbstractTempering, describe

# With `anneal="auto"`, the share of the record beyond which particles cost too much.
_FOLLOWED = 1 / 8


class Transition(Value, tag="transition"):
    """Populations on their way, and the modes that they must not lose."""

    replicates: Replicates
    modes: Modes


type State = Search | Transition | Weighing


class TMCMC(AbstractTempering[State]):
    """Transitional MCMC (Ching and Chen, 2007; Green and Worden, section 4a).

    Independent populations go from the prior to the posterior in stages of reweighting,
    resampling and Metropolis moves, all of which adapt by themselves. Importance sampling
    then gives the evidence and the draws. Populations drop a mode that is minor on the
    way, so the search of `Auto` runs first, and its modes join that last proposal.

    Attributes:
        particles: In each population; by default 32 for each parameter, and at least 256.
        populations: How many run side by side, and the chains of the result.
        anneal: `"data"` adds the record sample by sample, which avoids the false modes
            of oscillators. `"likelihood"` raises the paper's exponent. `"auto"` starts
            with the data, and then carries the particles' modes by Gauss-Newton steps.
        ess: The share of effective particles that each stage keeps.
        draws: In each chain of the result.
        max_simulations: The budget, in whole records.
    """

    gives_evidence: ClassVar[bool] = True

    def begin(self, problem: Target, rng: Rng) -> State:
        return engine.begin(problem, rng)

    def step(
        self, problem: Target, state: State, rng: Rng
    ) -> tuple[State | Outcome, Info]:
        if isinstance(state, Transition):
            return self._stage(problem, state, rng)
        found, info = engine.step(problem, state, rng, self.shape)
        if not isinstance(state, Search) or state.local:
            return found, {"progress": 0.9}
        if isinstance(found, Weighing) and not found.modes.failure:
            replicates = self.from_prior(problem, found.modes.resolution, rng)
            found = Transition(replicates, found.modes)
        return found, {"progress": info.get("progress", 0) / 2}

    def stop(self, problem: Target, state: State | None, rng: Rng, cause: str) -> Outcome:
        return engine.stop(problem, state and _known(state), rng, cause, self.shape)

    def ceiling(self, state: State) -> float:
        return engine.ceiling(_known(state))

    def _stage(self, target: Target, state: Transition, rng: Rng) -> tuple[State, Info]:
        modes = state.modes
        path = DataTempering(target, modes.resolution)
        run, info = smc.step(rng, state.replicates, path, self.ess)
        if run.extinct or run.stages >= POLICY.most_stages:
            return Weighing(modes), info
        info = {**describe(target, run, modes.resolution), **info}
        theta, terms = run.particles.theta, run.tempering.whole
        if run.ended(path):
            return arrived(Weighing(modes), run), info
        long = terms >= _FOLLOWED * target.length
        hastened = self.anneal == "auto" and not target.hierarchical
        if hastened and terms and (run.tuning.simple or run.tuning.stalled or long):
            points = theta[:, rng.integers(theta.shape[1], size=POLICY.beam)]
            follow = search.from_points(np.concatenate(points), terms, modes.resolution)
            return follow.replace(
                found=modes.peaks, ceiling=modes.ceiling, local=True
            ), info
        return Transition(run, modes), info


def _known(state: State) -> engine.State:
    return Weighing(state.modes) if isinstance(state, Transition) else state
