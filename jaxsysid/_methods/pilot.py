"""Where another method starts: at the answer of `Auto`, or at the user's values."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._dynamics.control import Resolution
from .._dynamics.problem import DEFAULT_SUBSTEPS
from .._target.program_target import ProgramTarget
from .._target.target import Target
from .auto import engine
from .auto.search import Search
from .auto.weighing import Weighing
from .base import CHAINS, DRAWS, Info, Outcome, Rng, check_kind

type Start = Mapping[str, Any] | None

# The state of a pilot run.
Piloting = Search | Weighing
start = engine.begin

# Without a pilot, this serves until there are draws to judge the step by.
FIRST_RESOLUTION = Resolution(DEFAULT_SUBSTEPS, 4)


def check_start(init: Any) -> None:
    check_kind("init", init, Mapping | None, 'values by site, as in {"k": 50.0}')


def step[State](
    target: Target, state: Piloting, rng: Rng, then: Callable[[Outcome], State]
) -> tuple[Piloting | State, Info]:
    """One stage of the pilot; after the last, the state that `then` makes of its outcome.

    The pilot fills the first third of the progress bar.
    """
    found, info = engine.step(target, state, rng, (CHAINS, DRAWS))
    info = {**info, "progress": info["progress"] / 3} if "progress" in info else info
    return then(found) if isinstance(found, Outcome) else found, info


def with_doubts(outcome: Outcome, pilot: Outcome | None) -> Outcome:
    """A method sees only where its pilot led it, so it takes on the pilot's doubts."""
    if pilot is None or not pilot.failure:
        return outcome
    failure = f"in its pilot run, {pilot.failure}"
    return outcome.replace(failure=failure, points={**pilot.points, **outcome.points})


def given_points(
    target: ProgramTarget, init: Mapping[str, Any], count: int, rng: Rng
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


def cautious_factor(target: ProgramTarget, rng: Rng) -> np.ndarray:
    """A guess at the posterior's Cholesky factor, for when there is no pilot."""
    lower, upper = np.quantile(target.draw_prior(rng, 256), [0.25, 0.75], axis=0)
    return np.diag(0.01 * (upper - lower))
