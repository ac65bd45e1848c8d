"""Which entries of a program's unobserved sites are inferred, and their flat vector.

numpyro's handlers leave three kinds of site that are neither data nor plain parameters:

- A masked entry has no density. If nothing reads it, as under `obs_mask`, it integrates
  out, and is only drawn for the result. Otherwise its prior is improper.
- A site that `substitute` or `replay` has fixed is a constant, whose density counts only
  where it bears on other parameters.
- A scaled prior is the prior times a power of itself, which becomes a factor.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer
from jax.interpreters.partial_eval import dce_jaxpr
from numpyro.distributions import biject_to

from . import sites
from .sites import Site


@dataclass(frozen=True)
class Latent:
    """One latent site, and its place in the flat vector.

    Attributes:
        kept: Over the site's batch, the entries that are in the vector; `None` for all.
    """

    shape: tuple[int, ...]
    free_shape: tuple[int, ...]
    columns: slice
    kept: np.ndarray | None = None

    def part(self, theta: Array) -> Array:
        """The unconstrained value, with zeros for the entries that are not kept."""
        if self.kept is None:
            return theta[self.columns].reshape(self.free_shape)
        blank = jnp.zeros(math.prod(self.free_shape))
        return blank.at[self._entries].set(theta[self.columns]).reshape(self.free_shape)

    def columns_of(self, free: Any) -> Any:
        """The inverse of `part`."""
        return free.ravel() if self.kept is None else free.ravel()[self._entries]

    def where_kept(self, values: Any, otherwise: Any, rank: int | None = None) -> Any:
        """`values` over the batch, or over a shape of this `rank` that starts with it."""
        if self.kept is None:
            return values
        return jnp.where(sites.over_events(self.kept, rank or 0), values, otherwise)

    @property
    def _entries(self) -> np.ndarray:
        kept = sites.over_events(self.kept, len(self.free_shape))
        return np.flatnonzero(np.broadcast_to(kept, self.free_shape))


def lay_out(
    trace: Mapping[str, Site], kept: Mapping[str, np.ndarray]
) -> dict[str, Latent]:
    """Each latent site's place, in the program's order."""
    latents, start = {}, 0
    for name, site in trace.items():
        if sites.is_latent(site):
            shape = jnp.shape(site["value"])
            support = site["fn"].support
            free = (
                shape if support.is_discrete else biject_to(support).inverse_shape(shape)
            )
            size = math.prod(free)
            if name in kept:
                size = size // kept[name].size * int(kept[name].sum())
            latents[name] = Latent(
                shape, free, slice(start, start + size), kept.get(name)
            )
            start += size
    return latents


def flatten(trace: Mapping[str, Site], latents: Mapping[str, Latent]) -> Array:
    """The flat vector of a trace."""
    free = [
        latent.columns_of(_unconstrain(trace[name]["fn"].support, trace[name]["value"]))
        for name, latent in latents.items()
    ]
    return jnp.concatenate([jnp.zeros(0), *free])


def constrain(support: Any, free: Array) -> Array:
    """As numpyro's bijection, but it keeps the digits of values near a middle of zero."""
    if (half := _half_width(support)) is None:
        return biject_to(support)(free)
    return half * (1 - np.finfo(float).eps) * jnp.tanh(free / 2)


def _unconstrain(support: Any, value: Array) -> Array:
    if (half := _half_width(support)) is None:
        return biject_to(support).inv(value)
    return 2 * jnp.arctanh(value / half)


def _half_width(support: Any) -> Any:
    """Of an interval about zero whose ends are plain numbers; `None` for any other."""
    support = getattr(support, "base_constraint", support)
    if bound_count(support) < 2:
        return None
    low, high = support.lower_bound, support.upper_bound
    known = not (isinstance(low, Tracer) or isinstance(high, Tracer))
    return high if known and np.all(np.negative(low) == np.asarray(high)) else None


def bound_count(support: Any) -> int:
    support = getattr(support, "base_constraint", support)
    return hasattr(support, "lower_bound") + hasattr(support, "upper_bound")


def parents(
    run: Callable[[dict[str, Array]], Mapping[str, Site]], latents: Mapping[str, Latent]
) -> dict[str, set[str]]:
    """For each sample site of `run(values)`, the other latents that its density reads."""

    def densities(values: list[Array]) -> dict[str, Array]:
        trace = run(dict(zip(latents, values, strict=True)))
        samples = {n: site for n, site in trace.items() if site["type"] == "sample"}
        return {n: site["fn"].log_prob(site["value"]) for n, site in samples.items()}

    values = [np.ones(latent.shape) for latent in latents.values()]
    jaxpr, shapes = jax.make_jaxpr(densities, return_shape=True)(values)
    found = {}
    for name in shapes:
        used = dce_jaxpr(jaxpr, [other == name for other in sorted(shapes)])[1]
        read = zip(latents, used[len(used) - len(values) :], strict=True)
        found[name] = {latent for latent, is_read in read if is_read} - {name}
    return found
