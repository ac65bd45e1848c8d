"""Terms of no fixed form: a small network, and the user's own."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpyro.distributions as dist

from ..parameters import Parameter, check_integers, draw, draw_output_weights
from .base import AbstractTerm, Rule


class Neural(AbstractTerm):
    """A small network for the force that the other terms miss.

    `force * sum_j a_j (tanh(w_j0 z / z_scale + w_j1 v / v_scale + w_j2) - tanh(w_j2))`,
    which is zero at rest. The site `nn_w` has a standard normal prior, and `nn_a` holds
    the gaps between the `a_j`, which increase. Read the force from `restoring_force`.

    Attributes:
        force: The size that the missing force may have, in N.
        z_scale: A typical displacement, in m.
        v_scale: A typical velocity, in m/s.
        hidden: The number of units, each with four weights.
    """

    force: Parameter
    z_scale: Parameter
    v_scale: Parameter
    hidden: int = eqx.field(default=3, static=True)
    _positive = ("force", "z_scale", "v_scale")

    def __check_init__(self) -> None:
        check_integers(self, 1, hidden=self.hidden)

    def names(self, suffix: str = "") -> list[str]:
        weights = [name + self._suffix(suffix) for name in ("nn_w", "nn_a")]
        return [*super().names(suffix), *weights]

    def _draw(self, suffix: str) -> dict[str, Any]:
        return super()._draw(suffix) | {
            "w": draw(f"nn_w{suffix}", dist.Normal(), (self.hidden, 3)),
            "a": draw_output_weights(f"nn_a{suffix}", self.hidden),
        }

    def rule(self, p: Mapping[str, Any]) -> Rule:
        heights = p["force"] * p["a"]
        at_rest = heights @ jnp.tanh(p["w"][:, 2])
        units = [
            (height, w[0] / p["z_scale"], w[1] / p["v_scale"], w[2])
            for height, w in zip(heights, p["w"], strict=True)
        ]
        return lambda z, v: (
            sum(a * jnp.tanh(wz * z + wv * v + b) for a, wz, wv, b in units) - at_rest
        )


class Custom(AbstractTerm):
    """The user's own term, such as `Custom(lambda z, v, g: g * jnp.sin(z), g=prior)`.

    Args:
        function: `function(z, v, *states, **parameters)`, written with `jax.numpy`. It
            returns the force or, with internal states, `(force, *their rates)`.
        states: The name of each internal state, with its first value or its prior.
        label: As for every term.
        **parameters: Priors or numbers. Their names are those of their sites.
    """

    function: Callable[..., Any] = eqx.field(static=True)
    own_states: tuple[tuple[str, Parameter], ...]
    own_parameters: tuple[tuple[str, Parameter], ...]

    def __init__(
        self,
        function: Callable[..., Any],
        /,
        *,
        states: Mapping[str, Parameter] | None = None,
        label: str = "",
        **parameters: Parameter,
    ):
        states = states or {}
        try:
            inspect.signature(function).bind("z", "v", *states, **parameters)
        except TypeError as error:
            arguments = ", ".join(["z", "v", *states, *parameters])
            raise TypeError(
                f"Custom needs a function of ({arguments}): {error}."
            ) from None
        self.function, self.label = function, label
        self.own_states = tuple(states.items())
        self.own_parameters = tuple(parameters.items())

    @property
    def parameters(self) -> dict[str, Parameter]:
        return dict(self.own_parameters)

    @property
    def states(self) -> dict[str, Parameter]:
        return dict(self.own_states)

    def rule(self, p: Mapping[str, Any]) -> Rule:
        return lambda *motion: self.function(*motion, **p)
