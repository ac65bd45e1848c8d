"""What one sample site of a traced program means for inference."""

import math
from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer
from numpyro import distributions as dist

from .._models.sequential import AbstractSequential

type Site = dict[str, Any]
# What an observed site's curvature is found from; see `information`.
type Curvature = Literal["moments", "scores", "hessian"]

# Marks, in `infer`, an unobserved site whose value one of the program's handlers has set.
FIXED = "fixed"
# The families whose mean and variance say how sharply a sample pins them down.
_WITH_MOMENTS = dist.Normal | dist.LogNormal | dist.Gamma | dist.Poisson
# The outer products of fewer gradients than this are too noisy to be a curvature.
_MANY_SCORES = 32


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
    return site["type"] == "sample" and not (site["is_observed"] or is_fixed(site))


def is_fixed(site: Site) -> bool:
    return FIXED in site.get("infer", ())


def is_observed(site: Site) -> bool:
    return site["type"] == "sample" and site["is_observed"]


def is_factor(site: Site) -> bool:
    return isinstance(unwrap(site["fn"])[0], dist.Unit)


def is_noise_free(site: Site) -> bool:
    return isinstance(unwrap(site["fn"])[0], dist.Delta)


def is_normal(site: Site) -> bool:
    """Whether each sample, given the earlier ones, is normal with its two moments."""
    noise = unwrap(site["fn"])[0]
    normal = type(noise) is dist.Normal or getattr(noise, "conditionally_normal", False)
    return normal and site["scale"] is None


def curvature(site: Site) -> Curvature:
    noise = unwrap(site["fn"])[0]
    if isinstance(noise, AbstractSequential):
        return "moments" if is_normal(site) else "scores"
    few = jnp.size(site["value"]) < _MANY_SCORES
    if isinstance(noise, dist.StudentT | dist.Cauchy | dist.Laplace):
        return "hessian" if few else "scores"
    plain = site["scale"] is None and not noise.event_dim
    return "moments" if plain and isinstance(noise, _WITH_MOMENTS) else "hessian"


def over_events(values: Any, rank: int) -> Any:
    """Values over a batch, with axes added after it up to `rank`."""
    return values[(..., *[None] * (rank - np.ndim(values)))]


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
    prior = unwrap(site["fn"])[0]
    name, family = site["name"], type(prior).__name__
    if isinstance(prior, dist.ImproperUniform):
        raise improper(name)
    if isinstance(prior, dist.Delta):
        raise ValueError(
            f"The site {name!r} is a Delta without data. If it is the output, pass "
            "obs= and check that record.y is set; otherwise use numpyro.deterministic."
        )
    # A masked site may yet turn out to be read by nothing.
    if prior.support.is_discrete and unwrap(site["fn"])[1] is True:
        raise discrete(name, family)


def discrete(name: str, family: str) -> ValueError:
    return ValueError(
        f"The latent site {name!r} is discrete ({family}), and only continuous ones "
        "can be inferred. Sum it out, or write a model for each value and use select."
    )


def improper(name: str) -> ValueError:
    return ValueError(
        f"The prior of {name!r} is improper, or masked where the model uses it, so there "
        "is nothing to start from and no evidence. Give it a proper prior, however wide."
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
        # No method scores these terms, but the layout's probes need finite ones.
        terms = (
            dist.Normal(noise.v).to_event(noise.event_dim).log_prob(_without_gaps(value))
        )
        mean, variance = _moments(noise)
    else:
        terms = noise.log_prob(_without_gaps(value))
        mean, variance = _moments(noise)
    terms = jnp.broadcast_to(terms, shape[: len(shape) - noise.event_dim])
    if site["scale"] is not None:
        terms = terms * _weights(site, terms.shape)
    if mask is not True:
        terms = jnp.where(mask, terms, 0.0)
        events = (None,) * noise.event_dim
        value = jnp.where(jnp.asarray(mask)[(..., *events)], value, jnp.nan)
    value, mean = jnp.broadcast_to(value, shape), jnp.broadcast_to(mean, shape)
    return Observation(*(jnp.asarray(x, float) for x in (terms, value, mean, variance)))


def mask_of(site: Site) -> Any:
    """Which entries of a site count, over the batch of its innermost distribution."""
    prior, mask = unwrap(site["fn"])
    shape = jnp.shape(site["value"])
    return jnp.broadcast_to(mask, shape[: len(shape) - prior.event_dim])


def log_densities(site: Site) -> Array:
    """Likewise, the log density of each entry, without its mask or scale."""
    terms = unwrap(site["fn"])[0].log_prob(site["value"])
    return jnp.broadcast_to(terms, jnp.shape(mask_of(site)))


def weighted(site: Site, less: float = 0.0) -> Array:
    """A site's log density as numpyro has it, with its scale lowered by `less`."""
    terms = log_densities(site)
    weights = 1.0 if site["scale"] is None else _weights(site, terms.shape)
    return jnp.where(mask_of(site), (weights - less) * terms, 0).sum()


def bounds(site: Site) -> tuple[Any, Any]:
    """The ends of a prior's support; infinite if it is no interval."""
    support = unwrap(site["fn"])[0].support
    support = getattr(support, "base_constraint", support)
    ends = (
        getattr(support, "lower_bound", -np.inf),
        getattr(support, "upper_bound", np.inf),
    )
    return jnp.asarray(ends[0], float), jnp.asarray(ends[1], float)


def _weights(site: Site, shape: tuple[int, ...]) -> Array:
    """The scale of each of the terms, whose last axes may belong to the site's event."""
    events = site["fn"].event_dim - unwrap(site["fn"])[0].event_dim
    scale = jnp.asarray(site["scale"], float)[(..., *[None] * events)]
    # numpyro would repeat a term for each entry of a larger scale.
    spread = jnp.broadcast_to(scale, np.broadcast_shapes(scale.shape, shape))
    if spread.shape == shape:
        return scale
    spread = spread.sum(tuple(range(spread.ndim - len(shape))))
    return spread.sum([axis for axis, n in enumerate(shape) if n == 1], keepdims=True)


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
