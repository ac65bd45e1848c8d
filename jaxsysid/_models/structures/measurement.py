"""From a simulated response to the observed site `y`."""

import abc
from typing import Any

import diffrax
import equinox as eqx
import jax.numpy as jnp
import numpyro
from jax import Array
from numpyro.distributions import Distribution

from ..._dynamics.simulate import check_solver
from ..._records.record import Record
from ..noise.independent import AbstractNoise
from ..noise.process import Process
from ..parameters import Parameter, check_integers, check_parameters, draw, is_fixed_at
from .delay import delayed


class AbstractMeasured(eqx.Module):
    """A model whose sensor reads `y(t) = gain * response(t - delay) + offset + noise`.

    Attributes:
        noise: A model from `jaxsysid.noise`.
        offset: What the sensor reads at zero.
        gain: Its calibration; -1 for a reversed sensor.
        delay: How late the output is against the input, in seconds. Unless the record
            is periodic, the response before it is extrapolated, so `skip` as many
            samples as a longer delay than one or two may last.
        skip: How many samples at the start are simulated but not scored.
        solver: As in `simulate`; an implicit one suits stiff terms.
    """

    noise: AbstractNoise | Process = eqx.field(kw_only=True)
    offset: Parameter = eqx.field(default=0.0, kw_only=True)
    gain: Parameter = eqx.field(default=1.0, kw_only=True)
    delay: Parameter = eqx.field(default=0.0, kw_only=True)
    skip: int = eqx.field(default=0, static=True, kw_only=True)
    solver: diffrax.AbstractSolver | None = eqx.field(default=None, kw_only=True)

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
        check_solver(self.solver)
        if isinstance(self.noise, Process) and self.solver is not None:
            raise ValueError("The filter of noise.Process has its own solver; drop one.")

    def __call__(self, record: Record) -> None:
        """The numpyro program, whose observed site is `y`."""
        self._run(record)

    def response(self, record: Record) -> None:
        """The same program, with the output before noise as the site `response`."""
        numpyro.deterministic("response", self._run(record)[0])

    @abc.abstractmethod
    def _run(self, record: Record) -> tuple[Array, dict[str, Array]]:
        """Observe `y`. Return it without noise, and the sites of `restoring_force`."""

    def _measure(self, record: Record, response: Array, bound: int) -> Array:
        """Observe `y`, and return it without noise. `response` is NaN past `bound`."""
        assert isinstance(self.noise, AbstractNoise)
        gain, offset = self._calibration(jnp.shape(response)[1:])
        if not is_fixed_at(self.delay, 0):
            response = delayed(response, draw("delay", self.delay), record, bound)
        self._observe(record, self.noise(gain * response, offset))
        return gain * response + offset

    def _calibration(self, channels: tuple[int, ...]) -> tuple[Any, Any]:
        return draw("gain", self.gain, channels), draw("offset", self.offset, channels)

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


class AbstractOneForce(AbstractMeasured):
    """A model whose terms all resist one displacement."""

    def restoring_force(self, record: Record) -> None:
        """The same program, with the force of all the terms along the record.

        It adds the sites `displacement` and `velocity`, against the base, and
        `restoring_force`, so `predict(model.restoring_force, fit, record)` gives their
        bands.
        """
        for name, series in self._run(record)[1].items():
            numpyro.deterministic(name, series)

    def units(self, record: Record) -> dict[str, str]:
        """The units of the sites of `restoring_force`; `""` where they are unknown."""
        calibrated = is_fixed_at(self.gain, 1) or is_fixed_at(self.gain, -1)
        reading = "".join(record.output_units) if calibrated else ""
        length, force = self._length_and_force("".join(record.input_units), reading)
        speed = length and f"{length}/s"
        return {"displacement": length, "velocity": speed, "restoring_force": force}

    @abc.abstractmethod
    def _length_and_force(self, driven: str, reading: str) -> tuple[str, str]:
        """Their units, from those of the input and the output."""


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
