"""Features of a record, for comparing records that cannot match sample by sample."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

type Feature = Callable[[Array], Any]

_BANDS = 24
# Added to each band, as a share of all the power, so that empty bands do not count.
_POWER_FLOOR = 1e-4


def spectrum(y: Array) -> Array:
    """The log power in logarithmically spaced bands, and the mean log frequency."""
    power = jnp.abs(jnp.fft.rfft((y - y.mean()) * np.hanning(len(y))))[1:] ** 2
    lines = np.arange(1, len(power) + 1)
    # A band of a line or two would be mostly noise, so longer records get wider ones.
    narrowest = max(1, round(len(power) ** 0.5 / 4))
    steps = np.geomspace(1, len(power) / narrowest, _BANDS).round()
    edges = 1 + narrowest * np.unique(np.append(0, steps))
    member = (edges[:-1, None] <= lines) & (lines < edges[1:, None])
    bands = member.astype(float) @ power + _POWER_FLOOR * power.sum()
    return jnp.append(jnp.log(bands), power @ np.log(lines) / power.sum())


def moments(y: Array) -> Array:
    """The mean, log standard deviation, skewness and log kurtosis."""
    mean, sd = y.mean(), y.std()
    z = (y - mean) / sd
    return jnp.stack([mean, jnp.log(sd), jnp.mean(z**3), jnp.log(jnp.mean(z**4))])


def peaks(y: Array) -> Array:
    """The extremes, the mean and spread of the maxima, and the up-crossing rate."""
    middle, above = y[1:-1], y > y.mean()
    is_peak = (middle > y[:-2]) & (middle >= y[2:])
    share = is_peak / jnp.maximum(is_peak.sum(), 1)
    height = share @ middle
    spread = jnp.sqrt(share @ (middle - height) ** 2)
    crossings = jnp.mean(above[1:] & ~above[:-1], dtype=float)
    return jnp.stack([y.max(), y.min(), height, spread, crossings])


_BUILT_IN = {"spectrum": spectrum, "moments": moments, "peaks": peaks}


class Features(eqx.Module):
    """An ABC distance between features, for long, noisy or chaotic records.

    Each feature `f` of each channel gives `mean(((f(simulated) - f(observed)) / scale)
    ** 2)`, and the distance is 100 times the mean of these. Each scale is the median size
    of its difference under the prior, so the distance has no units.

    Args:
        *features: `"spectrum"`, `"moments"`, `"peaks"`, or a `jax.numpy` function from
            one channel, `(T,)`, to a number or an array. By default the first three.
    """

    features: tuple[Feature, ...]

    def __init__(self, *features: str | Feature):
        for feature in features:
            if not (callable(feature) or feature in tuple(_BUILT_IN)):
                raise ValueError(
                    f"A feature must be one of {list(_BUILT_IN)} or a function of one "
                    f"channel, each as an argument of its own, not {feature!r}."
                )
        self.features = tuple(
            _BUILT_IN[f] if isinstance(f, str) else f for f in features or _BUILT_IN
        )

    def of(self, channels: list[Array]) -> list[Array]:
        """Each feature of each channel, as a vector."""
        return [jnp.ravel(f(y)).astype(float) for y in channels for f in self.features]
