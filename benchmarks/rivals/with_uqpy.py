"""UQpy's TMCMC, on one core, as it has no way to use more.

It gets three kinds of help. Its evidence is no logarithm and would overflow, so the
likelihood is divided by the reference's evidence. It asks for the same points many
times, so they are remembered and counted once. And it moves by its stretch sampler,
which finds its own scale: the default proposal is centred on twice the current point.
"""

from functools import cache

import numpy as np
from UQpy.distributions import JointIndependent, Uniform
from UQpy.sampling import SequentialTemperingMCMC, Stretch

from .likelihood import FLOOR, InNumba, answer, box

PACKAGES = ["UQpy", "numba"]


def prepare(problem, particles=2000, chains=200, burn_length=10):
    likelihood, (low, high) = InNumba(problem, vectorised=False), box(problem)
    prior = JointIndependent(list(map(Uniform, low, high - low)))
    shift = problem["reference"]["log_evidence"]

    @cache
    def remembered(point):
        x = np.array(point)
        return likelihood(x) - shift if np.all((low < x) & (x < high)) else FLOOR

    def tempered(points, exponent):
        return exponent * np.array([remembered(tuple(x)) for x in points.tolist()])

    def run(seed):
        np.random.seed(seed)  # noqa: NPY002  (the stretch sampler draws from it)
        moves = Stretch(
            log_pdf_target=prior.log_pdf,
            dimension=len(low),
            n_chains=chains,
            burn_length=burn_length,
        )
        found = SequentialTemperingMCMC(
            log_pdf_intermediate=tempered,
            distribution_reference=prior,
            sampler=moves,
            nsamples=particles,
            percentage_resampling=100 * chains // particles,
            random_state=seed,
        )
        return answer(
            problem,
            found.samples,
            None,
            log_evidence=shift + np.log(found.evidence.item()),
            simulations=likelihood.simulations,
        )

    return run
