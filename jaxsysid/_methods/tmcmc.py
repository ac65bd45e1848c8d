"""Transitional Markov chain Monte Carlo, annealed over the data."""

from typing import ClassVar

from .._dynamics.control import Resolution
from .._target.target import Target
from .base import Info, Outcome, Rng
from .parts import leap, populations, verdict
from .parts.populations import Populations
from .parts.search import AbstractSearch
from .parts.verdict import Finisher


class TMCMC(AbstractSearch):
    """Transitional MCMC (Green and Worden, section 4a): the default method.

    Independent populations go from the prior to the posterior in stages of reweighting,
    resampling and Metropolis moves. Stages, proposals, moves and the solver's step adapt
    by themselves. Further populations run until enough of them agree, and importance
    sampling then gives the evidence and the draws.

    Attributes:
        particles: In each population of the first attempt; by default 32 for each
            parameter, and at least 256.
        populations: How many run side by side and must agree. They become the chains.
        anneal: `"data"` adds the record sample by sample, which avoids the false modes
            of oscillators. `"likelihood"` raises the paper's exponent. `"auto"` starts
            with the data, leaps along the record once the posterior is nearly
            Gaussian, and also tries the exponent when the model fits badly.
        ess: The share of effective particles that each stage keeps.
        draws: In each chain of the result.
        max_simulations: The budget, in whole records.
    """

    gives_evidence: ClassVar[bool] = True

    def stage(
        self, target: Target, state: Populations, rng: Rng, ess: float
    ) -> tuple[Populations, Info]:
        log_weights = None
        if self.anneal == "auto" and state.path == "data":
            state, log_weights = leap.along_record(target, state, rng, self.ess)
        if log_weights is None:
            state, log_weights = populations.next_level(target, state, ess)
            evaluate = state.evaluator(target)
        else:
            evaluate = None
        state, info = populations.resample_and_move(rng, state, log_weights, evaluate)
        return populations.close_stage(target, state, info)

    def finish(
        self, target: Target, rng: Rng, leaders: list[Finisher], resolution: Resolution
    ) -> Outcome:
        shape = self.populations, self.draws
        return verdict.by_importance(target, rng, leaders, resolution, shape)
