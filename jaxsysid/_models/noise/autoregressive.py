"""Coloured noise: a stationary autoregression about the response."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array, lax
from jax.core import Tracer
from jax.typing import ArrayLike
from numpyro.distributions import Distribution

from ..._dynamics.sweep import scan
from ..parameters import Parameter, check_integers, check_parameters, draw, shape_of
from ..sequential import AbstractSequential, has_gaps, unbroken_past
from .independent import AbstractNoise, per_channel, student

# Gives each sample its entry of a table that is indexed by the number of known lags.
type Lookup = Callable[[Array], Array]


class AR(AbstractNoise):
    """Coloured noise: `e[t] = a[1] e[t-1] + ... + a[p] e[t-p] + sigma w[t]`.

    The coefficients come from the partial autocorrelations `pacf`, so the noise is
    stationary for every draw (Barndorff-Nielsen and Schou, 1973). The first samples are
    scored by the stationary distribution, and so are those that follow a gap.

    Attributes:
        sigma: The size of the innovations, in the output's units. The noise itself is
            larger by `1 / sqrt(prod(1 - pacf^2))`, so let the prior reach far down.
        order: The number of lags, `p`.
        pacf: One prior for all lags, or `order` priors or numbers, between -1 and 1.
        dof: If given, `w` is Student's t with these degrees of freedom, not normal.
    """

    sigma: Parameter
    order: int = eqx.field(default=1, static=True)
    pacf: Parameter = dist.Uniform(-1.0, 1.0)
    dof: Parameter = None

    def __check_init__(self) -> None:
        check_integers(self, 1, order=self.order)
        check_parameters(self, positive=True, scalar=False, sigma=self.sigma)
        check_parameters(self, scalar=False, pacf=self.pacf)
        if self.dof is not None:
            check_parameters(self, positive=True, scalar=False, dof=self.dof)
        shape = shape_of(self.pacf)
        if shape[:1] not in ((), (self.order,)):
            raise ValueError(f"pacf has {shape[0]} entries, but order is {self.order}.")
        fixed = isinstance(self.pacf, int | float | np.ndarray)
        if fixed and np.abs(self.pacf).max() >= 1:
            raise ValueError(f"pacf must lie between -1 and 1, not {self.pacf}.")

    def __call__(self, response: Any, offset: Any = 0.0) -> Distribution:
        sigma = per_channel("sigma", self.sigma, response)
        shape = (self.order, *jnp.shape(response)[1:])
        # Transposed, so that one value for each lag spreads over the channels.
        pacf = jnp.transpose(draw("pacf", self.pacf, shape))
        pacf = jnp.broadcast_to(pacf, shape[::-1]).T
        dof = per_channel("dof", self.dof, response)
        return Autoregression(response + offset, sigma, pacf, dof)


def levinson(pacf: Array) -> Array:
    """Row `n` holds the best weights for predicting from `n` earlier samples."""
    rows, coefficients = [jnp.zeros_like(pacf)], pacf[:0]
    for lag, partial in enumerate(pacf):
        shorter = coefficients - partial * coefficients[::-1]
        coefficients = jnp.concatenate([shorter, partial[None]])
        rows.append(jnp.concatenate([coefficients, jnp.zeros_like(pacf[lag + 1 :])]))
    return jnp.stack(rows)


class Autoregression(AbstractSequential):
    """`response` plus AR noise. `pacf` has shape `(order, *response.shape[1:])`."""

    pytree_data_fields = ("response", "coefficients", "scales", "dof")

    def __init__(self, response: Array, sigma: Any, pacf: Array, dof: Any = None):
        self.response, self.dof = response, dof
        # Both are indexed by the number of earlier samples that are known.
        self.coefficients = levinson(pacf)
        unexplained = jnp.cumprod(((1 - pacf) * (1 + pacf))[::-1], 0)[::-1]
        self.scales = sigma * lax.rsqrt(jnp.concatenate([unexplained, pacf[:1] ** 0]))
        super().__init__(jnp.shape(response))

    @property
    def conditionally_normal(self) -> bool:
        return self.dof is None

    def log_prob(self, value: ArrayLike, intermediates: Any = None) -> Array:
        def terms(y: Array, mean: Array, at: Lookup) -> Array:
            missing = jnp.isnan(y)
            # Logarithms are taken of the few scales, not once for each sample.
            scaled = jnp.where(missing, 0, y - mean) * at(1 / self.scales)
            density = student(self.dof, 0.0, 1.0).log_prob(scaled)
            return jnp.where(missing, 0, density - at(jnp.log(self.scales)))

        # A prediction hides all but the first few outputs, and the rest score nothing.
        seen: Any = value
        if not isinstance(value, Tracer):
            known = np.nonzero(~np.isnan(seen))[0]
            seen = seen[: known.max(initial=0) + 1]
        widths = [(0, len(self.response) - len(seen))] + [(0, 0)] * (np.ndim(seen) - 1)
        return jnp.pad(self._along(seen, terms), widths)

    def one_step_moments(self, value: ArrayLike) -> tuple[Array, Array]:
        variances = self.scales**2 * student(self.dof, 0.0, 1.0).variance
        return self._along(
            value, lambda y, mean, at: (mean, jnp.broadcast_to(at(variances), mean.shape))
        )

    def forecast(self, key: Array, seen: ArrayLike) -> Array:
        order = len(self.scales) - 1
        shocks = student(self.dof, 0.0, 1.0).expand(self.batch_shape).sample(key)

        def step(past: Array, row: Any) -> tuple[Array, Array]:
            known, shock, error = row
            drawn = (self.coefficients[known] * past).sum(0) + self.scales[known] * shock
            latest = jnp.where(jnp.isnan(error), drawn, error)
            return jnp.concatenate([latest[None], past[:-1]]), drawn

        known = jnp.minimum(jnp.arange(len(self.response)), order)
        rows = known, shocks, seen - self.response
        _, errors = scan(step, jnp.zeros_like(self.coefficients[0]), rows)
        return self.response + errors

    def _along(self, value: Any, describe: Callable[[Array, Array, Lookup], Any]) -> Any:
        """`describe(y, one-step mean, at)` of every sample."""
        order = len(self.scales) - 1

        def first(count: int, at: Lookup) -> Any:
            y, response = value[:count], self.response[:count]
            errors = jnp.where(jnp.isnan(y), 0, y - response) if gaps else y - response
            shifts = (
                at(self.coefficients[:, lag]) * _rows(errors, np.arange(count) - lag - 1)
                for lag in range(order)
            )
            return describe(y, response + sum(shifts), at)

        gaps = has_gaps(value)
        count = len(value) if gaps else min(order, len(value))
        known = unbroken_past(value[:count], order)
        ragged = first(count, lambda table: jnp.take_along_axis(table, known, 0))
        if count == len(value):
            return ragged
        # With one set of coefficients and no branch, XLA vectorises the long part.
        steady = first(len(value), lambda table: lax.optimization_barrier(table[-1]))
        index = np.arange(len(value))
        early = (index < order).reshape((-1,) + (1,) * (np.ndim(value) - 1))
        return jax.tree.map(
            lambda head, rest: jnp.where(early, _rows(head, index), rest),
            jax.tree.map(lax.optimization_barrier, ragged),
            steady,
        )


def _rows(series: Array, index: np.ndarray) -> Array:
    """The rows at `index`, which is clipped to the series."""
    inside = index.clip(0, len(series) - 1)
    return jnp.asarray(series).at[inside].get(mode="promise_in_bounds")
