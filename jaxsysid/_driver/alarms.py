"""The warnings of a result, raised at the user's own line."""

import contextlib
import os
import warnings
from pathlib import Path

import xarray as xr

from .stored import read_misfit

# Some of the package's functions run inside contextlib's wrappers.
_OWN_FRAMES = str(Path(__file__).parents[1]) + os.sep, contextlib.__file__[:-3]


class ConvergenceWarning(UserWarning):
    """A run ended without an answer that can be trusted."""


class MisfitWarning(UserWarning):
    """The model or its noise does not fit, or the posterior is against a prior's bound.

    The run is right for the model as written, but its intervals need not hold the truth.
    """


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    warnings.warn(message, category, skip_file_prefixes=_OWN_FRAMES)


def warn_unconverged(name: str, fit: xr.DataTree) -> None:
    if not fit.attrs["converged"]:
        failure = fit.attrs["failure"]
        warn(f"The fit of {name!r} has not converged: {failure}.", ConvergenceWarning)


def warn_misfit(name: str, fit: xr.DataTree) -> None:
    if sentence := misfit_sentence(repr(name), fit):
        warn(sentence, MisfitWarning)


def misfit_sentence(name: str, fit: xr.DataTree) -> str:
    """The same words for every report; empty if there is no misfit."""
    cause = read_misfit(fit)
    return cause and f"The intervals of {name} may miss the truth: {cause}."
