"""A stepwise search over structures, on a record that lengthens as the model improves."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from itertools import filterfalse

import numpy as np

from ..._records.hold import HOLDS
from ..._records.record import Record
from .least_squares import Candidate, Responses, optimise
from .scales import LEAST_SAMPLES
from .space import TERMS, Parts, Space

_STARTS = 32
_FIRST_CYCLES, _SEARCH_CYCLES = 1.5, 10
_MOST_ROUNDS = 10
_MOST_SUBSTEPS = 32
# Beyond this growth of a disturbance the response is chaotic, and no more is fitted. A
# drift of phase is not chaos, so the limit rises with each cycle.
_CHAOTIC, _CHAOTIC_PER_CYCLE = 30.0, 2.0
# Another hold must win by this many nats.
_HOLD_MARGIN = 3.0
# Further terms may raise the error of the free run by this factor.
_HARM = 1.05
_POLYNOMIALS = frozenset({"quadratic", "cubic", "quintic"})
_KINKS = frozenset({"clearance", "bilinear"})


@dataclass(frozen=True)
class Findings:
    """The structures tried on the final stretch, best first, and the step used."""

    candidates: list[Candidate]
    record: Record
    substeps: int


def search(
    space: Space,
    record: Record,
    rng: np.random.Generator,
    report: Callable[[float], None],
) -> Findings:
    """Find the best structures. `report` is told the share of the record reached."""
    responses, cycle = Responses(space, record), space.scales.cycle
    substeps = int(np.clip(np.ceil(24 / cycle), 1, 8))
    samples = min(max(round(_SEARCH_CYCLES * cycle), 250), len(record))
    opened, end = _open(responses, samples, substeps, rng), len(record)
    # Polynomials can imitate other terms, so the search also sets out without them. The
    # noise is white at first, as a coloured one would hide what the model lacks.
    plain = _with_parts(responses, opened, opened.parts.difference(TERMS))
    first = [
        _stepwise(responses, x, samples, substeps, coloured=False)[0]
        for x in (opened, plain)
    ]
    best = max(first, key=lambda candidate: candidate.score)
    if (tame := max(_tame_length(responses, best, substeps), LEAST_SAMPLES)) < samples:
        samples = end = tame
    holds_tried = record.u is None
    while True:
        found = _stepwise(responses, best, samples, substeps)
        best = found[0]
        if not holds_tried and (samples == end or samples > 2 * _SEARCH_CYCLES * cycle):
            holds_tried, earlier = True, responses
            responses, best = _choose_hold(responses, best, samples, substeps)
            if responses is not earlier:
                continue
        finer = _needed_substeps(responses, best, samples, substeps)
        report(samples / end)
        if samples == end and finer == substeps:
            break
        substeps = finer
        best, reached, chaotic = _lengthen(
            responses, best, samples, min(3 * samples, end), substeps
        )
        samples, end = reached, reached if chaotic else end
    found = _stepwise(responses, best, samples, substeps, found, swaps=True)
    return Findings(found, responses.record[:samples], substeps)


def _open(
    responses: Responses, samples: int, substeps: int, rng: np.random.Generator
) -> Candidate:
    """A flexible structure on the first cycles, from many starts of which few survive."""
    space = responses.space
    parts = frozenset(
        {"cubic", "quintic", "offset"} | {"input_offset"} & set(space.faults)
    )
    starts = [
        Candidate(parts, _random_start(responses, index, rng)) for index in range(_STARTS)
    ]
    length = min(max(round(_FIRST_CYCLES * space.scales.cycle), 40), samples)
    while True:
        found = optimise(responses, starts, length, substeps, 12, coloured=False)
        found.sort(key=lambda candidate: candidate.cost)
        if not np.isfinite(found[0].cost):
            raise ValueError("No oscillator could be simulated with this input.")
        if length == samples:
            return found[0]
        starts = found[: max(4, 2 * len(found) // 3)]
        length = min(round(1.5 * length), samples)


def _random_start(
    responses: Responses, index: int, rng: np.random.Generator
) -> np.ndarray:
    space, scales = responses.space, responses.space.scales
    z, mass, y = scales.amplitude, scales.mass, responses.record.y
    if "m" in space.priors:
        mass *= np.exp(rng.normal(0, 0.7))
    # A forced response need not be near the natural frequency, so some start well above.
    ratio = np.exp(rng.normal(0, 0.4)) if index % 8 not in (4, 5) else rng.uniform(1.5, 4)
    stiffness = mass * (scales.frequency * ratio) ** 2
    # A reversed sensor cannot be told in a free decay.
    gain = -1.0 if index % 2 and space.excitation != "none" else 1.0
    first = float(y[np.isfinite(y)][:2].mean())
    values = {
        "c": 0.2 * mass * scales.frequency,
        "k": stiffness,
        "offset": scales.output[0],
    }
    if index % 8 >= 6:
        # Two wells, about the sensor's zero.
        well = max(0.6 * z, abs(scales.output[0]) * (scales.order == 0))
        values |= {"k": -stiffness / 2, "k3": stiffness / 2 / well**2, "offset": 0.0}
        values["x0_z"] = well * rng.choice([-1, 1])
    if scales.order < 2 and not space.excitation.endswith("displacement"):
        values[("x0_z", "x0_v")[scales.order]] = gain * (first - values["offset"])
    row = np.append(np.zeros(len(responses.names)), gain)
    for name, value in values.items():
        row[responses.names.index(name)] = value / space.priors[name].scale
    if "m" in space.priors:
        row[0] = np.log(mass / space.priors["m"].median) / space.priors["m"].scale
    return row


def _lengthen(
    responses: Responses, best: Candidate, samples: int, goal: int, substeps: int
) -> tuple[Candidate, int, bool]:
    """Follow the peak to `goal` samples, or to where the response turns out chaotic."""
    while samples < goal:
        longer = min(round(1.3 * samples), goal)
        (ahead,) = optimise(responses, [best], longer, substeps, 1)
        sound = np.isfinite(ahead.cost)
        tame = _tame_length(responses, ahead, substeps) if sound else longer
        reached = max(tame, samples)
        (moved,) = optimise(responses, [best], reached, substeps, 12)
        if not np.isfinite(moved.cost):
            return best, samples, True
        best, samples = moved, reached
        if reached < longer:
            return best, samples, True
    return best, samples, False


def _tame_length(responses: Responses, candidate: Candidate, substeps: int) -> int:
    """How many samples pass before a disturbance has grown chaotically."""
    tame, samples = _before_growth(responses.space, candidate), len(candidate.growth)
    if tame == samples:
        return tame
    # Too coarse a step makes dry friction chatter, which looks just the same.
    (finer,) = optimise(responses, [candidate], samples, _MOST_SUBSTEPS, 1)
    return _before_growth(responses.space, finer) if np.isfinite(finer.cost) else tame


def _before_growth(space: Space, candidate: Candidate) -> int:
    growth = candidate.growth
    cycles = np.arange(len(growth)) / space.scales.cycle
    limit = growth[cycles <= 1].max() * (_CHAOTIC + _CHAOTIC_PER_CYCLE * cycles)
    return int(np.argmax(np.append(growth > limit, True)))


def _stepwise(
    responses: Responses,
    start: Candidate,
    samples: int,
    substeps: int,
    known: Iterable[Candidate] = (),
    swaps: bool = False,
    coloured: bool = True,
) -> list[Candidate]:
    """Add and drop parts until the best structure is better than all its neighbours."""
    tried = {candidate.parts: candidate for candidate in known}
    best = optimise(responses, [start], samples, substeps, 20, coloured)[0]
    tried[best.parts] = best
    expanded: set[Parts] = set()
    options = responses.space.options
    for _ in range(_MOST_ROUNDS):
        wanted = {best.parts ^ {part} for part in options}
        wanted |= {best.parts - _POLYNOMIALS} - {best.parts}
        if swaps:
            present = best.parts & TERMS.keys()
            absent = (TERMS.keys() & options) - best.parts
            wanted |= {best.parts ^ {old, new} for old in present for new in absent}
        # A smaller structure that failed from a worse start gets another chance.
        again = set() if best.parts in expanded else {x for x in wanted if x < best.parts}
        expanded.add(best.parts)
        fresh = sorted(wanted - tried.keys() | again, key=sorted)
        starts = [x for parts in fresh for x in _starts(responses, best, parts)]
        if not (starts and np.isfinite(best.cost)):
            break
        found = optimise(responses, [best, *starts], samples, substeps, 15, coloured)
        # Parts that are each of no use are dropped together, which saves rounds.
        useless = {
            p
            for x in found
            for p in best.parts - x.parts
            if x.parts < best.parts and x.score > best.score
        }
        if len(useless) > 1:
            lean = _with_parts(responses, best, best.parts - useless)
            found += optimise(responses, [lean], samples, substeps, 15, coloured)
        for candidate in found:
            rival = tried.get(candidate.parts, candidate)
            tried[candidate.parts] = max(rival, candidate, key=lambda x: x.score)
        best = _ranked(tried.values())[0]
    return _ranked(tried.values())


def _ranked(candidates: Collection[Candidate]) -> list[Candidate]:
    """Best first, without those whose further terms make the free run worse.

    Coloured noise scores the one-step errors, which a term can lower by imitating some
    detail of the rig at the expense of the motion itself.
    """
    errors = {
        x.parts: float(np.linalg.norm(x.errors)) for x in candidates if len(x.errors)
    }

    def harmful(candidate: Candidate) -> bool:
        terms, own = candidate.parts.intersection(TERMS), errors.get(candidate.parts, 0.0)
        simpler = (x for parts, x in errors.items() if parts.intersection(TERMS) < terms)
        return bool(candidate.colour.pacf) and own > _HARM * min(simpler, default=np.inf)

    return sorted(filterfalse(harmful, candidates), key=lambda x: -x.score)


def _with_parts(responses: Responses, source: Candidate, parts: Parts) -> Candidate:
    columns = [*responses.columns(parts), -1]
    row = np.zeros_like(source.row)
    row[columns] = source.row[columns]
    return Candidate(parts, row)


def _starts(responses: Responses, source: Candidate, parts: Parts) -> list[Candidate]:
    """The source with these parts; a new term starts at zero, with each of its shapes."""
    start = _with_parts(responses, source, parts)
    renewed = (parts - source.parts).intersection(TERMS)
    starts = [] if renewed else [start]
    if not renewed and source.parts & _POLYNOMIALS and not parts & _POLYNOMIALS:
        # Polynomials may have been making up for a kink that sits in the wrong place.
        renewed = parts & _KINKS
    for name in sorted(renewed):
        size, *shape = (responses.names.index(site) for site in TERMS[name].sites[:2])
        for value in TERMS[name].starts:
            row = start.row.copy()
            row[size], row[shape] = 0.0, value
            starts.append(Candidate(parts, row))
    return starts


def _choose_hold(
    responses: Responses, best: Candidate, samples: int, substeps: int
) -> tuple[Responses, Candidate]:
    """What the input does between samples. A delay may be standing in for a hold."""
    choices = [(best.score + _HOLD_MARGIN, responses, best)]
    prompt = _with_parts(responses, best, best.parts - {"delay"})
    for hold in HOLDS:
        if hold != responses.record.hold:
            other = Responses(responses.space, responses.record.replace(hold=hold))
            found = optimise(other, [best, prompt], samples, substeps, 15)
            choices += [(candidate.score, other, candidate) for candidate in found]
    return max(choices, key=lambda choice: choice[0])[1:]


def _needed_substeps(
    responses: Responses, best: Candidate, samples: int, substeps: int
) -> int:
    """Enough that the solver's error could not pass for a term."""
    known = np.isfinite(responses.record.y[:samples])
    coarse = responses(best.row[None], samples, substeps)[0]
    while substeps < _MOST_SUBSTEPS:
        fine = responses(best.row[None], samples, 2 * substeps)[0]
        if np.linalg.norm(best.colour.whiten(fine - coarse, known)) < 1.5:
            break
        coarse, substeps = fine, 2 * substeps
    return substeps
