"""dynesty, on one core: it asks for one point at a time, and a pool takes longer to pass
that point on than the likelihood takes."""

import dynesty
import numpy as np

from .likelihood import InNumba, answer, box

PACKAGES = ["dynesty", "numba"]


def prepare(problem, **settings):
    likelihood, (low, high) = InNumba(problem, vectorised=False), box(problem)

    def run(seed):
        sampler = dynesty.NestedSampler(
            likelihood,
            lambda x: low + x * (high - low),
            len(low),
            rstate=np.random.default_rng(seed),
            **settings,
        )
        sampler.run_nested(print_progress=False)
        found = sampler.results
        return answer(
            problem,
            found.samples,
            found.importance_weights(),
            log_evidence=found.logz[-1],
            log_evidence_se=found.logzerr[-1],
            simulations=likelihood.simulations,
        )

    return run
