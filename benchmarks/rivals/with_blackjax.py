"""blackjax's tempered SMC and nested slice sampler, over a `lax.scan` likelihood.

The particles are split into an independent population on each core, so that the cores
never wait for each other within a step. The populations are pooled by their evidence.
"""

from .devices import CORES  # isort: skip

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from blackjax.mcmc import random_walk
from blackjax.smc import resampling
from scipy.special import logsumexp, softmax

from .likelihood import answer, box, in_jax

PACKAGES = ["blackjax", "jax"]


def log_prior_of(problem):
    low, high = box(problem)
    inside = -np.log(high - low).sum()
    return lambda x: jnp.where(jnp.all((low < x) & (x < high)), inside, -jnp.inf)


def start(problem, particles, seed):
    """Prior draws for each core, and a function that makes keys for a step."""
    rng, (low, high) = np.random.default_rng(seed), box(problem)
    draws = rng.uniform(low, high, (CORES, particles // CORES, len(low)))
    return draws, lambda: rng.integers(2**32, size=(CORES, 2), dtype=np.uint32)


def pooled(problem, points, log_weights, simulations):
    return answer(
        problem,
        np.reshape(points, (log_weights.size, -1)),
        softmax(log_weights).ravel(),
        log_evidence=logsumexp(log_weights) - np.log(CORES),
        simulations=simulations,
    )


def tempered(problem, particles=2048, moves=40):
    """Random-walk moves in the population's covariance, at a mixture of scales.

    With one scale, 10 moves and stages of half the ESS, the evidence of `duffing` is
    about 4 too low.
    """
    log_prior, log_likelihood = log_prior_of(problem), in_jax(problem)

    @jax.pmap
    def step(key, state):
        covariance = jnp.cov(state.particles.T, aweights=state.weights)
        factor = 2.38 * jnp.linalg.cholesky(covariance / len(covariance))

        def move(key, state, density):
            key, scale_key = jax.random.split(key)
            scale = 10 ** jax.random.uniform(scale_key, minval=-1.5, maxval=0.3)
            kernel = random_walk.build_additive_step()
            return kernel(key, state, density, random_walk.normal(scale * factor))

        state, info = blackjax.adaptive_tempered_smc(
            log_prior,
            log_likelihood,
            move,
            random_walk.init,
            {},
            resampling.systematic,
            target_ess=0.9,
            num_mcmc_steps=moves,
        ).step(key, state)
        return state, info.log_likelihood_increment

    def run(seed):
        draws, keys = start(problem, particles, seed)
        weights = np.full(draws.shape[:2], 1 / draws.shape[1])
        state = blackjax.smc.tempered.TemperedSMCState(draws, weights, np.zeros(CORES))
        increments = []
        while state.tempering_param.min() < 1:
            state, increment = jax.device_get(step(keys(), state))
            increments.append(increment)
        with np.errstate(divide="ignore"):
            log_weights = np.log(state.weights) + np.sum(increments, 0)[:, None]
        # A stage also evaluates to choose its exponent, to start its moves and to weigh.
        simulations = len(increments) * particles * (moves + 3)
        return pooled(problem, state.particles, log_weights, simulations)

    return run


def nested(problem, particles=512, steps_per_parameter=4):
    """A quarter of the live points is replaced at each step.

    Simulations are those that each slice needs, without those of waiting for the batch.
    """
    live = particles // CORES
    sampler = blackjax.nss(
        log_prior_of(problem),
        in_jax(problem),
        num_inner_steps=steps_per_parameter * len(problem["names"]),
        num_delete=live // 4,
    )
    init = jax.pmap(sampler.init)

    @jax.pmap
    def step(key, state):
        state, info = sampler.step(key, state)
        slices = info.update_info
        cost = (2 + slices.num_expansions + slices.num_shrink).sum()
        return state, (info.particles, cost, state.integrator)

    def run(seed):
        draws, keys = start(problem, particles, seed)
        state, batches, simulations, left = init(draws), [], particles, np.inf
        while left > -3:
            state, report = step(keys(), state)
            dead, cost, sums = jax.device_get(report)
            batches.append(dead)
            simulations += cost.sum()
            left = np.max(sums.logZ_live - sums.logZ)
        batches.append(jax.device_get(state.particles))
        # In NumPy, as blackjax's own weights would compile again for each run's length.
        levels = np.hstack([batch.loglikelihood for batch in batches])
        order = np.argsort(levels)
        alive = np.hstack([live - np.arange(b.position.shape[1]) for b in batches])
        log_widths = np.log(-np.expm1(-1 / alive)) - np.cumsum(1 / alive) + 1 / alive
        log_weights = levels + log_widths[np.argsort(order)]
        points = np.hstack([batch.position for batch in batches])
        return pooled(problem, points, log_weights, simulations)

    return run
