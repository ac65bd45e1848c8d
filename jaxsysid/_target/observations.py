"""Which terms of a program count, and how much simulation each of them needs.

Both are found by running the program on a stand-in for its simulations: that cannot
blow up, and it compiles in a fraction of the time.
"""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._dynamics.control import Horizon, Resolution
from .._runtime.compilation import jit
from .program import Evaluation, Program
from .staging import Staged

_PROBES = 16
_PROBE_NUMBERS = 2**15
# Covers a shift of the response that the probes happened not to reach.
_MARGIN = 4
# The horizon of the untouched program.
WHOLE = sys.maxsize // 2


@dataclass(frozen=True)
class ObservationLayout:
    """The layout of a program's pointwise terms.

    The terms of all sites are merged by their index along time.

    Attributes:
        time_axes: For each observed site, the axis along which its terms need more and
            more of a simulation; if they need none, its longest.
        length: The number of merged terms.
        width: The number of terms in all.
        scored: For each observed site, which of its terms count.
        data: The value of each observed site, NaN where it is left out. Factors, and
            values that depend on the parameters, are absent.
        horizons: Increasing numbers of samples to simulate.
        reach: For each horizon, how many merged terms equal the untouched program's.
    """

    time_axes: dict[str, int]
    length: int
    width: int
    scored: dict[str, np.ndarray]
    data: dict[str, np.ndarray]
    horizons: np.ndarray
    reach: np.ndarray

    def horizon(self, terms: int) -> int:
        """The samples to simulate for the first `terms` terms."""
        rung = int(np.searchsorted(self.reach, terms))
        if terms >= self.length or rung == len(self.reach):
            return WHOLE
        return int(self.horizons[rung]) + _MARGIN

    @property
    def last_scored(self) -> int:
        """The index of the last merged term that counts."""
        masks = {n: np.atleast_1d(mask) for n, mask in self.scored.items() if mask.any()}
        return max(int(np.nonzero(x)[self.time_axes[n]].max()) for n, x in masks.items())

    @property
    def still(self) -> int:
        """How many merged terms pass before the channels of the data start to change.

        One that starts late has no say, and one that never changes has none either.
        """
        waits = [0]
        for name, values in self.data.items():
            series = np.moveaxis(np.atleast_1d(values), self.time_axes[name], 0)
            series = series.reshape(len(series), -1)
            spread = np.fmax.accumulate(series) - np.fmin.accumulate(series)
            starts, changes = np.isfinite(series).argmax(0), (spread > 0).argmax(0)
            waits.append(int(changes[starts == starts.min()].max()) - 1)
        return max(waits)

    @property
    def gaps(self) -> dict[str, np.ndarray]:
        """`scored`, for only the sites that leave some term out."""
        return {name: mask for name, mask in self.scored.items() if not mask.all()}


def find_layout(program: Program) -> ObservationLayout:
    longest = max((len(record) for record in program.records), default=0)
    probes = max(3, min(_PROBES, _PROBE_NUMBERS // max(longest, 1)))
    theta = program.draw_prior(np.random.default_rng(0), probes)
    staged = program.stage(
        lambda theta, samples: program.evaluate(
            theta, Resolution(), Horizon(samples, stand_in=True)
        ),
        theta[0],
        np.int64(0),
    )
    horizons, gapless = _ladder(longest), staged.without_gaps()
    real = filled = jax.device_get(_probe(gapless, theta, horizons))
    if gapless is not staged:
        real = jax.device_get(_probe(staged, theta, horizons))
    (real, _), (filled, spared) = real, filled
    scored, data = {}, {}
    for name, (terms, values) in real.items():
        # A term is missing if a gap in the data, and nothing else, spoils it. That
        # includes the terms after a gap in a program that reads earlier outputs.
        spoilt = ~np.isfinite(terms).any(0) & np.isfinite(filled[name][0]).any(0)
        absent = np.isnan(values).all(0) & ~np.isnan(filled[name][1]).all(0)
        events = tuple(range(spoilt.ndim, absent.ndim))
        scored[name] = np.asarray(~(spoilt | absent.any(events)))
        fixed = all(np.array_equal(values[0], x, equal_nan=True) for x in values[1:])
        if fixed and name not in program.factors:
            counted = np.expand_dims(scored[name], events)
            data[name] = np.where(counted, values[0], np.nan)
    shapes = {name: np.array(mask.shape or (1,)) for name, mask in scored.items()}
    axes = {name: _time_axis(shapes[name], spared[name]) for name in scored}
    length = max(int(shapes[name][axis]) for name, axis in axes.items())
    reach = np.min([spared[name][:, axis] for name, axis in axes.items()], 0).clip(
        0, length
    )
    return ObservationLayout(
        time_axes=axes,
        length=length,
        width=sum(mask.size for mask in scored.values()),
        scored=scored,
        data=data,
        horizons=horizons,
        reach=np.minimum.accumulate(reach[::-1])[::-1],
    )


def merged_terms(
    evaluation: Evaluation, scored: Mapping[str, np.ndarray], time_axes: Mapping[str, int]
) -> Array:
    """The terms of all sites, added up by their index along time."""
    series = []
    for name, site in evaluation.observations.items():
        terms = jnp.where(scored[name], site.terms, 0) if name in scored else site.terms
        terms = jnp.atleast_1d(terms)
        series.append(terms.sum([x for x in range(terms.ndim) if x != time_axes[name]]))
    length = max(map(len, series))
    padded = [jnp.pad(terms, (0, length - len(terms))) for terms in series]
    return sum(padded[1:], padded[0])


def _time_axis(shape: np.ndarray, spared: np.ndarray) -> int:
    """Cutting a simulation short spoils some term at every index of any other axis."""
    partly = ((spared > 0) & (spared < shape)).sum(0)
    return int(np.argmax(partly if partly.any() else shape))


@cache
def _ladder(longest: int) -> np.ndarray:
    rungs = math.ceil(math.log(max(longest, 1), 1.08))
    return np.unique(np.floor(1.08 ** np.arange(rungs)).astype(np.int64))


@jit
def _probe(
    staged: Staged, theta: Array, horizons: Array
) -> tuple[dict[str, tuple[Array, Array]], dict[str, Array]]:
    """Each site's terms and values; and, along each axis, those that a horizon spares."""
    evaluate = partial(jax.vmap(staged, (0, None)), theta)
    whole = evaluate(np.int64(WHOLE))

    def spared(samples: Array) -> dict[str, Array]:
        short, found = evaluate(samples), {}
        for name, site in whole.observations.items():
            changed = _changed(site.terms, short.observations[name].terms)
            changed = jnp.atleast_1d(changed | _changed(whole.log_prior, short.log_prior))
            axes = range(changed.ndim)
            along = (changed.any([x for x in axes if x != axis]) for axis in axes)
            found[name] = jnp.stack(
                [jnp.where(x.any(), x.argmax(), WHOLE) for x in along]
            )
        return found

    sites = {name: (x.terms, x.value) for name, x in whole.observations.items()}
    return sites, lax.map(spared, horizons)


def _changed(whole: Array, short: Array) -> Array:
    """Whether any probe shows a change, or none shows anything."""
    known = jnp.isfinite(whole)
    return (known & ~jnp.isclose(short, whole, 1e-12, 0)).any(0) | ~known.any(0)
