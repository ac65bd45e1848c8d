"""The closed form for programs that are linear in a block of normal weights."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from scipy.linalg import solve_triangular
from scipy.optimize import minimize

from .._dynamics.control import Resolution
from .._numerics import weights
from .._numerics.mixture import Mixture
from .._runtime.compilation import jit
from .._target import sites
from .._target.program_target import ProgramTarget
from .._target.staging import Staged
from .base import (
    CHAINS,
    DRAWS,
    AbstractMethod,
    Info,
    Outcome,
    Rng,
    Value,
    check_count,
    check_kind,
)
from .smc import evidence

# Importance sampling gives up at this many times the effective size that is wanted.
_MOST_WASTE = 40


class Peak(Value, tag="noise peak"):
    """Laplace's approximation for the parameters beside the weights."""

    proposal: Mixture


class Conjugate(AbstractMethod[Peak]):
    """Bayesian linear regression, for `PolynomialNARX`, `GPNARX` and their like.

    The observations must be normal, with one-step means that are linear in one site,
    which has a normal prior. That site is integrated out exactly (Bishop, 2006, 3.5), so
    it may hold hundreds of weights. The few other parameters are drawn by importance
    sampling about their peak. A program of any other form is refused.

    Attributes:
        site: The weights; by default the largest latent site.
        effective_size: Of the importance sample. Each draw costs one regression.
        draws: In each of the four chains of the result.
    """

    gives_evidence: ClassVar[bool] = True

    site: str | None = None
    effective_size: int = 200
    draws: int = DRAWS

    def __check_init__(self) -> None:
        check_count("effective_size", self.effective_size, 20)
        check_count("draws", self.draws)
        check_kind("site", self.site, str | None, "the name of a site")

    def begin(self, problem: ProgramTarget, rng: Rng) -> Peak:
        regression = _Regression(problem, self.site)
        start = np.median(problem.draw_prior(rng, 256), 0)[regression.others]
        regression.check(rng, start)
        if not len(start):
            return Peak(Mixture(np.ones(1), start[None], np.zeros((1, 0, 0))))

        def loss(others: np.ndarray) -> float:
            return min(-regression.solve(others).log_marginal, 1e100)

        # Without gradients, as they would have to pass through the factorisation.
        options = {"final_tr_radius": 1e-3, "maxfev": 150 * len(start)}
        peak = minimize(loss, start, method="COBYQA", options=options).x
        return Peak(Mixture(np.ones(1), peak[None], _spread(loss, peak)[None]))

    def step(
        self, problem: ProgramTarget, state: Peak, rng: Rng
    ) -> tuple[Peak | Outcome, Info]:
        regression, proposal = _Regression(problem, self.site), state.proposal
        if not proposal.dimension:
            exact = regression.solve(np.zeros(0))
            theta = np.array([exact.sample(rng) for _ in range(CHAINS * self.draws)])
            shaped = theta.reshape(CHAINS, self.draws, -1)
            return Outcome(shaped, Resolution(), "", exact.log_marginal, 0.0), {}

        def log_marginal(others: np.ndarray) -> np.ndarray:
            return np.array([regression.solve(row).log_marginal for row in others])

        wanted, rough = self.effective_size, proposal.sample(rng, 256)
        found, _ = evidence.estimate(
            rng, log_marginal, rough, wanted, most=_MOST_WASTE * wanted
        )
        regression.check(rng, found.theta[np.argmax(found.log_weights)])
        rows = weights.resample(rng, found.log_weights, CHAINS * self.draws)
        theta = []
        for row, count in zip(*np.unique(rows, return_counts=True), strict=True):
            posterior = regression.solve(found.theta[row])
            theta += [posterior.sample(rng) for _ in range(count)]
        failure, size = "", found.effective_size
        if size < wanted:
            failure = (
                f"the parameters beside {regression.site!r} have only {size:.0f} "
                "effective draws. Narrow their priors, or use Auto"
            )
        shaped = rng.permutation(theta).reshape(CHAINS, self.draws, -1)
        weighed = found.log_evidence, found.standard_error
        return Outcome(shaped, Resolution(), failure, *weighed, found.attrs), {}


class _Posterior(NamedTuple):
    """The weights given the other parameters: normal, of precision `root.T @ root`."""

    log_marginal: float
    theta: np.ndarray
    columns: slice
    root: np.ndarray

    def sample(self, rng: Rng) -> np.ndarray:
        return self.at(rng.standard_normal(len(self.root)))

    def at(self, standard: np.ndarray) -> np.ndarray:
        theta = self.theta.copy()
        theta[self.columns] += solve_triangular(self.root, standard)
        return theta


class _Regression:
    """A program as a linear regression, for each value of its other parameters."""

    def __init__(self, target: ProgramTarget, site: str | None):
        program, latents = target.program, target.program.latents
        self.target, self.scored = target, target.layout.scored
        self.site = site or max(latents, key=lambda name: np.prod(latents[name].shape))
        if self.site not in latents:
            raise ValueError(f"site must be one of {list(latents)}, not {site!r}.")
        if program.adjustable or program.factors:
            raise self._refusal("it holds a simulation or a factor")
        self.columns = latents[self.site].columns
        self.others = np.ones(target.dimension, bool)
        self.others[self.columns] = False
        self.staged = program.stage(self._linearise, np.zeros(target.dimension))

    def solve(self, others: np.ndarray) -> _Posterior:
        theta = np.zeros(self.target.dimension)
        theta[self.others] = others
        self.target.budget.count(1)
        system, centre, scale, constant = jax.device_get(_run(self.staged, theta))
        if not (np.isfinite(system).all() and np.isfinite(constant)):
            return _Posterior(-np.inf, theta, self.columns, np.eye(len(centre)))
        # The normal equations would square a condition number that is already large.
        factor = np.linalg.qr(system, "r")
        root = factor[:-1, :-1]
        theta[self.columns] = centre + scale * solve_triangular(root, factor[:-1, -1])
        root = root / scale
        peak = constant - factor[-1, -1] ** 2 / 2
        return _Posterior(float(peak - _log_peak(root)), theta, self.columns, root)

    def check(self, rng: Rng, others: np.ndarray) -> None:
        """Refuse a program whose own density is not the one of the closed form."""
        posterior = self.solve(others)
        standard = rng.standard_normal((4, len(posterior.root)))
        theta = np.array([posterior.at(row) for row in standard])
        peak = posterior.log_marginal + _log_peak(posterior.root)
        actual = self.target.evaluate(theta, Resolution()).sum(-1)
        if not np.allclose(actual, peak - (standard**2).sum(1) / 2, 1e-7, 0.01):
            raise self._refusal("its density is not the one that this implies")

    def _linearise(self, theta: Array) -> tuple[Array, ...]:
        """The whitened rows of the data and the prior, with their targets last."""
        program, scored = self.target.program, self.scored
        site = program.trace(theta, Resolution())[self.site]
        prior = sites.unwrap(site["fn"])[0]
        if not isinstance(prior, dist.Normal):
            raise self._refusal(f"the prior is {type(prior).__name__}")
        shape = jnp.shape(site["value"])
        centre, scale = (
            jnp.full(shape, x).ravel() for x in (prior.mean, prior.variance**0.5)
        )

        def standardised(standard: Array) -> tuple[Array, Any]:
            # The other sites must not seem to vary, or every weight would pay for them.
            full = program.split(theta)
            full[self.site] = (centre + scale * standard).reshape(shape)
            found = program.evaluate(full, Resolution())
            errors, constant = [], found.log_prior
            for name, (_, value, mean, variance) in found.observations.items():
                variance = jax.lax.stop_gradient(variance)
                error = (mean - value) * jax.lax.rsqrt(variance)
                errors.append(jnp.where(scored[name], error, 0).ravel())
                constant -= (
                    jnp.where(scored[name], jnp.log(2 * np.pi * variance), 0).sum() / 2
                )
            rows = jnp.concatenate([*errors, standard])
            return rows, (rows, constant)

        slopes, (rows, constant) = jax.jacfwd(standardised, has_aux=True)(0.0 * centre)
        return jnp.column_stack([slopes, -rows]), centre, scale, constant

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"Conjugate needs normal observations, linear in {self.site!r}, and a "
            f"normal prior on it, but {reason}. Use Auto, Laplace or NUTS."
        )


@jit
def _run(staged: Staged, theta: Array) -> Any:
    return staged(theta)


def _log_peak(root: np.ndarray) -> float:
    """The log density of a normal at its mean."""
    return np.log(np.abs(root.diagonal())).sum() - len(root) / 2 * np.log(2 * np.pi)


def _spread(loss: Callable[[np.ndarray], float], peak: np.ndarray) -> np.ndarray:
    """The Cholesky factor of the covariance that the curvature of `loss` implies."""
    least, axes = loss(peak), np.eye(len(peak))

    def rise(step: np.ndarray) -> float:
        return loss(peak + step) + loss(peak - step) - 2 * least

    # Steps of about one standard deviation see the bulk, and not rounding.
    widths = np.array(
        [0.03 / np.sqrt(np.clip(rise(0.03 * axis), 1e-3, 1e4)) for axis in axes]
    )
    steps = axes * widths
    curvature = np.diag([rise(step) for step in steps])
    for i, j in zip(*np.triu_indices(len(peak), 1), strict=True):
        both = rise(steps[i] + steps[j]) - curvature[i, i] - curvature[j, j]
        curvature[i, j] = curvature[j, i] = both / 2
    values, vectors = np.linalg.eigh(curvature / np.outer(widths, widths))
    return np.linalg.cholesky(vectors / np.maximum(np.abs(values), 0.25) @ vectors.T)
