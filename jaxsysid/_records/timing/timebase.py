"""Each signal's times: from a time column, its own axis, or a stated step."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..caution import caution
from ..channel import Channel, listing
from .doubts import check_against_clocks, check_against_steps, check_plausible
from .evening import counted_grid, timed_grid
from .grid import Grid, Signal, Timing
from .rows import (
    check_input_known,
    check_unbroken,
    kept_rows,
    unequal_lengths,
    without_padding,
)
from .sampling import JITTER
from .source import neighbours, own_times, shared_times
from .stated import agreed_step, stated_start, stated_steps
from .time_channels import counts_rows, is_counter, is_time, may_be_time


@dataclass(frozen=True)
class _Evidence:
    """What a file says about some signals' times. Equal evidence gives one grid.

    Attributes:
        source: The channel with the times or row numbers, if there is one.
        length: The number of samples.
        steps: The steps that are stated for these signals.
        start: When they are stated to start.
        named: The user named the source, which settles any conflict.
        own: The source is for these signals in particular.
    """

    source: Channel | None
    length: int
    steps: tuple[float, ...]
    start: int | None
    named: bool
    own: bool
    near: Sequence[Channel] = field(compare=False)


def grids(
    channels: Sequence[Channel], signals: Sequence[Signal], timing: Timing
) -> list[Grid]:
    """The signals, gathered by the times at which they were sampled."""
    chosen = [signal.channel for signal in signals]
    others = [channel for channel in channels if channel not in chosen]
    groups: dict[_Evidence, list[Signal]] = {}
    for signal in signals:
        near = neighbours(signal.channel, others)
        evidence = _evidence(signal.channel, near, channels, timing)
        groups.setdefault(evidence, []).append(signal)
    timed = {e: group for e, group in groups.items() if _tells_time(e, timing)}
    if not timed:
        raise ValueError(
            f"{chosen[0].file} gives no time step. Pass dt= in seconds, or name the "
            f"time channel with time=. {listing(channels)}"
        )
    # Signals with no times of their own were sampled with those that have some.
    for evidence, group in groups.items():
        if evidence not in timed:
            lender = next((e for e in timed if e.length == evidence.length), None)
            if lender is None:
                raise unequal_lengths(chosen)
            check_unbroken(group, kept_rows(group[0].channel, timing))
            timed[lender] += group
    return [_grid(evidence, group, channels, timing) for evidence, group in timed.items()]


def _evidence(
    channel: Channel, near: Sequence[Channel], channels: Sequence[Channel], timing: Timing
) -> _Evidence:
    steps = tuple(stated_steps(near).values())
    if timing.clocks is None:
        return _Evidence(None, len(channel), steps, None, False, False, near)
    named = next((c for c in timing.clocks if c.file == channel.file), None)
    if named is not None and len(named) != len(channel):
        named.check()
        raise unequal_lengths([channel, named])
    own = None if named else own_times(channel, near, channels)
    source = named or own or shared_times(channel, near, timing)
    start = stated_start(near, dated=source is not None and not counts_rows(source))
    return _Evidence(source, len(channel), steps, start, bool(named), bool(own), near)


def _tells_time(evidence: _Evidence, timing: Timing) -> bool:
    if timing.dt or evidence.steps:
        return True
    return evidence.source is not None and not _only_counts(evidence, timing)


def _grid(
    evidence: _Evidence, group: list[Signal], channels: Sequence[Channel], timing: Timing
) -> Grid:
    source, channel = evidence.source, group[0].channel
    rows, steps = kept_rows(channel, timing), stated_steps(evidence.near)
    own_axis = source is channel
    if source is not None and not own_axis:
        source.check()
        rows = without_padding(rows, source, group)
    signals = [replace(s, values=s.values[rows.start : rows.stop]) for s in group]
    if not timing.align:
        for signal in signals:
            check_input_known(signal, rows)
    if source is None or _only_counts(evidence, timing):
        if source is None and timing.clocks is not None:
            check_unbroken(group, rows)
        step = _chosen_step(steps, timing)
        grid = counted_grid(source, channel, rows, step, signals, evidence.start)
        if not timing.dt:
            check_plausible(grid)
        return grid
    grid = timed_grid(source.stretch(rows), own_axis, signals, evidence.steps, timing)
    if not (timing.dt or timing.unit):
        if not evidence.named:
            check_against_steps(grid, _binding(steps, evidence, channel, channels))
            rivals = [c for c in evidence.near if c is not source]
            check_against_clocks(grid, rivals, evidence.length)
        if not any(abs(step / grid.usual_step - 1) <= JITTER for step in evidence.steps):
            check_plausible(grid)
    return replace(grid, origin=evidence.start) if grid.origin is None else grid


def _only_counts(evidence: _Evidence, timing: Timing) -> bool:
    """Whether the source numbers the rows. One that is called a time may do either."""
    source = evidence.source
    if source is None or (evidence.own and source.times is not None):
        return False
    if not counts_rows(source):
        return False
    if timing.unit and (evidence.named or not is_counter(source)):
        return False
    return bool(timing.dt) or not (evidence.own or is_time(source) or may_be_time(source))


def _chosen_step(steps: dict[Channel, float], timing: Timing) -> float:
    if timing.dt is None:
        step = agreed_step(steps)
        assert step is not None
        return step
    fits = any(abs(step / timing.dt - 1) <= JITTER for step in steps.values())
    if steps and not fits and timing.clocks is not None:
        constant, step = next(iter(steps.items()))
        caution(
            f"dt={timing.dt:g} is used, though {constant} gives a step of {step:g} s. "
            "Leave dt out to use that, or pass time=False to ignore it."
        )
    return timing.dt


def _binding(
    steps: dict[Channel, float],
    evidence: _Evidence,
    channel: Channel,
    channels: Sequence[Channel],
) -> dict[Channel, float]:
    """The stated steps that the times must agree with, and do not simply outrank."""
    source, group = evidence.source, next(iter(steps), channel).group
    if source is None or group == channel.name + "/":
        return steps
    if source is not channel and counts_rows(source):
        return steps
    # Where signals differ in length, a rate that is stated for all is only for some.
    within = (c for c in channels if c.file == channel.file and c.name.startswith(group))
    one_length = len({len(c) for c in within if len(c) > 1}) == 1
    as_close = len(group) >= len(source.group) and not evidence.own
    return steps if as_close and one_length else {}
