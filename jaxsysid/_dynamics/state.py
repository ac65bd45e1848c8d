"""The user's state pytree, and the flat tuple that the solvers carry."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from .runge_kutta import State

type PyTree = Any
type Structure = Any  # a PyTreeDef, which JAX does not export as a type

# Up to this size an array is carried as scalars: after `vmap` each is then one
# contiguous vector over the particles, which is what the CPU vectorises.
_MAX_SPLIT = 32


@dataclass(frozen=True)
class Layout:
    """How to take a state apart and put it together again."""

    structure: Structure
    shapes: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, x0: PyTree) -> "Layout":
        leaves, structure = jax.tree.flatten(x0)
        if not leaves:
            raise ValueError(f"x0 must hold the initial state, but it is {x0!r}.")
        return cls(structure, tuple(jnp.shape(leaf) for leaf in leaves))

    def split(self, x: PyTree) -> State:
        parts: list[Array] = []
        for leaf in jax.tree.leaves(x):
            leaf = jnp.asarray(leaf, jnp.result_type(leaf, float))
            leaf = leaf.astype(jnp.promote_types(leaf.dtype, jnp.float64))
            parts.extend(jnp.unstack(leaf.ravel()) if _is_split(leaf.shape) else [leaf])
        return tuple(parts)

    def join(self, state: State) -> PyTree:
        """The user's pytree. A leading time axis on the parts is kept."""
        parts, leaves = iter(state), []
        for shape in self.shapes:
            if _is_split(shape):
                leaf = jnp.stack([next(parts) for _ in range(math.prod(shape))], -1)
                leaves.append(leaf.reshape(leaf.shape[:-1] + shape))
            else:
                leaves.append(next(parts))
        return jax.tree.unflatten(self.structure, leaves)

    def split_like(self, rate: PyTree, source: str) -> State:
        """Split what `source` returned, which must be shaped like the state."""
        leaves, structure = jax.tree.flatten(rate)
        shapes = tuple(jnp.shape(leaf) for leaf in leaves)
        # A tuple, a list and a vector of the same scalars mean the same thing.
        scalars = _scalar_count(structure, shapes)
        if scalars and scalars == _scalar_count(self.structure, self.shapes):
            entries = list(rate)
            return self.split(entries if self.shapes[0] == () else jnp.stack(entries))
        if shapes != self.shapes or not (
            structure == self.structure
            or (_is_sequence(structure) and _is_sequence(self.structure))
        ):
            raise ValueError(
                f"{source} must return a value for each state, shaped like x0. The "
                f"shapes in x0 are {_describe(self.structure, self.shapes)}, but it "
                f"returned {_describe(structure, shapes)}."
            )
        return self.split(rate)


def _is_split(shape: tuple[int, ...]) -> bool:
    return shape != () and 0 < math.prod(shape) <= _MAX_SPLIT


def _is_sequence(structure: Structure) -> bool:
    flat = [0] * structure.num_leaves
    return structure in (jax.tree.structure(flat), jax.tree.structure(tuple(flat)))


def _scalar_count(structure: Structure, shapes: tuple[tuple[int, ...], ...]) -> int:
    """The length of a small vector or of a sequence of scalars; otherwise zero."""
    if structure == jax.tree.structure(0):
        return shapes[0][0] if len(shapes[0]) == 1 and _is_split(shapes[0]) else 0
    return len(shapes) if _is_sequence(structure) and not any(shapes) else 0


def _describe(structure: Structure, shapes: tuple[tuple[int, ...], ...]) -> str:
    labels = [str(shape) if shape else "scalar" for shape in shapes]
    return str(jax.tree.unflatten(structure, labels)).replace("'", "")
