"""What all structures share: simulate the motion, and observe it."""

import abc
from collections.abc import Sequence
from typing import Any

import equinox as eqx
from jax import Array

from ..._dynamics import control
from ..._dynamics.simulate import simulate
from ..._records.record import Record
from ..._records.units import length_unit
from ..noise.process import Process
from ..parameters import Parameter, check_parameters, draw, is_fixed_at
from .kinds import ABSOLUTE
from .measurement import AbstractMeasured, AbstractOneForce, check_channels
from .motion import Body, Link, Motion


class AbstractStructure(AbstractMeasured):
    """Masses and force terms under a measured excitation.

    Attributes:
        input_offset: What the input reads when it is truly zero.
    """

    excitation: eqx.AbstractVar[str]
    input_offset: Parameter = eqx.field(default=0.0, kw_only=True)

    def __check_init__(self) -> None:
        check_parameters(self, scalar=False, input_offset=self.input_offset)

    @abc.abstractmethod
    def _assemble(self) -> tuple[list[Body], list[Link]]:
        """Draw the parameters of the masses and the terms."""

    @abc.abstractmethod
    def _channels(self) -> tuple[Sequence[int], Sequence[tuple[str, int]]]:
        """The mass of each force, and the quantity and mass of each sensor."""

    def _run(self, record: Record) -> tuple[Array, dict[str, Array]]:
        forced, sensors = self._channels()
        inputs = {"force": len(forced), "none": 0}.get(self.excitation, 1)
        check_channels(self, record, inputs, len(sensors))
        bodies, links = self._assemble()
        zero = draw("input_offset", self.input_offset, (inputs,) * (inputs > 1))
        motion = Motion(bodies, links, record, self.excitation, forced, sensors, zero)

        # The compiler drops whichever of these no site reads.
        def output(t: Any, x: Any, u: Any, dx: Any) -> tuple[Array, dict[str, Array]]:
            z, v = motion.relative(0, x, u)
            force = motion.resistance(x, u)[0][0]
            first = {"displacement": z, "velocity": v, "restoring_force": force}
            return motion.output(t, x, u, dx), first

        if not isinstance(self.noise, Process):
            response, first = simulate(
                motion.field, motion.record, motion.x0, output, self.solver
            )
            horizon = control.active().horizon
            bound = horizon.bound if horizon else len(record)
            return self._measure(record, response, bound), first

        gain, offset = self._calibration((len(sensors),) if sensors[1:] else ())
        measurement = self.noise(
            motion.field,
            motion.record,
            motion.x0,
            lambda *state: gain * motion.output(*state) + offset,
            drives={"v" + body.suffix: 1 / body.inertia for body in bodies},
        )
        self._observe(record, measurement)
        response, first = measurement.undisturbed(output)
        return gain * response + offset, first


class AbstractOneMass(AbstractStructure, AbstractOneForce):
    """A structure with one mass and one sensor."""

    m: eqx.AbstractVar[Parameter]
    measured: eqx.AbstractVar[str]
    x0: eqx.AbstractVar[tuple[Parameter, Parameter]]

    def __check_init__(self) -> None:
        if not (isinstance(self.x0, Sequence) and len(self.x0) == 2):
            raise ValueError(f"x0 must be (displacement, velocity), not {self.x0!r}.")
        check_parameters(self, **{"x0[0]": self.x0[0], "x0[1]": self.x0[1]})

    def _channels(self) -> tuple[Sequence[int], Sequence[tuple[str, int]]]:
        return [0], [(self.measured, 0)]

    def _length_and_force(self, driven: str, reading: str) -> tuple[str, str]:
        order = ABSOLUTE.index(self.measured.removeprefix("relative_"))
        length = length_unit(reading, order)
        if self.excitation == "force":
            return length, driven
        if not length or is_fixed_at(self.m, 1):
            return length, length and f"{length}/s²"
        return length, {"m": "N", "mm": "mN"}.get(length, f"kg {length}/s²")
