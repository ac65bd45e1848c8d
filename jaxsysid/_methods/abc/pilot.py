"""Find a model's best fit by annealing over the record's length.

On a whole record an oscillator's true mode can hold too little of the prior for any
population to find while the tolerance falls. The start of a record has one broad mode,
which narrows as samples are added. The densities met on that way are kept as a trail:
they cover the mode at every scale, and join every later proposal.
"""

import math

import numpy as np

from ..._numerics import mixture
from ..._numerics.mixture import Mixture
from ..._target.features import Features
from ..._target.simulator import PREFIXES
from ..base import Rng
from .proposal import Proposal, blend, outline
from .trials import Trial, draw_seeds

_SHORTEST_RECORD = 16
_DRAWS_PER_SURVIVOR = 5
# The squared error that is forgiven whatever the noise, in samples' worth of variance.
_FORGIVEN = 5


def run_pilot(rng: Rng, trial: Trial) -> tuple[Mixture, np.ndarray] | None:
    """The trail to the best fit, and the distances at its end.

    There is none if the samples are few, or if features are compared.
    """
    simulator, d = trial.simulator, trial.dimension
    length = simulator.length
    if length < _SHORTEST_RECORD or isinstance(simulator.distance, Features):
        return None
    survivors = max(48, min(8 * d * d, 50 * d))
    forgiven = 100 * min(_FORGIVEN / length, 0.005)
    proposal, trail, seen = Proposal(), [], 0
    while seen < length:
        nearest = min(seen + max(1, seen // 12), length)
        ends = np.geomspace(nearest, min(2 * seen + 64, length), PREFIXES)
        ends = np.unique(ends.round().astype(int))
        x = _draw(rng, trial, proposal, _DRAWS_PER_SURVIVOR * survivors)
        found = trial.simulate(x, draw_seeds(rng, len(x)), trial.coarsest, ends.tolist())
        errors = np.where(np.isfinite(found.log_prior)[:, None], found.errors, np.inf)
        # What noise in the data, and in the simulation, may add to the best error.
        slack = 4 * (d + 2) / ends + simulator.noisy * 4 / np.sqrt(ends)
        passing = (errors <= errors.min(0) * (1 + slack) + forgiven) & np.isfinite(errors)
        rung = max(int(np.argmin(np.append(passing.sum(0) >= survivors, False))) - 1, 0)
        count = max(survivors, passing[:, rung].sum())
        rows = np.argsort(errors[:, rung])[:count]
        rows, seen = rows[np.isfinite(errors[rows, rung])], int(ends[rung])
        if len(rows) < 2 * (d + 2) or len(rows) > 0.9 * len(x):
            continue
        x, log_prior = x[rows], found.log_prior[rows]
        log_weights = log_prior - proposal.log_density(x, log_prior)
        region = outline(rng, x, log_weights, log_prior)
        trail.append(region.clusters)
        proposal = blend(region, [(region.clusters.widened(), 0.7)], None)
    if not trail:
        return None
    x = _draw(rng, trial, proposal, survivors)
    distances = trial.run(x, draw_seeds(rng, len(x)), trial.coarsest).distances
    return mixture.pool(trail, [1.0] * len(trail)), distances


def _draw(rng: Rng, trial: Trial, proposal: Proposal, count: int) -> np.ndarray:
    x, factor = np.empty((0, trial.dimension)), 1.5
    while len(x) < count:
        more = proposal.sample(rng, trial.simulator, math.ceil(factor * count))
        x, factor = np.concatenate([x, more[trial.simulator.inside(more)]]), 2 * factor
    return x[:count]
