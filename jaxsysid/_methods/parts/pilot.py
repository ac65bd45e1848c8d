"""A short annealing run that puts another method into the true mode."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..._dynamics.control import Resolution
from ..._dynamics.problem import DEFAULT_SUBSTEPS
from ..._target.target import Target
from ..base import Info, Outcome, Rng, check_kind
from ..tmcmc import TMCMC
from .populations import population_size
from .search import Search

type Start = Mapping[str, Any] | None

# Without a pilot, this serves until there are draws to judge the step by.
FIRST_RESOLUTION = Resolution(DEFAULT_SUBSTEPS, 4)
# For methods that have no budget of their own.
_BUDGET = 5e6


def check_start(init: Any) -> None:
    check_kind("init", init, Mapping | None, 'values by site, as in {"k": 50.0}')


def start(target: Target, rng: Rng) -> Search:
    return _method(target).begin(target, rng)


def step[State](
    target: Target,
    state: Search,
    rng: Rng,
    then: Callable[[Outcome], State],
    max_simulations: float = _BUDGET,
) -> tuple[Search | State, Info]:
    """One stage of the pilot; after the last, the state that `then` makes of its outcome.

    The pilot fills the first third of the progress bar.
    """
    found, info = _method(target, max_simulations).step(target, state, rng)
    info = info and {**info, "progress": info["progress"] / 3}
    return then(found) if isinstance(found, Outcome) else found, info


def with_verdict(outcome: Outcome, pilot: Outcome | None) -> Outcome:
    """A method sees only where its pilot led it, so it takes on the pilot's doubts."""
    if pilot is None:
        return outcome
    failure = f"in its pilot run, {pilot.failure}" if pilot.failure else outcome.failure
    misfit = {name: x for name, x in pilot.attrs.items() if name == "misfit"}
    return outcome.replace(failure=failure, attrs={**outcome.attrs, **misfit})


def given_points(
    target: Target, init: Mapping[str, Any], count: int, rng: Rng
) -> np.ndarray:
    """`count` flat vectors from the user's `init=`; the prior supplies any other site."""
    latents, values = target.program.latents, {}
    for name, value in init.items():
        if name not in latents:
            raise ValueError(
                f"init names {name!r}, but the latent sites are {list(latents)}."
            )
        shapes = latents[name].shape, (count, *latents[name].shape)
        if np.shape(value) not in ((), *shapes):
            raise ValueError(
                f"init[{name!r}] has shape {np.shape(value)}, not {shapes[0]} or, with "
                f"one value for each chain, {shapes[1]}."
            )
        values[name] = np.broadcast_to(np.asarray(value, float), shapes[1])
    for _ in range(100 if len(values) < len(latents) else 1):
        theta = target.program.unconstrain(values, count, rng)
        possible = np.isfinite(target.evaluate(theta, FIRST_RESOLUTION)).all(-1)
        if possible.any():
            # A chain that would start where the system is unstable joins another.
            return np.where(possible[:, None], theta, theta[np.argmax(possible)])
    raise ValueError(
        "The posterior density is zero at init. Check that it lies strictly inside the "
        "priors, and that the system is stable there."
    )


def cautious_factor(target: Target, rng: Rng) -> np.ndarray:
    """A guess at the posterior's Cholesky factor, for when there is no pilot."""
    lower, upper = np.quantile(target.draw_prior(rng, 256), [0.25, 0.75], axis=0)
    return np.diag(0.01 * (upper - lower))


def _method(target: Target, max_simulations: float = _BUDGET) -> TMCMC:
    particles = population_size(target.dimension, 24)
    return TMCMC(particles=particles, max_simulations=max_simulations)
