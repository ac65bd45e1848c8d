"""pocoMC, with a vectorised likelihood. Its flows are small, and train on one thread as
its manual advises."""

import pocomc
from scipy import stats

from .likelihood import InNumba, answer, box

PACKAGES = ["pocomc", "torch", "numba"]


def prepare(problem, n_total=4096, n_evidence=4096, **settings):
    likelihood, (low, high) = InNumba(problem, vectorised=True), box(problem)
    prior = pocomc.Prior(list(map(stats.uniform, low, high - low)))

    def run(seed):
        sampler = pocomc.Sampler(
            prior, likelihood, vectorize=True, random_state=seed, **settings
        )
        sampler.run(n_total, n_evidence, progress=False)
        return answer(
            problem,
            *sampler.posterior()[:2],
            log_evidence=sampler.evidence()[0],
            simulations=likelihood.simulations,
        )

    return run
