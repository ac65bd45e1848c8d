"""A numpyro program as a function of one flat, unconstrained vector."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer
from numpyro import distributions as dist
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.primitives import Messenger

from .._dynamics.control import Horizon, Resolution, Simulation, Transformed, control
from .._models.parameters import NATURAL_BOUNDS
from .._records.record import Record
from . import sites
from .devices import Rows
from .latents import Latent, bound_count, constrain, flatten, lay_out, parents
from .sites import Observation, Site
from .staging import Staged, call_staged, stage

type Model = Callable[..., Any]
# A flat vector, or its parts by site, of which a derivative can then follow just one.
type Point = Array | dict[str, Array]
type Trace = dict[str, Site]

_MOST_NUMBERS = 10**8
_SEED = np.zeros(2, np.uint32)
# Draws from the prior at which a program is tried for what it depends on.
_PROBES = 16


class Evaluation(NamedTuple):
    """Everything that the program says at one parameter vector.

    Attributes:
        log_prior: The prior density of the flat vector, Jacobians included.
        log_jacobian: The part of `log_prior` that the Jacobians make up.
        values: The unobserved and deterministic sites.
        observations: The observed sites and factors.
        priors: For each latent site, its log prior density and its two bounds.
    """

    log_prior: Array
    log_jacobian: Array
    values: dict[str, Array]
    observations: dict[str, Observation]
    priors: dict[str, tuple[Array, Array, Array]]


class Program:
    """`model(*args)`, inspected once.

    Attributes:
        names: The sample and deterministic sites.
        latents: The latent sites, in the program's order.
        dimension: The length of the flat vector.
        fixed: The unobserved sites whose values the program's own handlers set.
        observed: The names of the observed sites, factors included.
        data: The values of those that are given as plain arrays.
        factors: The names of the factors.
        noise_free: The observed sites that are `Delta`.
        normal: Those whose samples are normal, given the earlier ones.
        pointwise: Those that have a term for each sample.
        curvatures: What the curvature of each observed site is found from.
        bounds: How many bounds each entry of the flat vector was freed of.
        unbounded: The latent sites whose priors' bounds are no constraint on the model.
        simulations: What each simulation tells of itself.
        random: Whether its density depends on random numbers that are no site's.
    """

    fixed: tuple[str, ...]
    simulations: tuple[Simulation, ...]

    def __init__(self, model: Model, args: Sequence[Any]):
        if not callable(model):
            raise TypeError(f"model must be a numpyro program, not {type(model)}.")
        self.model, self.args = model, tuple(args)
        self._direct, self._asks_for_keys = True, False
        self._kept: dict[str, np.ndarray] = {}
        self._informative: set[str] = set()
        self._inspect()
        if self._masked or self.fixed:
            self._settle_unusual_sites()
            self._inspect()
        self.random = self._asks_for_keys and self._depends_on(None)
        for name in self._masked:
            if name in self.latents and self._depends_on(name):
                raise sites.improper(name)

    @property
    def records(self) -> tuple[Record, ...]:
        return tuple(simulation.record for simulation in self.simulations)

    @property
    def states(self) -> tuple[str, ...]:
        """The latent sites that are initial states."""
        return tuple(name for found in self.simulations for name in found.states)

    @property
    def adjustable(self) -> tuple[str, ...]:
        """The entries of `Resolution` that some simulation leaves open."""
        knobs = {knob for found in self.simulations for knob in found.adjustable}
        return tuple(knob for knob in Resolution._fields if knob in knobs)

    def stage(self, function: Callable[..., Any], *examples: Any) -> Staged:
        """Trace a function that runs the model, explaining JAX's tracing errors."""
        try:
            return stage(function, *examples)
        except Transformed:
            self._direct = False
            return self.stage(function, *examples)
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

    def run(
        self,
        values: Mapping[str, Any] | Callable[[Site], Any],
        key: Array,
        resolution: Resolution,
        horizon: Horizon | None = None,
        handler: Messenger | None = None,
    ) -> Trace:
        """The program's sites. Latent ones that `values` does not give are drawn."""
        return self._run(values, key, resolution, horizon, handler)[0]

    def trace(
        self,
        theta: Point,
        resolution: Resolution,
        horizon: Horizon | None = None,
        key: Array | None = None,
        spare_keys: Mapping[str, Array] | None = None,
    ) -> Trace:
        """The program's sites with its latents set by `theta`.

        Masked entries are drawn with `spare_keys`, or else with keys made from `theta`.
        """
        parts = theta if isinstance(theta, dict) else self.split(theta)

        def constrained(site: Site) -> Array:
            name, support = site["name"], site["fn"].support
            if name not in self.latents:
                return _spare_draw(site, parts, spare_keys)
            value, latent = constrain(support, parts[name]), self.latents[name]
            if latent.kept is not None:
                spare = _spare_draw(site, parts, spare_keys)
                value = latent.where_kept(value, spare, len(latent.shape))
            # Otherwise XLA repeats the transform inside every loop over the samples.
            return lax.optimization_barrier(value)

        key = jax.random.key(0) if key is None else key
        return self.run(constrained, key, resolution, horizon)

    def evaluate(
        self,
        theta: Point,
        resolution: Resolution,
        horizon: Horizon | None = None,
        **keys: Any,
    ) -> Evaluation:
        parts = theta if isinstance(theta, dict) else self.split(theta)
        log_prior = log_jacobian = jnp.zeros(())
        values, observations, priors = {}, {}, {}
        for name, site in self.trace(parts, resolution, horizon, **keys).items():
            if sites.is_observed(site):
                observations[name] = sites.observe(site)
            elif site["type"] in ("sample", "deterministic"):
                values[name] = jnp.asarray(site["value"])
            if latent := self.latents.get(name):
                transform = biject_to(sites.unwrap(site["fn"])[0].support)
                volume = transform.log_abs_det_jacobian(parts[name], site["value"])
                log_jacobian += latent.where_kept(volume, 0, jnp.ndim(volume)).sum()
                density = latent.where_kept(sites.log_densities(site), 0).sum()
                priors[name] = density, *sites.bounds(site)
                log_prior += density
        log_prior += log_jacobian
        return Evaluation(log_prior, log_jacobian, values, observations, priors)

    def unconstrain(
        self, values: Mapping[str, np.ndarray], count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """`count` flat vectors from the draws in `values`, each `(count, *shape)`.

        Latent sites that `values` lacks are drawn from their priors.
        """

        def flat_vector(row: Array, _: None) -> Array:
            given, seed = unpack(row)
            trace = self.run(given, jax.random.wrap_key_data(seed), Resolution(4))
            return flatten(trace, self.latents)

        rows, unpack = pack_draws(values, count, rng)
        return self._briefly(flat_vector, rows[0])(rows)

    def split(self, theta: Array) -> dict[str, Array]:
        """Each latent site's part of a flat vector."""
        return {name: latent.part(theta) for name, latent in self.latents.items()}

    def _briefly(self, function: Callable[[Array, None], Any], example: Any) -> Rows:
        staged = self.stage(function, example, None)
        return Rows(call_staged, staged, self.dimension, brief=True)

    def _run(
        self,
        values: Mapping[str, Any] | Callable[[Site], Any],
        key: Array,
        resolution: Resolution,
        horizon: Horizon | None,
        handler: Messenger | None,
    ) -> tuple[Trace, Trace, list[Simulation]]:
        """The sites that count, those that are fixed, and the simulations."""

        # Unlike a handler, a `substitute_fn` also reaches into numpyro's `scan`.
        def choose(site: Site) -> Any:
            if not sites.is_latent(site):
                return None
            if site["value"] is not None:
                site["infer"] = {**site["infer"], sites.FIXED: True}
                return None
            return values(site) if callable(values) else values.get(site["name"])

        with (
            control(None, resolution, horizon, self._direct) as controlled,
            handlers.trace() as trace,
            handlers.seed(rng_seed=key),
            handler or Messenger(),
            (keys := _own_keys()),
            handlers.substitute(substitute_fn=choose),
        ):
            self.model(*self.args)
        self._asks_for_keys |= keys.asked
        fixed = {name: site for name, site in trace.items() if sites.is_fixed(site)}
        counted = {name: site for name, site in trace.items() if name not in fixed}
        for name, site in trace.items():
            scaled = sites.is_latent(site) and site["scale"] is not None
            if scaled or name in self._informative:
                factor = _factor(f"{name}_weight", sites.weighted(site, less=scaled))
                counted[factor["name"]] = factor
        return counted, fixed, controlled.seen

    def _inspect(self) -> None:
        """Stage a draw from the prior, and note what the program holds while tracing."""

        def draw(seed: Array, _: None) -> tuple[Array, dict[str, Array]]:
            key = jax.random.wrap_key_data(seed)
            trace, fixed, found = self._run({}, key, Resolution(4), None, _checked())
            self.fixed, self.simulations = tuple(fixed), tuple(found)
            self._note(trace)
            values = {name: trace[name]["value"] for name in self.latents}
            # Until the masked sites are settled, some of these may be discrete.
            settled = all(name in self._kept for name in self._masked)
            return flatten(trace, self.latents if settled else {}), values

        self._draw = self._briefly(draw, _SEED)

    def _note(self, trace: Trace) -> None:
        observed = {n: site for n, site in trace.items() if sites.is_observed(site)}
        unobserved = {n: site for n, site in trace.items() if sites.is_latent(site)}

        def those(test: Callable[[Site], Any], among: Trace) -> tuple[str, ...]:
            return tuple(name for name, site in among.items() if test(site))

        self.names = those(lambda x: x["type"] in ("sample", "deterministic"), trace)
        self.observed, self.factors = tuple(observed), those(sites.is_factor, observed)
        self.data = {
            name: np.asarray(site["value"])
            for name, site in observed.items()
            if not (sites.is_factor(site) or isinstance(site["value"], Tracer))
        }
        self.noise_free = those(sites.is_noise_free, observed)
        self.normal = those(sites.is_normal, observed)
        self.pointwise = those(lambda x: not sites.unwrap(x["fn"])[0].event_dim, observed)
        self.curvatures: dict[str, sites.Curvature] = {
            name: sites.curvature(site) for name, site in observed.items()
        }
        self.unbounded = those(lambda x: NATURAL_BOUNDS in x["infer"], unobserved)
        self._masked = those(lambda x: sites.unwrap(x["fn"])[1] is not True, unobserved)
        self.latents: dict[str, Latent] = {
            name: latent
            for name, latent in lay_out(trace, self._kept).items()
            if latent.kept is None or latent.kept.any()
        }
        self.dimension = max((x.columns.stop for x in self.latents.values()), default=0)
        self.bounds = np.zeros(self.dimension, int)
        for name, latent in self.latents.items():
            self.bounds[latent.columns] = bound_count(trace[name]["fn"].support)

    def _settle_unusual_sites(self) -> None:
        """Find which masked entries are inferred, and which fixed sites inform others."""

        def every_site(values: dict[str, Array]) -> Trace:
            counted, fixed, _ = self._run(
                values, jax.random.key(0), Resolution(), None, None
            )
            return counted | fixed

        def masks(seed: Array, _: None) -> dict[str, Array]:
            trace = self.run({}, jax.random.wrap_key_data(seed), Resolution(4))
            for name in read & set(self._masked):
                prior = sites.unwrap(trace[name]["fn"])[0]
                if prior.support.is_discrete:
                    raise sites.discrete(name, type(prior).__name__)
            return {name: sites.mask_of(trace[name]) for name in self._masked}

        reads = parents(every_site, self.latents)
        self._informative = {name for name in self.fixed if reads[name]}
        read = set().union(*(x - {n.removesuffix("_weight")} for n, x in reads.items()))
        if self._masked:
            seeds = np.arange(2 * _PROBES, dtype=np.uint32).reshape(-1, 2)
            for name, found in self._briefly(masks, _SEED)(seeds).items():
                if (found != found[0]).any():
                    raise sites.improper(name)
                self._kept[name] = np.asarray(found[0] & (name in read))
                if name in read and not found.any():
                    raise sites.improper(name)

    def _depends_on(self, masked: str | None) -> bool:
        """Whether the density changes with a site's masked entries, or else the key."""

        def densities(row: Array, _: None) -> Array:
            key = jax.random.key(row[-1].astype(int))
            keys: Any = {"spare_keys": {masked: key}} if masked else {"key": key}
            found = self.evaluate(row[:-1], Resolution(4), **keys)
            terms = [site.terms.ravel() for site in found.observations.values()]
            return jnp.concatenate([found.log_prior[None], *terms])

        theta = self.draw_prior(np.random.default_rng(0), _PROBES)
        rows = np.stack([np.column_stack([theta, [key] * _PROBES]) for key in (1, 2)])
        first, second = self._briefly(densities, rows[0, 0])(rows)
        return not np.array_equal(first, second, equal_nan=True)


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


def with_records(args: Any, records: Sequence[Record]) -> Any:
    """The arguments with these records in place of their own."""
    others = iter(records)
    return jax.tree.map(
        lambda leaf: next(others) if isinstance(leaf, Record) else leaf,
        args,
        is_leaf=lambda leaf: isinstance(leaf, Record),
    )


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


class _own_keys(Messenger):
    """Take away any key that the program's own `seed` gave, which would fix a prior."""

    asked = False

    def process_message(self, msg: Site) -> None:
        if msg["type"] in ("sample", "control_flow"):
            msg["kwargs"] = {**msg["kwargs"], "rng_key": None}
        elif msg["type"] == "prng_key" and msg["kwargs"]["rng_key"] is None:
            self.asked = True


def _factor(name: str, log_density: Array) -> Site:
    unit = dist.Unit(log_density)
    site = {"type": "sample", "name": name, "fn": unit, "value": unit.sample(None)}
    return site | {"is_observed": True, "scale": None, "infer": {}}


def _spare_draw(
    site: Site, parts: Mapping[str, Array], keys: Mapping[str, Array] | None
) -> Array:
    """A draw that no density reads, and that differs between points."""
    point = lax.stop_gradient(sum(part.sum() for part in parts.values()) + jnp.zeros(()))
    key = jax.random.key(lax.bitcast_convert_type(point, np.int64))
    key = jax.random.fold_in(
        (keys or {}).get(site["name"], key), zlib.crc32(site["name"].encode())
    )
    if (step := site["infer"].get("_scan_current_index")) is not None:
        key = jax.random.fold_in(key, step)
    return lax.stop_gradient(site["fn"].sample(key, site["kwargs"]["sample_shape"]))
