"""Laplace's approximation."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optimistix as optx
from jax import Array

from .._dynamics.control import Resolution
from .._runtime.compilation import jit
from .._target import gradient
from .._target.gradient import GRADIENT_COST, Density
from .._target.target import Target
from .base import CHAINS, DRAWS, AbstractMethod, Info, Outcome, Rng, Value, check_count
from .parts import importance, mixture, pilot, refinement, verdict
from .parts.agreement import agrees
from .parts.quadratic import triangular
from .parts.search import Search

_MOST_ROUNDS = 12
# In posterior standard deviations: wide enough to step over a kink in the field.
_DIFFERENCE = 0.05


class Climb(Value):
    """The best point so far, the posterior's shape there, and the pilot's outcome."""

    centre: np.ndarray
    factor: np.ndarray
    resolution: Resolution
    pilot: Outcome | None
    rounds: int = 0


class Laplace(AbstractMethod[Search | Climb]):
    """The posterior as a Gaussian at its mode, and the evidence that follows from it.

    A pilot run lengthens the record to find the true mode, and optimistix then climbs to
    its top. The Gaussian is in the unconstrained parameters, so draws respect the
    priors' bounds. `log_evidence_se` is the distance from an importance-sampling
    estimate, and a posterior that is far from Gaussian counts as not converged. The
    result's `point_estimates` hold the MAP and the maximum-likelihood values.

    Attributes:
        init: Values of latent sites to climb from, in place of the pilot.
        draws: In each of four chains.
    """

    gives_evidence: ClassVar[bool] = True

    init: pilot.Start = None
    draws: int = DRAWS

    def __check_init__(self) -> None:
        check_count("draws", self.draws)
        pilot.check_start(self.init)

    def begin(self, problem: Target, rng: Rng) -> Search | Climb:
        if self.init is None:
            return pilot.start(problem, rng)
        theta = pilot.given_points(problem, self.init, 1, rng)[0]
        return Climb(
            theta, pilot.cautious_factor(problem, rng), pilot.FIRST_RESOLUTION, None
        )

    def step(
        self, problem: Target, state: Search | Climb, rng: Rng
    ) -> tuple[Search | Climb | Outcome, Info]:
        if isinstance(state, Search):
            return pilot.step(problem, state, rng, partial(_from_pilot, problem))
        density = gradient.density(problem, state.resolution, state.centre, state.factor)
        top, height = _climb(problem, density)
        density = replace(density, centre=top)
        curvatures, axes = np.linalg.eigh(_hessian(problem, density))
        peaked = curvatures.min() > 0
        # Rescale and climb again until the curvature is near one in every direction.
        spread = axes / np.sqrt(np.maximum(np.abs(curvatures), 1e-4))
        factor = triangular(density.factor @ spread)
        settled = peaked and np.abs(np.log(curvatures)).max() < 1
        state = state.replace(centre=top, factor=factor, rounds=state.rounds + 1)
        info = {"log_density": height, "progress": 0.7}
        if not settled and state.rounds < _MOST_ROUNDS:
            return state, info
        return self._conclude(problem, state, height, bool(peaked), rng), info

    def _conclude(
        self, target: Target, state: Climb, height: float, peaked: bool, rng: Rng
    ) -> Climb | Outcome:
        density = gradient.density(target, state.resolution, state.centre, state.factor)
        shape = CHAINS, self.draws, target.dimension
        theta = density.to_flat(rng.standard_normal(shape))
        error = 0.0
        if state.pilot is None and peaked:
            probes = density.to_flat(rng.standard_normal((512, target.dimension)))
            moved, resolution, error = refinement.settle_draws(
                target, probes, state.resolution, rng
            )
            if resolution != state.resolution:
                return state.replace(centre=moved.mean(0), resolution=resolution)
        log_volume = np.log(np.diag(state.factor)).sum()
        log_volume += target.dimension * np.log(2 * np.pi) / 2
        log_evidence = float(height + log_volume)
        exact = state.pilot or _by_importance(target, state, rng)
        gap = log_evidence - (exact.log_evidence or 0.0)
        gaussian = density.to_flat(rng.standard_normal((4000, target.dimension)))
        alike = agrees(gaussian, np.concatenate(exact.theta), 0.12)
        failure = ""
        if not (peaked and abs(gap) < 1 and alike):
            failure = "the posterior is not close to a Gaussian, so use TMCMC"
        points = {
            "map": _climb(
                target, replace(density, objective=gradient.POSTERIOR_IN_OWN_UNITS)
            )[0],
            "mle": _climb(target, replace(density, objective=gradient.LIKELIHOOD))[0],
        }
        se = float(np.hypot(gap, exact.log_evidence_se or 0.0))
        outcome = Outcome(
            theta, state.resolution, failure, log_evidence, se, points=points
        )
        return pilot.with_verdict(
            refinement.with_solver_error(outcome, error), state.pilot
        )


def _from_pilot(target: Target, found: Outcome) -> Climb:
    theta = found.theta[0]
    best = np.argmax(target.evaluate(theta, found.resolution).sum(-1))
    return Climb(theta[best], mixture.single(theta).factors[0], found.resolution, found)


def _by_importance(target: Target, state: Climb, rng: Rng) -> Outcome:
    proposal = mixture.Mixture(np.ones(1), state.centre[None], state.factor[None])
    density = verdict.log_posterior(target, state.resolution)
    found = importance.draw(rng, density, proposal.widened(), 8192)
    return found.outcome(rng, state.resolution, 1, 2000)


def _climb(target: Target, density: Density) -> tuple[np.ndarray, float]:
    """The flat vector at the top of a density, and the height there."""
    z, height, steps = jax.device_get(_maximise(density))
    target.simulations += GRADIENT_COST * int(steps)
    return density.to_flat(z), float(height)


@jit
def _maximise(density: Density) -> tuple[Array, Array, Array]:
    origin = jnp.zeros(len(density.centre))
    base = density(origin)

    def loss(z: Array, _: None) -> Array:
        return jnp.nan_to_num(base - density(z), nan=jnp.inf, posinf=jnp.inf)

    solver = optx.BestSoFarMinimiser(optx.BFGS(rtol=1e-6, atol=1e-5))
    found = optx.minimise(loss, solver, origin, max_steps=2000, throw=False)
    return found.value, density(found.value), found.stats["num_steps"]


def _hessian(target: Target, density: Density) -> np.ndarray:
    """Minus the second derivatives at the centre, by differences of exact gradients."""
    steps = _DIFFERENCE * np.eye(target.dimension)
    gradients = _gradients(density, np.vstack([steps, -steps]))
    above, below = np.split(np.asarray(gradients), 2)
    target.simulations += 2 * GRADIENT_COST * target.dimension
    hessian = (below - above) / (2 * _DIFFERENCE)
    # A step that left the stable region shows that the scale is far too large.
    if not np.isfinite(hessian).all():
        return 1e4 * np.eye(len(steps))
    return (hessian + hessian.T) / 2


@jit
def _gradients(density: Density, points: Array) -> Array:
    return jax.lax.map(jax.grad(density), points)
