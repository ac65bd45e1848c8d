"""UQpy's TMCMC, on one core, as it has no way to use more.

It gets three kinds of help. Its weights are no logarithms and would overflow, so each
stage's density is divided by the largest value seen before it. It asks for the same
points many times, so they are remembered and counted once. And it moves by its stretch
sampler, which finds its own scale: the default proposal is centred on twice the point.
"""

from functools import cache

import numpy as np
from UQpy.distributions import JointIndependent, Uniform
from UQpy.sampling import SequentialTemperingMCMC, Stretch

from .likelihood import FLOOR, InNumba, answer, box

PACKAGES = ["UQpy", "numba"]


def prepare(problem, particles=2000, chains=200, burn_length=25):
    likelihood, (low, high) = InNumba(problem, vectorised=False), box(problem)
    prior = JointIndependent(list(map(Uniform, low, high - low)))
    best, peaks = FLOOR, {0.0: 0.0}

    @cache
    def remembered(point):
        nonlocal best
        x = np.array(point)
        value = likelihood(x) if np.all((low < x) & (x < high)) else FLOOR
        best = max(best, value)
        return value

    def tempered(points, exponent):
        if exponent not in peaks:
            # Every stage tries 1 first, so that divisor is kept up to date.
            peaks[exponent] = peaks[1] = best
        values = np.array([remembered(tuple(x)) for x in points.tolist()])
        return exponent * (values - peaks[exponent])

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
            log_evidence=peaks[1] + np.log(found.evidence.item()),
            simulations=likelihood.simulations,
        )

    return run
