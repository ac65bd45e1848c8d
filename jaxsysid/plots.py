"""The dashboard's figures, drawn with matplotlib for a paper.

Each function returns a `Figure` that pyplot does not know of, so save it with
`figure.savefig`. To draw on your own axes, pass one for each panel as `ax`.
"""

from ._presentation.figures import (
    convergence,
    history,
    ockham,
    pairs,
    posteriors,
    prediction,
    probabilities,
    residuals,
    restoring_force,
    within_priors,
)

__all__ = [
    "convergence",
    "history",
    "ockham",
    "pairs",
    "posteriors",
    "prediction",
    "probabilities",
    "residuals",
    "restoring_force",
    "within_priors",
]
