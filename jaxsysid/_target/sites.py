"""What one sample site of a traced program means for inference."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer
from numpyro import distributions as dist

from .._models.sequential import AbstractSequential

type Site = dict[str, Any]


class Observation(NamedTuple):
    """An observed site at one parameter vector.

    Attributes:
        terms: The pointwise log likelihood.
        value: What was observed, NaN where masked.
        mean: The mean of each sample given the earlier ones, NaN if there is none.
        variance: Its variance, likewise; it may need broadcasting.
    """

    terms: Array
    value: Array
    mean: Array
    variance: Array


def is_latent(site: Site) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def is_observed(site: Site) -> bool:
    return site["type"] == "sample" and site["is_observed"]


def is_factor(site: Site) -> bool:
    return isinstance(unwrap(site["fn"])[0], dist.Unit)


def is_noise_free(site: Site) -> bool:
    return isinstance(unwrap(site["fn"])[0], dist.Delta)


def unwrap(distribution: Any) -> tuple[Any, Any]:
    """The distribution inside plates, `to_event` and masks, and the joint mask."""
    mask = True
    wrappers = dist.ExpandedDistribution | dist.Independent | dist.MaskedDistribution
    while isinstance(distribution, wrappers):
        if isinstance(distribution, dist.Independent) and mask is not True:
            events = (None,) * distribution.reinterpreted_batch_ndims
            mask = jnp.asarray(mask)[(..., *events)]
        if isinstance(distribution, dist.MaskedDistribution):
            mask = mask & distribution._mask
        distribution = distribution.base_dist
    return distribution, mask


def check_prior(site: Site) -> None:
    """Refuse a latent site that has no density to integrate."""
    prior, mask = unwrap(site["fn"])
    name, family = site["name"], type(prior).__name__
    if isinstance(prior, dist.ImproperUniform) or mask is False:
        raise ValueError(
            f"The prior of {name!r} is improper, so there is nothing to start from and "
            "no evidence. Give it a proper prior, however wide."
        )
    if isinstance(prior, dist.Delta):
        raise ValueError(
            f"The site {name!r} is a Delta without data. If it is the output, pass "
            "obs= and check that record.y is set; otherwise use numpyro.deterministic."
        )
    if prior.support.is_discrete:
        raise ValueError(
            f"The latent site {name!r} is discrete ({family}), and only continuous ones "
            "can be inferred. Sum it out, or write a model for each value and use select."
        )


def check_shapes(site: Site) -> None:
    """Refuse an observation that does not line up with its prediction."""
    predicted, observed = tuple(site["fn"].shape()), jnp.shape(site["value"])
    try:
        joint = math.prod(np.broadcast_shapes(predicted, observed))
    except ValueError:
        joint = math.inf
    if joint > max(math.prod(predicted), math.prod(observed)):
        raise ValueError(
            f"The site {site['name']!r} observes shape {observed} against a prediction "
            f"of shape {predicted}, so the samples do not pair up. Give both the same "
            "shape; .ravel() turns a column into a vector."
        )


def observe(site: Site) -> Observation:
    """The pointwise terms of an observed site. Those of missing samples mean nothing."""
    noise, mask = unwrap(site["fn"])
    value = site["value"]
    shape = np.broadcast_shapes(site["fn"].shape(), jnp.shape(value))
    if isinstance(noise, AbstractSequential):
        terms = noise.log_prob(value)
        mean, variance = noise.one_step_moments(value)
    elif isinstance(noise, dist.Delta):
        # No method scores these terms, but the survey needs finite ones to compare.
        terms = (
            dist.Normal(noise.v).to_event(noise.event_dim).log_prob(_without_gaps(value))
        )
        mean, variance = _moments(noise)
    else:
        terms = noise.log_prob(_without_gaps(value))
        mean, variance = _moments(noise)
    if site["scale"] is not None:
        terms = terms * site["scale"]
    terms = jnp.broadcast_to(terms, shape[: len(shape) - noise.event_dim])
    if mask is not True:
        terms = jnp.where(mask, terms, 0.0)
        events = (None,) * noise.event_dim
        value = jnp.where(jnp.asarray(mask)[(..., *events)], value, jnp.nan)
    value, mean = jnp.broadcast_to(value, shape), jnp.broadcast_to(mean, shape)
    return Observation(*(jnp.asarray(x, float) for x in (terms, value, mean, variance)))


def _without_gaps(value: Any) -> Any:
    # A NaN that is masked afterwards would still spoil a reverse-mode gradient.
    if isinstance(value, Tracer):
        return value
    value = np.asarray(value)
    gaps = np.isnan(value)
    return np.where(gaps, value[~gaps].flat[0] if (~gaps).any() else 1, value)


def _moments(noise: Any) -> tuple[Any, Any]:
    try:
        # numpyro would spread the one variance over all the samples.
        if isinstance(noise, dist.Normal):
            return noise.loc, jnp.asarray(noise.scale) ** 2
        return noise.mean, noise.variance
    except NotImplementedError:
        return jnp.nan, jnp.nan
