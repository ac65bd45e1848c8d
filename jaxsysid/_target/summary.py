"""The named values and pointwise terms of a set of draws, in bounded memory."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import jax
import numpy as np
from jax import Array

from .._dynamics.control import Resolution
from .devices import Rows
from .observations import WHOLE
from .program_target import ProgramTarget

# The most numbers that one draw may add to a pointwise group, or to a deterministic
# site. With the default 2,000 draws that is 66 MB.
MOST_PER_DRAW = 4096
# On a longer record the draws differ by far less than the noise, so few give the moments.
_DRAWS_FOR_LONG_MOMENTS = 128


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
    kernel = Rows(_sites(omitted, tuple(scored)), target.staged, target.width, True)
    parts, moments, rng = [], {}, np.random.default_rng(0)
    normal = [name for name in program.normal if name in scored and block == 1]
    # Resampling repeats draws, and each is simulated once.
    flat = theta.reshape(-1, target.dimension)
    _, firsts, copies = np.unique(flat, True, True, axis=0)
    distinct, rows = flat[np.sort(firsts)], firsts.argsort().argsort()[copies.ravel()]
    done, counts = 0, np.bincount(rows)
    for values, priors, observations in kernel.chunks(distinct, setting):
        size = len(jax.tree.leaves(priors)[0])
        axes = target.layout.time_axes
        terms = {
            n: _blocks(observations[n][0], x, axes[n], block) for n, x in scored.items()
        }
        parts.append((values, priors, terms, {n: observations[n][1:] for n in normal}))
        for name in scored.keys() - set(program.factors):
            if block == 1 or done < _DRAWS_FOR_LONG_MOMENTS:
                weights = counts[done : done + size]
                moments[name] = _accumulate(
                    moments.get(name), weights, *observations[name][1:]
                )
        done += size
    target.budget.count(len(distinct) * likelihood)
    rows = rows.reshape(theta.shape[:-1])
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


@cache
def _sites(omitted: tuple[str, ...], observed: tuple[str, ...]) -> Callable[..., Any]:
    def sites(staged: Any, setting: Array, theta: Array) -> Any:
        found = staged(theta, Resolution(setting[0], setting[1]), setting[2])
        values = {n: x for n, x in found.values.items() if n not in omitted}
        observations = {
            name: (site.terms, site.mean, site.variance)
            for name, site in found.observations.items()
            if name in observed
        }
        return values, found.priors, observations

    return sites


def _blocks(terms: np.ndarray, scored: np.ndarray, time: int, block: int) -> np.ndarray:
    if block == 1:
        return terms if scored.all() else np.where(scored, terms, 0)
    if time:
        terms, scored = np.moveaxis(terms, time + 1, 1), np.moveaxis(scored, time, 0)
    kept = terms.reshape(len(terms), -1) if scored.all() else terms[:, scored]
    if not kept.size:
        return kept
    return np.add.reduceat(kept, np.arange(0, kept.shape[1], block), axis=1)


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
