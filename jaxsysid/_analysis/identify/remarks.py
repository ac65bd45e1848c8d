"""What a user must know about the winning structure, in sentences."""

import math
import warnings
from typing import Any

import numpy as np

from ..._driver.alarms import ConvergenceWarning, misfit_sentence
from ..._records.record import Record
from ..checks.residuals import residuals
from ..new_states import NoStateFits
from ..predict import predict
from .account import Account
from .least_squares import Candidate
from .space import TERMS, name_of

# A systematic error above this share of the output means that the model lacks something,
# and one above the second that it is of no use.
_UNEXPLAINED, _HOPELESS = 0.04, 0.15


def remarks(
    account: Account,
    record: Record,
    validation: Record,
    given: int,
    kept: slice,
    meant: slice,
    seed: int,
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What must be said first, and what is worth knowing."""
    start, stop, stride = account.stretch
    chaotic = stop < meant.stop
    alarms = [*_misfit(account)]
    if not account.fit.attrs["converged"]:
        alarms.append(
            f"The posterior has not converged ({account.fit.attrs['failure']}), so the "
            "terms' probabilities and the intervals are only rough."
        )
    pairs = zip(account.space.priors, account.winner.row, strict=False)
    if strained := [name for name, w in pairs if abs(w) > 5]:
        alarms.append(
            f"The data push {', '.join(strained)} far outside the priors, which may "
            "bring in false terms. Widen those priors in the script, and fit again."
        )
    thinned = f", one in {stride}" if stride > 1 else ""
    notes = [f"Fitted on samples {start} to {stop} of the {len(record)} given{thinned}."]
    if chaotic:
        # Chaos takes some cycles to show, and a model that has it should still fit them.
        brief = len(account.found.record) < 3 * account.space.scales.cycle
        (alarms if brief or _error(account) > _HOPELESS else notes).append(
            f"Only {stop - start} samples were fitted, as the best model is chaotic or "
            "unstable beyond them. If the rig was not, distrust the terms."
        )
    error = _validation_error(account, validation, given, seed)
    notes.append(
        f"On samples {kept.start} to {kept.stop}, which were kept back, a free run "
        f"is off by {error:.1%} of the output's rms; on the fitted ones by "
        f"{_error(account):.1%}, noise included."
    )
    # A decay may have sunk into the noise there, so judge by the fitted size.
    error *= np.nanstd(validation.y[given:]) / np.nanstd(account.found.record.y)
    if not (chaotic or alarms) and error > 0.1 + 3 * _error(account):
        alarms.append("The model fails on the data that were kept back; see the notes.")
    if not alarms and (doubt := misfit_sentence("this model", account.fit)):
        alarms.append(doubt)
    notes.append(f"The noise is {account.noise}.")
    if account.found.record.u is not None:
        notes.append(
            f"Between samples the input is taken as hold={account.found.record.hold!r}."
        )
    if account.winner.row[-1] < 0:
        notes.append("The sensor is reversed: the output is minus the motion.")
    return tuple(alarms), (
        *notes,
        *_passed_over(account),
        _units(account),
        _sensitivity(account),
    )


def _error(account: Account) -> float:
    return float(
        np.sqrt(np.mean(account.winner.errors**2)) / np.nanstd(account.found.record.y)
    )


def _misfit(account: Account) -> list[str]:
    """Noise may be large or coloured, but it does not follow the input or ring."""
    test = residuals(account.fit).table.iloc[0]
    total = _error(account)
    innovations = account.winner.colour.sigma / np.nanstd(account.found.record.y)
    coloured = math.sqrt(max(total**2 - innovations**2, 0))
    driven = total * np.nan_to_num(test["input_correlation"])
    systematic = test["input_p"] < 1e-4 or account.found.record.u is None
    if total < 0.8 and not (systematic and max(coloured, driven) > _UNEXPLAINED):
        return []
    if total < _HOPELESS:
        return [
            "Nothing in the library explains these data fully: a systematic error "
            f"of {total:.0%} of the output's rms is left, perhaps from a second "
            "mode. The main terms may stand, but small ones may only imitate it."
        ]
    return [
        f"Nothing in the library explains these data: the best structure leaves "
        f"{total:.0%} of the output's rms, and that is not just noise. There may be "
        "a second mode, another input, a wrong measured= or excitation=, or units that "
        "do not match each other or mass=. Do not trust the terms below."
    ]


def _validation_error(
    account: Account, validation: Record, given: int, seed: int
) -> float:
    if np.isfinite(validation.y[:given]).sum() < 5:
        return np.nan
    thinned = account.fit.isel(draw=slice(None, None, 8), missing_dims="ignore")
    program = account.model.response
    try:
        # The report says so itself if the fit has not converged.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            run = predict(
                program, thinned, validation, given=given, seed=seed, restart=True
            )
    except NoStateFits:
        return np.inf
    mean = np.median(run["posterior_predictive"]["response"].to_numpy(), (0, 1))
    errors = np.nan_to_num(mean, nan=np.inf) - validation.y
    return float(
        np.sqrt(np.nanmean(errors[given:] ** 2)) / np.nanstd(validation.y[given:])
    )


def _sensitivity(account: Account) -> str:
    """Widening a term's prior tenfold costs it a factor of about ten in evidence."""
    names = list(account.space.priors)

    def score(candidate: Candidate) -> float:
        sizes = [names.index(TERMS[t].sites[0]) for t in candidate.parts & TERMS.keys()]
        gain = 0.99 * (candidate.row[sizes] ** 2).sum() / 2
        return candidate.score + gain - len(sizes) * math.log(10)

    wider = max(account.found.candidates, key=score).parts & TERMS.keys()
    if wider == account.winner.parts & TERMS.keys():
        return "Tenfold wider priors on the terms would not change the verdict."
    verdict = name_of(frozenset(wider))
    return f"Tenfold wider priors would change the verdict to: {verdict}."


def _units(account: Account) -> str:
    record: Any = account.found.record
    named = [("output", record.output_units[0], "[y]")]
    named += [("input", unit, "[u]") for unit in record.input_units]
    parts = [
        f"the {role} is in {unit or f'an unknown unit {mark}'}"
        for role, unit, mark in named
    ]
    text = f"Nothing was converted: {', '.join(parts)}, and time is taken as seconds."
    if account.space.excitation.startswith("base"):
        text += (
            " z is the motion against the base, whose unit of length is taken to be "
            f"the output's; that is the {account.space.measured.replace('_', ' ')}."
        )
    if account.mass is not None:
        text += f" The given mass is taken to be in {account.unit('m')}."
    return text + (" Forces are per unit mass." if account.per_unit_mass else "")


def _passed_over(account: Account) -> list[str]:
    """Terms that have the evidence, but explain too little of coloured residuals."""
    richest = max(account.found.candidates, key=lambda x: x.score + x.toll)
    extra = (richest.parts - account.winner.parts).intersection(TERMS)
    if not (extra and richest.toll > account.winner.toll):
        return []
    return [
        f"The evidence alone would add {name_of(extra)}, but that explains too little to "
        "be told from the coloured noise."
    ]
