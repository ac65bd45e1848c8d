"""Choose the solver's step, and a periodic record's lead-in, by doubling them."""

import math
from collections.abc import Callable, Iterable, Sequence

from .control import Resolution

LIMIT = Resolution(substeps=256, lead_in=256)

# A factor on the parameters whose effect only chaos can make visible. No step makes a
# chaotic response converge, so a change that this makes too is no fault of the step.
NUDGE = 1 - 1e-11

# The size of the effect of going from a coarse resolution to a finer one.
type Change = Callable[[Resolution, Resolution], float]


def refine(
    resolution: Resolution,
    knobs: Iterable[str],
    change: Change,
    allowed: float,
    factors: Sequence[int] = (2,),
    stale: float = math.inf,
) -> tuple[Resolution, float]:
    """The coarsest resolution, from this one on, that refining changes little.

    Args:
        resolution: Where to start.
        knobs: Its entries that have an effect.
        change: Measures that effect.
        allowed: The change that is little.
        factors: Refining by each must change little. Fields with kinks converge unevenly,
            so one quiet doubling proves little.
        stale: After a change this large, the caller's probes no longer stand for what it
            measures, so it must move them and call again.

    Returns:
        The resolution and the change that is left, which is above `allowed` only at the
        `LIMIT` or after a `stale` change.
    """
    left = 0.0
    for knob in knobs:
        while True:
            size = 0.0
            for factor in factors:
                if size <= allowed:
                    size = max(size, change(resolution, scaled(resolution, knob, factor)))
            if size <= allowed or getattr(resolution, knob) >= getattr(LIMIT, knob):
                break
            resolution = scaled(resolution, knob, 2)
            if size > stale:
                return resolution, size
        left = max(left, size)
    return resolution, left


def scaled(resolution: Resolution, knob: str, factor: float) -> Resolution:
    """With one entry multiplied. Only a doubling, to judge the limit by, goes past it."""
    count = getattr(resolution, knob)
    most = max(getattr(LIMIT, knob), 2 * count)
    return resolution._replace(**{knob: min(int(factor * count), most)})


def at_limit(resolution: Resolution) -> bool:
    return any(count >= most for count, most in zip(resolution, LIMIT, strict=True))
