"""Short names for data, by which results and checkpoints know what they belong to."""

import hashlib
from typing import Any

import equinox as eqx
import jax
import numpy as np
import pandas as pd

from .._target.program_target import ProgramTarget


def digest(*arrays: Any) -> str:
    """A short name for some data."""
    hasher = hashlib.sha256()
    for array in arrays:
        values = np.asarray(array, float)
        # Adding zero and naming NaN remove the bit patterns that equal numbers can have.
        canonical = np.where(np.isnan(values), np.nan, values + 0.0)
        hasher.update(repr(values.shape).encode() + canonical.tobytes())
    return hasher.hexdigest()[:16]


def arguments_digest(args: Any) -> str:
    """A short name for all the numbers in a model's arguments."""
    leaves = [
        x.to_frame() if isinstance(x, pd.Series) else x for x in jax.tree.leaves(args)
    ]
    tables = [x.select_dtypes("number") for x in leaves if isinstance(x, pd.DataFrame)]
    arrays = [np.asarray(x) for x in leaves if eqx.is_array_like(x)]
    numbers = [x for x in arrays if x.dtype.kind in "biufc"]
    imaginary = [np.imag(x) for x in numbers if x.dtype.kind == "c"]
    return digest(*map(np.real, numbers), *imaginary, *tables)


def scored_data(target: ProgramTarget) -> dict[str, Any]:
    """How many samples a model scores, and a digest of them if they are plain data."""
    program, observations = target.program, target.layout
    sites = [name for name in program.observed if name not in program.factors]
    known = sites and all(name in observations.data for name in sites)
    values = np.concatenate([x.ravel() for x in observations.data.values()] or [[]])
    values = np.sort(values[~np.isnan(values)])
    terms = sum(int(observations.scored[name].sum()) for name in sites or program.factors)
    return {
        "observations": len(values) if known else terms,
        "data_digest": digest(values) if known else "",
    }
