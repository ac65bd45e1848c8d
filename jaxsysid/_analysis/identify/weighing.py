"""Exact posteriors for the likeliest structures, and the probability of each term."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..._driver.alarms import warn_unconverged
from ..._dynamics.control import Resolution
from ..._methods.warm_start import WarmStart
from ..._numerics.weights import normalise
from ..._target.program_target import ProgramTarget
from ..select import by_evidence
from .least_squares import Candidate
from .search import Findings
from .space import TERMS, Noise, Parts, Space, name_of

# Sets of terms this probable get a full posterior, up to this many.
_WORTH_FITTING, _MOST_FITS = 0.02, 3
_DRAWS = 2000


@dataclass(frozen=True)
class Weighed:
    """The fitted structures by name, and the `winner`, whose name is `best`."""

    fits: dict[str, xr.DataTree]
    models: dict[str, Any]
    probabilities: np.ndarray
    errors: np.ndarray
    terms: pd.Series
    noise: Noise
    winner: Candidate
    best: str


def weigh(
    space: Space,
    found: Findings,
    rng: np.random.Generator,
    fit: Callable[[ProgramTarget, str, WarmStart], xr.DataTree],
) -> Weighed:
    """`fit(target, name, method)` runs one posterior."""
    # One noise model serves all the fits, so that they differ only in structure.
    candidates, leader = found.candidates, found.candidates[0]
    noise, sigma, dof = leader.colour.noise(leader.errors, np.isfinite(found.record.y))
    weights = normalise(np.array([candidate.score for candidate in candidates]))
    fits, models, chosen = {}, {}, []
    for family in _likely_families(candidates, weights):
        head = candidates[family[0]]
        name = name_of(head.parts)
        model = space.model(head.parts, noise, float(head.row[-1]))
        target = ProgramTarget(model, (found.record,))
        draws = _draws(space, head, rng) | _noise_draws(leader, noise, sigma, dof, rng)
        values = {site: draws[site] for site in target.program.latents}
        theta = target.program.unconstrain(values, _DRAWS, rng)
        result = fit(
            target,
            name,
            WarmStart(theta=theta, resolution=Resolution(found.substeps), local=True),
        )
        if head is leader:
            warn_unconverged(name, result)
        # A runner-up without a converged posterior keeps its approximate evidence.
        if result.attrs["converged"] or head is leader:
            fits[name], models[name] = result, model
            chosen.append(family)

    heads = [candidates[family[0]] for family in chosen]
    masses = np.array([weights[family].sum() for family in chosen])
    prior = np.log(masses) - [head.log_evidence for head in heads]
    probabilities, errors = by_evidence(fits, normalise(prior))
    best = 0
    if not np.isnan(probabilities).any():
        # The fitted structures share out their approximate mass by their exact evidence.
        best = int(np.argmax(probabilities))
        factors = probabilities * masses.sum() / masses
        for family, factor in zip(chosen, factors, strict=True):
            weights[family] *= factor
    terms = _inclusion(space, candidates, weights)
    return Weighed(
        fits, models, probabilities, errors, terms, noise, heads[best], list(fits)[best]
    )


def _likely_families(candidates: list[Candidate], weights: np.ndarray) -> list[list[int]]:
    """Indices of structures that differ only in faults; the first stands for the rest."""
    families: dict[Parts, list[int]] = {}
    for index, candidate in enumerate(candidates):
        families.setdefault(candidate.parts.intersection(TERMS), []).append(index)
    first, *others = families.values()
    likely = [family for family in others if weights[family].sum() > _WORTH_FITTING]
    return [first, *likely][:_MOST_FITS]


def _inclusion(
    space: Space, candidates: list[Candidate], weights: np.ndarray
) -> pd.Series:
    def probability(term: str) -> float:
        forms = {term, f"{term}_to_ground"}
        return min(float(weights @ [bool(c.parts & forms) for c in candidates]), 1.0)

    terms = {term: probability(term) for term in space.options if term in TERMS}
    return pd.Series(terms, name="probability")


def _draws(
    space: Space, candidate: Candidate, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Draws from Laplace's approximation to a structure's posterior."""
    sites = space.sites(candidate.parts)
    centre = candidate.row[[list(space.priors).index(site) for site in sites]]
    root = np.linalg.cholesky(candidate.precision)
    standard = (
        centre + np.linalg.solve(root.T, rng.standard_normal((len(sites), _DRAWS))).T
    )
    draws = {}
    for site, w in zip(sites, standard.T, strict=True):
        prior = space.priors[site]
        draws[site] = prior.value(np.abs(w) if prior.family == "HalfNormal" else w)
    return draws


def _noise_draws(
    leader: Candidate, noise: Noise, sigma: float, dof: float, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    count, pacf = len(leader.errors), np.array(leader.colour.pacf)
    width = 1 / np.sqrt(count * (1 - pacf**2))
    return {
        "sigma": sigma
        * np.exp(rng.normal(0, (0.7 + 0.4 * noise.heavy) / np.sqrt(count), _DRAWS)),
        "pacf": np.tanh(
            rng.normal(np.arctanh(pacf), np.minimum(width, 0.5), (_DRAWS, len(pacf)))
        ),
        "dof": np.clip(min(dof, 50) * np.exp(rng.normal(0, 0.15, _DRAWS)), 2.15, 95),
    }
