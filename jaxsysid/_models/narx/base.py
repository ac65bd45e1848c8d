"""What all NARX models share: the lags, the noise, and the recursion."""

import abc
from collections.abc import Callable
from typing import Any, TypedDict

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array, lax
from jax.typing import ArrayLike

from ..._records.record import Record
from ..noise.autoregressive import levinson
from ..parameters import Parameter, check_integers, check_parameters, draw
from ..sequential import AbstractSequential, unbroken_past
from ..structures.measurement import check_channels
from .lags import Lags

# From scaled regressors `(..., n)` to the scaled output `(...)`.
type Predictor = Callable[[Array], Array]

# The prior standard deviation of a coefficient between scaled signals. A resonance that
# is sampled finely has the coefficients 2 and -1.
COEFFICIENT_SCALE = 3.0


class Options(TypedDict, total=False):
    """The keywords that every NARX model takes; see `AbstractNARX`."""

    nk: int
    ne: int
    sigma: Parameter
    skip: int


class AbstractNARX(eqx.Module):
    """`y[t] = f(y[t-1..t-ny], u[t-nk..t-nu]) + e[t] + b[1] e[t-1] + ... + b[ne] e[t-ne]`.

    `e` is white and normal. The training record gives the signals' scales and the time
    step, and is not kept.

    Attributes:
        ne: The lags of the noise; with any, this is a NARMAX model. `b` is invertible, as
            it comes from the partial autocorrelations `ma_pacf`.
        sigma: The standard deviation of `e`, in the output's units.
        skip: A sample is scored only if this many just before it were measured. It is
            the longest lag by default; give models one value to compare their orders.
    """

    lags: Lags
    ne: int = eqx.field(static=True)
    sigma: Parameter
    skip: int = eqx.field(static=True)

    def _set_up(
        self, record: Record, ny: int, nu: int, centred: bool, options: Options
    ) -> None:
        if unknown := set(options) - set(Options.__annotations__):
            raise TypeError(f"{type(self).__name__} has no argument {sorted(unknown)}.")
        nk, self.ne = options.get("nk", 0), options.get("ne", 0)
        check_integers(self, 1, ny=ny)
        check_integers(self, 0, nu=nu, nk=nk, ne=self.ne)
        self.lags = lags = Lags.of(record, ny, nu, nk, centred)
        size = float(lags.scale[0])
        self.sigma = options.get("sigma", dist.LogUniform(1e-7 * size, 3 * size))
        self.skip = options.get("skip", lags.longest)
        check_parameters(self, positive=True, sigma=self.sigma)
        check_integers(self, lags.longest, skip=self.skip)

    @abc.abstractmethod
    def _predictor(self) -> Predictor:
        """Draw the parameters of `f`."""

    def __call__(self, record: Record) -> None:
        """The numpyro program, whose observed site is `y`."""
        self._check(record)
        predictor, sigma = self._predictor(), draw("sigma", self.sigma)
        memory = jnp.zeros(0)
        if self.ne:
            memory = -levinson(draw("ma_pacf", dist.Uniform(-1, 1), (self.ne,)))[-1]
        # For a concrete record, the regressors are then built once.
        with jax.ensure_compile_time_eval():
            driven = self.lags.of_input(record)
            y = np.zeros(len(record)) if record.y is None else record.y
            scored = _has_past(y, self.skip)
        series = Recursion(self.lags, driven, predictor, sigma, memory, self.skip)
        numpyro.sample("y", series.mask(scored), obs=record.y)

    def _check(self, record: Record) -> None:
        check_channels(self, record, self.lags.inputs, 1)
        if record.dt is None or not np.isclose(record.dt, self.lags.dt, 1e-4, 0):
            raise ValueError(
                f"This model is for samples {self.lags.dt} apart, but the record has "
                f"dt = {record.dt}. Resample the record."
            )
        if len(record) <= self.skip:
            raise ValueError(f"The lags need more than {self.skip} samples.")

    def _regression(self, record: Record) -> tuple[np.ndarray, np.ndarray]:
        """The scaled regressors and outputs of the samples that are scored."""
        self._check(record)
        rows = np.asarray(_has_past(record.y, self.skip))
        if not rows.any():
            raise ValueError(f"No output follows {self.skip} that were all measured.")
        regressors = self.lags.of_both(record.y, self.lags.of_input(record))
        return np.asarray(regressors)[rows], np.asarray(self.lags.scaled(record.y))[rows]


def _has_past(y: Any, count: int) -> Array:
    return (unbroken_past(y, count) == count) & ~jnp.isnan(y)


class Recursion(AbstractSequential):
    """A NARMAX series. Samples that do not follow `skip` known ones have no term."""

    def __init__(
        self,
        lags: Lags,
        driven: Array,
        predictor: Predictor,
        sigma: Any,
        memory: Array,
        skip: int,
    ):
        self.lags, self.driven, self.predictor = lags, driven, predictor
        self.sigma, self.memory, self.skip = sigma, memory, skip
        super().__init__((len(driven),))

    def log_prob(self, value: ArrayLike, intermediates: Any = None) -> Array:
        scored = _has_past(value, self.skip)
        errors = jnp.where(scored, value - self.one_step_moments(value)[0], 0)
        return jnp.where(scored, dist.Normal(0, self.sigma).log_prob(errors), 0)

    def one_step_moments(self, value: ArrayLike) -> tuple[Array, Array]:
        with jax.ensure_compile_time_eval():
            scored = _has_past(value, self.skip)
            regressors = self.lags.of_both(value, self.driven)
        mean = self._predict(regressors)

        def step(errors: Array, row: Any) -> tuple[Array, Array]:
            residual, counts = row
            carried = (self.memory * errors).sum()
            return _push(jnp.where(counts, residual - carried, 0), errors), carried

        if len(self.memory):
            residuals = jnp.where(scored, value - mean, 0)
            mean += lax.scan(step, jnp.zeros_like(self.memory), (residuals, scored))[1]
        return mean, jnp.broadcast_to(self.sigma**2, mean.shape)

    def forecast(self, key: Array, seen: ArrayLike) -> Array:
        def step(past: Any, row: Any) -> tuple[Any, Array]:
            (outputs, errors), (inputs, shock, y, settled) = past, row
            mean = self._predict(jnp.concatenate([outputs, inputs]))
            mean += (self.memory * errors).sum()
            y = jnp.where(jnp.isnan(y), mean + shock, y)
            scaled = (y - self.lags.centre[0]) / self.lags.scale[0]
            error = jnp.where(settled, y - mean, 0)
            return (_push(scaled, outputs), _push(error, errors)), mean + shock

        shocks = self.sigma * jax.random.normal(key, self.batch_shape)
        settled = jnp.arange(len(shocks)) >= self.skip
        start = jnp.zeros(self.lags.ny), jnp.zeros_like(self.memory)
        return lax.scan(step, start, (self.driven, shocks, jnp.asarray(seen), settled))[1]

    def _predict(self, regressors: Array) -> Array:
        return self.lags.centre[0] + self.lags.scale[0] * self.predictor(regressors)


def _push(latest: Array, past: Array) -> Array:
    return jnp.concatenate([latest[None], past])[: len(past)]
