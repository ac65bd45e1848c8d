"""A specimen whose displacement is imposed."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from ..._dynamics.simulate import simulate
from ..._records.record import Record
from ..noise.process import Process
from ..parameters import Parameter, check_parameters, draw, is_fixed_at
from ..terms.base import Sum, check_distinct
from .measurement import AbstractOneForce, check_channels
from .motion import with_rates


class Rig(AbstractOneForce):
    """Force against imposed displacement, as of a damper: `y = m z'' + terms(z, z')`.

    The record's input is the displacement `z`, whose rates come from its samples, so
    smooth a noisy one first. It also takes the keywords `noise` (required), `offset`,
    `gain`, `delay`, `skip` and `solver`.

    Attributes:
        terms: The specimen, from `jaxsysid.terms`.
        m: The mass that moves with it, in kg.
    """

    terms: Sum = eqx.field(converter=Sum)
    m: Parameter = 0.0

    def __check_init__(self) -> None:
        check_parameters(self, m=self.m)
        check_distinct(["m", *self.terms.names()])
        if isinstance(self.noise, Process):
            raise ValueError("A Rig has no free mass for noise.Process; use noise.AR.")

    def _length_and_force(self, driven: str, reading: str) -> tuple[str, str]:
        return driven, reading

    def _run(self, record: Record) -> tuple[Array, dict[str, Array]]:
        check_channels(self, record, 1, 1)
        inert = not is_fixed_at(self.m, 0)
        driven = with_rates(record, 1 + inert)
        z, v, *acceleration = jnp.unstack(jnp.asarray(driven.u), axis=1)
        m, law = draw("m", self.m), self.terms.law()

        def field(t: Any, x: Any, u: Any) -> Any:
            return law.evaluate(u[0], u[1], x)[1]

        states = simulate(field, driven, law.x0, solver=self.solver) if law.x0 else {}
        force = jnp.broadcast_to(law.evaluate(z, v, states)[0], z.shape)
        total = force + m * acceleration[0] if inert else force
        reading = self._measure(record, total, len(record))
        return reading, {"displacement": z, "velocity": v, "restoring_force": force}
