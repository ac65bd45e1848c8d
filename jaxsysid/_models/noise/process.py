"""Process noise, through an extended Kalman filter."""

from functools import partial
from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from ..._dynamics import control, runge_kutta
from ..._dynamics.problem import Field, Output, Problem
from ..._dynamics.simulate import check_arguments, integrate
from ..._dynamics.state import PyTree
from ..._dynamics.timeline import Interval
from ..._records.record import Record
from ..parameters import Parameter, check_parameters, draw
from ..sequential import AbstractSequential

# The mean and the covariance of the flattened state.
type Belief = tuple[Array, Array]

_cross = partial(
    runge_kutta.cross_interval, partial(runge_kutta.step, diffrax.Tsit5.tableau)
)


class Process(eqx.Module):
    """Unmeasured white forces on the system, and white noise on its sensors.

    `dx = field(t, x, u) dt + q drives dW` and `y = output + sigma w`. The likelihood is
    that of a continuous-discrete extended Kalman filter (Jazwinski, 1970), which is exact
    for a linear system. In a structure, an independent force acts on each mass.

    Attributes:
        sigma: The sensors' standard deviation, in the output's units.
        q: The disturbance's intensity, in N s^0.5 in a structure. Averaged over a sample
            it has the standard deviation `q / sqrt(dt)`.
    """

    sigma: Parameter
    q: Parameter

    def __check_init__(self) -> None:
        check_parameters(self, positive=True, scalar=False, sigma=self.sigma)
        check_parameters(self, q=self.q)

    def __call__(
        self, field: Field, record: Record, x0: PyTree, output: Output, drives: PyTree
    ) -> "KalmanFilter":
        """The distribution of the measurement. This takes the place of `simulate`.

        Args:
            field: As in `simulate`.
            record: Likewise.
            x0: Likewise.
            output: `output(t, x, u, dx)`, a scalar or a vector of channels.
            drives: Shaped like `x0`: how strongly a noise of its own drives each state,
                such as `(0, 1 / m)`. A dict may leave out the states that have none.
        """
        check_arguments(record, None)
        if isinstance(drives, dict) and isinstance(x0, dict):
            drives = dict.fromkeys(x0, 0.0) | drives
        return KalmanFilter(field, record, x0, output, drives, self)


class KalmanFilter(AbstractSequential):
    """The measurements of a system with process noise, each given the earlier ones."""

    def __init__(
        self,
        field: Field,
        record: Record,
        x0: PyTree,
        output: Output,
        drives: PyTree,
        noise: Process,
    ):
        self.problem, self.output = Problem(field, record, x0), output
        if jax.tree.map(jnp.shape, drives) != jax.tree.map(jnp.shape, self.problem.x0):
            raise ValueError(f"drives must be shaped like x0, but it is {drives!r}.")
        self.start = self._flatten(self.problem.start)
        first = jax.tree.map(lambda rows: rows[0], self.problem.timeline.intervals)
        channels = jax.eval_shape(self._read, first, self.start).shape
        self.sigma = jnp.broadcast_to(draw("sigma", noise.sigma, channels), channels)
        drives = self._flatten(self.problem.layout.split(drives))
        self.drives = draw("q", noise.q) * drives
        super().__init__((len(record), *channels))

    def log_prob(self, value: ArrayLike, intermediates: Any = None) -> Array:
        mean, variance = self.one_step_moments(value)
        missing = jnp.isnan(value)
        normal = dist.Normal(mean, jnp.sqrt(variance), validate_args=False)
        return jnp.where(missing, 0, normal.log_prob(jnp.where(missing, 0, value)))

    def one_step_moments(self, value: ArrayLike) -> tuple[Array, Array]:
        # A missing sample moves nothing and shrinks nothing.
        moments = self._run(value, jnp.zeros(self.batch_shape), learns_unseen=False)
        return self.problem.without_failures(moments)

    def forecast(self, key: Array, seen: ArrayLike) -> Array:
        shocks = jax.random.normal(key, self.batch_shape)
        mean, variance = self._run(seen, shocks, learns_unseen=True)
        return mean + jnp.sqrt(variance) * shocks

    def undisturbed(self, output: Output) -> PyTree:
        """Any output of the same system, from the same state, without the noise."""
        solve = partial(integrate, self.problem, output, _cross)
        return control.active().respond(self.problem.record, solve)

    def _run(self, seen: Any, shocks: Array, learns_unseen: bool) -> tuple[Array, Array]:
        def update(belief: Belief, row: Any) -> tuple[Belief, tuple[Array, Array]]:
            return self._update(belief, *row)

        def advance(belief: Belief, row: Any, active: Array | None = None) -> Belief:
            return predict(update(belief, row)[0], row[0], active)

        timeline, horizon = self.problem.timeline, self.problem.horizon
        predict = timeline.crossing(self._predict)
        belief = self.start, jnp.zeros(self.start.shape * 2)
        if self.problem.record.periodic:
            belief = timeline.lead_in(predict, belief, self.problem.resolution.lead_in)
        rows = (
            timeline.intervals,
            timeline.spread(jnp.asarray(seen, float), jnp.nan),
            timeline.spread(shocks, 0),
            timeline.spread(jnp.full(len(shocks), learns_unseen), False),
        )
        return timeline.sweep(advance, lambda *at: update(*at)[1], belief, rows, horizon)

    def _update(
        self, belief: Belief, interval: Interval, seen: Array, shocks: Array, learns: Any
    ) -> tuple[Belief, tuple[Array, Array]]:
        """Take in the channels one by one, which needs no matrix inverse."""
        prior, covariance = belief
        slopes, readings = _linearise(lambda x: self._read(interval, x).ravel(), prior)
        state, means, variances = prior, [], []
        channels = readings, slopes, self.sigma.ravel(), seen.ravel(), shocks.ravel()
        for reading, slope, sigma, y, shock in zip(*channels, strict=True):
            link = (covariance * slope).sum(1)
            mean = reading + (slope * (state - prior)).sum()
            variance = jnp.maximum((slope * link).sum(), 0) + sigma**2
            missing = jnp.isnan(y)
            surprise = jnp.where(missing, jnp.sqrt(variance) * shock, y - mean)
            gain = jnp.where(learns | ~missing, link / variance, 0)
            state = state + gain * surprise
            # Joseph's form, which stays positive when the sensor is very precise.
            kept = jnp.eye(len(state)) - jnp.outer(gain, slope)
            covariance = _transform(kept, covariance) + sigma**2 * jnp.outer(gain, gain)
            means.append(mean)
            variances.append(variance)
        mean, variance = (jnp.stack(x).reshape(seen.shape) for x in (means, variances))
        return (state, covariance), (mean, variance)

    def _predict(
        self, belief: Belief, interval: Interval, active: Array | None = None
    ) -> Belief:
        substeps = self.problem.resolution.substeps
        width = interval.width / substeps
        rate = partial(self.problem.rate, interval)

        def substep(index: Any, belief: Belief) -> Belief:
            def move(state: Array) -> Array:
                moved = _cross(
                    lambda part, x: rate((index + part) / substeps, x),
                    self._unflatten(state),
                    width,
                    1,
                )
                return self._flatten(moved)

            flow, state = _linearise(move, belief[0])
            # The effect of noise is taken as linear in when it enters the step. As a
            # sum of squares this is positive, however stiff the field.
            early, late = flow * self.drives, jnp.diag(self.drives)
            added = _square(early + late) / 4 + _square(early - late) / 12
            return state, _transform(flow, belief[1]) + width * added

        count = substeps if active is None else active * substeps
        return lax.fori_loop(0, count, substep, belief)

    def _read(self, interval: Interval, state: Array) -> Array:
        parts = self._unflatten(state)
        return jnp.asarray(self.problem.output(self.output, interval, parts))

    def _flatten(self, parts: runge_kutta.State) -> Array:
        return jnp.concatenate([jnp.ravel(part) for part in parts])

    def _unflatten(self, state: Array) -> runge_kutta.State:
        return ravel_pytree(self.problem.start)[1](state)


def _linearise(function: Any, point: Array) -> tuple[Array, Array]:
    """The Jacobian and the value."""
    return jax.jacfwd(lambda x: (function(x),) * 2, has_aux=True)(point)


# Products are spelt out: in a batch of tiny matrices `@` is a library call for each.
def _product(left: Array, right: Array) -> Array:
    """`left @ right.T`."""
    return sum(jnp.outer(a, b) for a, b in zip(left.T, right.T, strict=True))  # pyright: ignore


def _square(matrix: Array) -> Array:
    return _product(matrix, matrix)


def _transform(matrix: Array, covariance: Array) -> Array:
    return _product(_product(matrix, covariance), matrix)
