"""Loops as GPU kernels. Without a GPU they are lowered, and run in JAX's interpreter."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental.pallas import mosaic_gpu

from jaxsysid._runtime.gpu import fusion

SPECIAL = [0, 1, -1, 2, -3, 0.5, -2.5, 1e-20, -1e-9, 30, -700, np.inf, -np.inf, np.nan]
MATRIX = np.arange(12.0).reshape(4, 3) - 5
OPERATIONS = {
    "arithmetic": lambda x, y: (x + y, x - y, x * y, x / y, -x, abs(x), jnp.square(x)),
    "order": lambda x, y: (x < y, x <= y, x > y, x >= y, x == y, x != y),
    "logic": lambda x, y: ((x > 0) & (y > 0), (x > 0) | ~(y > 0), (x > 0) ^ (y > 0)),
    "limits": lambda x, y: (
        jnp.maximum(x, y),
        jnp.minimum(x, y),
        lax.clamp(-1.0, x, 2.0),
    ),
    "steps": lambda x, y: (jnp.sign(x), jnp.floor(x), jnp.ceil(x), jnp.isfinite(x)),
    "flags": lambda x, y: ((x > 0) * y, x.astype(bool), (x > 0).astype(int) - 2),
    "powers": lambda x, y: (x**0, x**1, x**5, x**-2, jnp.sqrt(x), lax.rsqrt(x)),
    "real powers": lambda x, y: (jnp.clip(x, -9, 9) ** y,),
    "growth": lambda x, y: (jnp.exp(x), jnp.expm1(x), jnp.log(x), jnp.log1p(x)),
    "hyperbolic": lambda x, y: (jnp.sinh(x), jnp.cosh(x), jnp.tanh(x), lax.erf(x)),
    "circular": lambda x, y: (jnp.sin(x), jnp.cos(x), jnp.tan(x), jnp.arctan(x)),
    "smooth": lambda x, y: (jax.nn.sigmoid(x), jax.nn.softplus(x), jnp.arctan2(x, y)),
    "arrays": lambda x, y: (
        MATRIX @ jnp.stack([x, y, 2.0]),
        (MATRIX * x).T[::-1, 1:].max(0),
        jnp.pad(jnp.stack([x, y]), 1).at[0].set(y).at[1:3].add(x).cumsum()[::2].sum(),
    ),
    "branches": lambda x, y: (
        lax.switch((x > 0) + (y > 0).astype(int), [jnp.sin, jnp.negative, jnp.abs], x),
    ),
    "inner loops": lambda x, y: (
        lax.fori_loop(0, 3, lambda i, z: z * x + i, 1.0),
        *lax.scan(lambda z, a: (z + a * x, z), y, MATRIX[0], reverse=True),
    ),
}


def in_a_loop(operation):
    def loop(x):
        return lax.scan(lambda n, y: (n + 1, operation(x, y)), 0, jnp.array(SPECIAL))

    return loop


def kernels_in(function, *args):
    lowered = jax.jit(function).trace(*args).lower(lowering_platforms=("cuda",))
    return lowered.as_text().count("@mosaic_gpu")


def launched(function, *args):
    if jax.default_backend() == "gpu":
        return jax.jit(function)(*args)
    with mosaic_gpu.force_gpu_interpret_mode():
        return jax.block_until_ready(jax.jit(function)(*args))


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_kernel_computes_what_xla_does(name):
    loop, x = in_a_loop(OPERATIONS[name]), np.array(SPECIAL)
    kernel = jax.vmap(fusion.fused(loop))
    assert kernels_in(kernel, x) == 1
    with jax.default_device(jax.devices("cpu")[0]):
        expected = jax.jit(jax.vmap(loop))(x)
    for pair in zip(*map(jax.tree.leaves, (launched(kernel, x), expected)), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-12, atol=1e-300, strict=True)


@pytest.mark.parametrize(
    "operation",
    [
        lambda x, y: jnp.interp(x + y, MATRIX[:, 0], MATRIX[:, 1]),
        lambda x, y: lax.while_loop(lambda z: z < x, lambda z: z + 1, 0.0),
    ],
    ids=["a table", "a loop of its own length"],
)
def test_what_a_thread_cannot_do_is_left_to_xla(operation):
    loop, x = in_a_loop(operation), np.array([0.5, 2.5])
    unfused = jax.vmap(fusion.fused(loop))
    assert kernels_in(unfused, x) == 0
    np.testing.assert_array_equal(jax.jit(unfused)(x)[1], jax.jit(jax.vmap(loop))(x)[1])
