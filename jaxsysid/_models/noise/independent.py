"""Noise that is independent from sample to sample."""

import abc
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import lax
from numpyro.distributions import Distribution

from ..parameters import Parameter, check_parameters, draw

# From heavier than any sensor's tails to all but normal; the variance stays finite.
DEFAULT_DOF = dist.LogUniform(2.1, 100.0)


class AbstractNoise(eqx.Module):
    """The scatter of a measurement about a simulated response."""

    @abc.abstractmethod
    def __call__(self, response: Any, offset: Any = 0.0) -> Distribution:
        """The distribution of the measurement of `response + offset`.

        `response` has shape `(T,)` or `(T, channels)`.
        """


def per_channel(name: str, parameter: Parameter, response: Any) -> Any:
    return draw(name, parameter, jnp.shape(response)[1:])


class White(AbstractNoise):
    """Normal noise with standard deviation `sigma`, in the output's units."""

    sigma: Parameter

    def __check_init__(self) -> None:
        check_parameters(self, positive=True, scalar=False, sigma=self.sigma)

    def __call__(self, response: Any, offset: Any = 0.0) -> Distribution:
        return dist.Normal(response + offset, per_channel("sigma", self.sigma, response))


class StudentT(AbstractNoise):
    """Noise with outliers: Student's t of scale `sigma` and `dof` degrees of freedom."""

    sigma: Parameter
    dof: Parameter = DEFAULT_DOF

    def __check_init__(self) -> None:
        check_parameters(
            self, positive=True, scalar=False, sigma=self.sigma, dof=self.dof
        )

    def __call__(self, response: Any, offset: Any = 0.0) -> Distribution:
        sigma = per_channel("sigma", self.sigma, response)
        return student(per_channel("dof", self.dof, response), response + offset, sigma)


class AmplitudeDependent(AbstractNoise):
    """Normal noise that grows with the response, as Green and Worden (2015, 5) suggest.

    Its variance is `sigma^2 + (ratio * response)^2`: `sigma` is the floor, in the
    output's units, and `ratio` the relative error of a large response.
    """

    sigma: Parameter
    ratio: Parameter = dist.LogUniform(1e-4, 1.0)

    def __check_init__(self) -> None:
        check_parameters(self, positive=True, scalar=False, sigma=self.sigma)
        check_parameters(self, scalar=False, ratio=self.ratio)

    def __call__(self, response: Any, offset: Any = 0.0) -> Distribution:
        sigma = per_channel("sigma", self.sigma, response)
        growing = per_channel("ratio", self.ratio, response) * response
        return dist.Normal(response + offset, jnp.sqrt(sigma**2 + growing**2))


class Exact(AbstractNoise):
    """No noise: the model is a simulator without a likelihood, for the ABC methods."""

    def __call__(self, response: Any, offset: Any = 0.0) -> Distribution:
        return dist.Delta(response + offset)


def student(dof: Any, mean: Any, scale: Any) -> Distribution:
    """Student's t, or its normal limit when `dof` is `None`."""
    return dist.Normal(mean, scale) if dof is None else _StudentT(dof, mean, scale)


class _StudentT(dist.StudentT):
    """numpyro spreads `df` over the samples, and then takes log-gammas of every copy."""

    pytree_data_fields = ("_unit",)

    def __init__(self, df: Any, loc: Any, scale: Any):
        super().__init__(df, loc, scale)
        self._unit = dist.StudentT(df)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        # Bailey's (1994) polar form needs no rejection, which is slow for a gamma draw.
        dof, shape = self._unit.df, (2, *sample_shape, *self.batch_shape)
        radial, turn = jax.random.uniform(key, shape)
        radius = jnp.sqrt(dof * jnp.expm1(-2 / dof * jnp.log1p(-radial)))
        standard: Any = radius * jnp.cos(2 * jnp.pi * turn)
        return standard * self.scale + self.loc

    def log_prob(self, value: Any) -> Any:
        dof, scale = self._unit.df, jnp.asarray(self.scale)
        # The barrier keeps these few numbers from being worked out for every sample.
        peak, power, precision = lax.optimization_barrier(
            (self._unit.log_prob(0.0) - jnp.log(scale), (dof + 1) / 2, scale**-2 / dof)
        )
        return peak - power * jnp.log1p((value - self.loc) ** 2 * precision)
