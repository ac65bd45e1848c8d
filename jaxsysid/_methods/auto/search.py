"""Find a posterior's modes, and carry them along the record by Gauss-Newton steps.

An oscillator's likelihood has a false peak for every wrong count of cycles, but a short
record has a few broad ones. So a pass starts on a short record and lengthens it, as in
data tempering (Chopin, 2002), with a set of peaks in place of particles. New starts join
at every stage. If the best peak leaves a pattern unexplained, it may be a false one, and
further passes are made with more effort until they find nothing better.
"""

import math

import numpy as np

from ..._dynamics.control import Resolution
from ..._numerics.gauss_newton import AS_PREDICTED, Peaks, Surface, climb
from ..._target.target import SEGMENTS, Target
from .. import resolution as resolutions
from ..base import Info, Rng, Value
from ..surfaces import posterior
from .policy import POLICY
from .starts import needles, starts
from .steps import good_enough, without_artefacts

type Trail = tuple[tuple[int, float], ...]


class Search(Value, tag="search"):
    """The state of a search, before a stage.

    Attributes:
        terms: How much of the record the stage sees.
        given: Points that it must climb from.
        reserve: Points that wait to be scored on all the data.
        peaks: Those of the last stage.
        ahead: The best of those on this stage's terms, if that is known already.
        stride: By how many terms the record last grew.
        repeats: How many stages have seen these terms already.
        trail: `(terms, height of the best peak)` at earlier stages of this pass.
        found: The peaks that earlier passes ended with.
        passes: How many those were.
        idle: How many of the last of them gained nothing.
        ceiling: The highest log likelihood at any of those.
        local: Only follow the given points, and make no start or pass of its own.
    """

    terms: int
    resolution: Resolution
    given: np.ndarray
    reserve: np.ndarray
    peaks: Peaks | None = None
    stride: int = 1
    repeats: int = 0
    trail: Trail = ()
    found: Peaks | None = None
    passes: int = 0
    idle: int = 0
    ceiling: float = np.nan
    local: bool = False
    ahead: Peaks | None = None


class Modes(Value, tag="modes"):
    """What a search ends with: its peaks, and any reason to doubt them.

    Attributes:
        ceiling: Their highest log likelihood, if they are those of the whole record.
    """

    peaks: Peaks
    resolution: Resolution
    ceiling: float = np.nan
    failure: str = ""


def begin(target: Target, rng: Rng) -> Search:
    return along_record(target, resolutions.initial(target, rng))


def along_record(target: Target, resolution: Resolution) -> Search:
    """A pass from the start of the record."""
    terms, none = target.opening(POLICY.opening * target.dimension), _no_points(target)
    return Search(terms, resolution, none, none, stride=terms)


def from_points(theta: np.ndarray, terms: int, resolution: Resolution) -> Search:
    """A pass that starts part of the way along, from points that suit those terms."""
    return Search(terms, resolution, theta, theta[:0], stride=terms)


def step(target: Target, state: Search, rng: Rng) -> tuple[Search | Modes, Info]:
    """One stage."""
    if not state.repeats:
        state = _carry(target, state)
    state, novel = _explore(target, state, rng)
    if state.peaks is None:
        return _extinct(target, state), {}
    info = {
        "terms": state.terms,
        "modes": len(state.peaks),
        "peak": state.peaks.height[0],
        "substeps": state.resolution.substeps,
        "attempt": state.passes + 1,
        "progress": 0.6 * (state.terms / target.length) ** 0.5,
    }
    # New samples may wake a term, such as a stop, whose peak no gradient leads to.
    novel = novel or (
        not (state.local or state.passes)
        and _fit_moved(target, state, state.peaks, state.trail[-1:])
    )
    if novel and state.repeats < POLICY.repeats:
        return state.replace(repeats=state.repeats + 1), info
    if state.terms == target.length:
        return _conclude(target, state, state.peaks), info
    if len(state.trail) >= POLICY.most_stages or beyond_floats(state.peaks):
        return _lost(target, state, state.peaks), info
    return _lengthen(target, state, state.peaks, rng), info


def beyond_floats(peaks: Peaks) -> bool:
    """Whether the best peak is too thin for double precision to tell its points apart."""
    spacing = np.spacing(np.abs(peaks.theta[0]))
    return bool((peaks.precision[0].diagonal() * (100 * spacing) ** 2).max() > 1)


def _carry(target: Target, state: Search) -> Search:
    """Climb from the last stage's peaks, at a resolution that is good enough for now."""
    theta = [state.given]
    if state.peaks is not None:
        theta.append(state.peaks.theta[state.ahead is not None :])
    if state.terms == target.length:
        theta.append(_revived(target, state))
    points = np.concatenate(theta)
    if state.ahead is not None:
        surface = posterior(target, state.resolution, state.terms)
        points = state.ahead + surface.at(points) if len(points) else state.ahead
    peaks = _climb(target, state, points)
    coarsen = not (state.passes or state.local)
    while peaks:
        finer = good_enough(target, peaks, state.resolution, state.terms, coarsen)
        if finer == state.resolution:
            break
        grew, state = finer > state.resolution, state.replace(resolution=finer)
        peaks = _climb(target, state, peaks.theta)
        if not grew:
            break
    return _keep(
        target, state.replace(given=_no_points(target), ahead=None), peaks, carried=True
    )


def _revived(target: Target, state: Search) -> np.ndarray:
    """What was set aside and scores best on all the data, and earlier passes' peaks."""
    earlier = _no_points(target) if state.found is None else state.found.theta
    if not len(state.reserve):
        return earlier
    heights = posterior(target, state.resolution).height(state.reserve)
    best = np.argsort(-heights)[: max(_start_count(target, state), POLICY.beam)]
    return np.concatenate([earlier, state.reserve[best]])


def _explore(target: Target, state: Search, rng: Rng) -> tuple[Search, bool]:
    """Climb from new starts; also say whether they found a mode that matters."""
    known = state.peaks
    if state.local and known is not None:
        return state, False
    surface = posterior(target, state.resolution, state.terms)
    count = _start_count(target, state)
    theta = starts(target, surface, known, count, rng) if count else _no_points(target)
    if known is not None and state.terms == target.length:
        more = needles(surface, known, math.ceil(_effort(target) / 2), rng)
        theta = np.concatenate([theta, more])
    peaks = _climb(target, state, theta, known)
    if peaks is None:
        return state, False
    notable = peaks.log_evidence > peaks.log_evidence[0] - POLICY.notable
    novel = known is None or bool(
        peaks.height.max() > known.height.max() + POLICY.notable
        or (notable & peaks.settled & ~peaks.near(known).any(1)).any()
    )
    return _keep(target, state, peaks, carried=False), novel


def _effort(target: Target) -> float:
    effort = POLICY.effort if target.solves else POLICY.effort_without_solver
    return effort * min(POLICY.long / target.length, 1)


def _start_count(target: Target, state: Search) -> int:
    terms = max(state.terms, min(POLICY.short, target.length) * bool(state.trail))
    each = POLICY.typical_steps * target.cost(terms, derivatives=True)
    least, most = POLICY.starts
    affordable = _effort(target) / each
    if not (state.passes or state.peaks is None):
        least = min(least, least**2 * affordable)
    boost = 2 ** min(state.passes + 1, 4) if state.passes else 1
    return int(min(max(affordable, least) * boost, most) * 2 ** max(state.repeats - 1, 0))


def _climb(
    target: Target, state: Search, theta: np.ndarray | Peaks, known: Peaks | None = None
) -> Peaks | None:
    if not len(theta):
        return known
    surface = posterior(target, state.resolution, state.terms)
    steps = POLICY.steps[state.terms == target.length] * (1 + bool(state.passes))
    behind = POLICY.behind + target.dimension
    return climb(surface, theta, steps, POLICY.tolerance, behind, known) or None


def _keep(target: Target, state: Search, peaks: Peaks | None, carried: bool) -> Search:
    """Keep the peaks that contend. Any other that was a mode waits in the reserve."""
    if peaks is None:
        return state.replace(peaks=None)
    rank, settled = np.arange(len(peaks)), peaks.settled
    close = peaks.log_evidence > peaks.log_evidence[0] - POLICY.behind - target.dimension
    # For a wrong model the leader on the way is no guide, so later passes keep more.
    beam = POLICY.beam * min(state.passes + 1, 3)
    kept = close & (settled | ((~settled).cumsum() <= beam))
    kept = (kept | (rank < beam * bool(state.passes))) & (rank <= POLICY.most_modes)
    waiting = peaks.theta[~kept & (settled | carried)][: POLICY.starts[1]]
    reserve = np.concatenate([state.reserve, waiting])[-POLICY.most_modes :]
    return state.replace(peaks=peaks[kept], reserve=reserve)


def _lengthen(target: Target, state: Search, peaks: Peaks, rng: Rng) -> Search:
    """As many more terms as leave the best peak's next position within its reach."""
    # Later passes take other strides, so that they meet other peaks.
    growth = rng.uniform(1.4, POLICY.growth) if state.passes else POLICY.growth
    stride = max(1, int(min((growth - 1) * state.terms, 16 * state.stride)))
    stride = min(stride, target.length - state.terms)
    ahead = None
    while stride > max(1, min(state.terms, POLICY.short) // 2, state.terms // 100):
        surface = posterior(target, state.resolution, state.terms + stride)
        if _within_reach(surface, peaks[:1], ahead := surface.at(peaks.theta[:1])):
            break
        stride, ahead = stride // 2, None
    trail = (*state.trail, (state.terms, float(peaks.height[0])))
    return state.replace(
        terms=state.terms + stride, stride=stride, repeats=0, trail=trail, ahead=ahead
    )


def _within_reach(surface: Surface, peak: Peaks, ahead: Peaks) -> bool:
    """Whether the surface is little sharper, or still quadratic, about a past peak."""
    if not np.isfinite(ahead.height[0]):
        return False
    growth = np.linalg.norm(peak.factors[0].T @ ahead.precision[0] @ peak.factors[0], 2)
    if growth < POLICY.sharpening or growth > POLICY.sharpening**2:
        return bool(growth < POLICY.sharpening)
    gain = surface.height(peak.theta + ahead.newton_steps)[0] - ahead.height[0]
    return bool(gain > AS_PREDICTED * ahead.left[0])


def _conclude(target: Target, state: Search, peaks: Peaks) -> Search | Modes:
    """End a pass, and begin another if the best peak is in doubt."""
    ceiling = float(
        target.evaluate(peaks.theta[: POLICY.beam], state.resolution)[:, 1].max()
    )
    before = -np.inf
    if state.found is not None:
        before = posterior(target, state.resolution).height(state.found.theta).max()
    idle = (state.idle + 1) * bool(peaks.height.max() < before + POLICY.gain)
    doubt = not state.local and (
        _fit_moved(target, state, peaks, state.trail) or _patterned(target, state, peaks)
    )
    searching = doubt and idle < POLICY.idle_passes
    if searching and state.passes + 1 < POLICY.most_passes:
        return along_record(target, state.resolution).replace(
            found=peaks, passes=state.passes + 1, idle=idle, ceiling=ceiling
        )
    failure = ""
    if searching and not idle:
        failure = (
            f"after {POLICY.most_passes} searches it still finds higher peaks; the model "
            "seems to fit badly, so improve it or its noise model"
        )
    elif len(peaks) > POLICY.most_modes:
        failure = (
            f"the posterior has over {POLICY.most_modes} modes; narrow the priors, or "
            "take a symmetry out of the model"
        )
    peaks = without_artefacts(target, peaks, state.resolution)
    return Modes(peaks, state.resolution, ceiling, failure)


def _fit_moved(target: Target, state: Search, peaks: Peaks, trail: Trail) -> bool:
    """Whether the best peak fits the start of the record worse than earlier ones did."""
    if not trail:
        return False
    marks = np.linspace(0, len(trail) - 1, SEGMENTS).round().astype(int)
    edges, then = np.array(trail)[marks].T
    now = target.evaluate(peaks.theta[:1], state.resolution, edges.astype(int).tolist())
    return bool((then - now[0].cumsum()[1:]).max() > POLICY.moved + 2 * target.dimension)


def _patterned(target: Target, state: Search, peaks: Peaks) -> bool:
    found = target.linearise(peaks.theta[:1], state.resolution, target.length)
    count, squares, neighbours = found.residuals[0]
    coloured = abs(neighbours) * np.sqrt(count) > POLICY.pattern * squares
    return coloured or squares > count + POLICY.pattern * np.sqrt(2 * count)


def _lost(target: Target, state: Search, peaks: Peaks) -> Modes:
    if state.found is not None:
        return Modes(state.found, state.resolution, state.ceiling)
    failure = (
        f"after {state.terms} of {target.length} terms the posterior is too thin to "
        "follow; if the response is chaotic, fit less of it, or else narrow the priors"
    )
    return Modes(peaks, state.resolution, failure=failure)


def _extinct(target: Target, state: Search) -> Modes:
    """No start has any likelihood. That is an error, unless an earlier pass had."""
    if state.found is not None:
        return Modes(state.found, state.resolution, state.ceiling)
    raise ValueError(
        "The likelihood is zero or NaN for every parameter value tried, within the first "
        f"{state.terms} terms. Check for a solve that always blows up, a negative noise "
        "level, or data outside the support of the noise."
    )


def _no_points(target: Target) -> np.ndarray:
    return np.empty((0, target.dimension))
