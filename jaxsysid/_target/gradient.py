"""A program's log density with exact gradients, in the mode that suits it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from jax import Array

from .._dynamics.control import Resolution
from .._numerics.transport import TransportMap, identity_map
from .observations import merged_terms
from .program_target import ProgramTarget
from .staging import Staged

# A gradient costs about this many simulations.
GRADIENT_COST = 3
# Forward mode is no slower up to this many parameters.
_FEW_PARAMETERS = 3
# Reverse mode stores some tens of numbers for every solver step.
_MOST_STORED_STEPS = 2_000_000


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Density:
    """The log density of `z`, where the straightened vector is `centre + factor @ z`.

    With the posterior's mean and Cholesky factor, `z` is roughly standard normal.
    """

    log_posterior: Staged
    centre: np.ndarray
    factor: np.ndarray
    transport: TransportMap
    forward_mode: bool = field(metadata={"static": True})

    def __call__(self, z: Array) -> Array:
        return _by_forward_mode(self, z) if self.forward_mode else _value(self, z)

    def to_flat(self, z: Any) -> Any:
        return self.transport.restore(self.centre + z @ self.factor.T)

    def from_flat(self, theta: np.ndarray) -> np.ndarray:
        scales = np.linalg.norm(self.factor, axis=1)
        return (
            (self.transport.straighten(theta) - self.centre) / scales
        ) @ np.linalg.inv(self.factor.T / scales)


def density(
    target: ProgramTarget, resolution: Resolution, centre: np.ndarray, factor: np.ndarray
) -> Density:
    """The log posterior, around a point `centre` where it is finite."""
    if resolution not in target.differentiable:
        target.differentiable[resolution] = _prepare(target, resolution, centre)
    return replace(target.differentiable[resolution], centre=centre, factor=factor)


def _prepare(
    target: ProgramTarget, resolution: Resolution, centre: np.ndarray
) -> Density:
    gaps, time_axes = target.layout.gaps, target.layout.time_axes

    def log_posterior(theta: Array) -> Array:
        found = target.program.evaluate(theta, resolution)
        log_likelihood = merged_terms(found, gaps, time_axes).sum()
        return found.log_prior + log_likelihood

    staged = target.program.stage(log_posterior, centre)
    reverse = Density(
        staged, centre, np.eye(len(centre)), identity_map(len(centre)), False
    )
    steps = target.width * resolution.substeps
    forward_mode = target.dimension <= _FEW_PARAMETERS or steps > _MOST_STORED_STEPS
    if not _has_mode(jax.jacfwd, reverse):
        return reverse
    if forward_mode or not _has_mode(jax.grad, reverse):
        return replace(reverse, forward_mode=True)
    # In reverse mode a term that a gap has spoilt leaks NaN, although it is left out.
    spoilt = bool(gaps) and not np.isfinite(_lasting(jax.grad)(reverse, 0 * centre)).all()
    return replace(reverse, forward_mode=spoilt)


def _has_mode(derivative: Callable[..., Any], density: Density) -> bool:
    """Loops of unknown length have no reverse mode, and some solvers no forward one."""
    try:
        _lasting(derivative).eval_shape(density, density.centre)
    except (TypeError, ValueError):
        return False
    return True


@cache
def _lasting(derivative: Callable[..., Any]) -> Any:
    """This derivative of a density, as a function whose traces JAX keeps."""
    return jax.jit(derivative(_value, 1))


def _value(density: Density, z: Array) -> Array:
    return density.log_posterior(density.to_flat(z))


@jax.custom_jvp
def _by_forward_mode(density: Density, z: Array) -> Array:
    return _value(density, z)


@partial(_by_forward_mode.defjvp, symbolic_zeros=True)
def _forward_rule(primals: tuple[Density, Array], tangents: Any) -> tuple[Array, Array]:
    # Samplers call `jax.grad`, which can transpose this product though not the solver.
    density, z = primals
    gradient, value = jax.jacfwd(lambda z: (_value(density, z),) * 2, has_aux=True)(z)
    return value, gradient @ tangents[1]
