"""NARX models of no fixed form: a Gaussian process, and a network."""

from typing import Unpack

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.linalg import solve_triangular

from ..._records.record import Record
from ..parameters import (
    Parameter,
    check_integers,
    check_parameters,
    draw,
    draw_output_weights,
)
from .base import COEFFICIENT_SCALE, AbstractNARX, Options, Predictor

_AMPLITUDE = dist.LogUniform(1e-4, 1e2)
_LENGTH = dist.LogUniform(0.1, 1e3)
_NETWORK_AMPLITUDE = dist.LogUniform(1e-3, 3.0)
# Keeps the factorisation sound when long length scales make the kernel singular.
_JITTER = 1e-10


class GPNARX(AbstractNARX):
    """A NARX model whose `f` is a plane plus a Gaussian process (Kocijan, 2016).

    The kernel is `amplitude^2 exp(-(dy / length_y)^2 / 2 - (du / length_u)^2 / 2)`, where
    `dy` and `du` are root mean square distances over the standardised lags. The process
    is held by its values at inducing points (the subset of regressors), so the cost is
    linear in the record's length, and each draw of `w` is one function that a free run
    keeps throughout. Far from the training data it returns to the plane, and its band is
    too narrow. Fit it with `method=Conjugate()`.

    Args:
        record: The training record, for its scales and the inducing points.
        ny: The longest lag of the output.
        nu: The longest lag of each input.
        inducing: How many points, spread evenly over the training regressors.
        amplitude: In standard deviations of the output.
        length: The prior, or the number, for both `length_y` and `length_u`.
        **options: As in `PolynomialNARX`.
    """

    points: np.ndarray
    amplitude: Parameter
    length: Parameter

    def __init__(
        self,
        record: Record,
        ny: int = 2,
        nu: int = 2,
        inducing: int = 100,
        *,
        amplitude: Parameter = _AMPLITUDE,
        length: Parameter = _LENGTH,
        **options: Unpack[Options],
    ):
        self._set_up(record, ny, nu, True, options)
        check_integers(self, 1, inducing=inducing)
        check_parameters(self, positive=True, amplitude=amplitude, length=length)
        self.amplitude, self.length = amplitude, length
        self.points = _spread_out(self._regression(record)[0], inducing)

    def _predictor(self) -> Predictor:
        (count, width), ny = self.points.shape, self.lags.ny
        amplitude = draw("amplitude", self.amplitude)
        lengths = jnp.full(ny, draw("length_y", self.length) * ny**0.5)
        if driven := width - ny:
            length_u = draw("length_u", self.length) * driven**0.5
            lengths = jnp.concatenate([lengths, jnp.full(driven, length_u)])
        points = self.points / lengths

        def kernel(regressors: Array) -> Array:
            x = regressors / lengths
            squares = (x**2).sum(-1, keepdims=True) + (points**2).sum(-1)
            return jnp.exp(x @ points.T - squares / 2)

        own = kernel(jnp.asarray(self.points)) + _JITTER * jnp.eye(count)
        weights = draw("w", dist.Normal(), (width + 1 + count,))
        loads = amplitude * solve_triangular(
            jnp.linalg.cholesky(own), weights[width + 1 :], trans="T", lower=True
        )
        return lambda x: _plane(x, weights[: width + 1]) + kernel(x) @ loads


class NeuralNARX(AbstractNARX):
    """A NARX model whose `f` is a plane plus a perceptron with one layer of tanh units.

    `f(x) = plane(x) + amplitude * sum_j a_j tanh(w_j . x + b_j)`, over the
    standardised lags `x` (MacKay, 1992). The sites `w_plane` and `w_hidden` have standard
    normal priors, and `w_out` holds the gaps between the `a_j`, which increase.

    Args:
        record: The training record, for its scales.
        ny: The longest lag of the output.
        nu: The longest lag of each input.
        hidden: The number of units.
        amplitude: In standard deviations of the output.
        **options: As in `PolynomialNARX`.
    """

    hidden: int = eqx.field(static=True)
    amplitude: Parameter

    def __init__(
        self,
        record: Record,
        ny: int = 2,
        nu: int = 2,
        hidden: int = 3,
        *,
        amplitude: Parameter = _NETWORK_AMPLITUDE,
        **options: Unpack[Options],
    ):
        self._set_up(record, ny, nu, True, options)
        check_integers(self, 1, hidden=hidden)
        check_parameters(self, positive=True, amplitude=amplitude)
        self.hidden, self.amplitude = hidden, amplitude

    def _predictor(self) -> Predictor:
        width = len(self.lags.columns)
        plane = draw("w_plane", dist.Normal(), (width + 1,))
        inner = draw("w_hidden", dist.Normal(), (width + 1, self.hidden))
        outer = draw_output_weights("w_out", self.hidden)
        outer = outer * draw("amplitude", self.amplitude)
        slopes = inner[1:] / width**0.5
        return lambda x: _plane(x, plane) + jnp.tanh(x @ slopes + inner[0]) @ outer


def _plane(regressors: Array, weights: Array) -> Array:
    return COEFFICIENT_SCALE * (weights[0] + regressors @ weights[1:])


def _spread_out(points: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` rows, each as far as can be from those chosen before it."""
    chosen = [points[np.argmin(((points - points.mean(0)) ** 2).sum(1))]]
    distances = np.full(len(points), np.inf)
    while len(chosen) < count:
        distances = np.minimum(distances, ((points - chosen[-1]) ** 2).sum(1))
        if not distances.any():
            break
        chosen.append(points[np.argmax(distances)])
    return np.array(chosen)
