"""A program run forwards: new data in place of what it observes."""

import itertools
from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro.primitives import Messenger

from .._dynamics.control import Horizon, Resolution
from .._models.sequential import AbstractSequential
from . import sites
from .devices import Rows
from .observations import WHOLE
from .program import Program, pack_draws
from .sites import Site
from .staging import call_staged


class observing(Messenger):
    """Treat these sites as observed but unseen when the program gives them no data."""

    def __init__(self, fn: Callable[..., Any], names: Collection[str]):
        self.names = names
        super().__init__(fn)

    def process_message(self, msg: Site) -> None:
        if sites.is_latent(msg) and msg["name"] in self.names:
            msg["value"], msg["is_observed"] = np.full(msg["fn"].shape(), np.nan), True


def redraw(site: Site, key: Array, seen: Any = None) -> Array:
    """New data for an observed site.

    A site that reads its own past is conditioned on `seen` where that is not NaN, and
    runs free elsewhere.
    """
    noise = sites.unwrap(site["fn"])[0]
    shape = np.broadcast_shapes(site["fn"].shape(), jnp.shape(site["value"]))
    if isinstance(noise, AbstractSequential):
        return noise.forecast(key, jnp.full(shape, jnp.nan) if seen is None else seen)
    return noise.expand(shape[: len(shape) - noise.event_dim]).sample(key)


class _drawing(Messenger):
    """Draw each observed site anew. What follows reads the draw where nothing is seen."""

    def __init__(self, key: Array, given: int | None):
        self.keys = (jax.random.fold_in(key, index) for index in itertools.count())
        self.given = given
        super().__init__()

    def process_message(self, msg: Site) -> None:
        if sites.is_observed(msg) and not sites.is_factor(msg):
            seen = _first(msg["value"], self.given)
            msg["drawn"] = drawn = redraw(msg, next(self.keys), seen)
            msg["value"] = jnp.where(jnp.isnan(seen), drawn, seen).astype(drawn.dtype)


class Forward:
    """New data, and the deterministic sites, for given values of the latent sites.

    Latent sites without values are drawn from their priors.

    Args:
        program: Its observed values are what is seen; NaN is not seen.
        values: Draws of some latent sites, each `(count, *shape)`.
        count: The number of draws.
        rng: Seeds each draw once, so that calls at different resolutions share noise.
        given: Take no more than this many samples of any site as seen.

    Attributes:
        width: The numbers that one draw returns.
    """

    def __init__(
        self,
        program: Program,
        values: Mapping[str, np.ndarray],
        count: int,
        rng: np.random.Generator,
        given: int | None = None,
    ):
        self._rows, unpack = pack_draws(values, count, rng)

        def outputs(row: Array, setting: Array) -> dict[str, Array]:
            data, seed = unpack(row)
            keys = jax.random.split(jax.random.wrap_key_data(seed))
            drawing = _drawing(keys[1], given)
            trace = program.run(
                data, keys[0], Resolution(*setting), Horizon(WHOLE), drawing
            )
            found = {}
            for name, site in trace.items():
                if "drawn" in site:
                    found[name] = site["drawn"]
                elif site["type"] == "deterministic":
                    found[name] = jnp.asarray(site["value"])
            return found

        examples = self._rows[0], np.array(Resolution(), np.int64)
        with numpyro.validation_enabled(False):
            staged = program.stage(outputs, *examples)
        self.width = sum(shape.size for shape in staged.shapes.values())
        longest = max((len(record) for record in program.records), default=0)
        self._kernel = Rows(
            call_staged, staged, max(self.width, longest), wide_output=True
        )

    def __call__(
        self, resolution: Resolution, which: Any = slice(None), factor: float = 1
    ) -> dict[str, np.ndarray]:
        """The outputs for the draws `which`, each `(draws, *shape)`.

        The given values are first multiplied by `factor`.
        """
        rows = self._rows[which].copy()
        rows[..., 2:] *= factor  # the first two are the seed
        return self._kernel(rows, np.array(resolution, np.int64), resolution.steps)


def _first(values: Any, count: int | None) -> Any:
    """The values with NaN from row `count` on, even if the model closes over its data."""
    if count is None or not jnp.ndim(values):
        return values
    return jnp.asarray(values, float).at[count:].set(jnp.nan)
