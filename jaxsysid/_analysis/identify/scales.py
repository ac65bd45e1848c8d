"""The record's own scales, and the stretches to fit and to validate on."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from ..._models.structures.kinds import ABSOLUTE
from ..._records.record import Record

MOST_SAMPLES = 6000
LEAST_SAMPLES = 100
_KEPT_BACK = 0.2
# A free decay has no input to alias, so it is thinned towards this many a cycle.
_SAMPLES_PER_CYCLE = 40


@dataclass(frozen=True)
class Scales:
    """Rough sizes, in the record's units.

    Attributes:
        frequency: Of the response, in radians per unit of time.
        cycle: Its period, in samples.
        amplitude: Of the displacement.
        mass: The given mass, 1 if forces are per unit mass, or else an estimate.
        order: Which derivative of the displacement was measured.
        output: The output's mean and standard deviation.
        input: The input's.
        step: The time between samples.
    """

    frequency: float
    cycle: float
    amplitude: float
    mass: float
    order: int
    output: tuple[float, float]
    input: tuple[float, float]
    step: float


def measure(record: Record, measured: str, mass: float | None) -> Scales:
    """`mass=None` asks for an estimate, which takes the input to be a force."""
    order = ABSOLUTE.index(measured.removeprefix("relative_"))
    step, y = float(np.median(record.steps)), _on_a_grid(record, record.y)
    u = np.zeros(len(y)) if record.u is None else _on_a_grid(record, record.u)
    taper = _taper(u)
    frequencies, spectrum = _spectrum(y, taper, step)
    power = uniform_filter1d(np.abs(spectrum) ** 2, 5, mode="nearest")
    # Differentiating or integrating noise would swamp the response, so drop the floor.
    signal = np.where(power > 6 * np.median(power[-len(power) // 3 :]), power, 0)
    signal = signal if signal.any() else power
    # A displacement is weighted as its velocity, or slow drifts would set the frequency.
    total = np.cumsum(signal * frequencies ** (2 * (order == 0)))
    frequency = float(frequencies[np.searchsorted(total, total[-1] / 2)])
    amplitude = float(np.quantile(np.abs(y - y.mean()), 0.99)) / frequency**order
    if mass is None:
        ratio = 1j * frequencies / frequency
        z = spectrum / (1j * frequencies) ** order
        mass = _stiffness(ratio, z, _spectrum(u, taper, step)[1]) / frequency**2
    cycle = 2 * np.pi / frequency / step
    moments = [(float(x.mean()), float(x.std())) for x in (y, u)]
    return Scales(frequency, cycle, amplitude, mass, order, moments[0], moments[1], step)


def split(record: Record, measured: str) -> tuple[slice, slice]:
    """The rows to fit, where the response is largest, and the rows to validate on."""
    y = np.nan_to_num(record.y - np.nanmedian(record.y))
    stride, cycle = 1, measure(record, measured, 1.0).cycle
    if record.u is None:
        # Whatever set the decay going is over by the largest swing.
        start = int(np.argmax(np.abs(y) >= 0.98 * np.abs(y).max()))
        start = start if start < len(y) // 2 else 0
        stride = max(1, int(cycle / _SAMPLES_PER_CYCLE))
    else:
        energy = np.cumsum(y**2)
        start = int(np.searchsorted(energy, 2e-3 * energy[-1]))
    length = min(int((1 - _KEPT_BACK) * (len(y) - start)), MOST_SAMPLES * stride)
    if record.u is not None and len(y) - start > 2 * length:
        totals = np.cumsum(y**2)
        start = int(np.argmax(totals[length:] - totals[:-length]))
    if record.u is not None:
        start = _before_any_blow(record.u, start, length, cycle)
    stop = start + length
    if len(y) - stop >= min(start, length // 4):
        kept = slice(stop, min(stop + length, len(y)), stride)
    else:
        kept = slice(max(start - length, 0), start, stride)
    return slice(start, stop, stride), kept


def _before_any_blow(u: np.ndarray, start: int, length: int, cycle: float) -> int:
    """The response to a hammer or a shock is loudest once that is over, so go back."""
    power, early = (u - np.median(u)) ** 2, max(start - round(3 * cycle) - 5, 0)
    lost = power[early : start + 5].sum()
    if lost < 0.2 * power[early : start + length].sum():
        return start
    onset = early + int(np.argmax(power[early : start + 5].cumsum() > 1e-3 * lost))
    return min(start, max(onset - 4, 0))


def _on_a_grid(record: Record, signal: np.ndarray) -> np.ndarray:
    known = np.isfinite(signal)
    grid = np.arange(record.t[0], record.t[-1], np.median(record.steps))
    return np.interp(grid, record.t[known], signal[known])


def _taper(u: np.ndarray) -> np.ndarray:
    """Only the ends are tapered, as a decay has most of its energy at the start."""
    position, power = np.linspace(0, 1, len(u)), (u - np.median(u)) ** 2
    # A blow at the start would vanish, while its response stayed.
    struck = power[position < 0.1].sum() > power.sum() / 2
    edge = 1 - position if struck else np.minimum(position, 1 - position)
    return np.sin(np.pi / 2 * np.minimum(10 * edge, 1)) ** 2


def _spectrum(
    signal: np.ndarray, taper: np.ndarray, step: float
) -> tuple[np.ndarray, np.ndarray]:
    spectrum = np.fft.rfft((signal - signal.mean()) * taper)
    return 2 * np.pi * np.fft.rfftfreq(len(signal), step)[2:], spectrum[2:]


def _stiffness(ratio: np.ndarray, z: np.ndarray, force: np.ndarray) -> float:
    """The larger of stiffness and inertia in a linear fit around the response's peak."""
    band = (np.abs(ratio) > 1 / 3) & (np.abs(ratio) < 3)
    design = z[band, None] * ratio[band, None] ** np.arange(3)
    # The force is free of the output's noise, so it serves as the instrument.
    weight = np.abs(force[band, None]) ** 2
    design, target = design * force[band, None].conj(), weight[:, 0]
    design, target = (
        uniform_filter1d(x, 9, axis=0, mode="nearest") for x in (design, target + 0j)
    )
    found = np.linalg.lstsq(
        np.vstack([np.real(design), np.imag(design)]),
        np.append(np.real(target), np.imag(target)),
        rcond=1e-2,
    )[0]
    static = float(np.linalg.norm(force[band]) / np.linalg.norm(z[band]))
    return float(np.clip(np.abs(found).max(), static / 2, 50 * static))
