"""A sensor's delay, by Lagrange interpolation between samples."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._records.record import Record

# Samples on each side from which a delayed output is interpolated.
_REACH = 3
_NODES = np.arange(-_REACH, _REACH + 1)


def delayed(response: Array, seconds: Any, record: Record, bound: int) -> Array:
    """The response this much later. It is NaN past `bound` samples, before and after."""
    if record.dt is None or len(record) < len(_NODES):
        raise ValueError(f"A delay needs at least {len(_NODES)} evenly spaced samples.")
    if record.periodic:
        return _shifted(response, seconds / record.dt, periodic=True)
    # The compiler cannot tell that an early stage needs only the start of this.
    head = response[: max(bound, len(_NODES))]
    head = _shifted(head, seconds / record.dt, periodic=False)
    widths = [(0, len(response) - len(head))] + [(0, 0)] * (head.ndim - 1)
    return jnp.pad(head, widths, constant_values=jnp.nan)


def _shifted(series: Array, samples: Any, periodic: bool) -> Array:
    # The series is continued far enough that a few whole samples of delay are exact too.
    spare = 0 if periodic else _REACH
    if periodic:
        before, after = series[-_REACH:], series[:_REACH]
    else:
        # The polynomial through the outermost samples continues the series at each end.
        outwards = _lagrange(np.arange(-_REACH - spare, 0) - _REACH)
        before = outwards @ series[: len(_NODES)]
        after = outwards[::-1, ::-1] @ series[-len(_NODES) :]
    padded, whole = jnp.concatenate([before, series, after]), jnp.round(samples)
    weights = _lagrange(jnp.atleast_1d(whole - samples))[0]
    between = sum(
        weight * lax.slice_in_dim(padded, start, start + len(series) + 2 * spare)
        for start, weight in enumerate(weights)
    )
    rows = jnp.arange(len(series)) + spare - whole.astype(int)
    return jnp.take(between, rows, 0, mode="wrap" if periodic else "clip")


def _lagrange(points: Any) -> Array:
    """The weight of each node (columns) in the polynomial's value at each point."""
    powers = jnp.stack([points**power for power in range(len(_NODES))], -1)
    return powers @ np.linalg.inv(np.vander(_NODES, increasing=True))
