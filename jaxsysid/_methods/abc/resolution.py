"""Choose the solver's step, and a periodic record's lead-in, by their effect.

Doubling either changes the distance of each particle a little. What matters is that
change beside the depth of the region, from the best distance up to the tolerance.
"""

from functools import cache

import numpy as np

from ..._dynamics import refinement
from ..._dynamics.control import Resolution
from ..base import Rng
from .trials import Particles, Trial

# The mean change, as a share of the depth, that is allowed on the way and at the end.
ROUGH, QUIET = 0.1, 0.02
_PROBES = 48


def refine(
    rng: Rng,
    trial: Trial,
    particles: Particles,
    resolution: Resolution,
    depth: float,
    allowed: float,
) -> Resolution:
    """The coarsest resolution, from this one on, whose doubling changes little.

    At `QUIET` two doublings must, since fields with kinks converge unevenly.
    """
    probes = particles[rng.permutation(len(particles))[:_PROBES]]

    @cache
    def distances(at: Resolution, factor: float = 1) -> np.ndarray:
        same = at == resolution and factor == 1
        found = probes if same else trial.run(probes.x * factor, probes.seeds, at)
        return np.minimum(found.distances, 1e300)

    def shifts(new: np.ndarray, old: np.ndarray) -> np.ndarray:
        return np.clip(new - old, -depth, depth) / depth

    def change(coarse: Resolution, fine: Resolution) -> float:
        size = np.abs(shifts(distances(fine), distances(coarse))).mean()
        if size <= allowed:
            return size
        nudged = distances(coarse, refinement.NUDGE)
        if np.abs(shifts(nudged, distances(coarse))).mean() <= allowed:
            return size
        # Under chaos the step may change each distance, but not shift them as a whole.
        shift = shifts(distances(fine), nudged)
        return abs(shift.mean()) - 2.5 * shift.std() / np.sqrt(len(shift))

    knobs = trial.adjustable if 0 < depth < np.inf else ()
    factors = (2, 4) if allowed <= QUIET else (2,)
    return refinement.refine(resolution, knobs, change, allowed, factors)[0]
