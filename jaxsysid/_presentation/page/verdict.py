"""The sentences at the top of the page."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..._driver.alarms import misfit_sentence
from ..charts.prediction import Channel
from .findings import Findings

_DECISIVE = 0.95
_MOST_LOST = 0.01
# A sound 3-sigma band holds 99.7 % of the samples, but errors that drift come in runs.
_LEAST_COVERAGE = 0.9


def headline(table: pd.DataFrame) -> str:
    names, p = list(map(str, table.index)), table["probability"].to_numpy()
    if not table["converged"].to_numpy().all():
        return "No verdict: " + (
            "not every fit has converged" if names[1:] else "the fit has not converged"
        )
    if len(names) == 1:
        return "The fit has converged"
    if np.isnan(p).any():
        return "The fits have converged, but without evidences they cannot be ranked"
    if p[0] >= _DECISIVE:
        return f"The data choose “{names[0]}”, with probability {probability(p[0])}"
    return (
        f"No clear winner: “{names[0]}” has probability {probability(p[0])}, and "
        f"“{names[1]}” {probability(p[1])}"
    )


def probability(p: float) -> str:
    if np.isnan(p):
        return ""
    return "> 0.999" if p > 0.999 else "< 0.001" if p < 0.001 else f"{p:.3f}"


def alarms(models: Sequence[Findings]) -> list[str]:
    """Each fit that has not converged, and what is wrong with the leading model."""
    failed = [_failure(found) for found in models if not found.fit.attrs["converged"]]
    return failed + misfits(models[0])


def doubts(found: Findings) -> list[str]:
    """What is wrong with one model."""
    return [_failure(found)] * (not found.fit.attrs["converged"]) + misfits(found)


def misfits(found: Findings) -> list[str]:
    name, sentences = f"“{found.name}”", []
    if doubt := misfit_sentence(name, found.fit):
        sentences.append(doubt)
    elif found.residuals is not None and not found.residuals.passed:
        sentences.append(
            f"The residuals of {name} are coloured or follow the input, so it misses "
            "some of the dynamics or the noise, and its intervals may be too narrow."
        )
    # Likelihood-free programs need not model the noise, so their bands may be narrow.
    outputs = found.unseen if "log_likelihood" in found.fit.children else []
    for output in outputs:
        if output.lost > _MOST_LOST:
            sentences.append(
                f"{100 * output.lost:.0f}% of the draws of {name} blow up on the unseen "
                f"{output.label}."
            )
        if (share := output.scores.get("coverage", 1.0)) < _LEAST_COVERAGE:
            sentences.append(
                f"The 3-sigma band of {name} holds only {100 * share:.0f}% of the "
                f"unseen {output.label}, where 99.7% is expected."
            )
    return sentences


def accuracy(name: str, output: Channel) -> str:
    """How well a model predicts one unseen output that was measured."""
    scores = output.scores
    error = f"{scores['rms_error']:.3g} {output.unit}".rstrip()
    return (
        f"On unseen data, the RMS error of “{name}” in {output.label} is {error} "
        f"({100 * scores['relative_error']:.3g}% of the signal), and its 3-sigma band "
        f"holds {100 * scores['coverage']:.1f}% of the samples."
    )


def _failure(found: Findings) -> str:
    return f"“{found.name}” has not converged: {found.fit.attrs['failure']}."
