"""A numpyro program as a function of one flat, unconstrained vector."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.primitives import Messenger

from .._dynamics.control import Horizon, Resolution, control
from .._records.record import Record
from . import sites
from .devices import Rows
from .sites import Observation, Site
from .staging import Staged, stage

type Model = Callable[..., Any]
# A flat vector, or its parts by site, of which a derivative can then follow just one.
type Point = Array | dict[str, Array]

_MOST_NUMBERS = 10**8
_SEED = np.zeros(2, np.uint32)


@dataclass(frozen=True)
class Latent:
    """One latent site, and its place in the flat vector."""

    shape: tuple[int, ...]
    free_shape: tuple[int, ...]
    columns: slice


class Evaluation(NamedTuple):
    """Everything that the program says at one parameter vector.

    Attributes:
        log_prior: The prior density of the flat vector, Jacobians included.
        log_jacobian: The part of `log_prior` that the Jacobians make up.
        values: The latent and deterministic sites.
        observations: The observed sites and factors.
    """

    log_prior: Array
    log_jacobian: Array
    values: dict[str, Array]
    observations: dict[str, Observation]


class Program:
    """`model(*args)`, inspected once.

    Attributes:
        latents: The latent sites, in the program's order.
        dimension: The length of the flat vector.
        observed: The names of the observed sites, factors included.
        data: The values of those that are given as plain arrays.
        factors: The names of the factors.
        noise_free: The observed sites that are `Delta`.
        records: The record of each simulation.
        states: The latent sites that are initial states.
        adjustable: The entries of `Resolution` that some simulation leaves open.
    """

    def __init__(self, model: Model, args: Sequence[Any]):
        if not callable(model):
            raise TypeError(f"model must be a numpyro program, not {type(model)}.")
        self.model, self.args = model, tuple(args)
        staged = self.stage(self._inspect, _SEED)
        self._draw = Rows(_apply, staged, self.dimension, brief=True)

    def stage(self, function: Callable[..., Any], *examples: Any) -> Staged:
        """Trace a function that runs the model, explaining JAX's tracing errors."""
        try:
            return stage(function, *examples)
        except jax.errors.JAXTypeError as error:
            raise TypeError(
                "The model uses a parameter or a state as a plain number. Use jax.numpy "
                "in place of numpy or math, and jnp.where in place of if. JAX says: "
                + str(error).splitlines()[0]
            ) from error

    def draw_prior(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        """Flat vectors drawn from the prior, with shape `(*shape, dimension)`."""
        return self.sample_prior(rng, *shape)[0]

    def sample_prior(
        self, rng: np.random.Generator, *shape: int
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """As `draw_prior`, along with the latent sites' values."""
        if math.prod(shape) * self.dimension > _MOST_NUMBERS:
            raise ValueError(
                f"{math.prod(shape):,} particles of {self.dimension} parameters are more "
                f"than the {_MOST_NUMBERS:,} numbers that a population may hold."
            )
        return self._draw(rng.integers(2**32, size=(*shape, 2), dtype=np.uint32))

    def trace(
        self,
        theta: Point,
        resolution: Resolution,
        horizon: Horizon | None = None,
        key: Array | None = None,
    ) -> dict[str, Site]:
        """The program's sites with its latents set by `theta`."""
        parts = theta if isinstance(theta, dict) else self.split(theta)

        def constrained(site: Site) -> Array | None:
            if not sites.is_latent(site):
                return None
            value = biject_to(site["fn"].support)(parts[site["name"]])
            # Otherwise XLA repeats the transform inside every loop over the samples.
            return lax.optimization_barrier(value)

        model = handlers.substitute(self.model, substitute_fn=constrained)
        model = handlers.seed(model, jax.random.key(0) if key is None else key)
        return handlers.trace(control(model, resolution, horizon)).get_trace(*self.args)

    def evaluate(
        self, theta: Point, resolution: Resolution, horizon: Horizon | None = None
    ) -> Evaluation:
        parts = theta if isinstance(theta, dict) else self.split(theta)
        log_prior = log_jacobian = jnp.zeros(())
        values, observations = {}, {}
        for name, site in self.trace(parts, resolution, horizon).items():
            if sites.is_observed(site):
                observations[name] = sites.observe(site)
            elif site["type"] in ("sample", "deterministic"):
                values[name] = jnp.asarray(site["value"])
            if sites.is_latent(site):
                transform = biject_to(site["fn"].support)
                free = parts[name]
                log_jacobian += transform.log_abs_det_jacobian(free, site["value"]).sum()
                scale = 1 if site["scale"] is None else site["scale"]
                log_prior += jnp.sum(scale * site["fn"].log_prob(site["value"]))
        return Evaluation(log_prior + log_jacobian, log_jacobian, values, observations)

    def unconstrain(
        self, values: Mapping[str, np.ndarray], count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """`count` flat vectors from the draws in `values`, each `(count, *shape)`.

        Latent sites that `values` lacks are drawn from their priors.
        """

        def flat_vector(values: dict[str, Array], seed: Array) -> Array:
            trace, _ = self._sample(handlers.substitute(self.model, values), seed)
            return _flatten(trace)

        rows, unpack = pack_draws(values, count, rng)
        staged = self.stage(lambda row: flat_vector(*unpack(row)), rows[0])
        return Rows(_apply, staged, self.dimension, brief=True)(rows)

    def split(self, theta: Array) -> dict[str, Array]:
        """Each latent site's part of a flat vector."""
        return {
            name: theta[latent.columns].reshape(latent.free_shape)
            for name, latent in self.latents.items()
        }

    def _sample(self, model: Model, seed: Array) -> tuple[dict[str, Site], control]:
        controlled = control(_checked(model), Resolution(4))
        seeded = handlers.seed(controlled, jax.random.wrap_key_data(seed))
        return handlers.trace(seeded).get_trace(*self.args), controlled

    def _inspect(self, seed: Array) -> tuple[Array, dict[str, Array]]:
        """Draw from the prior, and note what the program holds while tracing it."""
        trace, simulations = self._sample(self.model, seed)
        observed = {n: site for n, site in trace.items() if sites.is_observed(site)}
        self.observed = tuple(observed)
        self.data = {
            name: np.asarray(site["value"])
            for name, site in observed.items()
            if not (sites.is_factor(site) or isinstance(site["value"], Tracer))
        }
        self.factors = tuple(n for n, site in observed.items() if sites.is_factor(site))
        self.noise_free = tuple(
            n for n, site in observed.items() if sites.is_noise_free(site)
        )
        self.records: tuple[Record, ...] = tuple(m["record"] for m in simulations.seen)
        self.states = tuple(name for m in simulations.seen for name in m["states"])
        knobs = {knob for message in simulations.seen for knob in message["adjustable"]}
        self.adjustable = tuple(knob for knob in Resolution._fields if knob in knobs)
        self.latents: dict[str, Latent] = {}
        self.dimension = 0
        for name, site in trace.items():
            if sites.is_latent(site):
                shape = jnp.shape(site["value"])
                free = biject_to(site["fn"].support).inverse_shape(shape)
                start, self.dimension = self.dimension, self.dimension + math.prod(free)
                self.latents[name] = Latent(shape, free, slice(start, self.dimension))
        return _flatten(trace), {name: trace[name]["value"] for name in self.latents}


def pack_draws(
    values: Mapping[str, np.ndarray], count: int, rng: np.random.Generator
) -> tuple[np.ndarray, Callable[[Array], tuple[dict[str, Array], Array]]]:
    """One row for each draw of some sites, with a seed; and the inverse for one row."""
    shapes = {name: np.shape(draws)[1:] for name, draws in values.items()}
    ends = np.cumsum([2, *map(math.prod, shapes.values())])

    def unpack(row: Array) -> tuple[dict[str, Array], Array]:
        seed, *parts, _ = jnp.split(row, ends)
        named = zip(shapes.items(), parts, strict=True)
        draws = {name: x.reshape(shape) for (name, shape), x in named}
        return draws, seed.astype("uint32")

    seeds = rng.integers(2**32, size=(count, 2)).astype(float)
    columns = (np.reshape(x, (count, -1)) for x in values.values())
    return np.hstack([seeds, *columns]), unpack


def records_in(args: Any) -> tuple[Record, ...]:
    """The records in nested arguments, in order."""
    leaves = jax.tree.leaves(args, is_leaf=lambda leaf: isinstance(leaf, Record))
    return tuple(leaf for leaf in leaves if isinstance(leaf, Record))


class _checked(Messenger):
    """Explain a bad site before numpyro fails on it."""

    def process_message(self, msg: Site) -> None:
        if sites.is_latent(msg):
            sites.check_prior(msg)
        elif sites.is_observed(msg):
            sites.check_shapes(msg)
        elif msg["type"] == "plate" and msg["args"][1] not in (None, msg["args"][0]):
            raise ValueError(
                f"The plate {msg['name']!r} takes a subsample, but the posterior needs "
                "all the data. Drop subsample_size."
            )


def _flatten(trace: dict[str, Site]) -> Array:
    free = [
        jnp.ravel(biject_to(site["fn"].support).inv(site["value"]))
        for site in trace.values()
        if sites.is_latent(site)
    ]
    return jnp.concatenate([jnp.zeros(0), *free])


def _apply(function: Staged, _: None, row: Array) -> Array:
    return function(row)
