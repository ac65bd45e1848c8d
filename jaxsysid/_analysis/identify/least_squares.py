"""Fit many structures at once, by Levenberg and Marquardt, with Laplace's evidence.

All structures are one compiled model with some terms at zero, so a candidate costs a few
batches of simulations and no compilation.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from jax import Array
from numpyro import handlers
from scipy.special import log_ndtr

from ..._dynamics.control import Horizon, Resolution, control
from ..._models.noise.independent import White
from ..._records.record import Record
from ..._target.devices import Rows
from ..._target.staging import call_staged, stage
from .colour import Colour, fit_colour
from .space import LEAST_NOISE, LOG_ODDS, TERMS, Parts, Space

_DIFFERENCE = 1e-7
_SETTLED = 0.05
# Under coloured noise, each term beyond these must shrink the innovations by this share.
_FREE_TERMS, _TOLL = 2, 0.03


class Responses:
    """The output of the model with every part, for rows of standard parameters."""

    def __init__(self, space: Space, record: Record):
        self.space, self.record, self.names = space, record, list(space.priors)
        everything = frozenset(space.options)

        def response(row: Array, setting: Array) -> Array:
            pairs = zip(space.priors.items(), row[:-1], strict=True)
            values = {name: prior.value(w) for (name, prior), w in pairs}
            model = space.build(everything, values, White(1.0), row[-1])
            resolution, horizon = Resolution(setting[0]), Horizon(setting[1])
            program = control(model.response, resolution, horizon, direct=True)
            return handlers.trace(program).get_trace(blind)["response"]["value"]

        blind = record.replace(y=np.zeros(len(record)))
        staged = stage(response, np.zeros(len(self.names) + 1), np.ones(2, np.int64))
        self._rows = Rows(call_staged, staged, 4 * len(record), wide_output=True)

    def __call__(self, rows: np.ndarray, samples: int, substeps: int) -> np.ndarray:
        # A delay reads a few samples ahead.
        chunks = self._rows.chunks(rows, np.array([substeps, samples + 8], np.int64))
        return np.concatenate([chunk[:, :samples] for chunk in chunks])

    def stabilised(self, row: np.ndarray) -> np.ndarray:
        """The nearest parameters whose every term pushes back or takes energy out."""
        row = row.copy()
        for name in ("c", "k3", "k5", "kc", "kb", "cq", "ca", "Fc", "alpha", "delta"):
            row[self.names.index(name)] = max(row[self.names.index(name)], 0)
        row[self.names.index("k2")] = 0
        if not row[[self.names.index(name) for name in ("k3", "k5", "kc")]].any():
            row[self.names.index("k")] = abs(row[self.names.index("k")])
        return row

    def columns(self, parts: Parts) -> list[int]:
        return [self.names.index(name) for name in self.space.sites(parts)]


@dataclass
class Candidate:
    """One structure, and the best point found for it.

    Attributes:
        row: Its parameters in standard units, zero for absent parts; then the gain.
        cost: Minus the log posterior there.
        precision: The posterior's, for the structure's own parameters.
        errors: The output less the response.
        growth: How far a change of the initial velocity has grown by each sample.
    """

    parts: Parts
    row: np.ndarray
    cost: float = np.inf
    log_evidence: float = -np.inf
    colour: Colour = field(default_factory=Colour)
    precision: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    gradient: np.ndarray = field(default_factory=lambda: np.zeros(0))
    errors: np.ndarray = field(default_factory=lambda: np.zeros(0))
    growth: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @property
    def score(self) -> float:
        """The log posterior probability of the structure, up to a constant."""
        return self.log_evidence + LOG_ODDS * len(self.parts) - self.toll

    @property
    def toll(self) -> float:
        # Coloured residuals are usually a rig's unmodelled detail, of which every further
        # term can imitate a little. So a long list of terms must earn its length.
        extra = max(len(self.parts & TERMS.keys()) - _FREE_TERMS, 0)
        return _TOLL * len(self.errors) * extra if self.colour.pacf else 0.0


def optimise(
    responses: Responses,
    starts: Sequence[Candidate],
    samples: int,
    substeps: int,
    iterations: int,
    coloured: bool = True,
) -> list[Candidate]:
    """Each start, moved to its nearest peak on the first `samples` samples."""
    best = [Candidate(start.parts, start.row) for start in starts]
    trials = {index: start.row for index, start in enumerate(starts)}
    damping = np.full(len(starts), 1e-5)
    for iteration in range(iterations):
        columns = {index: responses.columns(best[index].parts) for index in trials}
        stencils = [_stencil(row, columns[index]) for index, row in trials.items()]
        outputs = responses(np.concatenate(stencils), samples, substeps)
        blocks = np.split(outputs, np.cumsum([len(rows) for rows in stencils])[:-1])
        for (index, row), block in zip(list(trials.items()), blocks, strict=True):
            old = best[index]
            new = _assess(
                responses, Candidate(old.parts, row), columns[index], block, coloured
            )
            better = new.cost < old.cost
            best[index] = new if better else old
            damping[index] = (
                damping[index] / 10 if better else max(30 * damping[index], 1e-4)
            )
        leader = max(candidate.score for candidate in best)
        for index in list(trials):
            candidate = best[index]
            if not np.isfinite(candidate.cost):
                # What held on a shorter record may blow up on this one.
                trials[index] = responses.stabilised(candidate.row)
                if iteration:
                    del trials[index]
                continue
            precision, gradient = candidate.precision, candidate.gradient
            promise = gradient @ np.linalg.solve(precision, gradient) / 2
            # One that cannot catch up need not be polished.
            hopeless = iteration >= 4 and candidate.score + 3 * promise + 15 < leader
            if promise < _SETTLED or hopeless or damping[index] > 1e3:
                del trials[index]
                continue
            damped = precision + damping[index] * np.diag(np.diag(precision))
            step = np.linalg.solve(damped, gradient)
            trials[index] = candidate.row.copy()
            # A shape parameter is free while its term is still zero, and would fly off.
            trials[index][columns[index]] += step / max(1, np.abs(step).max() / 1.5)
        if not trials:
            break
    return best


def _stencil(row: np.ndarray, columns: list[int]) -> np.ndarray:
    return np.vstack([row, row + _DIFFERENCE * np.eye(len(row))[columns]])


def _assess(
    responses: Responses,
    found: Candidate,
    columns: list[int],
    block: np.ndarray,
    coloured: bool,
) -> Candidate:
    """Fill in a candidate from its response and those of its neighbours."""
    space, size = responses.space, responses.space.scales.output[1]
    if not np.abs(block).max() < 1e6 * size + 1e3 * abs(space.scales.output[0]):
        return found
    y, w = responses.record.y[: block.shape[1]], found.row[columns]
    known = np.isfinite(y)
    found.errors = np.where(known, y - block[0], 0.0)
    slopes = (block[1:] - block[0]) * (known / _DIFFERENCE)
    found.growth = np.maximum.accumulate(
        np.abs(slopes[space.sites(found.parts).index("x0_v")])
    )
    found.colour = fit_colour(found.errors, known, LEAST_NOISE * size, coloured)
    slopes = found.colour.whiten(slopes, known)
    found.precision = slopes @ slopes.T
    found.precision += np.diag(1 + 1e-13 * np.diag(found.precision))
    found.gradient = slopes @ found.colour.whiten(found.errors, known) - w
    found.cost = float(w @ w) / 2 - found.colour.log_evidence
    found.log_evidence = -found.cost - np.linalg.slogdet(found.precision)[1] / 2
    # A half-normal prior has twice the density, on one side only.
    spreads = np.sqrt(np.abs(np.diag(np.linalg.inv(found.precision))))
    for name, centre, spread in zip(space.sites(found.parts), w, spreads, strict=True):
        if space.priors[name].family == "HalfNormal":
            allowed = float(log_ndtr(centre / spread)) if centre >= 0 else -np.inf
            found.log_evidence += math.log(2) + allowed
    return found
