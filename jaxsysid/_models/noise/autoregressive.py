"""Coloured noise: a stationary autoregression about the response."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array, lax
from jax.typing import ArrayLike
from numpyro.distributions import Distribution

from ..parameters import Parameter, check_integers, check_parameters, draw, shape_of
from ..sequential import AbstractSequential, has_gaps, lagged, unbroken_past
from .independent import AbstractNoise, per_channel, student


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

    def log_prob(self, value: ArrayLike, intermediates: Any = None) -> Array:
        missing = jnp.isnan(value)
        mean, known = self._mean(value)
        # Logarithms are taken of the few scales, not once for each sample.
        scaled = jnp.where(missing, 0, value - mean) * _at(1 / self.scales, known)
        terms = student(self.dof, 0.0, 1.0).log_prob(scaled)
        return jnp.where(missing, 0, terms - _at(jnp.log(self.scales), known))

    def one_step_moments(self, value: ArrayLike) -> tuple[Array, Array]:
        mean, known = self._mean(value)
        return mean, _at(self.scales**2, known) * student(self.dof, 0.0, 1.0).variance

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
        _, errors = lax.scan(step, jnp.zeros_like(self.coefficients[0]), rows)
        return self.response + errors

    def _mean(self, value: Any) -> tuple[Array, Any]:
        """The one-step mean, and how many samples just before each one are known."""
        order = len(self.scales) - 1
        if has_gaps(value):
            known = unbroken_past(value, order)
            errors = jnp.where(jnp.isnan(value), 0, value - self.response)
        else:
            known, errors = len(value), value - self.response
        predicted = sum(
            _at(self.coefficients[:, lag], known) * lagged(errors, lag + 1)
            for lag in range(order)
        )
        return self.response + predicted, known


def _at(table: Array, known: Any) -> Array:
    """The entry of `table` for each sample. An integer is a length without gaps."""
    if isinstance(known, int):
        # A selection fuses with the arithmetic about it, where a gather would not.
        index = jnp.arange(known).reshape((-1,) + (1,) * (table.ndim - 1))
        widths = [(0, max(known - len(table), 0))] + [(0, 0)] * (table.ndim - 1)
        return jnp.where(index < len(table), jnp.pad(table[:known], widths), table[-1])
    return jnp.take_along_axis(table, known, 0)
