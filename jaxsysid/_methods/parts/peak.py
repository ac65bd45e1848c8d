"""The log likelihood at its maximum and at the posterior mean, for the criteria."""

import numpy as np
from scipy.optimize import minimize

from ..._target.target import Target
from ..base import Outcome
from . import mixture

# In posterior standard deviations.
_DIFFERENCE = 1e-3


def point_likelihoods(
    target: Target, outcome: Outcome, log_likelihood: np.ndarray
) -> dict[str, float]:
    """Climb from the best draw, whose `log_likelihood` is given with all the others'.

    Gradients are central differences. They fit into one batch of the kernel that is
    already compiled, where exact ones would double the compilation of a fit.
    """
    theta = outcome.theta.reshape(-1, target.dimension)
    best = theta[np.argmax(np.nan_to_num(log_likelihood, nan=-np.inf))]
    axes = mixture.single(theta).factors[0].T
    stencil = _DIFFERENCE * np.vstack([np.zeros(len(best)), axes, -axes])

    def evaluate(theta: np.ndarray) -> np.ndarray:
        return target.evaluate(theta, outcome.resolution)[:, 1]

    start, at_mean = evaluate(np.stack([best, theta.mean(0)]))

    def loss(position: np.ndarray) -> tuple[float, np.ndarray]:
        values = evaluate(best + position @ axes + stencil)
        if not np.isfinite(values).all():
            return 1e3, np.zeros_like(position)
        above, below = np.split(values[1:], 2)
        return start - values[0], (below - above) / (2 * _DIFFERENCE)

    # Large models get few steps, each being dear; whitened, they need few.
    steps = min(60 + 2 * len(best), max(8, 2000 // len(best)))
    options = {"maxfun": steps, "gtol": 1e-3, "ftol": 1e-7, "maxcor": 30}
    gain = 0.0
    if np.isfinite(start):
        gain = -minimize(loss, 0 * best, jac=True, method="L-BFGS-B", options=options).fun
    return {
        "max_log_likelihood": float(start + max(gain, 0)),
        "log_likelihood_at_mean": float(at_mean),
    }
