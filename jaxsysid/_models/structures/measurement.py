"""From a simulated response to the observed site `y`."""

import sys
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array, lax
from numpyro.distributions import Distribution
from numpyro.primitives import Messenger

from ..._dynamics.control import SIMULATE
from ..._records.record import Record
from ..noise.independent import AbstractNoise, per_channel
from ..noise.process import Process
from ..parameters import Parameter, check_integers, check_parameters, is_fixed_at

# Samples on each side from which a delayed output is interpolated.
_REACH = 3
_NODES = np.arange(-_REACH, _REACH + 1)


class AbstractMeasured(eqx.Module):
    """A model whose sensor reads `y(t) = gain * response(t - delay) + offset + noise`.

    Attributes:
        noise: A model from `jaxsysid.noise`.
        offset: What the sensor reads at zero.
        gain: Its calibration; -1 for a reversed sensor.
        delay: How late the output is against the input, in seconds. Meant for a few
            samples at most, as nothing is known of the response before the record.
        skip: How many samples at the start are simulated but not scored.
    """

    noise: AbstractNoise | Process = eqx.field(kw_only=True)
    offset: Parameter = eqx.field(default=0.0, kw_only=True)
    gain: Parameter = eqx.field(default=1.0, kw_only=True)
    delay: Parameter = eqx.field(default=0.0, kw_only=True)
    skip: int = eqx.field(default=0, static=True, kw_only=True)

    def __check_init__(self) -> None:
        if not isinstance(self.noise, AbstractNoise | Process):
            raise TypeError(
                f"noise must be like noise.White(sigma=prior), not {self.noise!r}."
            )
        check_parameters(self, scalar=False, offset=self.offset, gain=self.gain)
        check_parameters(self, delay=self.delay)
        check_integers(self, 0, skip=self.skip)
        if isinstance(self.noise, Process) and not is_fixed_at(self.delay, 0):
            raise ValueError("The filter of noise.Process cannot take a delay; drop one.")

    def _measure(self, record: Record, response: Array, bound: int) -> Array:
        """Observe `y`, and return it without noise. `response` is NaN past `bound`."""
        assert isinstance(self.noise, AbstractNoise)
        gain, offset = self._calibration(response)
        if not is_fixed_at(self.delay, 0):
            if record.dt is None or len(record) < len(_NODES):
                raise ValueError(
                    f"A delay needs at least {len(_NODES)} evenly spaced samples."
                )
            delay = per_channel("delay", self.delay, record.t)
            # The compiler cannot tell that an early stage needs only the start of this.
            head = delayed(response[: max(bound, len(_NODES))], delay / record.dt)
            widths = [(0, len(response) - len(head))] + [(0, 0)] * (head.ndim - 1)
            response = jnp.pad(head, widths, constant_values=jnp.nan)
        self._observe(record, self.noise(gain * response, offset))
        return gain * response + offset

    def _calibration(self, like: Any) -> tuple[Any, Any]:
        gain = per_channel("gain", self.gain, like)
        return gain, per_channel("offset", self.offset, like)

    def _observe(self, record: Record, measurement: Distribution) -> None:
        if self.skip >= len(record):
            raise ValueError(
                f"skip={self.skip}, but the record has {len(record)} samples."
            )
        if self.skip:
            scored = jnp.arange(len(record)) >= self.skip
            several = len(measurement.batch_shape) > 1
            measurement = measurement.mask(scored[:, None] if several else scored)
        numpyro.sample("y", measurement, obs=record.y)


class simulated(Messenger):
    """Note the `bound` on the samples that are simulated inside this context."""

    bound = sys.maxsize

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == SIMULATE and msg["value"].horizon:
            self.bound = msg["value"].horizon.bound


def check_channels(model: Any, record: Any, inputs: int | None, outputs: int) -> None:
    """Refuse a record that does not have the channels that the model reads."""
    name = type(model).__name__
    if not isinstance(record, Record):
        raise TypeError(
            f"{name} takes one Record, not {type(record).__name__}. For several, use "
            "jaxsysid.Joint."
        )
    found = len(record.input_names)
    if inputs is not None and found != inputs:
        hint = ' For a free decay, set excitation="none".'
        raise ValueError(
            f"This {name} takes {inputs} input channel(s), but the record has {found}."
            + (hint if not found and hasattr(model, "excitation") else "")
        )
    if record.y is not None and len(record.output_names) != outputs:
        raise ValueError(
            f"This {name} predicts {outputs} output channel(s), but the record has "
            f"{len(record.output_names)}."
        )


def delayed(series: Array, samples: Any) -> Array:
    """The series this many samples later, by Lagrange interpolation."""
    whole = jnp.round(samples)
    # The polynomial through the outermost samples continues the series at each end.
    before = _lagrange(_NODES[:_REACH] - _REACH)
    ends = before @ series[: len(_NODES)], before[::-1, ::-1] @ series[-len(_NODES) :]
    padded = jnp.concatenate([ends[0], series, ends[1]])
    weights = _lagrange(jnp.atleast_1d(whole - samples))[0]
    shifted = sum(
        weight * lax.slice_in_dim(padded, start, start + len(series))
        for start, weight in enumerate(weights)
    )
    return jnp.take(shifted, jnp.arange(len(series)) - whole.astype(int), 0, mode="clip")


def _lagrange(points: Any) -> Array:
    """The weight of each node (columns) in the polynomial's value at each point."""
    powers = jnp.stack([points**power for power in range(len(_NODES))], -1)
    return powers @ np.linalg.inv(np.vander(_NODES, increasing=True))
