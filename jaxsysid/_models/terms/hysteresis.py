"""Forces with memory. `x0` is the internal state at the first sample, or its prior."""

from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax.numpy as jnp

from ..parameters import Parameter, check_integers, is_fixed_at
from .base import AbstractTerm, Rule
from .dampers import stribeck_curve

# The share of its yield displacement over which a slider takes up its load.
_ROUNDING = 0.1


class Dahl(AbstractTerm):
    """Dahl's friction (1968): the force `f` follows `f' = kd (v - |v| f / Fd)`.

    `Fd` is the sliding force in N and `kd` the stiffness at zero force in N/m. The
    contact slides after about `Fd / kd` of travel.
    """

    Fd: Parameter
    kd: Parameter
    x0: Parameter = 0.0
    _positive = ("Fd",)

    @property
    def states(self) -> dict[str, Parameter]:
        return {"f": self.x0}

    def rule(self, p: Mapping[str, Any]) -> Rule:
        decay = p["kd"] / p["Fd"]
        return lambda z, v, f: (f, p["kd"] * v - decay * jnp.abs(v) * f)


class LuGre(AbstractTerm):
    """LuGre friction (Canudas de Wit et al., 1995): `sigma0 b + sigma1 b'`.

    The bristles' deflection `b` (m) follows `b' = v - sigma0 |v| b / g(v)`, where
    `g(v) = Fc + (Fs - Fc) exp(-(v / vs)^2)` is as in `Stribeck`. `sigma0` is in N/m and
    `sigma1` in N s/m. Add `Viscous` for the model's third term.
    """

    Fc: Parameter
    Fs: Parameter
    vs: Parameter
    sigma0: Parameter
    sigma1: Parameter = 0.0
    x0: Parameter = 0.0
    _positive = ("Fc", "Fs", "vs")

    @property
    def states(self) -> dict[str, Parameter]:
        return {"b": self.x0}

    def rule(self, p: Mapping[str, Any]) -> Rule:
        level = stribeck_curve(p)

        def force(z: Any, v: Any, b: Any) -> tuple[Any, Any]:
            elastic = p["sigma0"] * b
            rate = v - jnp.abs(v) * elastic / level(v)
            return elastic + p["sigma1"] * rate, rate

        return force


class BoucWen(AbstractTerm):
    """Bouc-Wen hysteresis (Wen, 1976), whose force is `h`.

    `h' = alpha v - gamma |v| |h|^(nu-1) h - delta v |h|^nu`. `alpha` is the stiffness at
    zero force in N/m; `gamma`, which sets the loop's area, and `delta` are in
    N^(1-nu)/m. The loop softens if `gamma + delta > 0`. The common factor of `gamma` and
    `delta` that some authors write cannot be identified, and is left out.
    """

    alpha: Parameter
    gamma: Parameter
    delta: Parameter
    nu: Parameter = 1
    x0: Parameter = 0.0
    _positive = ("nu",)

    @property
    def states(self) -> dict[str, Parameter]:
        return {"h": self.x0}

    def rule(self, p: Mapping[str, Any]) -> Rule:
        def signed_power(h: Any) -> Any:
            if is_fixed_at(p["nu"], 1):
                return h
            if is_fixed_at(p["nu"], 2):
                return h * jnp.abs(h)
            # At h = 0 the power's own derivatives are infinite or NaN.
            size = jnp.where(h == 0, 1.0, jnp.abs(h))
            return jnp.sign(h) * jnp.exp(p["nu"] * jnp.log(size))

        def force(z: Any, v: Any, h: Any) -> tuple[Any, Any]:
            power = signed_power(h)
            loading = (p["alpha"] - p["delta"] * jnp.abs(power)) * v
            return h, loading - p["gamma"] * jnp.abs(v) * power

        return force


class Iwan(AbstractTerm):
    """Iwan's joint (1966): springs in series with sliders, side by side.

    The sliders' strengths are spread evenly, so first loading follows
    `ki z - (ki z)^2 / (4 Fi)` up to the slip force `Fi` (N), and later loops obey
    Masing's rule. `ki` is the stuck stiffness in N/m. Each slider yields gradually over
    the last tenth of its range, which keeps the response differentiable.

    Attributes:
        sliders: How many there are. One is a Jenkins element. They start unloaded.
    """

    ki: Parameter
    Fi: Parameter
    sliders: int = eqx.field(default=6, static=True)
    _positive = ("ki", "Fi")

    @property
    def states(self) -> dict[str, Parameter]:
        check_integers(self, 1, sliders=self.sliders)
        return {f"s{index}": 0.0 for index in range(self.sliders)}

    def rule(self, p: Mapping[str, Any]) -> Rule:
        stiffness = p["ki"] / self.sliders
        steepness = [
            p["ki"] * self.sliders / (p["Fi"] * (2 * index + 1) * _ROUNDING)
            for index in range(self.sliders)
        ]

        def force(z: Any, v: Any, *stretches: Any) -> tuple[Any, ...]:
            direction = jnp.sign(v)
            rates = (
                v * jnp.clip(1 / _ROUNDING - steep * direction * s, -1, 1)
                for steep, s in zip(steepness, stretches, strict=True)
            )
            return stiffness * sum(stretches), *rates

        return force
