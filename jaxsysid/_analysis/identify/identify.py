"""`identify`: which terms a one-mass system has, from a record alone."""

import re
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..._driver.alarms import warn_misfit
from ..._driver.checkpoint import Location, within
from ..._driver.fit import fit_target
from ..._driver.progress import Progress
from ..._methods.base import check_between, check_count
from ..._models.structures.kinds import as_excitation, as_quantity
from ..._records.record import Record
from ..._runtime.threads import one_blas_thread
from ..._target.program_target import ProgramTarget
from . import scales
from .account import Account
from .identification import Identification
from .listing import listing
from .remarks import remarks
from .search import search
from .space import make_space
from .weighing import weigh


@one_blas_thread()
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
    with bar:
        found = search(
            space, record[rows], rng, lambda share: bar.show({"progress": share})
        )

    def fit(target: ProgramTarget, name: str, method: Any) -> xr.DataTree:
        return fit_target(target, name, method, seed, progress, within(checkpoint, name))

    weighed = weigh(space, found, rng, fit)
    model, best = weighed.models[weighed.best], weighed.fits[weighed.best]
    stretch = rows.start, rows.start + len(found.record) * rows.step, rows.step
    account = Account(
        space, found, weighed.winner, weighed.noise, model, best, stretch, mass
    )
    validation = record[kept_back].replace(hold=found.record.hold)
    given = min(max(round(2 * sizes.cycle), 20), len(validation) // 3)
    alarms, notes = remarks(account, record, validation, given, kept_back, rows, seed)
    warn_misfit(weighed.best, best)
    index = pd.Index(list(weighed.fits), name="model")
    return Identification(
        probabilities=pd.Series(weighed.probabilities, index, name="probability"),
        probability_se=pd.Series(weighed.errors, index, name="probability_se"),
        fits=weighed.fits,
        models=weighed.models,
        args=(found.record,),
        equation=account.equation(),
        terms=weighed.terms,
        parameters=account.parameters(),
        warnings=alarms,
        notes=notes,
        priors=account.priors(),
        validation=validation,
        given=given,
        listing=listing(account),
    )


def _check(
    record: Record, measured: str, excitation: str, mass: float | None, seed: int
) -> tuple[str, str]:
    if not isinstance(record, Record):
        raise TypeError(
            f"identify needs a Record, not {type(record)}; see jaxsysid.read."
        )
    measured, excitation = as_quantity(measured), as_excitation(excitation)
    check_between("mass", mass, 0, optional=True)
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
