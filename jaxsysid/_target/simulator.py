"""A program run forwards and compared with its data, for whole populations."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.interpreters.partial_eval import dce_jaxpr
from numpyro import distributions as dist

from .._dynamics.control import Horizon, Resolution
from .._models.noise.process import KalmanFilter
from . import sites
from .devices import Rows
from .features import Features
from .forward import redraw
from .program import Program
from .program_target import ProgramTarget
from .staging import call_staged

type Distance = Callable[[Any, Any], Any] | Features | None

# The record lengths at which one simulation reports its squared error.
PREFIXES = 12


class Simulated(NamedTuple):
    """What simulations gave, one row each.

    Attributes:
        log_prior: The prior density of the coordinates.
        log_natural: The prior density of the parameters, in their own units.
        errors: The normalised squared error up to each of some record lengths.
        misfit: The distance as one column, or the difference in each feature.
    """

    log_prior: np.ndarray
    log_natural: np.ndarray
    errors: np.ndarray
    misfit: np.ndarray


class Simulator:
    """New data from a program, and their distance from the observed data.

    Its coordinates are the flat vector, except that a uniform prior is laid on (0, 1):
    there the ridges of a posterior are as straight as in the user's own parameters.

    Attributes:
        length: The number of samples along time, once all sites are merged.
        observations: The number of observed values.
        noisy: Whether the program adds noise.
        uniform: Which coordinates have a uniform prior.
        shares: The weight of each column of `misfit`.
    """

    def __init__(self, target: ProgramTarget, distance: Distance):
        self.target, self.distance = target, distance
        program = target.program
        self._data = _observed_data(target)
        self.noisy = len(program.noise_free) < len(program.observed)
        if self.noisy and distance is None:
            _refuse_free_noise(program)
        columns = [_columns(y) for y in self._data.values()]
        self.length = max(map(len, columns))
        self.observations = sum(int(np.isfinite(y).sum()) for y in columns)
        self.uniform = np.zeros(target.dimension, bool)
        self.shares = np.ones(1)
        examples = np.zeros(target.dimension + 2), np.ones(3 + PREFIXES, np.int64)
        self._kernel = Rows(
            call_staged, program.stage(self._run, *examples), target.width
        )

    def __call__(
        self,
        x: np.ndarray,
        seeds: np.ndarray,
        resolution: Resolution,
        ends: Sequence[int] = (),
    ) -> Simulated:
        """Simulate at each row of `x`, with the noise that `seeds` `(n, 2)` give.

        With `ends`, up to `PREFIXES` increasing record lengths, only as much is simulated
        as their `errors` need, and `misfit` means nothing. A failure is `inf`.
        """
        target, ends = self.target, list(ends) or [self.length]
        horizon = target.layout.horizon(ends[-1])
        setting = [*resolution, horizon, *ends] + ends[-1:] * (PREFIXES - len(ends))
        share = target.cost(ends[-1]) if target.program.records else 1
        target.budget.count(len(x) * share)
        found = self._kernel(
            np.hstack([self.flat(x), seeds]),
            np.array(setting, np.int64),
            resolution.steps,
        )
        unit = x[:, self.uniform]
        return Simulated(
            found[:, 0] - np.log(unit * (1 - unit)).sum(-1),
            found[:, 0] - found[:, 1],
            found[:, 2 : 2 + len(ends)],
            found[:, 2 + PREFIXES :],
        )

    def draw_prior(self, rng: np.random.Generator, count: int) -> np.ndarray:
        x = (
            self.target.draw_prior(rng, count)
            if count
            else np.empty((0, len(self.uniform)))
        )
        x[:, self.uniform] = 1 / (1 + np.exp(-x[:, self.uniform]))
        return x

    def inside(self, x: np.ndarray) -> np.ndarray:
        """Which rows lie within the priors' bounds."""
        unit = x[:, self.uniform]
        return ((unit > 0) & (unit < 1)).all(-1) & np.isfinite(x).all(-1)

    def flat(self, x: np.ndarray) -> np.ndarray:
        """The program's flat vectors at these coordinates."""
        theta, unit = x.copy(), x[..., self.uniform]
        theta[..., self.uniform] = np.log(unit) - np.log1p(-unit)
        return theta

    def _run(self, row: Array, setting: Array) -> Array:
        program, theta = self.target.program, row[:-2]
        keys = jax.random.split(jax.random.wrap_key_data(row[-2:].astype("uint32")))
        resolution, horizon = Resolution(setting[0], setting[1]), Horizon(setting[2])
        trace = program.trace(theta, resolution, horizon, keys[0])
        for name, latent in program.latents.items():
            prior = sites.unwrap(trace[name]["fn"])[0]
            self.uniform[latent.columns] = isinstance(prior, dist.Uniform)
        simulated = {
            name: redraw(trace[name], jax.random.fold_in(keys[1], index)).astype(float)
            for index, name in enumerate(self._data)
        }
        errors = self._errors(simulated, setting[3:])
        misfit = errors[-1:] if self.distance is None else self._misfit(simulated)
        # Only the prior is taken from this second run, so its solve is compiled away.
        found = program.evaluate(theta, resolution, horizon)
        misfit = jnp.where(jnp.isfinite(misfit), misfit, jnp.inf)
        return jnp.hstack([found.log_prior, found.log_jacobian, errors, misfit])

    def _errors(self, simulated: dict[str, Array], ends: Array) -> Array:
        """`100 / p * sum(error ** 2 / var(y))` over the samples before each end."""
        total = jnp.zeros(PREFIXES)
        for name, data in self._data.items():
            y = _columns(data)
            seen = np.isfinite(y)
            scaled = (_columns(simulated[name]) - y) / _channel_scales(y)
            squares = (jnp.where(seen, scaled, 0) ** 2).sum(-1)
            member = (jnp.arange(len(y)) < ends[:, None]).astype(float)
            # A large number stands for a failure, since 0 * inf would spoil all the sums.
            total += member @ jnp.where(squares < 1e200, squares, 1e200)
        return jnp.where(total < 1e200, 100 * total / self.observations, jnp.inf)

    def _misfit(self, simulated: dict[str, Array]) -> Array:
        # Both records get the same value in a gap, so that it adds no difference.
        pair = [
            {name: _fill_gaps(record[name], y) for name, y in self._data.items()}
            for record in (simulated, self._data)
        ]
        if isinstance(self.distance, Features):
            new, old = (
                self.distance.of([c for y in record.values() for c in _columns(y).T])
                for record in pair
            )
            self.shares = np.concatenate(
                [np.full(len(x), 1 / (len(x) * len(new))) for x in new]
            )
            return jnp.concatenate(new) - jnp.concatenate(old)
        assert self.distance is not None
        arguments = pair if len(self._data) > 1 else [x.popitem()[1] for x in pair]
        value = jnp.asarray(self.distance(*arguments), float)
        if value.size != 1:
            raise ValueError(
                f"distance(simulated, observed) must return one number, not shape "
                f"{value.shape}. To compare several features, use jaxsysid.Features."
            )
        return value.reshape(1)


def _observed_data(target: ProgramTarget) -> dict[str, np.ndarray]:
    for name in target.program.observed:
        if name not in target.layout.data:
            raise ValueError(
                f"ABC compares simulated with observed data, but the site {name!r} is a "
                "factor or observes something that depends on the parameters. Write it "
                "as numpyro.sample(name, distribution, obs=data)."
            )
    return {n: y for n, y in target.layout.data.items() if np.isfinite(y).any()}


def _columns(y: Any) -> Any:
    """Shape `(time, channels)`; time is the longest axis."""
    if not y.ndim:
        return y.reshape(1, 1)
    return y.swapaxes(0, int(np.argmax(y.shape))).reshape(max(y.shape), -1)


def _channel_means(y: np.ndarray) -> np.ndarray:
    return np.nansum(y, 0) / np.maximum(np.isfinite(y).sum(0), 1)


def _channel_scales(y: np.ndarray) -> np.ndarray:
    """Standard deviations; the size of a constant channel, and one for a zero one."""
    mean = _channel_means(y)
    sd = np.sqrt(_channel_means((y - mean) ** 2))
    return np.where(sd > 1e-14 * np.abs(mean), sd, np.where(mean, np.abs(mean), 1.0))


def _fill_gaps(record: Any, data: np.ndarray) -> Array:
    if np.isfinite(data).all():
        return jnp.asarray(record)
    time = int(np.argmax(data.shape))
    shape = data.swapaxes(0, time).shape
    means = _channel_means(_columns(data)).reshape(1, *shape[1:]).swapaxes(0, time)
    return jnp.where(np.isfinite(data), record, means)


def _centre(site: sites.Site) -> Any:
    noise = sites.unwrap(site["fn"])[0]
    # A filter's mean depends on the noise levels, through its gain.
    if isinstance(noise, KalmanFilter):
        return noise.undisturbed(noise.output)
    return getattr(noise, "loc", sites.observe(site).mean)


def _refuse_free_noise(program: Program) -> None:
    """Refuse a latent site that moves the simulated data but not their centre."""

    def run(values: list[Array]) -> tuple[list[Any], list[Any]]:
        data = dict(zip(program.latents, values, strict=True))
        trace = program.run(data, jax.random.key(0), Resolution())
        observed = [trace[name] for name in program.observed]
        draws = [redraw(site, jax.random.key(0)) for site in observed]
        return draws, [_centre(site) for site in observed]

    values = [np.ones(latent.shape) for latent in program.latents.values()]
    jaxpr, count = jax.make_jaxpr(run)(values).jaxpr, len(program.observed)
    in_draws, in_centres = (
        dce_jaxpr(jaxpr, [draws] * count + [not draws] * count)[1][-len(values) :]
        for draws in (True, False)
    )
    for name, drawn, central in zip(program.latents, in_draws, in_centres, strict=True):
        if drawn and not central:
            raise ValueError(
                f"The site {name!r} sets only the noise, and a squared error bounds a "
                "noise level only from above: less noise always fits better. Observe "
                "with dist.Delta(z), fix the noise level, or pass a distance that sees "
                "the noise, such as distance=jaxsysid.Features()."
            )
