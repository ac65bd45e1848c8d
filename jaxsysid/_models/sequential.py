"""Observation distributions that depend on earlier outputs."""

import abc
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, constraints


class AbstractSequential(Distribution):
    """A series whose every sample depends on those before it, as in AR noise or NARX.

    Its batch shape is the series' shape, time first, and `log_prob` gives the density
    of each sample given the earlier ones. A series may hold NaN for a missing sample:
    its term is zero and later terms stay finite. Reading the past here, not from
    `record.y`, is what lets `predict` run the model free.
    """

    support = constraints.real  # pyright: ignore

    @property
    def conditionally_normal(self) -> bool:
        """Whether each sample, given the earlier ones, is normal."""
        return True

    @abc.abstractmethod
    def forecast(self, key: Array, seen: ArrayLike) -> Array:
        """Draw each sample given its past: `seen` or, where that is NaN, the draws."""

    @abc.abstractmethod
    def one_step_moments(self, value: ArrayLike) -> tuple[Array, Array]:
        """The mean and variance of each sample of `value` given the earlier ones."""

    def sample(self, key: Array | None, sample_shape: tuple[int, ...] = ()) -> Array:
        assert key is not None
        unseen = jnp.full(self.batch_shape, jnp.nan)
        if not sample_shape:
            return self.forecast(key, unseen)
        keys = jax.random.split(key, math.prod(sample_shape))
        draws = jax.vmap(self.forecast, (0, None))(keys, unseen)
        return draws.reshape(sample_shape + unseen.shape)


def has_gaps(series: Any) -> bool:
    """Whether a series may hold NaN. A traced one cannot be ruled out."""
    return isinstance(series, Tracer) or bool(np.isnan(series).any())


def lagged(series: Any, lag: int) -> Array:
    """The series `lag` samples earlier, with zeros before its start."""
    widths = [(lag, 0)] + [(0, 0)] * (jnp.ndim(series) - 1)
    return jnp.pad(series, widths)[: len(series)]


def unbroken_past(series: Any, most: int) -> Array:
    """How many samples just before each one are not NaN, counting up to `most`."""
    with jax.ensure_compile_time_eval():
        index = jnp.arange(len(series)).reshape((-1,) + (1,) * (jnp.ndim(series) - 1))
        restart = lax.cummax(jnp.where(jnp.isnan(series), index + 1, 0))
        return jnp.minimum(index - lagged(restart, 1), most)
