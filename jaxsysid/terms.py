"""Force terms that add up: `terms.Linear(k) + terms.Viscous(c) + terms.Cubic(k3)`.

Each is a function of the displacement `z` and the velocity `v` across it, and is
positive when it resists them. A parameter is a numpyro prior, which becomes a site of
the same name, or a fixed number. Units are given in SI; any consistent set will do.
"""

from ._models.terms.base import AbstractTerm, Sum
from ._models.terms.dampers import (
    AmplitudeDamping,
    Coulomb,
    DirectionalFriction,
    QuadraticDamping,
    Stribeck,
    Viscous,
)
from ._models.terms.flexible import Custom, Neural
from ._models.terms.hysteresis import BoucWen, Dahl, Iwan, LuGre
from ._models.terms.springs import Bilinear, Clearance, Cubic, Linear, Polynomial

__all__ = [
    "AbstractTerm",
    "AmplitudeDamping",
    "Bilinear",
    "BoucWen",
    "Clearance",
    "Coulomb",
    "Cubic",
    "Custom",
    "Dahl",
    "DirectionalFriction",
    "Iwan",
    "Linear",
    "LuGre",
    "Neural",
    "Polynomial",
    "QuadraticDamping",
    "Stribeck",
    "Sum",
    "Viscous",
]
