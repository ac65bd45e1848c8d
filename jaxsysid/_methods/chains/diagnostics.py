"""Whether Markov chains have converged."""

from typing import NamedTuple

import numpy as np
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from scipy.special import ndtri

from ..._numerics.agreement import agrees, with_density


class Report(NamedTuple):
    """The worst column's R-hat and effective size, and how many times short that is."""

    r_hat: float
    ess: float
    shortfall: float
    failure: str


def judge(
    theta: np.ndarray, log_density: np.ndarray, reference: np.ndarray | None
) -> Report:
    """Check draws `(chains, draws, d)` against each other, and against a pilot's."""
    table = with_density(theta, log_density)
    pooled = np.concatenate(table)
    ordered = np.sort(pooled, 0)
    ranks = np.stack(
        [np.searchsorted(*pair) for pair in zip(ordered.T, pooled.T, strict=True)], -1
    )
    # Normal scores make both figures blind to heavy tails. The log density may be flat.
    scores = ndtri((ranks + 0.5) / len(pooled)).reshape(table.shape)
    scores = scores if np.ptp(log_density) > 1e-9 else scores[..., :-1]
    with np.errstate(invalid="ignore", divide="ignore"):
        r_hat = float(np.nan_to_num(split_gelman_rubin(scores), nan=np.inf).max())
        sizes = np.nan_to_num(effective_sample_size(scores), nan=1.0)
    # numpyro reports antithetic chains, which are better than independent, as negative.
    sizes = np.where(sizes > 0, sizes, len(pooled))
    ess = float(sizes[: theta.shape[-1]].min())
    wanted = min(0.4 * len(pooled), 800)
    shortfall = max(wanted / ess, wanted / 2 / sizes.min())
    failure = ""
    if r_hat > 1.01 + 2 * len(theta) / wanted:
        failure = f"the chains disagree (R-hat {r_hat:.2f})"
    elif shortfall > 1:
        failure = f"the chains have an effective size of only {sizes.min():.0f}"
    elif reference is not None and not _covers(pooled[:, :-1], reference, wanted):
        failure = "the chains miss part of the posterior that the pilot run found"
    advice = "; the posterior may have several modes or a thin ridge, so use Auto"
    return Report(r_hat, ess, shortfall, failure and failure + advice)


def _covers(draws: np.ndarray, reference: np.ndarray, size: float) -> bool:
    beyond = (reference < draws.min(0)) | (reference > draws.max(0))
    tolerance = 0.02 + 2 / np.sqrt(size)
    contained = bool(beyond.mean(0).max() < 0.005 + 8 / size)
    return contained and agrees(draws, reference, tolerance)
