"""Laplace's approximation."""

from functools import partial
from typing import ClassVar

import jax
import numpy as np
from jax import Array

from .._dynamics.control import Resolution
from .._numerics.agreement import agrees
from .._numerics.gauss_newton import climb
from .._numerics.mixture import Mixture
from .._numerics.quadratic import triangular
from .._runtime.compilation import jit
from .._target import gradient
from .._target.gradient import GRADIENT_COST, Density
from .._target.program_target import ProgramTarget
from . import pilot
from . import resolution as resolutions
from .auto.policy import POLICY
from .base import CHAINS, DRAWS, AbstractMethod, Info, Outcome, Rng, Value, check_count
from .pilot import Piloting
from .smc import evidence
from .surfaces import EXACT, posterior, summit

_MOST_ROUNDS = 12
# In posterior standard deviations: wide enough to step over a kink in the field.
_DIFFERENCE = 0.05


class Climb(Value, tag="climb"):
    """The best point so far, the posterior's shape there, and the pilot's outcome."""

    centre: np.ndarray
    factor: np.ndarray
    resolution: Resolution
    pilot: Outcome | None
    rounds: int = 0


class Laplace(AbstractMethod[Piloting | Climb]):
    """The posterior as a Gaussian at its mode, and the evidence that follows from it.

    A pilot run of `Auto` finds the highest mode, and the exact curvature at its top
    gives the Gaussian. That is in the unconstrained parameters, so draws respect the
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

    def begin(self, problem: ProgramTarget, rng: Rng) -> Piloting | Climb:
        if self.init is None:
            return pilot.start(problem, rng)
        theta = pilot.given_points(problem, self.init, 1, rng)[0]
        return Climb(theta, np.diag(problem.prior_scale), pilot.FIRST_RESOLUTION, None)

    def step(
        self, problem: ProgramTarget, state: Piloting | Climb, rng: Rng
    ) -> tuple[Piloting | Climb | Outcome, Info]:
        if isinstance(state, Piloting):
            return pilot.step(problem, state, rng, partial(_from_pilot, problem))
        surface = posterior(problem, state.resolution)
        peak = climb(surface, state.centre[None], POLICY.steps[1], EXACT)
        top, height = peak.theta[0], float(peak.height[0])
        factor = state.factor if state.rounds else peak.factors[0]
        density = gradient.density(problem, state.resolution, top, factor)
        curvatures, axes = np.linalg.eigh(_hessian(problem, density))
        peaked = curvatures.min() > 0
        # Rescale and measure again until the curvature is near one in every direction.
        spread = axes / np.sqrt(np.maximum(np.abs(curvatures), 1e-4))
        factor = triangular(density.factor @ spread)
        settled = peaked and np.abs(np.log(curvatures)).max() < 1
        state = state.replace(centre=top, factor=factor, rounds=state.rounds + 1)
        info = {"log_density": height, "progress": 0.7}
        if not settled and state.rounds < _MOST_ROUNDS:
            return state, info
        return self._conclude(problem, state, height, bool(peaked), rng), info

    def _conclude(
        self, target: ProgramTarget, state: Climb, height: float, peaked: bool, rng: Rng
    ) -> Climb | Outcome:
        density = gradient.density(target, state.resolution, state.centre, state.factor)
        shape = CHAINS, self.draws, target.dimension
        theta = density.to_flat(rng.standard_normal(shape))
        error = 0.0
        if state.pilot is None and peaked:
            probes = density.to_flat(rng.standard_normal((512, target.dimension)))
            moved, resolution, error = resolutions.settle(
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
            failure = "the posterior is not close to a Gaussian, so use Auto"
        points = {
            name: summit(target, state.resolution, state.centre, prior, POLICY.steps[1])[
                0
            ]
            for name, prior in (("map", True), ("mle", False))
        }
        se = float(np.hypot(gap, exact.log_evidence_se or 0.0))
        outcome = Outcome(
            theta, state.resolution, failure, log_evidence, se, points=points
        )
        return pilot.with_doubts(
            resolutions.with_solver_error(outcome, error), state.pilot
        )


def _from_pilot(target: ProgramTarget, found: Outcome) -> Climb:
    theta = np.concatenate(found.theta)[:: len(found.theta)]
    best = np.argmax(target.evaluate(theta, found.resolution).sum(-1))
    return Climb(theta[best], np.diag(target.prior_scale), found.resolution, found)


def _by_importance(target: ProgramTarget, state: Climb, rng: Rng) -> Outcome:
    proposal = Mixture(np.ones(1), state.centre[None], state.factor[None])
    density = posterior(target, state.resolution).height
    found = evidence.draw(rng, density, [(1, proposal.widened())], 8192)
    return found.outcome(rng, state.resolution, 1, CHAINS * DRAWS)


def _hessian(target: ProgramTarget, density: Density) -> np.ndarray:
    """Minus the second derivatives at the centre, by differences of exact gradients."""
    steps = _DIFFERENCE * np.eye(target.dimension)
    gradients = _gradients(density, np.vstack([steps, -steps]))
    above, below = np.split(np.asarray(gradients), 2)
    target.budget.count(2 * GRADIENT_COST * target.dimension)
    hessian = (below - above) / (2 * _DIFFERENCE)
    # A step that left the stable region shows that the scale is far too large.
    if not np.isfinite(hessian).all():
        return 1e4 * np.eye(len(steps))
    return (hessian + hessian.T) / 2


@jit
def _gradients(density: Density, points: Array) -> Array:
    return jax.lax.map(jax.grad(density), points)
