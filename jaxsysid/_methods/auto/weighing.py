"""From a set of peaks to the exact posterior and its evidence.

Each peak's Gaussian is a proposal for importance sampling. Where their weights are too
uneven, a mixture is fitted to the weighted draws; where even those are too few,
sequential Monte Carlo first bridges from wider Gaussians to the posterior.
"""

from typing import NamedTuple

import numpy as np

from ..._dynamics.control import Resolution
from ..._numerics import weights
from ..._numerics.gauss_newton import Peaks, climb
from ..._numerics.mixture import Mixture
from ..._numerics.reparameterisation import Reparameterisation
from ..._target.target import Target
from .. import resolution as resolutions
from ..base import CHAINS, Info, Outcome, Rng, Value
from ..smc import diagnostics, evidence
from ..smc import step as smc
from ..smc.evidence import Blend, Estimate, LogDensity, Reparameterised
from ..smc.step import Replicates
from ..surfaces import posterior
from . import fallback
from .counting import count_modes
from .policy import POLICY
from .search import Modes, beyond_floats
from .steps import without_artefacts

# In the flat vector, a peak narrower than the first is straight in any coordinates, and
# one wider than the second is shaped by its prior.
_CURVED = 1e-5, 1.0


class Weighing(Value, tag="weighing"):
    """The state of weighing.

    Attributes:
        modes: What is weighed.
        particles: Replicates `(C, P, d)` at the posterior, once there are any.
        annealed: Their own estimates of the log evidence.
        bridge: Replicates on their way there, from the `origin`.
        rounds: How often a higher peak has made it start again.
        retries: How often particles have failed, and were doubled.
        solver_error: What a finer resolution would still change, once that is known.
    """

    modes: Modes
    particles: np.ndarray | None = None
    annealed: np.ndarray | None = None
    bridge: Replicates | None = None
    origin: Mixture | None = None
    rounds: int = 0
    retries: int = 0
    solver_error: float | None = None


class _Prior(NamedTuple):
    target: Target

    def sample(self, rng: Rng, count: int) -> np.ndarray:
        return self.target.draw_prior(rng, count)

    def log_density(self, x: np.ndarray) -> np.ndarray:
        return self.target.evaluate(x, Resolution(), [1])[:, 0]


def step(
    target: Target, state: Weighing, rng: Rng, shape: tuple[int, int]
) -> tuple[Weighing | Outcome, Info]:
    """`shape` is that of the result: `(chains, draws)`."""
    modes = state.modes
    if beyond_floats(modes.peaks) and not modes.failure:
        failure = "the posterior is too thin for floating point; narrow the priors"
        modes = modes.replace(failure=failure)
    if modes.failure:
        return unweighed(modes, rng, shape), {}
    if state.bridge is not None:
        return _cross(target, state, state.bridge, rng)
    wanted = max(POLICY.effective * shape[0] * shape[1], evidence.ENOUGH)
    wanted *= POLICY.funnel if target.hierarchical else 1
    if state.particles is None:
        return _by_gaussians(target, state, rng, shape, wanted)
    return _by_particles(target, state, state.particles, rng, shape, wanted)


def unweighed(
    modes: Modes, rng: Rng, shape: tuple[int, int], distinct: int | None = None
) -> Outcome:
    """The best peaks, and no more than `distinct` draws of their Gaussians."""
    peaks, count = modes.peaks, shape[0] * shape[1]
    shares = weights.normalise(peaks.log_evidence)
    theta = Mixture(shares, peaks.theta, peaks.factors).sample(rng, distinct or count)
    theta[0] = peaks.theta[0]
    theta = rng.permutation(np.resize(theta, (count, theta.shape[1])))
    points = {f"peak {rank + 1}": x for rank, x in enumerate(peaks.theta[:CHAINS])}
    drawn = theta.reshape(*shape, -1), modes.resolution, modes.failure
    return Outcome(*drawn, np.nan, np.nan, points=points)


def _by_gaussians(
    target: Target, state: Weighing, rng: Rng, shape: tuple[int, int], wanted: float
) -> tuple[Weighing | Outcome, Info]:
    density, gaussians = _density(target, state), _gaussians(target, state.modes.peaks)
    prior = [(POLICY.defence, _Prior(target))] if target.hierarchical else []
    proposal = [(1 - sum(share for share, _ in prior), gaussians), *prior]
    found = evidence.draw(rng, density, proposal, POLICY.trial)
    info = {"efficiency": found.efficiency, "progress": 0.8}
    if (rough := found.truncated).efficiency > POLICY.adaptable:
        state, moved = _resolved(target, state, rough.draws(rng, 1, POLICY.trial)[0])
        if moved:
            return state, info
    if found.efficiency > POLICY.efficient:
        most = wanted / POLICY.efficient
        found = evidence.extend(rng, density, proposal, found, wanted, most)
    if higher := _with_higher_peak(target, state, found):
        return higher, info
    if found.reliable and found.effective_size >= wanted:
        return _outcome(target, state, found, rng, shape), info
    if (rough := found.truncated).efficiency > POLICY.adaptable:
        size = smc.population_size(target.dimension, 16)
        most = size / POLICY.adaptable
        rough = evidence.extend(rng, density, proposal, rough, size, most).truncated
    if rough.efficiency > POLICY.adaptable:
        particles = rough.draws(rng, 1, 2 * int(rough.effective_size))[0]
        defence = _defence(target, state)
        least = POLICY.efficient * (1 - sum(share for share, _ in defence))
        most = int(wanted / least)
        found, _ = evidence.estimate(rng, density, particles, wanted, defence, most)
        if higher := _with_higher_peak(target, state, found):
            return higher, info
        # A mixture that fits its own draws badly may lack a part that none has reached.
        if found.reliable and found.effective_size >= wanted and found.efficiency > least:
            return _outcome(target, state, found, rng, shape), info
    return _start_bridge(target, state, rng, shape[0]), info


def _by_particles(
    target: Target,
    state: Weighing,
    particles: np.ndarray,
    rng: Rng,
    shape: tuple[int, int],
    wanted: float,
) -> tuple[Weighing | Outcome, Info]:
    pooled, resolution = np.concatenate(particles), state.modes.resolution
    state, moved = _resolved(target, state, rng.permutation(pooled))
    if moved:
        return state, {}
    density = _density(target, state)
    found, proposal = evidence.estimate(
        rng, density, pooled, wanted, _defence(target, state)
    )
    info = {"efficiency": found.efficiency, "progress": 0.95}
    missed = evidence.missed(density, proposal, found, pooled)
    if found.reliable and missed < POLICY.missed:
        outcome = _outcome(target, state, found, rng, shape)
        return _with_higher_peak(target, state, found, alone=True) or outcome, info
    if higher := _with_higher_peak(target, state, found, alone=True):
        return higher, info
    outcome = diagnostics.by_moves(target, rng, particles, resolution, shape[1])
    log_evidence, error = evidence.bridge_evidence(rng, density, outcome.theta)
    failure = f"the evidence is uncertain by {error:.2g}" if error > POLICY.gain else ""
    if found.log_evidence > log_evidence + 2 + 3 * error:
        failure = "the particles miss part of the posterior"
    if state.annealed is not None:
        gap = abs(weights.log_mean(state.annealed) - log_evidence)
        if gap > 3 * np.hypot(error, state.annealed.std()) + POLICY.gain / 2:
            failure = f"two estimates of the evidence differ by {gap:.2g}"
    failure = outcome.failure or failure
    if failure and state.retries < POLICY.retries:
        state = state.replace(retries=state.retries + 1)
        return _start_bridge(target, state, rng, shape[0]), info
    advice = (
        failure
        and "; the posterior has a shape that no proposal fits, so narrow the priors"
    )
    outcome = Outcome(outcome.theta, resolution, failure + advice, log_evidence, error)
    return _labelled(target, state, outcome), info


def _start_bridge(target: Target, state: Weighing, rng: Rng, replicates: int) -> Weighing:
    shape = replicates, smc.population_size(target.dimension) * 2**state.retries
    resolution, peaks = state.modes.resolution, state.modes.peaks
    origin = (
        None if _from_prior(target) else fallback.cover(target, peaks, resolution, rng)
    )
    bridge = fallback.start(target, origin, resolution, shape, rng)
    return state.replace(bridge=bridge, origin=origin, particles=None)


def _cross(
    target: Target, state: Weighing, bridge: Replicates, rng: Rng
) -> tuple[Weighing, Info]:
    path = fallback.path(target, state.origin, state.modes.resolution)
    bridge, info = smc.step(rng, bridge, path)
    info = {**info, "progress": 0.8 + 0.15 * bridge.tempering.terms / path.length}
    if bridge.extinct or bridge.stages >= POLICY.most_stages:
        failure = "no path leads from its peaks to the posterior; narrow the priors"
        return state.replace(modes=state.modes.replace(failure=failure)), info
    if bridge.ended(path):
        return arrived(state, bridge), info
    return state.replace(bridge=bridge), info


def arrived(state: Weighing, run: Replicates) -> Weighing:
    """With these particles. The best replicate stands in for any that lost its way."""
    leading = run.log_evidence > run.log_evidence.max() - POLICY.negligible
    rows = np.where(leading, np.arange(len(leading)), np.argmax(run.log_evidence))
    theta, annealed = run.particles.theta[rows], run.log_evidence[rows]
    return state.replace(bridge=None, particles=theta, annealed=annealed)


def _gaussians(target: Target, peaks: Peaks) -> Reparameterised:
    """In the parameters' own units, where terms that trade off leave a flat sheet."""
    plain = fallback.gaussians(peaks)
    widths = np.linalg.norm(plain.factors, axis=-1)
    curved = (widths.min(0) > _CURVED[0]) & (widths.max(0) < _CURVED[1])
    coordinates = Reparameterisation.undoing(target.bounds * curved, plain.means)
    slopes = coordinates.slopes(plain.means)[..., None]
    means = coordinates.straighten(plain.means)[0]
    own = Mixture(plain.shares, means, slopes * plain.factors)
    return Reparameterised(own.widened(), coordinates)


def _defence(target: Target, state: Weighing) -> Blend:
    """The prior bounds the weights in a tail that a fitted mixture has not reached."""
    gaussians = _gaussians(target, state.modes.peaks)
    prior = [(POLICY.defence, _Prior(target))] if _from_prior(target) else []
    return [(POLICY.defence, gaussians), *prior]


def _from_prior(target: Target) -> bool:
    """The prior covers best. Without a solver its wasted draws are affordable, and a
    funnel's peak lies far from its mass."""
    return target.hierarchical or not target.solves


def _density(target: Target, state: Weighing) -> LogDensity:
    return posterior(target, state.modes.resolution).height


def _resolved(
    target: Target, state: Weighing, draws: np.ndarray
) -> tuple[Weighing, bool]:
    """At the resolution that these draws need; also whether that is a new one."""
    if state.solver_error is not None:
        return state, False
    finer, error = resolutions.judge(target, draws, state.modes.resolution)
    if finer == state.modes.resolution:
        return state.replace(solver_error=error), False
    peaks = _climb(target, finer, state.modes.peaks.theta) or state.modes.peaks
    modes = state.modes.replace(peaks=peaks, resolution=finer)
    if error > resolutions.STALE:
        return Weighing(modes, rounds=state.rounds), True
    return state.replace(modes=modes, solver_error=error), True


def _with_higher_peak(
    target: Target, state: Weighing, found: Estimate, alone: bool = False
) -> Weighing | None:
    """A fresh start, if a draw stands above its own peak and leads to one that matters.

    With `alone`, the draws do not rest on the peaks, so only a new highest one counts.
    """
    if target.hierarchical:
        return None
    peaks = state.modes.peaks
    heights = peaks.height.max()
    if not alone:
        own = Mixture(np.ones(len(peaks)), peaks.theta, peaks.factors)
        heights = peaks.height[own.log_memberships(found.theta).argmax(0)]
    excess = found.log_density - heights
    rows = np.argsort(-excess)[: POLICY.beam]
    if not len(rows := rows[excess[rows] > 2 * POLICY.gain]):
        return None
    more = _climb(target, state.modes.resolution, found.theta[rows], peaks)
    matters = more.log_evidence > more.log_evidence[0] - POLICY.notable
    rose = more.height.max() > peaks.height.max() + 2 * POLICY.gain
    if not (rose or (not alone and (matters & ~more.near(peaks).any(1)).any())):
        return None
    modes = state.modes.replace(peaks=more)
    if state.rounds >= POLICY.most_rounds:
        if not rose:
            return None
        modes = modes.replace(failure="its draws keep finding higher peaks")
    return Weighing(modes, rounds=state.rounds + 1)


def _climb(
    target: Target, resolution: Resolution, theta: np.ndarray, known: Peaks | None = None
) -> Peaks:
    surface, behind = posterior(target, resolution), POLICY.behind + target.dimension
    peaks = climb(surface, theta, POLICY.steps[1], POLICY.tolerance, behind, known)
    return without_artefacts(target, peaks, resolution)


def _outcome(
    target: Target, state: Weighing, found: Estimate, rng: Rng, shape: tuple[int, int]
) -> Outcome:
    return _labelled(target, state, found.outcome(rng, state.modes.resolution, *shape))


def _labelled(target: Target, state: Weighing, outcome: Outcome) -> Outcome:
    surface = posterior(target, state.modes.resolution)
    count = count_modes(surface, state.modes.peaks, np.concatenate(outcome.theta))
    attrs = {**outcome.attrs, "modes": count}
    outcome = outcome.replace(attrs=attrs)
    return resolutions.with_solver_error(outcome, state.solver_error or 0.0)
