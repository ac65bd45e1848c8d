"""The initial states of a new record, inferred from its first outputs."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.primitives import Messenger

from .._dynamics.control import Resolution
from .._methods.base import Rng
from .._methods.smc import kernels
from .._methods.smc.kernels import Evaluate, Particles, Tuning
from .._methods.smc.step import carry
from .._target import sites
from .._target.program import Program
from .._target.program_target import ProgramTarget
from .._target.summary import summarise

_PARTICLES = 512


class NoStateFits(ValueError):
    """The likelihood of the given outputs is zero for every initial state."""


def infer_states(
    program: Program,
    parameters: Mapping[str, np.ndarray],
    count: int,
    resolution: Resolution,
    rng: Rng,
) -> dict[str, np.ndarray]:
    """For each draw of the `parameters`, the states given the outputs that are seen.

    The parameters stay as they are, so the new outputs set the state and nothing else.
    """
    target = ProgramTarget(_as_plain_numbers(program.model, parameters), program.args)
    latents = target.program.latents
    theta = target.draw_prior(rng, count)
    free = np.ones(target.dimension, bool)
    for name, draws in parameters.items():
        theta[:, latents[name].columns] = draws.reshape(count, -1)
        free[latents[name].columns] = False

    def density(held: np.ndarray, terms: int) -> Evaluate:
        def log_density(states: np.ndarray) -> np.ndarray:
            full = np.array(np.broadcast_to(held, (*states.shape[:-1], len(free))))
            full[..., free] = states
            return target.evaluate(full, resolution, [terms]).sum(-1)

        return log_density

    # Anneal over the seen outputs at one draw of the parameters.
    seen, terms = target.layout.last_scored + 1, 0
    states, alive = target.draw_prior(rng, _PARTICLES)[:, free], True
    while terms < seen and alive:
        before, terms = terms, min(max(2 * terms, 2), seen)
        ends = density(theta[0], before), density(theta[0], terms)
        states, alive = carry(rng, states, lambda x, ends=ends: [f(x) for f in ends])
    if not alive:
        raise NoStateFits(
            "No initial state within its prior explains the given outputs. Widen the "
            "priors in x0, or check that this is the record you meant."
        )

    # Then let each draw's state settle under its own parameters.
    own = density(theta, seen)
    states = rng.choice(states, (1, count))
    particles = Particles(states, own(states)[..., None])
    tuning = Tuning(kernels.move_limit(states.shape[-1]))
    for _ in range(20):
        before = np.median(particles.values)
        particles, tuning, *_ = kernels.move(
            rng, particles, lambda x: own(x)[..., None], lambda v: v[..., 0], tuning
        )
        if not np.median(particles.values) > before + 0.1:
            break
    theta[:, free] = particles.theta[0]
    values = summarise(target, theta, resolution, likelihood=False).values
    return {name: values[name] for name in latents if name not in parameters}


class _as_plain_numbers(Messenger):
    """Swap these sites' priors for a broad normal, so the flat vector holds their values.

    It also drops a prior that was scaled by outputs which are now hidden.
    """

    def __init__(self, fn: Any, values: Mapping[str, np.ndarray]):
        self.values = values
        super().__init__(fn)

    def process_message(self, msg: sites.Site) -> None:
        if sites.is_latent(msg) and msg["value"] is None and msg["name"] in self.values:
            draws = self.values[msg["name"]]
            # Centred on the draws, so that the layout's probes are valid parameters.
            spread = draws.std(0) + 1e-9 * np.abs(draws.mean(0)) + 1e-100
            broad = dist.Normal(jnp.asarray(draws.mean(0)), jnp.asarray(spread))
            msg["fn"] = broad.to_event(msg["fn"].event_dim)
