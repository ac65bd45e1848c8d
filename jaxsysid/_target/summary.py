"""The named values and pointwise terms of a set of draws, in bounded memory."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._dynamics.control import Resolution
from .devices import Rows
from .observations import WHOLE
from .program import Evaluation
from .program_target import ProgramTarget
from .segments import sums_between

# The most numbers that one draw may add to a pointwise group, or to a deterministic
# site. With the default 2,000 draws that is 66 MB.
MOST_PER_DRAW = 4096
# On a longer record the draws differ by far less than the noise, so few give the moments.
_SHARE_FOR_LONG_MOMENTS = 1 / 16


@dataclass(frozen=True)
class Summary:
    """A program's sites at some draws. Arrays lead with the shape of the draws.

    Attributes:
        values: Latent sites, and the deterministic ones that are small enough.
        omitted: The deterministic sites that are not.
        log_priors: The prior density of each latent site's values.
        bounds: The lower and upper bound of each one's prior.
        terms: Each observed site's log likelihood. If `block > 1`, these are the sums of
            `block` scored terms, in order along time; else those not scored are zero.
        block: How many terms were added into each.
        fitted: For each observed site, the mean and the standard deviation of each
            sample given the earlier ones, over all draws.
        replicas: Draws of the same, for the normal sites, if `block` is 1.
    """

    values: dict[str, np.ndarray]
    omitted: tuple[str, ...]
    log_priors: dict[str, np.ndarray]
    bounds: dict[str, tuple[np.ndarray, np.ndarray]]
    terms: dict[str, np.ndarray]
    block: int
    fitted: dict[str, tuple[np.ndarray, np.ndarray]]
    replicas: dict[str, np.ndarray]

    @property
    def log_prior(self) -> np.ndarray:
        return np.sum(list(self.log_priors.values()), 0)

    @cached_property
    def log_likelihood(self) -> np.ndarray:
        sites = [x.reshape(*self.log_prior.shape, -1) for x in self.terms.values()]
        return np.sum([terms.sum(-1) for terms in sites], 0)


def summarise(
    target: ProgramTarget,
    theta: np.ndarray,
    resolution: Resolution,
    likelihood: bool = True,
) -> Summary:
    """Run the untouched program at each row of `theta`."""
    program, scored = target.program, target.layout.scored if likelihood else {}
    block = math.ceil(sum(map(np.sum, scored.values())) / MOST_PER_DRAW) or 1
    setting = np.array([*resolution, WHOLE], np.int64)
    omitted = tuple(
        name
        for name, value in target.staged.shapes.values.items()
        if value.size > MOST_PER_DRAW and name not in program.latents
    )
    # Resampling repeats draws, and each is simulated once.
    distinct, rows = distinct_rows(theta)
    counts, rng = np.bincount(rows.ravel()), np.random.default_rng(0)
    observed = tuple(name for name in scored if name not in program.factors)
    normal = [name for name in program.normal if name in scored and block == 1]
    axes = target.layout.time_axes
    blocks = {n: _blocks(x, axes[n], block) for n, x in scored.items() if block > 1}
    function = _sites(omitted, tuple(scored), tuple((n, axes[n]) for n in blocks))
    kernel = Rows(function, (target.staged, blocks), target.width, not blocks)
    parts, moments, done = [], {}, 0

    def accumulate(predictions: dict[str, Any]) -> None:
        nonlocal done
        size = len(jax.tree.leaves(predictions)[0])
        for name in observed:
            weights = counts[done : done + size]
            moments[name] = _accumulate(moments.get(name), weights, *predictions[name])
        done += size

    chunks = kernel.chunks(distinct, setting, resolution.steps)
    for values, priors, terms, predictions in chunks:
        if predictions:
            accumulate(predictions)
            terms = {
                n: x if scored[n].all() else np.where(scored[n], x, 0)
                for n, x in terms.items()
            }
        parts.append((values, priors, terms, {n: predictions[n] for n in normal}))
    if blocks and observed:
        kernel = Rows(_predictions(observed), target.staged, target.width, few=True)
        some = distinct[: math.ceil(_SHARE_FOR_LONG_MOMENTS * len(distinct))]
        for predictions in kernel.chunks(some, setting, resolution.steps):
            accumulate(predictions)
        target.budget.count(len(some))
    target.budget.count(len(distinct) * likelihood)
    values, priors, terms, normals = jax.tree.map(
        lambda *x: np.concatenate(x)[rows], *parts
    )
    replicas = {
        name: _normal_draws(rng, rows.ndim, *pair) for name, pair in normals.items()
    }
    order = dict.fromkeys([*program.latents, *values])
    fitted = {name: _mean_and_sd(sums) for name, sums in moments.items()}
    return Summary(
        values={name: values[name] for name in order},
        omitted=omitted,
        log_priors={name: priors[name][0] for name in program.latents},
        bounds={name: priors[name][1:] for name in program.latents},
        terms=terms,
        block=block,
        fitted=fitted,
        replicas=replicas,
    )


def _normal_draws(
    rng: np.random.Generator, leading: int, mean: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """In NumPy, since JAX's generator would take a fifth of a fit's time to compile."""
    axes = range(leading, leading + mean.ndim - variance.ndim)
    spread = np.expand_dims(np.sqrt(variance), tuple(axes))
    return mean + spread * rng.standard_normal(mean.shape, np.float32)


def distinct_rows(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In the order that they first come; and which of them each row of `theta` is."""
    flat = theta.reshape(-1, theta.shape[-1])
    _, firsts, copies = np.unique(flat, True, True, axis=0)
    rows = firsts.argsort().argsort()[copies.ravel()]
    return flat[np.sort(firsts)], rows.reshape(theta.shape[:-1])


@cache
def _sites(
    omitted: tuple[str, ...],
    scored: tuple[str, ...],
    blocked: tuple[tuple[str, int], ...],
) -> Callable[..., Any]:
    """Long series are summed where they are made, as moving them would take longer."""

    def sites(shared: Any, setting: Array, theta: Array) -> Any:
        staged, blocks = shared
        found = staged(theta, Resolution(setting[0], setting[1]), setting[2])
        values = {n: x for n, x in found.values.items() if n not in omitted}
        terms = {name: found.observations[name].terms for name in scored}
        for name, axis in blocked:
            counted, edges = blocks[name]
            series = jnp.moveaxis(jnp.atleast_1d(terms[name]), axis, 0).ravel()
            terms[name] = sums_between(jnp.where(counted, series, 0), edges)
        return values, found.priors, terms, {} if blocked else _moments(found, scored)

    return sites


@cache
def _predictions(names: tuple[str, ...]) -> Callable[..., Any]:
    def predictions(staged: Any, setting: Array, theta: Array) -> Any:
        found = staged(theta, Resolution(setting[0], setting[1]), setting[2])
        return _moments(found, names)

    return predictions


def _moments(found: Evaluation, names: tuple[str, ...]) -> dict[str, tuple[Array, Array]]:
    return {
        n: (found.observations[n].mean, found.observations[n].variance) for n in names
    }


def _blocks(scored: np.ndarray, time: int, block: int) -> tuple[np.ndarray, np.ndarray]:
    """Which terms count, in order along time, and the edges of their blocks."""
    counted = np.moveaxis(np.atleast_1d(scored), time, 0).ravel()
    return counted, np.append(np.flatnonzero(counted)[::block], len(counted))


type Sums = tuple[np.ndarray, float, np.ndarray, np.ndarray]


def _accumulate(
    sums: Sums | None, weights: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> Sums:
    """Moments about the first draw, which a large offset cannot swamp."""
    origin, count, first, second = sums or (mean[0].copy(), 0, 0.0, 0.0)
    with np.errstate(invalid="ignore", over="ignore"):
        shift = mean - origin
        squares = np.einsum("n,n...,n...->...", weights, shift, shift)
        squares = squares + np.tensordot(weights, variance, 1)
        first = first + np.tensordot(weights, shift, 1)
        return origin, count + weights.sum(), first, second + squares


def _mean_and_sd(sums: Sums) -> tuple[np.ndarray, np.ndarray]:
    origin, count, first, second = sums
    with np.errstate(invalid="ignore", over="ignore"):
        return origin + first / count, np.sqrt(second / count - (first / count) ** 2)
