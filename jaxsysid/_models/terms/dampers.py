"""Damping and friction without memory."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp

from ..parameters import Parameter
from .base import AbstractTerm, Rule


class Viscous(AbstractTerm):
    """Viscous damping: `c v`, with `c` in N s/m."""

    c: Parameter

    def rule(self, p: Mapping[str, Any]) -> Rule:
        return lambda z, v: p["c"] * v


class QuadraticDamping(AbstractTerm):
    """The drag of a fluid: `cq v |v|`, with `cq` in N s^2/m^2."""

    cq: Parameter

    def rule(self, p: Mapping[str, Any]) -> Rule:
        return lambda z, v: p["cq"] * v * jnp.abs(v)


class AmplitudeDamping(AbstractTerm):
    """Van der Pol's damping, which grows with amplitude: `ca z^2 v`, `ca` in N s/m^3."""

    ca: Parameter

    def rule(self, p: Mapping[str, Any]) -> Rule:
        return lambda z, v: p["ca"] * z**2 * v


class Coulomb(AbstractTerm):
    """Dry friction, smoothed: `Fc tanh(beta v)` (Green and Worden, 2015, section 5).

    `Fc` is the sliding force in N. Below a speed of about `1 / beta` (m/s) the contact
    creeps; where it truly sticks, choose `Dahl` or `LuGre`.
    """

    Fc: Parameter
    beta: Parameter

    def rule(self, p: Mapping[str, Any]) -> Rule:
        return lambda z, v: p["Fc"] * jnp.tanh(p["beta"] * v)


class DirectionalFriction(AbstractTerm):
    """Friction that differs with the direction: `F tanh(beta v) + c v`.

    `(F, c)` is `(F_pos, c_pos)` while `v > 0` and `(F_neg, c_neg)` otherwise, in N and
    N s/m; all four are positive when they resist. `beta` is as in `Coulomb`.
    """

    F_pos: Parameter
    F_neg: Parameter
    beta: Parameter
    c_pos: Parameter = 0.0
    c_neg: Parameter = 0.0

    def rule(self, p: Mapping[str, Any]) -> Rule:
        def force(z: Any, v: Any) -> Any:
            dry = jnp.where(v > 0, p["F_pos"], p["F_neg"])
            viscous = jnp.where(v > 0, p["c_pos"], p["c_neg"])
            return dry * jnp.tanh(p["beta"] * v) + viscous * v

        return force


class Stribeck(AbstractTerm):
    """Friction that falls with speed: `(Fc + (Fs - Fc) exp(-(v / vs)^2)) tanh(beta v)`.

    `Fs` is the breakaway force and `Fc` the sliding force, in N; `vs` is the Stribeck
    speed in m/s. `beta` is as in `Coulomb`, and well above `1 / vs`.
    """

    Fc: Parameter
    Fs: Parameter
    vs: Parameter
    beta: Parameter
    _positive = ("vs",)

    def rule(self, p: Mapping[str, Any]) -> Rule:
        level = stribeck_curve(p)
        return lambda z, v: level(v) * jnp.tanh(p["beta"] * v)


def stribeck_curve(p: Mapping[str, Any]) -> Rule:
    """The size of the friction force in steady sliding, as a function of speed."""
    excess, decay = p["Fs"] - p["Fc"], -1 / p["vs"] ** 2
    return lambda v: p["Fc"] + excess * jnp.exp(decay * v**2)
