"""The equations of motion of masses joined by force terms."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp

from ..._records.hold import namespace
from ..._records.record import Record
from ..parameters import Parameter
from ..terms.base import Law
from .kinds import ABSOLUTE

type States = Mapping[str, Any]


class Body(NamedTuple):
    """One mass, with its parameters drawn.

    Attributes:
        suffix: Follows `z` and `v` in the names of its states.
        inertia: What resists its acceleration.
        x0: Its displacement and velocity against the base at the first sample.
        carried: The share of `inertia` that the base's acceleration acts on.
    """

    suffix: str
    inertia: Any
    x0: tuple[Parameter, Parameter]
    carried: Any = 1.0


class Link(NamedTuple):
    """A force between a body and another one, the `"base"` or the `"ground"`."""

    body: int
    other: int | str
    law: Law


class Motion:
    """The arguments of `simulate` for some bodies and links under one record.

    The states are relative to the base. Under a base displacement that would need the
    input's second derivative, so there they are absolute, less the base's first values.

    Args:
        forced: The body that each force channel acts on.
        sensors: The quantity and the body of each output channel.
        input_offset: What the input reads when it is truly zero.
    """

    def __init__(
        self,
        bodies: Sequence[Body],
        links: Sequence[Link],
        record: Record,
        excitation: str,
        forced: Sequence[int],
        sensors: Sequence[tuple[str, int]],
        input_offset: Any,
    ):
        self.bodies, self.links, self.excitation = bodies, links, excitation
        self.forced, self.sensors, self.input_offset = forced, sensors, input_offset
        self.mobilities = [1 / body.inertia for body in bodies]
        quantities = {quantity for quantity, _ in sensors}
        if excitation == "base_displacement":
            record = with_rates(record, 1 + ("relative_acceleration" in quantities))
        self.record = record
        self.x0: dict[str, Parameter] = {}
        for body in bodies:
            self.x0["z" + body.suffix], self.x0["v" + body.suffix] = body.x0
        for link in links:
            self.x0 |= link.law.x0
        self.tracks_base = excitation == "base_acceleration" and bool(
            quantities & {"displacement", "velocity"}
            or any(link.other == "ground" for link in links)
        )
        if self.tracks_base:
            self.x0 |= {"base_z": 0.0, "base_v": 0.0}

    def field(self, t: Any, x: States, u: Any) -> dict[str, Any]:
        forces, rates = self.resistance(x, u)
        if self.excitation == "force":
            applied = jnp.atleast_1d(u - self.input_offset)
            for channel, index in enumerate(self.forced):
                forces[index] = forces[index] - applied[channel]
        for index, body in enumerate(self.bodies):
            velocity = x["v" + body.suffix]
            acceleration = -forces[index] * self.mobilities[index]
            if self.excitation == "base_displacement":
                velocity = velocity + self.record.u[0, 1]
            elif self.excitation == "base_acceleration":
                acceleration = acceleration - body.carried * (u - self.input_offset)
            rates["z" + body.suffix], rates["v" + body.suffix] = velocity, acceleration
        if self.tracks_base:
            rates |= {"base_z": x["base_v"], "base_v": u - self.input_offset}
        return rates

    def output(self, t: Any, x: States, u: Any, dx: States) -> Any:
        """What the sensors read: a scalar for one, and a vector for several."""
        readings = [self._reading(*sensor, x, u, dx) for sensor in self.sensors]
        return readings[0] if len(readings) == 1 else jnp.stack(readings)

    def resistance(self, x: States, u: Any) -> tuple[list[Any], dict[str, Any]]:
        """The force of the links on each body, and the rates of their own states."""
        forces: list[Any] = [jnp.zeros(())] * len(self.bodies)
        rates: dict[str, Any] = {}
        for body, other, law in self.links:
            z, v = self.relative(body, x, u)
            if other == "ground":
                z, v = z + self._base(0, x, u), v + self._base(1, x, u)
            elif not isinstance(other, str):
                other_z, other_v = self.relative(other, x, u)
                z, v = z - other_z, v - other_v
            force, own_rates = law.evaluate(z, v, x)
            rates |= own_rates
            forces[body] = forces[body] + force
            if not isinstance(other, str):
                forces[other] = forces[other] - force
        return forces, rates

    def relative(self, body: int, x: States, u: Any) -> tuple[Any, Any]:
        """The displacement and velocity of a body against the base."""
        suffix = self.bodies[body].suffix
        z, v = x["z" + suffix], x["v" + suffix]
        if self.excitation != "base_displacement":
            return z, v
        first = self.record.u[0]
        return z + first[0] - u[0], v + first[1] - u[1]

    def _base(self, order: int, x: States, u: Any) -> Any:
        """The base's displacement, velocity or acceleration."""
        if self.excitation == "base_displacement":
            return u[order] if order else u[0] - self.input_offset
        if self.excitation == "base_acceleration":
            return u - self.input_offset if order == 2 else x[("base_z", "base_v")[order]]
        return 0.0

    def _reading(self, quantity: str, body: int, x: States, u: Any, dx: States) -> Any:
        absolute = quantity in ABSOLUTE
        order = ABSOLUTE.index(quantity.removeprefix("relative_"))
        if order < 2:
            relative = self.relative(body, x, u)[order]
        else:
            relative = dx["v" + self.bodies[body].suffix]
            if self.excitation == "base_displacement":
                return relative if absolute else relative - self._base(2, x, u)
        return relative + self._base(order, x, u) if absolute else relative


def with_rates(record: Record, count: int) -> Record:
    """The record with the first `count` derivatives of its one input as channels."""
    channels = [record.u]
    for _ in range(count):
        channels.append(record.replace(u=channels[-1]).with_derivative().u[:, 1])
    (name,), (unit,) = record.input_names, record.input_units
    return record.replace(
        u=namespace(*channels).column_stack(channels),
        input_names=[name + " rate" * order for order in range(count + 1)],
        input_units=[unit and unit + "/s" * order for order in range(count + 1)],
    )
