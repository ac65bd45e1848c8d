"""Array code that is written once, for NumPy on a CPU and for JAX on an accelerator.

On a CPU, compiling the bookkeeping of a move would take longer than running it. On an
accelerator it must be compiled, or every move would wait for the host.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._runtime import hardware

type Rng = np.random.Generator


def on_device() -> bool:
    """Whether particles stay on the device. Several processes meet on their hosts."""
    return hardware.on_accelerator() and jax.process_count() == 1


def place[Tree](tree: Tree) -> Tree:
    return jax.tree.map(jnp.asarray, tree) if on_device() else tree


def namespace(array: Any) -> Any:
    """`numpy` or `jax.numpy`, whichever the array belongs to."""
    return array.__array_namespace__()


def placed[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """`function(rng, *arrays, **settings)`, compiled if particles stay on the device."""

    @functools.partial(jax.jit, static_argnums=0)
    def compiled(settings: tuple[tuple[str, Any], ...], seed: Array, *arrays: Any) -> Any:
        return function(_Stream(seed), *arrays, **dict(settings))

    @functools.wraps(function)
    def run(rng: Rng, *arrays: Any, **settings: Any) -> Result:
        if on_device():
            return compiled(tuple(settings.items()), rng.integers(2**32), *arrays)
        return function(rng, *arrays, **settings)

    return run


class _Stream:
    """What moves use of NumPy's generator, inside a compiled function."""

    def __init__(self, seed: Array):
        key = jax.random.key(seed)
        self._keys = (jax.random.fold_in(key, index) for index in itertools.count())

    def random(self, size: Any) -> Array:
        return self._draw(jax.random.uniform, size)

    def standard_normal(self, size: Any) -> Array:
        return self._draw(jax.random.normal, size)

    def standard_exponential(self, size: Any) -> Array:
        return self._draw(jax.random.exponential, size)

    def gumbel(self, size: Any) -> Array:
        return self._draw(jax.random.gumbel, size)

    def integers(self, high: int, size: Any) -> Array:
        return self._draw(jax.random.randint, size, minval=0, maxval=high)

    def chisquare(self, df: int, size: int) -> Array:
        # JAX's own sampler loops for as long as the data ask.
        return (self.standard_normal((df, size)) ** 2).sum(0)

    def _draw(self, sampler: Callable[..., Array], size: Any, **bounds: int) -> Array:
        return sampler(next(self._keys), tuple(np.atleast_1d(size).tolist()), **bounds)
