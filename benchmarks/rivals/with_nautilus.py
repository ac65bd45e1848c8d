"""nautilus, with a vectorised likelihood and a pool for training its networks."""

import os

import nautilus
import numpy as np

from .likelihood import InNumba, answer, box

PACKAGES = ["nautilus-sampler", "numba"]


def prepare(problem, n_eff=10_000, n_networks=4, **settings):
    likelihood, (low, high) = InNumba(problem, vectorised=True), box(problem)

    def run(seed):
        sampler = nautilus.Sampler(
            lambda x: low + x * (high - low),
            likelihood,
            n_dim=len(low),
            n_networks=n_networks,
            vectorized=True,
            pool=(None, min(len(os.sched_getaffinity(0)), n_networks) or None),
            seed=seed,
            **settings,
        )
        sampler.run(n_eff=n_eff)
        points, log_weights, _ = sampler.posterior()
        return answer(
            problem,
            points,
            np.exp(log_weights),
            log_evidence=sampler.log_z,
            simulations=likelihood.simulations,
        )

    return run
