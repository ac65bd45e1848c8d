"""Forces that depend on the displacement alone."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp

from ..parameters import Parameter
from .base import AbstractTerm, Rule


class Linear(AbstractTerm):
    """A linear spring: `k z`, with `k` in N/m."""

    k: Parameter

    def rule(self, p: Mapping[str, Any]) -> Rule:
        return lambda z, v: p["k"] * z


class Cubic(AbstractTerm):
    """Duffing's spring: `k3 z^3`, with `k3` in N/m^3. It softens if `k3` is negative."""

    k3: Parameter

    def rule(self, p: Mapping[str, Any]) -> Rule:
        return lambda z, v: p["k3"] * z**3


class Polynomial(AbstractTerm):
    """Any powers of the displacement: `Polynomial(k2=a, k5=b)` is `a z^2 + b z^5`.

    `kn` is in N/m^n, and `k0` is a constant force.
    """

    coefficients: dict[str, Parameter]

    def __init__(self, *, label: str = "", **coefficients: Parameter):
        if not coefficients or not all(
            name[0] == "k" and name[1:].isdecimal() for name in coefficients
        ):
            raise ValueError(
                "Polynomial takes coefficients named by their power, as in "
                f"Polynomial(k2=..., k5=...), not {list(coefficients)}."
            )
        self.label, self.coefficients = label, coefficients

    @property
    def parameters(self) -> dict[str, Parameter]:
        return dict(sorted(self.coefficients.items()))

    def rule(self, p: Mapping[str, Any]) -> Rule:
        return lambda z, v: sum(k * z ** int(name[1:]) for name, k in p.items())


class Bilinear(AbstractTerm):
    """A change of stiffness on one side: `kb max(z - zb, 0)`.

    Beside `Linear(k)`, the stiffness is `k` below the knee `zb` (m) and `k + kb` (N/m)
    above it, as at a breathing crack or a single stop.
    """

    kb: Parameter
    zb: Parameter = 0.0

    def rule(self, p: Mapping[str, Any]) -> Rule:
        return lambda z, v: p["kb"] * jnp.maximum(z - p["zb"], 0)


class Clearance(AbstractTerm):
    """Stops on both sides: `kc sign(z) max(|z| - gap, 0)`.

    `kc` is in N/m, and the `gap` on each side in m. Alone it is backlash; beside
    `Linear` it is a symmetric bilinear spring.
    """

    kc: Parameter
    gap: Parameter

    def rule(self, p: Mapping[str, Any]) -> Rule:
        return lambda z, v: p["kc"] * (z - jnp.clip(z, -p["gap"], p["gap"]))
