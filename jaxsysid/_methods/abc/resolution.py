"""Choose the solver's step, and a periodic record's lead-in, by their effect.

Doubling either changes the distance of each particle a little. What matters is that
change beside the depth of the region, from the best distance up to the tolerance.
"""

import numpy as np

from ..._dynamics.control import Resolution
from ..base import Rng
from ..parts.refinement import LIMIT
from .trials import Particles, Trial

# The mean change, as a share of the depth, that is allowed on the way and at the end.
ROUGH, QUIET = 0.1, 0.02
_PROBES = 48
# A change in the parameters that only chaos can make visible.
_NUDGE = 1e-11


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
    for knob in trial.adjustable if 0 < depth < np.inf else ():
        while (count := getattr(resolution, knob)) < getattr(LIMIT, knob):
            finer = [
                resolution._replace(**{knob: factor * count})
                for factor in ((2, 4) if allowed <= QUIET else (2,))
            ]
            if all(_quiet(trial, probes, resolution, r, depth, allowed) for r in finer):
                break
            resolution = finer[0]
            probes = trial.run(probes.x, probes.seeds, resolution)
    return resolution


def at_limit(resolution: Resolution) -> bool:
    return any(count >= most for count, most in zip(resolution, LIMIT, strict=True))


def _quiet(
    trial: Trial,
    probes: Particles,
    resolution: Resolution,
    finer: Resolution,
    depth: float,
    allowed: float,
) -> bool:
    def change(new: Particles, old: Particles) -> np.ndarray:
        ends = [np.minimum(p.distances, 1e300) for p in (new, old)]
        return np.clip(ends[0] - ends[1], -depth, depth) / depth

    refined = trial.run(probes.x, probes.seeds, finer)
    if np.abs(change(refined, probes)).mean() <= allowed:
        return True
    # No step makes a chaotic response converge. Then the step may change the distances
    # as much as a nudge does, if it does not shift them as a whole.
    nudged = trial.run(probes.x * (1 - _NUDGE), probes.seeds, resolution)
    chaos, shift = np.abs(change(nudged, probes)).mean(), change(refined, nudged)
    bias = abs(shift.mean()) - 2.5 * shift.std() / np.sqrt(len(shift))
    return bool(chaos > allowed and bias <= allowed)
