"""The `events=` of `simulate`."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer

from .state import PyTree

type Jump = Callable[[PyTree], PyTree]


class Event(NamedTuple):
    """A vector of times at which steps end, and what then happens to the state."""

    times: Any
    jump: Jump | None = None


def as_events(events: Any) -> list[Event]:
    """From times, `(time, map)` pairs, or a dict of maps by time."""
    if events is None:
        return []
    if isinstance(events, Mapping):
        events = list(events.items())
    if _is_pair(events) or not isinstance(events, list | tuple):
        events = [events]
    # Neighbours that share a map are one event, whose map is traced only once.
    runs: list[tuple[list[Any], Jump | None]] = []
    for item in events:
        times, jump = item if _is_pair(item) else (item, None)
        if not runs or runs[-1][1] is not jump:
            runs.append(([], jump))
        runs[-1][0].append(as_times("events", times))
    return [Event(_joined(times), jump) for times, jump in runs]


def as_times(name: str, times: Any) -> Any:
    """A vector of finite numbers, which may be traced."""
    if any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(times)):
        return jnp.ravel(jnp.asarray(times, float))
    try:
        vector = np.ravel(np.asarray(times, float))
    except (TypeError, ValueError):
        vector = np.array([np.nan])
    if not np.isfinite(vector).all():
        raise ValueError(
            f"{name} takes finite times, not {times!r}. An event that changes the state "
            "is a pair, as in events=[2.0, (5.0, lambda x: x + dose)]."
        )
    return vector


def _is_pair(item: Any) -> bool:
    paired = isinstance(item, list | tuple) and len(item) == 2
    return paired and (item[1] is None or callable(item[1]))


def _joined(parts: list[Any]) -> Any:
    traced = any(isinstance(part, Tracer) for part in parts)
    return (jnp if traced else np).concatenate(parts)
