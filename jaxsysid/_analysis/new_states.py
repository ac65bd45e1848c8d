"""The initial states of a new record, inferred from its first outputs."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.primitives import Messenger

from .._dynamics.control import Resolution
from .._methods.base import Rng
from .._methods.parts import moves
from .._methods.parts.bridge import bridge
from .._methods.parts.level import Level
from .._methods.parts.moves import Cloud, Evaluate, Tuning
from .._methods.parts.populations import Populations
from .._target import sites
from .._target.program import Program
from .._target.summary import summarise
from .._target.target import Target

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
    target = Target(_as_plain_numbers(program.model, parameters), program.args)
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
    seen, terms = target.survey.last_scored + 1, 0
    states = target.draw_prior(rng, 1, _PARTICLES)[..., free]
    tuning = Tuning(most_moves=20 + 2 * int(free.sum()))
    run = Populations(
        Cloud(states, states), Level(0, 0), np.zeros(1), resolution, tuning, "data"
    )
    while terms < seen and not run.extinct:
        before, terms = terms, min(max(2 * terms, 2), seen)
        run = bridge(rng, run, density(theta[0], before), density(theta[0], terms), 0.5)
    if run.extinct:
        raise NoStateFits(
            "No initial state within its prior explains the given outputs. Widen the "
            "priors in x0, or check that this is the record you meant."
        )

    # Then let each draw's state settle under its own parameters.
    own = density(theta, seen)
    states = rng.choice(run.cloud.theta[0], (1, count))
    cloud, tuning = Cloud(states, own(states)[..., None]), run.tuning
    for _ in range(20):
        before = np.median(cloud.values)
        cloud, tuning, *_ = moves.move(
            rng, cloud, lambda x: own(x)[..., None], lambda v: v[..., 0], tuning
        )
        if not np.median(cloud.values) > before + 0.1:
            break
    theta[:, free] = cloud.theta[0]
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
            # Centred on the draws, so that the survey's probes are valid parameters.
            spread = draws.std(0) + 1e-9 * np.abs(draws.mean(0)) + 1e-100
            broad = dist.Normal(jnp.asarray(draws.mean(0)), jnp.asarray(spread))
            msg["fn"] = broad.to_event(msg["fn"].event_dim)
