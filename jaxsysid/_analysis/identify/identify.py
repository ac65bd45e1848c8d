"""`identify`: which terms a one-mass system has, from a record alone."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from ..._driver.checkpoint import Location, within
from ..._driver.fit import fit_target
from ..._driver.progress import Progress
from ..._driver.result import ConvergenceWarning
from ..._dynamics.control import Resolution
from ..._methods.base import check_between, check_count
from ..._methods.onwards import Onwards
from ..._methods.parts.weights import normalise
from ..._models.structures.oscillator import Oscillator, as_excitation, as_quantity
from ..._records.record import Record
from ..._target.target import Target
from ..select import by_evidence
from . import findings, scales
from .identification import Identification
from .least_squares import Candidate
from .search import Findings, search
from .space import TERMS, Noise, Parts, Space, make_space

# Structures this probable get a full posterior, up to this many.
_WORTH_FITTING, _MOST_FITS = 0.02, 3
_DRAWS = 2000


def identify(
    record: Record,
    measured: str = "displacement",
    excitation: str = "force",
    mass: float | None = None,
    seed: int = 0,
    progress: bool | None = None,
    checkpoint: Location = None,
) -> Identification:
    """Find the equation of motion of a one-mass system, with no model and no priors.

    The library's terms are weighed by their evidence, together with the noise model, the
    input's behaviour between samples, offsets, a delay, a reversed sensor and the
    initial state. Print the result for a report.

    Args:
        record: One input (or none, for a free decay) and one output.
        measured: `"displacement"`, `"velocity"` or `"acceleration"`; with a moving base
            also `"relative_displacement"` and so on. Under a base acceleration,
            displacement and velocity are taken against the base.
        excitation: `"force"`, `"base_displacement"`, `"base_acceleration"` or `"none"`.
        mass: If it is known. With neither a mass nor a force, the parameters are per
            unit mass.
        seed: The same seed gives the same result.
        progress: As in `fit`.
        checkpoint: A folder for the checkpoints of the posteriors; see `fit`.
    """
    measured, excitation = _check(record, measured, excitation, mass, seed)
    if excitation == "none":
        record = record.replace(u=None)
    rows, kept_back = scales.split(record, measured)
    infer_mass = excitation == "force" and mass is None
    sizes = scales.measure(record[rows], measured, None if infer_mass else mass or 1.0)
    space = make_space(excitation, measured, sizes, infer_mass, record.dt is not None)
    rng, bar = np.random.default_rng(seed), Progress("search", progress)
    with bar, threadpool_limits(1, "blas"):
        found = search(
            space, record[rows], rng, lambda share: bar.show({"progress": share})
        )

    # One noise model serves all the fits, so that they differ only in structure.
    leader = found.candidates[0]
    known = np.isfinite(found.record.y)
    noise, sigma, dof = leader.colour.noise(leader.errors, known)
    scores = np.array([candidate.score for candidate in found.candidates])
    weights = normalise(scores)
    # Structures with the same terms differ only in faults, and the best stands for them.
    families: dict[Parts, list[int]] = {}
    for index, candidate in enumerate(found.candidates):
        families.setdefault(candidate.parts.intersection(TERMS), []).append(index)
    likely = [
        x for x in families.values() if weights[x].sum() > _WORTH_FITTING or not x[0]
    ]
    fits: dict[str, xr.DataTree] = {}
    models: dict[str, Any] = {}
    chosen: list[list[int]] = []
    for family in likely[:_MOST_FITS]:
        index, candidate = family[0], found.candidates[family[0]]
        name = findings.name_of(candidate.parts)
        model = space.model(candidate.parts, noise, float(candidate.row[-1]))
        start = _draws(space, candidate, rng) | _noise_draws(
            leader, noise, sigma, dof, rng
        )
        with warnings.catch_warnings():
            if index:
                warnings.simplefilter("ignore", ConvergenceWarning)
            fit = _fit(model, found, start, name, seed, progress, checkpoint)
        # A runner-up without a converged posterior keeps its approximate evidence.
        if fit.attrs["converged"] or not index:
            fits[name], models[name] = fit, model
            chosen.append(family)

    heads = [found.candidates[family[0]] for family in chosen]
    masses = np.array([weights[family].sum() for family in chosen])
    prior = np.log(masses) - [head.log_evidence for head in heads]
    probabilities, errors = by_evidence(fits, normalise(prior))
    # The fitted structures share out their approximate mass by their exact evidence.
    best = 0
    if not np.isnan(probabilities).any():
        best = int(np.argmax(probabilities))
        for family, factor in zip(
            chosen, probabilities * masses.sum() / masses, strict=True
        ):
            weights[family] *= factor
    winner, name = heads[best], list(fits)[best]
    terms = {
        term: weights
        @ [bool(c.parts & {term, f"{term}_to_ground"}) for c in found.candidates]
        for term in space.options
        if term in TERMS
    }
    validation = record[kept_back].replace(hold=found.record.hold)
    given = min(max(round(2 * sizes.cycle), 20), len(validation) // 3)
    stretch = rows.start, rows.start + len(found.record) * rows.step, rows.step
    account = findings.Account(
        space, found, winner, noise, models[name], fits[name], stretch, mass
    )
    alarms, notes = account.sentences(record, validation, given, kept_back, rows, seed)
    index = pd.Index(list(fits), name="model")
    return Identification(
        probabilities=pd.Series(probabilities, index, name="probability"),
        probability_se=pd.Series(errors, index, name="probability_se"),
        fits=fits,
        models=models,
        args=(found.record,),
        equation=account.equation(),
        terms=pd.Series(terms, name="probability").clip(0, 1),
        parameters=account.parameters(),
        warnings=alarms,
        notes=notes,
        priors=account.priors(),
        validation=validation,
        given=given,
        listing=account.listing(),
    )


def _fit(
    model: Oscillator,
    found: Findings,
    start: dict[str, np.ndarray],
    name: str,
    seed: int,
    progress: bool | None,
    checkpoint: Location,
) -> xr.DataTree:
    target = Target(model, (found.record,))
    values = {site: start[site] for site in target.program.latents}
    theta = target.program.unconstrain(values, _DRAWS, np.random.default_rng(seed))
    method = Onwards(theta, Resolution(found.substeps))
    return fit_target(target, name, method, seed, progress, within(checkpoint, name))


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


def _check(
    record: Record, measured: str, excitation: str, mass: float | None, seed: int
) -> tuple[str, str]:
    if not isinstance(record, Record):
        raise TypeError(
            f"identify needs a Record, not {type(record)}; see jaxsysid.read."
        )
    measured, excitation = as_quantity(measured), as_excitation(excitation)
    check_between("mass", mass, 0)
    check_count("seed", seed, 0)
    inputs, outputs = len(record.input_names), len(record.output_names)
    if outputs != 1 or inputs > 1:
        raise ValueError(
            f"identify takes one output and at most one input, but the record has "
            f"{outputs} and {inputs}. For several masses, build a jaxsysid.Structure."
        )
    if not inputs and excitation.startswith("base"):
        raise ValueError(
            f"excitation={excitation!r} needs the base's motion as the input."
        )
    if np.isfinite(record.y).sum() < scales.LEAST_SAMPLES:
        raise ValueError(
            f"identify needs at least {scales.LEAST_SAMPLES} measured samples."
        )
    if np.nanmin(record.y) == np.nanmax(record.y):
        raise ValueError("The output is constant, so there is no motion to identify.")
    if not inputs or not record.u.any():
        excitation = "none"
    if excitation != "none" and not np.ptp(record.u):
        raise ValueError(
            'The input is constant. For a free decay, set excitation="none".'
        )
    if excitation.startswith("base"):
        units = record.input_units[0], record.output_units[0]
        lengths = {re.split(r"[/ ]", unit.lower())[0] for unit in units}
        if all(units) and len(lengths) > 1:
            raise ValueError(
                f"The base's motion is in {units[0]} and the output in {units[1]}, but "
                'they must share a unit of length. Read the record with units="SI".'
            )
    if excitation == "base_acceleration" and measured in ("displacement", "velocity"):
        measured = f"relative_{measured}"
    return measured, excitation
