"""The kernel that sums a program's log likelihood over stretches of the record."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from .._dynamics.control import Resolution
from .._runtime import hardware
from .observations import merged_terms
from .target import SEGMENTS

# Log densities beyond this count as failures, so that their sums cannot overflow.
_IMPOSSIBLE = 1e270


@cache
def segment_sums(
    reach: int, time_axes: tuple[tuple[str, int], ...]
) -> Callable[..., Array]:
    """For `Rows`: the log prior, and the sums between edges among the first terms.

    Its setting is the resolution, the samples to simulate, and then the edges.
    """

    def kernel(shared: Any, setting: Array, theta: Array) -> Array:
        staged, gaps = shared
        found = staged(theta, Resolution(setting[0], setting[1]), setting[2])
        sums = sums_between(
            merged_terms(found, gaps, dict(time_axes))[:reach], setting[3:]
        )
        values = jnp.append(found.log_prior, sums)
        return jnp.where(jnp.abs(values) < _IMPOSSIBLE, values, -jnp.inf)

    return kernel


def sums_between(terms: Array, edges: Array) -> Array:
    """Of `terms[edges[i] : edges[i + 1]]`, for each `i`."""
    if len(edges) < 2:
        return jnp.zeros(0)
    if not hardware.on_accelerator():
        return _running_sums(terms, edges)
    if len(edges) <= SEGMENTS + 1:
        return _masked_sums(terms, edges)
    # A mask for each of many stretches would cost too much.
    return jnp.diff(jnp.append(0, terms.cumsum())[edges])


def _masked_sums(terms: Array, edges: Array) -> Array:
    index = jnp.arange(len(terms))
    inside = (edges[:-1, None] <= index) & (index < edges[1:, None])
    return jnp.where(inside, terms, 0).sum(-1)


_running_sums = custom_vmap(_masked_sums)


@_running_sums.def_vmap
def _over_a_batch(
    size: int, batched: Any, terms: Array, edges: Array
) -> tuple[Array, bool]:
    """Time is the slow axis of a simulation's output, so keep it so to the end."""
    # XLA cannot move a transposition past a reversal. It therefore computes the terms
    # in this order, along contiguous vectors of particles, and three times faster.
    backwards, edges = terms.T[::-1], terms.shape[1] - edges

    def segment(ends: tuple[Array, Array]) -> Array:
        return lax.fori_loop(*ends, lambda row, x: x + backwards[row], jnp.zeros(size))

    return lax.map(segment, (edges[1:], edges[:-1])).T, True
