"""The search and the weighing in a row: what `Auto` runs, and every pilot."""

import numpy as np

from ..._target.target import Target
from ..base import Info, Outcome, Rng, few_draws, from_prior
from . import search, weighing
from .policy import POLICY
from .search import Modes, Search
from .weighing import Weighing

type State = Search | Weighing

# A stage holds a few matrices of this order for each of its starts.
MAX_DIMENSION = 300


def begin(target: Target, rng: Rng) -> Search:
    if target.dimension > MAX_DIMENSION:
        raise ValueError(
            f"The model has {target.dimension} parameters, and a search for its modes "
            f"handles at most {MAX_DIMENSION}. Use NUTS(init=...) or Laplace(init=...)."
        )
    return search.begin(target, rng)


def step(
    target: Target, state: State, rng: Rng, shape: tuple[int, int]
) -> tuple[State | Outcome, Info]:
    """`shape` is that of the result: `(chains, draws)`."""
    if isinstance(state, Weighing):
        return weighing.step(target, state, rng, shape)
    found, info = search.step(target, state, rng)
    return Weighing(found) if isinstance(found, Modes) else found, info


def stop(
    target: Target, state: State | None, rng: Rng, cause: str, shape: tuple[int, int]
) -> Outcome:
    """The best peaks that are known; before the first stage there is only the prior."""
    if (modes := _best(state)) is None:
        return from_prior(target, rng, cause, shape)
    distinct = few_draws(target, shape)
    return weighing.unweighed(modes.replace(failure=cause), rng, shape, distinct)


def ceiling(state: State) -> float:
    """The highest log likelihood at a peak once a search has been fair, and else NaN.

    It has been when it has ended, or has been repeated for its doubts.
    """
    if isinstance(state, Weighing):
        return state.modes.ceiling
    return state.ceiling if state.local or state.passes > POLICY.idle_passes else np.nan


def _best(state: State | None) -> Modes | None:
    if not isinstance(state, Search):
        return state and state.modes
    peaks = state.found or state.peaks
    if peaks is None:
        return None
    return Modes(peaks, state.resolution, state.ceiling)
