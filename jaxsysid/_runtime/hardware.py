"""Which kind of device the code is shaped for.

A CPU is quick at loops of any length, and the host reads its memory for nothing. An
accelerator launches kernels at every turn of a loop, and waits for the host whenever
the length of a loop depends on data.
"""

import jax


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"
