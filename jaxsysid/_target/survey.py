"""Which terms of a program count, and how much simulation each of them needs.

Both are found by running the program on a stand-in for its simulations: that cannot
blow up, and it compiles in a fraction of the time.
"""

import math
import sys
from collections.abc import Iterable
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
class Survey:
    """The layout of a program's pointwise terms.

    The terms of all sites are merged by their index along time, which is each site's
    longest axis.

    Attributes:
        length: The number of merged terms.
        width: The number of terms in all.
        scored: For each observed site, which of its terms count.
        data: The value of each observed site, NaN where it is left out. Factors, and
            values that depend on the parameters, are absent.
        horizons: Increasing numbers of samples to simulate.
        reach: For each horizon, how many merged terms equal the untouched program's.
    """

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
        masks = (np.atleast_1d(mask) for mask in self.scored.values() if mask.any())
        return max(int(np.nonzero(x)[np.argmax(x.shape)].max()) for x in masks)

    @property
    def still(self) -> int:
        """How many merged terms pass before each channel of the data first changes."""
        waits = [0]
        for values in map(np.atleast_1d, self.data.values()):
            series = np.moveaxis(values, int(np.argmax(values.shape)), 0)
            spread = np.fmax.accumulate(series) - np.fmin.accumulate(series)
            waits.append(int(np.max(np.argmax(spread > 0, 0), initial=0)) - 1)
        return max(waits)

    @property
    def gaps(self) -> dict[str, np.ndarray]:
        """`scored`, for only the sites that leave some term out."""
        return {name: mask for name, mask in self.scored.items() if not mask.all()}


def survey(program: Program) -> Survey:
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
    (real, _), (filled, reach) = real, filled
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
    return Survey(
        length=max(max(mask.shape, default=1) for mask in scored.values()),
        width=sum(mask.size for mask in scored.values()),
        scored=scored,
        data=data,
        horizons=horizons,
        reach=np.minimum.accumulate(reach[::-1])[::-1],
    )


def merged_terms(evaluation: Evaluation, scored: dict[str, np.ndarray]) -> Array:
    """The terms of all sites, added up by their index along time."""
    return _merge(
        jnp.where(scored[name], found.terms, 0) if name in scored else found.terms
        for name, found in evaluation.observations.items()
    )


def _merge(sites: Iterable[Array]) -> Array:
    series = []
    for terms in map(jnp.atleast_1d, sites):
        time = int(np.argmax(terms.shape))
        series.append(terms.sum([axis for axis in range(terms.ndim) if axis != time]))
    length = max(map(len, series))
    padded = [jnp.pad(terms, (0, length - len(terms))) for terms in series]
    return sum(padded[1:], padded[0])


@cache
def _ladder(longest: int) -> np.ndarray:
    rungs = math.ceil(math.log(max(longest, 1), 1.08))
    return np.unique(np.floor(1.08 ** np.arange(rungs)).astype(np.int64))


@jit
def _probe(
    staged: Staged, theta: Array, horizons: Array
) -> tuple[dict[str, tuple[Array, Array]], Array]:
    """Each site's terms and values, and the merged terms that each horizon spares."""
    evaluate = partial(jax.vmap(staged, (0, None)), theta)
    whole = evaluate(np.int64(WHOLE))

    def equal_terms(samples: Array) -> Array:
        short = evaluate(samples)
        changes = [
            _changed(whole.log_prior, short.log_prior)
            | _changed(found.terms, other.terms)
            for found, other in zip(
                whole.observations.values(), short.observations.values(), strict=True
            )
        ]
        return jnp.argmax(jnp.append(_merge(x.astype(float) for x in changes) > 0, True))

    sites = {name: (x.terms, x.value) for name, x in whole.observations.items()}
    return sites, lax.map(equal_terms, horizons)


def _changed(whole: Array, short: Array) -> Array:
    """Whether any probe shows a change, or none shows anything."""
    known = jnp.isfinite(whole)
    return (known & ~jnp.isclose(short, whole, 1e-12, 0)).any(0) | ~known.any(0)
