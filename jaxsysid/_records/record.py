"""One experiment: its input, its output and their times."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer

from .hold import HOLDS, Hold, namespace, spline_slopes

# A NumPy array, a JAX array inside a transformation, or None for an absent signal.
type Signal = Any
type Labels = str | Sequence[str] | None

_LABELS = ("input_names", "output_names", "input_units", "output_units")


class Record(eqx.Module):
    """One experiment.

    Time is the first axis: one channel is `(T,)`, several are `(T, n)`. A row or column
    vector is flattened. `record[a:b]` is a stretch that keeps its absolute times.

    Args:
        u: The input, or `None` for a free response.
        y: The measured output, or `None`. `fit` leaves out samples that are NaN.
        dt: The time step. Times then start at zero.
        t: The sample times, in place of `dt`. They may be uneven; `.dt` is then `None`.
        hold: What the input does between samples. `"smooth"` (a cubic spline) suits
            measured signals, `"zero"` a digital command, `"linear"` straight lines.
        periodic: The record is whole periods of a steady state: the input wraps, and
            `simulate` runs lead-in periods.
        input_names: A name for each input channel. pandas objects bring their own.
        output_names: Likewise for the outputs.
        input_units: A unit for each input channel, `""` where it is unknown.
        output_units: Likewise for the outputs.
    """

    u: Signal
    y: Signal
    t: Signal
    dt: float | None = eqx.field(static=True)
    hold: Hold = eqx.field(static=True)
    periodic: bool = eqx.field(static=True)
    input_names: tuple[str, ...] = eqx.field(static=True)
    output_names: tuple[str, ...] = eqx.field(static=True)
    input_units: tuple[str, ...] = eqx.field(static=True)
    output_units: tuple[str, ...] = eqx.field(static=True)

    def __init__(
        self,
        u: Signal = None,
        y: Signal = None,
        dt: float | None = None,
        t: Signal = None,
        hold: Hold = "smooth",
        periodic: bool = False,
        *,
        input_names: Labels = None,
        output_names: Labels = None,
        input_units: Labels = None,
        output_units: Labels = None,
    ):
        if hold not in HOLDS:
            raise ValueError(f"hold must be one of {HOLDS}, not {hold!r}.")
        self.u = _as_signal("u", u, gaps=False)
        self.y = _as_signal("y", y, gaps=True)
        times = _as_signal("t", t, gaps=False)
        length = _common_length(u=self.u, y=self.y, t=times)
        self.t, self.dt = _sample_times(times, dt, length)
        if periodic and self.dt is None:
            raise ValueError("A periodic record needs evenly spaced times; pass dt=.")
        self.hold, self.periodic = hold, bool(periodic)
        self.input_names = _names("input_names", input_names, u, self.u, "u")
        self.output_names = _names("output_names", output_names, y, self.y, "y")
        self.input_units = _units("input_units", input_units, self.u)
        self.output_units = _units("output_units", output_units, self.y)

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, rows: slice) -> "Record":
        if not isinstance(rows, slice):
            raise TypeError(f"Take a stretch with record[a:b], not record[{rows!r}].")
        start, stop, stride = rows.indices(len(self))
        whole = (start, stop) == (0, len(self)) and len(self) % stride == 0
        return self.replace(
            u=None if self.u is None else self.u[rows],
            y=None if self.y is None else self.y[rows],
            t=self.t[rows],
            dt=None if self.dt is None else self.dt * stride,
            periodic=self.periodic and whole,
        )

    @property
    def steps(self) -> Signal:
        """The time from each sample to the next, `(T,)`; the last one is repeated."""
        if self.dt is not None:
            return np.full(len(self), self.dt)
        steps = self.t[1:] - self.t[:-1]
        return steps[np.minimum(np.arange(len(self)), len(self) - 2)]

    def replace(self, **changes: Any) -> "Record":
        """A copy with some arguments changed, such as `record.replace(y=measured)`."""
        kept = {name: getattr(self, name) for name in ("u", "y", "hold", "periodic")}
        if not {"t", "dt"} & changes.keys():
            kept |= {"t": self.t, "dt": self.dt}
        for label in _LABELS:
            signal = "u" if label.startswith("input") else "y"
            labels = getattr(self, label)
            if _channels(changes.get(signal, kept[signal])) == len(labels):
                kept[label] = labels
        return Record(**kept | changes)

    def with_derivative(self) -> "Record":
        """This record with the rate of each input as further channels, for base motion.

        With one input, `field` then receives `u = (motion, rate)`.
        """
        if self.u is None:
            raise ValueError("with_derivative needs an input, and this record has none.")
        xp = namespace(self.u, self.t)
        if self.hold == "smooth":
            rate = spline_slopes(self.u, self.steps, self.periodic)
        elif self.periodic:
            rate = (xp.roll(self.u, -1, 0) - xp.roll(self.u, 1, 0)) / self.steps[0] / 2
        else:
            rate = xp.gradient(self.u, self.dt or self.t, axis=0)
        return self.replace(
            u=xp.column_stack([self.u, rate]),
            input_names=[*self.input_names, *(f"{n} rate" for n in self.input_names)],
            input_units=[*self.input_units, *(u and f"{u}/s" for u in self.input_units)],
        )


def _as_signal(name: str, values: Signal, gaps: bool) -> Signal:
    if values is None:
        return None
    if isinstance(values, Tracer):
        return _time_first(name, jnp.asarray(values, float))
    if np.iscomplexobj(values):
        raise ValueError(f"{name} is complex; a record holds real time histories.")
    try:
        array = np.ma.array(values, dtype=float, copy=True).filled(np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
    array = _time_first(name, array)
    bad = np.isinf(array) if gaps else ~np.isfinite(array)
    if bad.any():
        where = tuple(np.argwhere(bad)[0])
        fix = "Mark a missing sample as NaN." if gaps else "Only y may have gaps."
        raise ValueError(f"{name} is {array[where]} at row {where[0]}. {fix}")
    return array


def _time_first(name: str, array: Signal) -> Signal:
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have shape (T,) or (T, n), not {array.shape}.")
    return array.reshape(-1) if 1 in array.shape else array


def _common_length(**signals: Signal) -> int:
    given = {name: signal for name, signal in signals.items() if signal is not None}
    if not given:
        raise ValueError("A record needs an input u, an output y or times t.")
    lengths = {len(signal) for signal in given.values()}
    if len(lengths) > 1:
        found = ", ".join(f"{name} has {len(signal)}" for name, signal in given.items())
        raise ValueError(f"Unequal lengths: {found} rows. Time is the first axis.")
    (length,) = lengths
    if length < 2:
        raise ValueError(f"A record needs at least 2 samples, not {length}.")
    return length


def _sample_times(
    t: Signal, dt: float | None, length: int
) -> tuple[Signal, float | None]:
    if dt is not None:
        dt = float(np.asarray(dt).item())
        if not 0 < dt < np.inf:
            raise ValueError(f"dt must be a positive number, not {dt}.")
    if t is None:
        if dt is None:
            raise ValueError("A record needs its time step dt= or its times t=.")
        return dt * np.arange(length), dt
    if t.ndim != 1:
        raise ValueError(f"t must have shape (T,), not {t.shape}.")
    if isinstance(t, Tracer):
        return t, dt
    steps = np.diff(t)
    if (steps <= 0).any():
        row = int(np.argmax(steps <= 0)) + 1
        raise ValueError(
            f"Times must increase, but row {row} has t = {t[row]} after {t[row - 1]}."
        )
    step = dt or float(t[-1] - t[0]) / (length - 1)
    rounding = 1e-9 * step + 4 * np.spacing(np.abs(t).max())
    if np.abs(steps - step).max() <= rounding:
        return t, step
    if dt is not None:
        raise ValueError(f"The times t are not dt = {dt} apart; pass only one of them.")
    return t, None


def _channels(signal: Signal) -> int:
    if signal is None:
        return 0
    shape = np.shape(signal)
    return 1 if len(shape) < 2 or 1 in shape else shape[1]


def _names(
    argument: str, names: Labels, source: Any, signal: Signal, letter: str
) -> tuple[str, ...]:
    count = _channels(signal)
    if names is None:
        own = getattr(source, "columns", [getattr(source, "name", None)])
        if len(own) == count and all(isinstance(name, str) for name in own):
            return tuple(own)
        return (letter,) if count == 1 else tuple(f"{letter}{i}" for i in range(count))
    return _one_per_channel(argument, names, count)


def _units(argument: str, units: Labels, signal: Signal) -> tuple[str, ...]:
    count = _channels(signal)
    return ("",) * count if units is None else _one_per_channel(argument, units, count)


def _one_per_channel(
    argument: str, labels: str | Sequence[str], count: int
) -> tuple[str, ...]:
    labels = (labels,) if isinstance(labels, str) else tuple(map(str, labels))
    if len(labels) != count:
        raise ValueError(f"{argument} has {len(labels)} entries for {count} channels.")
    return labels
