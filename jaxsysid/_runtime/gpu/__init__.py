"""Loops over time as single GPU kernels, with a thread for each trajectory."""

from collections.abc import Callable
from typing import Any

import jax

from .. import hardware


def over_threads(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`jax.vmap(function)`, with its loops as kernels if it is traced for a GPU."""
    if hardware.on_accelerator() and hardware.runs_kernels():
        from .fusion import fused  # Pallas takes a while to import.

        function = fused(function)
    return jax.vmap(function)
