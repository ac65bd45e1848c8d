"""Steps, rates and start times that a file states as single numbers."""

import re
from collections.abc import Sequence

import numpy as np

from ..channel import CLOCK_UNIT, Channel
from ..units import seconds_in
from .sampling import JITTER
from .time_channels import squeezed

_KINDS = {
    "step": r"dt|ts|deltat|[xt]?incr(ement)?|t?interval|hresolution|wfincrement"
    r"|time(step|increment|interval)|(sampl(e|ing)|scan|log(ging)?)(interval|period)"
    r"|sampl(e|ing)time|abtast(intervall|zeit)",
    "rate": r"fs|sr|srate|fsample|(time|data)?sampl(e|ing)(rate|freq|frequency)"
    r"|(scan|data|acquisition|logging)(rate|frequency)|samplespersec(ond)?"
    r"|(abtast|mess)(rate|frequenz)",
    "start": r"t0|tstart|start(time|date|datetime|timestamp)?|hoffset"
    r"|wfstart(time|offset)|datetimefirstsample.*",
}
_SUFFIX = re.compile(r"(.+?)(?:[\W_]+in)?(?:[\W_]*([kKM]?[hH][zZ])|[\W_]+([^\W\d_]+))")
_RATE_UNIT = re.compile(
    r"([kKMG]?)(?i:hz|hertz|sps|(?:s|sa|samples?|scans?|pts|points|1)/s(?:ec(?:ond)?)?|)"
)
_MULTIPLES = {"": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}


def meaning(label: str) -> tuple[str, str]:
    """Whether a label names a "step", "rate" or "start", and the unit at its end."""
    readings = [(label, "")]
    if match := _SUFFIX.fullmatch(label):
        unit = match[2] or match[3]
        # dt_min is a solver's limit, not a step in minutes.
        if match[2] or (seconds_in(unit) or np.inf) <= 1:
            readings.append((match[1], unit))
    for name, unit in readings:
        for kind, pattern in _KINDS.items():
            if re.fullmatch(pattern, squeezed(name)):
                return kind, unit
    return "", ""


def stated_steps(near: Sequence[Channel]) -> dict[Channel, float]:
    """The steps, in seconds, that are stated in the closest group to state any."""
    steps = {c: step for c in near if len(c) == 1 and (step := _step(c))}
    closest = next(iter(steps), None)
    return {c: step for c, step in steps.items() if closest and c.group == closest.group}


def agreed_step(steps: dict[Channel, float]) -> float | None:
    if not steps:
        return None
    (first, step), *others = steps.items()
    for channel, other in others:
        if abs(other / step - 1) > JITTER:
            raise ValueError(
                f"{first} gives a step of {step:g} s, but {channel.name!r} gives "
                f"{other:g} s. Pass the right one as dt=."
            )
    return step


def stated_start(near: Sequence[Channel], dated: bool) -> int | None:
    """When the first sample was taken, in nanoseconds. `dated` leaves out offsets."""
    for channel in near:
        if len(channel) == 1 and (found := meaning(channel.leaf))[0] == "start":
            if channel.unit == CLOCK_UNIT:
                return channel.origin
            size = seconds_in(channel.unit or found[1] or "s")
            if size and not dated and np.isfinite(channel.values[0]):
                return round(1e9 * size * channel.values[0])
    return None


def _step(constant: Channel) -> float | None:
    kind, suffix = meaning(constant.leaf)
    value, unit = float(constant.values[0]), constant.unit or suffix
    if kind not in ("step", "rate") or not 0 < value < np.inf:
        return None
    # Loggers often call their interval a rate, so the unit decides where there is one.
    if size := seconds_in(unit or ("s" if kind == "step" else "")):
        return value * size
    rate = _RATE_UNIT.fullmatch(unit)
    return 1 / (value * _MULTIPLES[rate[1]]) if rate and kind == "rate" else None
