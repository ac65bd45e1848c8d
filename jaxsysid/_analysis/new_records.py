"""How the records of a prediction stand to those that were fitted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from .._driver.digests import arguments_digest
from .._driver.stored import read_records
from .._records import units
from .._records.record import Record
from .._target.program import Model, records_in, with_records
from .continuation import lead_up


def counterparts(model: Model, fit: xr.DataTree, args: Any) -> list[Record]:
    """For each record in `args`, the fitted one in its place, or else the last one."""
    fitted, count = read_records(fit), len(records_in(args))
    member = getattr(model, "member", None)
    if isinstance(member, int) and member < len(fitted):
        return [fitted[member]] * count
    return (fitted + fitted[-1:] * count)[:count]


def in_fitted_units(args: Any, fitted: Sequence[Record]) -> Any:
    """The arguments with their inputs converted to the fit's stated units."""
    return (
        with_records(args, list(map(_conform, records_in(args), fitted)))
        if fitted
        else args
    )


def lead_ups(
    model: Model, fit: xr.DataTree, args: Any, fitted: Sequence[Record]
) -> list[int] | None:
    """How many fitted samples precede each record, if they all go on from the fit."""
    counts = list(map(lead_up, fitted, records_in(args)))
    # Any other argument that has changed may make it another experiment.
    member = isinstance(getattr(model, "member", None), int)
    rebuilt = read_records(fit) if member or not fitted else with_records(args, fitted)
    same = arguments_digest(rebuilt) == fit.attrs["arguments_digest"]
    known = [count for count in counts if count is not None]
    return known if same and any(known) and len(known) == len(counts) else None


def start_later(args: Any, fitted: Sequence[Record]) -> bool:
    """Whether any record starts later on the clock of the fitted one."""
    pairs = zip(records_in(args), fitted, strict=False)
    return any(new.t[0] > old.t[0] and not new.periodic for new, old in pairs)


def _conform(new: Record, fitted: Record) -> Record:
    for side in ("input", "output"):
        names, known = (getattr(x, f"{side}_names") for x in (new, fitted))
        if names != known and sorted(names) == sorted(known):
            raise ValueError(
                f"The {side}s were fitted in the order {list(known)}, but the record has "
                f"{list(names)}. Read them in the fitted order."
            )
    stated = zip(new.output_names, new.output_units, fitted.output_units, strict=False)
    for name, unit, known in stated:
        # Converted, the prediction would not be in the units of the user's own record.
        if not units.agree(unit, known):
            raise ValueError(
                f"The output {name!r} is in {unit}, but the fit was in {known}. Read the "
                f"record with units={{{name!r}: {known!r}}}."
            )
    pairs = list(zip(new.input_units, fitted.input_units, strict=False))
    if len(pairs) < len(new.input_units) or all(units.agree(*pair) for pair in pairs):
        return new
    columns = zip(new.u.reshape(len(new), -1).T, new.input_names, pairs, strict=True)
    converted = [_converted(u, name, *pair) for u, name, pair in columns]
    labels = [known if unit and known else unit for unit, known in pairs]
    return new.replace(u=np.column_stack(converted), input_units=labels)


def _converted(values: np.ndarray, name: str, unit: str, known: str) -> np.ndarray:
    try:
        return (
            values if units.agree(unit, known) else units.convert(values, unit, known)[0]
        )
    except ValueError as error:
        raise ValueError(
            f"The input {name!r} is in {unit}, but the fit was in {known}: {error}"
        ) from None
