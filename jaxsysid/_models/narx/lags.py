"""The regressors of a NARX model: earlier outputs and inputs, scaled."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..._records.record import Record


class Lags(eqx.Module):
    """`y[t-1], ..., y[t-ny]`, and `u[t-nk], ..., u[t-nu]` for each input channel.

    Attributes:
        centre: What is taken from the output and then from each input.
        scale: What each is then divided by.
    """

    ny: int = eqx.field(static=True)
    nu: int = eqx.field(static=True)
    nk: int = eqx.field(static=True)
    dt: float = eqx.field(static=True)
    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, record: Record, ny: int, nu: int, nk: int, centred: bool) -> "Lags":
        """Lags scaled so that this record's signals have a mean square of one."""
        if not isinstance(record, Record) or len(record.output_names) != 1:
            raise ValueError(
                "A NARX model takes its scales from a training Record with one output "
                "channel, which comes first: PolynomialNARX(record, ny=2, nu=2)."
            )
        if record.dt is None:
            raise ValueError("A NARX model needs evenly spaced samples.")
        if nk > nu:
            raise ValueError(f"The input's lags run from nk={nk} up to nu, but nu={nu}.")
        signals = np.column_stack([x for x in (record.y, record.u) if x is not None])
        centre = np.nanmean(signals, 0) * centred
        scale = np.sqrt(np.nanmean((signals - centre) ** 2, 0))
        return cls(ny, nu, nk, record.dt, centre, np.where(scale > 0, scale, 1.0))

    @property
    def inputs(self) -> int:
        return len(self.scale) - 1

    @property
    def longest(self) -> int:
        return max(self.ny, self.nu if self.inputs else 0)

    @property
    def columns(self) -> list[tuple[int, int]]:
        """The signal (0 for the output) and the lag of each regressor."""
        delays = range(self.nk, self.nu + 1)
        driven = [(1 + channel, lag) for channel in range(self.inputs) for lag in delays]
        return [(0, lag) for lag in range(1, self.ny + 1)] + driven

    @property
    def names(self) -> list[str]:
        numbers = [""] if self.inputs == 1 else range(self.inputs)
        letters = ["y", *(f"u{number}" for number in numbers)]
        return [
            f"{letters[signal]}[t-{lag}]" if lag else f"{letters[signal]}[t]"
            for signal, lag in self.columns
        ]

    def scaled(self, y: Any) -> Array:
        """The output in these units, with zero for a missing sample."""
        return jnp.where(jnp.isnan(y), 0, (y - self.centre[0]) / self.scale[0])

    def of_input(self, record: Record) -> Array:
        """The input's regressors, `(T, n)`. Those before the record's start are zero."""
        if record.u is None:
            return jnp.zeros((len(record), 0))
        u = (record.u.reshape(len(record), -1) - self.centre[1:]) / self.scale[1:]
        return _stack(u, range(self.nk, self.nu + 1)).reshape(len(record), -1)

    def of_both(self, y: Any, driven: Array) -> Array:
        """All regressors, from the output and from what `of_input` gave."""
        return jnp.hstack([_stack(self.scaled(y), range(1, self.ny + 1)), driven])


def _stack(series: Any, lags: range) -> Array:
    rows = np.arange(len(series))[:, None] + lags[-1] - np.array(lags)
    widths = [(lags[-1], 0)] + [(0, 0)] * (jnp.ndim(series) - 1)
    return jnp.moveaxis(jnp.pad(series, widths)[rows], 1, -1)
