"""Structures with one mass."""

import math

import equinox as eqx

from ..parameters import Parameter, check_parameters, draw
from ..terms.base import Sum, check_distinct
from ..terms.dampers import Viscous
from ..terms.springs import Linear
from .base import AbstractOneMass
from .kinds import as_excitation, as_quantity
from .motion import Body, Link

_HARVESTER = ("m", "J", "lead", "k", "cm")


class Oscillator(AbstractOneMass):
    """One mass on force terms: `m x'' + terms(z, z') + grounded(x, x') = force`.

    `x` is the displacement of the mass, and `z` its displacement against the base; the
    two differ only when the base moves. It also takes the keywords `noise` (required),
    `offset`, `gain`, `delay`, `skip`, `input_offset` and `solver`.

    Attributes:
        terms: What joins the mass to the base, from `jaxsysid.terms`.
        m: The mass in kg. With the default, all forces are per unit mass.
        excitation: What the record's input is: `"force"`, `"base_displacement"`,
            `"base_acceleration"` (of a base that starts at rest) or `"none"`.
        measured: `"displacement"`, `"velocity"` or `"acceleration"`, which are absolute,
            or one of them against the base, such as `"relative_displacement"`.
        x0: `(z, z')` at the first sample. Priors become the sites `x0_z` and `x0_v`.
        grounded: Terms between the mass and the fixed ground.
    """

    terms: Sum = eqx.field(converter=Sum)
    m: Parameter = 1.0
    excitation: str = eqx.field(default="force", static=True, converter=as_excitation)
    measured: str = eqx.field(default="displacement", static=True, converter=as_quantity)
    x0: tuple[Parameter, Parameter] = (0.0, 0.0)
    grounded: Sum = eqx.field(default=(), converter=Sum)

    def __check_init__(self) -> None:
        check_parameters(self, positive=True, m=self.m)
        check_distinct(["m", "z", "v", *self.terms.names(), *self.grounded.names()])

    def _assemble(self) -> tuple[list[Body], list[Link]]:
        body = Body("", draw("m", self.m), self.x0)
        links = [Link(0, "base", self.terms.law())]
        if self.grounded.parts:
            links.append(Link(0, "ground", self.grounded.law()))
        return [body], links


class Harvester(AbstractOneMass):
    """The rotational energy harvester of Green and Worden (2015, equation 5.1).

    `M z'' + b z' + k z + friction(z') = -m x''`, with `M = m + J (2 pi / lead)^2` and
    `b = cm (2 pi / lead)^2`. The input is the base's acceleration `x''`, and `z` is the
    mass's displacement against the base. It takes the same keywords as `Oscillator`.

    Attributes:
        m: The oscillating mass, in kg.
        J: The moment of inertia of the rotating parts, in kg m^2.
        lead: The ball screw's lead, in m.
        k: The spring's stiffness, in N/m.
        cm: The mechanical damping, in N m s/rad.
        friction: Further terms. The paper's model 1 has none, and its model 2 has
            `terms.Coulomb(Fc, beta)`.
        measured: As in `Oscillator`; the paper measures the absolute acceleration.
        x0: As in `Oscillator`.
    """

    m: Parameter
    J: Parameter
    lead: Parameter
    k: Parameter
    cm: Parameter
    friction: Sum = eqx.field(default=(), converter=Sum)
    measured: str = eqx.field(default="acceleration", static=True, converter=as_quantity)
    x0: tuple[Parameter, Parameter] = (0.0, 0.0)
    excitation: str = eqx.field(default="base_acceleration", static=True, init=False)

    def __check_init__(self) -> None:
        check_parameters(self, positive=True, m=self.m, lead=self.lead)
        check_parameters(self, J=self.J, k=self.k, cm=self.cm)
        check_distinct([*_HARVESTER, "z", "v", *self.friction.names()])

    def _assemble(self) -> tuple[list[Body], list[Link]]:
        m, J, lead, k, cm = (draw(name, getattr(self, name)) for name in _HARVESTER)
        gearing = (2 * math.pi / lead) ** 2
        inertia = m + J * gearing
        terms = Linear(k) + Viscous(cm * gearing) + self.friction
        return [Body("", inertia, self.x0, m / inertia)], [Link(0, "base", terms.law())]
