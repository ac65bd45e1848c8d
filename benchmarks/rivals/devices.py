"""JAX for the peers: 64-bit floats and a device on each core. Import it first."""

import os

import jax

CORES = len(os.sched_getaffinity(0))
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", CORES)
