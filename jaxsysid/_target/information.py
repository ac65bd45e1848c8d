"""The kernel that gives a program's gradient and its Gauss-Newton curvature.

For samples with mean m and variance v, Fisher's information pulled back to the
parameters is

    sum of  m' m'^T / v  +  (log v)' (log v)'^T / 2.

That is exact for normal noise, and a quasi-likelihood's for any other (Wedderburn, 1974).
Heavy tails make the variance a poor guide, so there the outer products of the terms'
gradients stand in (Berndt, Hall, Hall and Hausman, 1974). What has no moments, such as a
factor or a hierarchical prior, gets its exact second derivatives.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._dynamics.control import Resolution
from .._runtime import hardware
from .._runtime.gpu import over_threads
from .heads import heads
from .program import Evaluation
from .sites import Curvature, Observation

# In the prior's standard deviations. It balances rounding against a second difference.
_DIFFERENCE = 1e-5


class Plan(NamedTuple):
    """All that is static about the kernel.

    Attributes:
        reach: No term from here on is ever asked for.
        sites: The name, the time axis and the kind of curvature of each observed site.
        hierarchical: Whether the prior needs its second derivatives.
        exact: Whether to differentiate, or else to take differences.
    """

    reach: int
    sites: tuple[tuple[str, int, Curvature], ...]
    hierarchical: bool
    exact: bool


@cache
def linearisation(plan: Plan) -> Callable[..., Any]:
    """For `Rows`, over a whole batch: the fields of a `Linearisation`.

    Its setting is the resolution, the samples to simulate, and the terms to count.
    Derivatives are along the prior's scales, and curvatures may yet be negative.
    """

    def kernel(shared: Any, setting: Array, theta: Array) -> tuple[Array, ...]:
        staged, gaps, scale = shared
        along = partial(_along, directions=jnp.diag(scale), exact=plan.exact)

        def whole(row: Array) -> Evaluation:
            return staged(row, Resolution(setting[0], setting[1]), setting[2])

        run = (
            heads(whole, plan.reach) if _only_time_is_cut(staged.shapes, plan) else whole
        )

        def series(found: Evaluation) -> list[_Series]:
            return [
                _series(found.observations[name], gaps.get(name), axis, plan, setting[3])
                for name, axis, _ in plan.sites
            ]

        def first_order(row: Array) -> tuple[Array, list[Any]]:
            found = run(row)
            sites = series(found)
            total = sum(site.terms.sum() for site in sites)
            return jnp.stack([found.log_prior, total, found.log_jacobian]), [
                {"moments": site[1:], "scores": site.terms, "hessian": ()}[kind]
                for site, (_, _, kind) in zip(sites, plan.sites, strict=True)
            ]

        def second_order(row: Array) -> Array:
            found = run(row)
            pairs = zip(series(found), plan.sites, strict=True)
            total = sum(x.terms.sum() for x, (_, _, kind) in pairs if kind == "hessian")
            return jnp.stack([found.log_prior if plan.hierarchical else 0.0, total + 0.0])

        if plan.exact and hardware.on_accelerator():
            found = _by_threads(first_order, theta, jnp.diag(scale))
        else:
            found = along(jax.vmap(first_order), theta)
        (values, sites), (gradients, slopes) = found
        count, size = theta.shape
        fisher, residuals = jnp.zeros((count, size, size)), jnp.zeros((count, 3))
        for site, slope, (_, _, kind) in zip(sites, slopes, plan.sites, strict=True):
            if kind == "moments":
                information, sums = jax.vmap(_fisher, (0, 1))(site, slope)
                fisher, residuals = fisher + information, residuals + sums
            elif kind == "scores":
                fisher += jax.vmap(_gram, 1)(slope)
        hessians = jnp.zeros((count, 2, size, size))
        if plan.hierarchical or any(kind == "hessian" for _, _, kind in plan.sites):
            twice = along(lambda x: along(jax.vmap(second_order), x)[1], theta)[1]
            hessians = -twice.transpose(2, 3, 0, 1)
        return values, gradients.transpose(1, 2, 0), fisher, hessians, residuals

    return kernel


def _only_time_is_cut(shapes: Evaluation, plan: Plan) -> bool:
    long = [
        (index == axis and site.terms.ndim > 0)
        for name, axis, _ in plan.sites
        for site in [shapes.observations[name]]
        for index, size in enumerate(site.value.shape)
        if size > plan.reach
    ]
    return bool(long) and all(long)


def _along(
    function: Callable[[Array], Any], theta: Array, directions: Array, exact: bool
) -> tuple[Any, Any]:
    """The value for a batch of rows, and its slopes, with the direction as a first axis.

    The batch is then the last axis of a solver's state, which XLA vectorises.
    """

    def slope(direction: Array) -> tuple[Any, Any]:
        if exact:
            return jax.jvp(
                function, (theta,), (jnp.broadcast_to(direction, theta.shape),)
            )
        step = _DIFFERENCE * direction
        pair = jax.vmap(function)(jnp.stack([theta + step, theta - step]))
        return function(theta), jax.tree.map(
            lambda x: (x[0] - x[1]) / 2 / _DIFFERENCE, pair
        )

    return jax.vmap(slope, out_axes=(None, 0))(directions)


def _by_threads(
    function: Callable[[Array], Any], theta: Array, directions: Array
) -> tuple[Any, Any]:
    """As `_along`, for a function of one row; each row and direction is a thread."""
    pairs = jnp.stack(jnp.broadcast_arrays(theta, directions[:, None]), 2)
    slope = over_threads(lambda pair: jax.jvp(function, (pair[0],), (pair[1],)))
    values, slopes = jax.tree.map(
        lambda x: x.reshape(*pairs.shape[:2], *x.shape[1:]),
        slope(pairs.reshape(-1, *pairs.shape[2:])),
    )
    return jax.tree.map(lambda x: x[0], values), slopes


class _Series(NamedTuple):
    """An observed site with time first, and zeros for whatever does not count.

    Attributes:
        log_variance: It may need broadcasting.
        counted: 1 or 0.
    """

    terms: Array
    errors: Array
    log_variance: Array
    counted: Array


def _series(
    site: Observation, scored: Any, axis: int, plan: Plan, terms: Array
) -> _Series:
    rank = max(site.terms.ndim, 1)

    def head(x: Any) -> Array:
        x = jnp.reshape(x, (1,) * (rank - np.ndim(x)) + np.shape(x))
        return jnp.moveaxis(x, axis, 0)[: plan.reach]

    pointwise = head(site.terms)
    early = (jnp.arange(len(pointwise)) < terms).reshape(-1, *[1] * (rank - 1))
    counted = early if scored is None else early & head(scored)
    errors, variance = head(site.value - site.mean), head(site.variance)
    if variance.shape[0] > 1 or variance.size == errors.size:
        variance = jnp.where(_like(counted, variance), variance, 1)
    return _Series(
        jnp.where(counted, pointwise, 0),
        jnp.where(_like(counted, errors), errors, 0),
        jnp.log(variance),
        jnp.broadcast_to(counted, pointwise.shape).astype(float),
    )


def _like(mask: Array, values: Array) -> Array:
    return mask.reshape(mask.shape + (1,) * (values.ndim - mask.ndim))


def _fisher(site: tuple[Array, ...], slopes: tuple[Array, ...]) -> tuple[Array, Array]:
    """The information of one site at one point, and the sums of its residuals."""
    errors, log_variance, counted = site
    precision = jnp.exp(-log_variance / 2)
    residuals = errors * precision
    counts, squares = counted.sum(0), (residuals**2).sum(0)
    # Where the noise level is off by a factor, this curvature mends it in one step.
    excess = jnp.log(jnp.maximum(squares / jnp.maximum(counts, 1), 1e-3))
    stiffness = jnp.where(jnp.abs(excess) > 1e-6, jnp.expm1(excess) / excess, 1)
    weights = counted * stiffness / 2
    spread = [axis for axis, size in enumerate(log_variance.shape) if size == 1]
    information = _gram(slopes[0] * precision)
    information += _gram(slopes[1] * jnp.sqrt(weights.sum(spread, keepdims=True)))
    neighbours = (residuals[1:] * residuals[:-1]).sum()
    return information, jnp.stack([counts.sum(), squares.sum(), neighbours])


def _gram(slopes: Array) -> Array:
    rows = slopes.reshape(len(slopes), -1)
    return rows @ rows.T
