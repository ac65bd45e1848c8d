"""Reversible jump Markov chain Monte Carlo."""

import numpy as np

from .._numerics import mixture, weights
from .._numerics.mixture import Mixture
from . import pilot
from .base import (
    CHAINS,
    DRAWS,
    AbstractJointMethod,
    Candidates,
    Choice,
    Info,
    Outcome,
    Rng,
    Value,
    check_between,
    check_count,
)
from .pilot import Piloting

_BURN_IN, _LEAST_SWEEPS, _MOST_SWEEPS = 10, 40, 2000


class Pilots(Value, tag="pilots"):
    """The pilots that have ended, and the one in progress."""

    done: tuple[Outcome, ...]
    current: Piloting


class Walkers(Value, tag="jump chains"):
    """Chains over models and parameters.

    Attributes:
        model: The model that each chain is in.
        theta: Its parameters, padded to the largest dimension.
        log_density: Their unnormalised log posterior.
        visits: How often each chain has been in each model since the burn-in.
        kept: Snapshots of `model` and `theta`.
    """

    pilots: tuple[Outcome, ...]
    proposals: tuple[Mixture, ...]
    model: np.ndarray
    theta: np.ndarray
    log_density: np.ndarray
    visits: np.ndarray
    sweeps: int = 0
    jumps: int = 0
    kept: tuple[tuple[np.ndarray, np.ndarray], ...] = ()

    @property
    def tilt(self) -> np.ndarray:
        """Log model weights under which all models are visited about equally often."""
        return -np.array([found.log_evidence for found in self.pilots])


class RJMCMC(AbstractJointMethod[Pilots | Walkers]):
    """Reversible jump MCMC (Green and Worden, section 4b), for `select`.

    A pilot run fits a mixture to each model's posterior. A jump standardises the
    parameters in one model, draws extra ones (birth) or drops some (death), and maps the
    result into another, so the models need not be nested. The chains run under model
    weights that even out their visits, which are then divided out; so even an improbable
    model gets a posterior. Each fit's `attrs` hold the `jump_rate`.

    Attributes:
        chains: How many run side by side, for each model.
        error: The Monte Carlo error of the probabilities at which to stop.
        draws: In each of the four chains of each model's result.
    """

    chains: int = 256
    error: float = 0.005
    draws: int = DRAWS

    def __check_init__(self) -> None:
        check_count("chains", self.chains, 16)
        check_count("draws", self.draws)
        check_between("error", self.error, 0, 1)

    def begin(self, problem: Candidates, rng: Rng) -> Pilots:
        return Pilots((), pilot.start(problem.targets[0], rng))

    def step(
        self, problem: Candidates, state: Pilots | Walkers, rng: Rng
    ) -> tuple[Pilots | Walkers | Choice, Info]:
        if isinstance(state, Pilots):
            return self._pilot_step(problem, state, rng)
        before = state.model
        state = _update(problem, _jump(problem, state, rng), rng)
        jumped = int((state.model != before).sum())
        state = state.replace(sweeps=state.sweeps + 1)
        if state.sweeps <= _BURN_IN:
            return state, {}
        visits = state.visits + np.eye(len(problem.names), dtype=int)[state.model]
        state = state.replace(visits=visits, jumps=state.jumps + jumped)
        if state.sweeps % 3 == 0:
            state = state.replace(kept=(*state.kept[-200:], (state.model, state.theta)))
        probabilities, errors = _probabilities(problem, state)
        info = {
            "probabilities": probabilities,
            "jump_rate": jumped / len(before),
            "progress": min(
                self.error / max(errors.max(), 1e-9), state.sweeps / _LEAST_SWEEPS
            ),
        }
        stored = np.bincount(
            [m for model, _ in state.kept for m in model], minlength=len(errors)
        )
        enough = errors.max() <= self.error and stored.min() >= CHAINS * self.draws
        if (enough and state.sweeps >= _LEAST_SWEEPS) or state.sweeps >= _MOST_SWEEPS:
            return self._conclude(state, probabilities, errors, rng), info
        return state, info

    def _pilot_step(
        self, problem: Candidates, state: Pilots, rng: Rng
    ) -> tuple[Pilots | Walkers | Choice, Info]:
        target = problem.targets[len(state.done)]
        found, _ = pilot.step(target, state.current, rng, lambda outcome: outcome)
        if isinstance(found, Piloting):
            return state.replace(current=found), {}
        done = (*state.done, found)
        if len(done) < len(problem.targets):
            return Pilots(done, pilot.start(problem.targets[len(done)], rng)), {}
        if any(outcome.failure for outcome in done):
            unknown = np.full(len(done), np.nan)
            return Choice(done, unknown, unknown), {}
        model = np.repeat(np.arange(len(done)), self.chains)
        theta = np.zeros((len(model), max(t.dimension for t in problem.targets)))
        draws = [np.concatenate(outcome.theta) for outcome in done]
        for index, x in enumerate(draws):
            theta[model == index, : x.shape[1]] = rng.choice(x, self.chains)
        proposals = tuple(mixture.fit_best(rng, x) for x in draws)
        visits = np.zeros((len(model), len(done)), int)
        log_density = _log_density(problem, done, model, theta)
        return Walkers(done, proposals, model, theta, log_density, visits), {}

    def _conclude(
        self, state: Walkers, probabilities: np.ndarray, errors: np.ndarray, rng: Rng
    ) -> Choice:
        rate = state.jumps / state.visits.sum()
        # Chains that seldom jump only repeat the shares that they started with.
        stuck = len(errors) > 1 and (state.visits > 0).mean(0).min() < 0.9
        failure = (
            "the chains jump too seldom; use Auto"
            if stuck or errors.max() > 2 * self.error
            else ""
        )
        model, theta = (np.stack(x, 1) for x in zip(*state.kept, strict=True))
        outcomes = []
        for index, found in enumerate(state.pilots):
            groups = [theta[g::CHAINS][model[g::CHAINS] == index] for g in range(CHAINS)]
            draws = found.theta
            if all(map(len, groups)):
                chains = [rng.choice(x, self.draws, len(x) < self.draws) for x in groups]
                draws = np.stack(chains)[..., : found.theta.shape[-1]]
            attrs = {
                "jump_rate": rate,
                "probability": probabilities[index],
                "probability_se": errors[index],
            }
            outcome = Outcome(draws, found.resolution, failure, attrs=attrs)
            outcomes.append(pilot.with_doubts(outcome, found))
        return Choice(tuple(outcomes), probabilities, errors)


def _jump(problem: Candidates, state: Walkers, rng: Rng) -> Walkers:
    """Propose another model for every chain, and accept by Green and Worden's (4.6)."""
    count = len(problem.names)
    if count == 1:
        return state
    model = (state.model + rng.integers(1, count, len(state.model))) % count
    # Every chain holds a full-length standard vector: its own parameters, then noise.
    # Births take some of that noise and deaths add to it, which matches the dimensions.
    standard = rng.standard_normal(state.theta.shape)
    theta, log_ratio = np.zeros_like(state.theta), np.zeros(len(model))
    for index, q in enumerate(state.proposals):
        rows = np.flatnonzero(state.model == index)
        x = state.theta[rows, : q.dimension]
        component = mixture.choose(rng, q.log_memberships(x))
        standard[rows, : q.dimension] = q.whiten(x)[component, np.arange(len(x))]
        log_ratio[rows] -= _side(q, x, component, standard[rows])
    for index, q in enumerate(state.proposals):
        rows = np.flatnonzero(model == index)
        component = rng.choice(len(q.shares), len(rows), p=q.shares)
        z = standard[rows, : q.dimension]
        x = q.means[component] + np.einsum("nij,nj->ni", q.factors[component], z)
        theta[rows, : q.dimension] = x
        log_ratio[rows] += _side(q, x, component, standard[rows])
    log_ratio += state.tilt[model] - state.tilt[state.model]
    return _accept(problem, state, model, theta, log_ratio, rng)


def _side(
    q: Mixture, x: np.ndarray, component: np.ndarray, standard: np.ndarray
) -> np.ndarray:
    """One model's part in a jump: its choice of component, Jacobian and spare noise."""
    choice = q.log_memberships(x)[component, np.arange(len(x))] - np.log(
        q.shares[component]
    )
    spare = standard[:, q.dimension :]
    return choice + q.log_volumes[component] - (spare**2 + np.log(2 * np.pi)).sum(1) / 2


def _update(problem: Candidates, state: Walkers, rng: Rng) -> Walkers:
    """A Metropolis move within each chain's model."""
    theta, log_ratio = state.theta.copy(), np.zeros(len(state.model))
    step = rng.choice([1.0, 1.0, 0.6, 0.2])
    for index, q in enumerate(state.proposals):
        rows = np.flatnonzero(state.model == index)
        x = state.theta[rows, : q.dimension]
        theta[rows, : q.dimension] = new = q.pcn(rng, x, step)
        log_ratio[rows] = q.log_density(x) - q.log_density(new)
    return _accept(problem, state, state.model, theta, log_ratio, rng)


def _accept(
    problem: Candidates,
    state: Walkers,
    model: np.ndarray,
    theta: np.ndarray,
    log_ratio: np.ndarray,
    rng: Rng,
) -> Walkers:
    log_density = _log_density(problem, state.pilots, model, theta)
    log_ratio = log_ratio + weights.difference(log_density, state.log_density)
    accept = log_ratio > -rng.standard_exponential(len(model))
    return state.replace(
        model=np.where(accept, model, state.model),
        theta=np.where(accept[:, None], theta, state.theta),
        log_density=np.where(accept, log_density, state.log_density),
    )


def _log_density(
    problem: Candidates, pilots: tuple[Outcome, ...], model: np.ndarray, theta: np.ndarray
) -> np.ndarray:
    log_density = np.empty(len(model))
    for index in np.unique(model).tolist():
        target, rows = problem.targets[index], model == index
        x = theta[rows, : target.dimension]
        log_density[rows] = target.evaluate(x, pilots[index].resolution).sum(-1)
    return log_density


def _probabilities(problem: Candidates, state: Walkers) -> tuple[np.ndarray, np.ndarray]:
    """The untilted shares of the visits, and their errors from the chains' scatter."""
    with np.errstate(divide="ignore"):
        mass = state.visits * weights.normalise(np.log(problem.prior) - state.tilt)
    probabilities = mass.sum(0) / mass.sum()
    excess = mass - probabilities * mass.sum(1, keepdims=True)
    return probabilities, np.linalg.norm(excess, axis=0) / mass.sum()
