"""What the search found, in words, numbers and code."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..._models.noise.independent import DEFAULT_DOF
from ..._models.structures.oscillator import Oscillator
from ..._records.record import Record
from ..checks.residuals import residuals
from ..predict import predict
from .least_squares import Candidate
from .search import Findings
from .space import FAULTS, TERMS, Noise, Parts, Space

# A systematic error above this share of the output means that the model lacks something,
# and one above the second that it is of no use.
_UNEXPLAINED, _HOPELESS = 0.04, 0.15
# Each parameter's unit, as powers of force, length and time.
_DIMENSIONS = {
    **dict.fromkeys(["k", "kc", "kb", "alpha"], (1, -1, 0)),
    **dict.fromkeys(["gap", "zb", "x0_z"], (0, 1, 0)),
    **dict.fromkeys(["gamma", "delta"], (0, -1, 0)),
    **dict.fromkeys(["Fc", "x0_h"], (1, 0, 0)),
    **{f"k{power}": (1, -power, 0) for power in (2, 3, 5)},
    "m": (1, -1, 2),
    "c": (1, -1, 1),
    "cq": (1, -2, 2),
    "ca": (1, -3, 1),
    "beta": (0, -1, 1),
    "x0_v": (0, 1, -1),
    "delay": (0, 0, 1),
}
_FORCING = {
    "force": "u",
    "none": "0",
    "base_acceleration": "-{m}u",
    "base_displacement": "-{m}u''",
}


def name_of(parts: Parts) -> str:
    terms = " + ".join(name for name in TERMS if name in parts) or "linear"
    faults = ", ".join(name.replace("_", " ") for name in FAULTS if name in parts)
    return f"{terms} ({faults})" if faults else terms


class _Code(str):
    """Text that stands for itself in a listing."""

    def __repr__(self) -> str:
        return str(self)


def _call(function: str, arguments: dict[str, Any]) -> _Code:
    return _Code(f"{function}({', '.join(f'{k}={v!r}' for k, v in arguments.items())})")


@dataclass(frozen=True)
class Account:
    """The winning structure, and all that is needed to describe it.

    Attributes:
        stretch: The start, stop and stride of the rows that were fitted.
        mass: The mass that the user gave.
    """

    space: Space
    found: Findings
    winner: Candidate
    noise: Noise
    model: Oscillator
    fit: xr.DataTree
    stretch: tuple[int, int, int]
    mass: float | None

    @property
    def per_unit_mass(self) -> bool:
        return self.mass is None and "m" not in self.space.priors

    def equation(self) -> str:
        means = {str(n): f"{x:.4g}" for n, x in self.parameters()["mean"].items()}
        m = "" if self.per_unit_mass else means.get("m", f"{self.mass or 1:.4g}") + " "
        terms = [
            term.formula.format(**means) for term in self.space.terms(self.winner.parts)
        ]
        text = (
            " + ".join([f"{m}z''", *terms])
            + " = "
            + _FORCING[self.space.excitation].format(m=m)
        )
        if "bouc_wen" in self.winner.parts:
            text += ",  h' = {alpha} z' - {gamma} |z'| h - {delta} z' |h|".format(**means)
        return text.replace("+ -", "- ").replace("- -", "+ ")

    def parameters(self) -> pd.DataFrame:
        """Each parameter's posterior mean, standard deviation and 95 % interval."""
        rows = {}
        for name in [*self.space.sites(self.winner.parts), "sigma"]:
            draws = self.fit["posterior"][name].to_numpy()
            low, high = np.quantile(draws, [0.025, 0.975])
            rows[name] = draws.mean(), draws.std(), low, high, self._unit(name)
        columns = ["mean", "sd", "low", "high", "unit"]
        return pd.DataFrame(list(rows.values()), pd.Index(list(rows)), pd.Index(columns))

    def priors(self) -> dict[str, str]:
        sigma = "LogUniform({:g}, {:g})".format(*self.space.noise_range)
        return {name: str(prior) for name, prior in self.space.priors.items()} | {
            "sigma": sigma
        }

    def listing(self) -> str:
        """Python that takes the fitted stretch of `record` and builds `model`."""
        priors = {name: _Code(f"dist.{text}") for name, text in self.priors().items()}

        def term(kind: type, **arguments: Any) -> _Code:
            return _call(f"terms.{kind.__name__}", arguments)

        arguments = self.space.assemble(self.winner.parts, priors, term)
        for side in arguments.keys() & {"terms", "grounded"}:
            arguments[side] = _Code("\n    + ".join(arguments[side]))
        if self.winner.row[-1] < 0:
            arguments["gain"] = -1.0
        noise: dict[str, Any] = {"sigma": priors["sigma"]}
        if self.noise.order:
            noise["order"] = self.noise.order
        if self.noise.heavy:
            noise["dof"] = _Code(
                f"dist.LogUniform({DEFAULT_DOF.low}, {DEFAULT_DOF.high})"
            )
        arguments["noise"] = _call(f"noise.{type(self.model.noise).__name__}", noise)
        start, stop, stride = self.stretch
        rows = f"{start}:{stop}" + (f":{stride}" if stride > 1 else "")
        record = self.found.record
        changes = "u=None" if record.u is None else f"hold={record.hold!r}"
        lines = "".join(f"    {key}={value!r},\n" for key, value in arguments.items())
        return (
            f"record = record[{rows}].replace({changes})\n\n"
            f"# {self.equation()}\nmodel = jsi.Oscillator(\n{lines})\n"
        )

    def sentences(
        self,
        record: Record,
        validation: Record,
        given: int,
        kept: slice,
        meant: slice,
        seed: int,
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """What must be said first, and what is worth knowing."""
        start, stop, stride = self.stretch
        chaotic = stop < meant.stop
        alarms = [*self._misfit()]
        if not self.fit.attrs["converged"]:
            alarms.append(
                f"The posterior has not converged ({self.fit.attrs['failure']}), so the "
                "terms' probabilities and the intervals are only rough."
            )
        pairs = zip(self.space.priors, self.winner.row, strict=False)
        if strained := [name for name, w in pairs if abs(w) > 5]:
            alarms.append(
                f"The data push {', '.join(strained)} far outside the priors, which may "
                "bring in false terms. Widen those priors in the script, and fit again."
            )
        thinned = f", one in {stride}" if stride > 1 else ""
        notes = [
            f"Fitted on samples {start} to {stop} of the {len(record)} given{thinned}."
        ]
        if chaotic:
            notes.append(
                "No more was fitted, as the response is chaotic or unstable beyond."
            )
        error = self._validation_error(validation, given, seed)
        notes.append(
            f"On samples {kept.start} to {kept.stop}, which were kept back, a free run "
            f"is off by {error:.1%} of the output's rms; on the fitted ones by "
            f"{self._error():.1%}, noise included."
        )
        # A decay may have sunk into the noise there, so judge by the fitted size.
        error *= np.nanstd(validation.y[given:]) / np.nanstd(self.found.record.y)
        if not (chaotic or alarms) and error > 0.1 + 3 * self._error():
            alarms.append(
                "The model fails on the data that were kept back; see the notes."
            )
        notes.append(f"The noise is {self.noise}.")
        if self.found.record.u is not None:
            notes.append(
                f"Between samples the input is taken as hold={self.found.record.hold!r}."
            )
        if self.winner.row[-1] < 0:
            notes.append("The sensor is reversed: the output is minus the motion.")
        return tuple(alarms), (*notes, self._units(), self._sensitivity())

    def _error(self) -> float:
        return float(
            np.sqrt(np.mean(self.winner.errors**2)) / np.nanstd(self.found.record.y)
        )

    def _misfit(self) -> list[str]:
        """Noise may be large or coloured, but it does not follow the input or ring."""
        test = residuals(self.fit).table.iloc[0]
        total = self._error()
        innovations = self.winner.colour.sigma / np.nanstd(self.found.record.y)
        coloured = math.sqrt(max(total**2 - innovations**2, 0))
        driven = total * np.nan_to_num(test["input_correlation"])
        systematic = test["input_p"] < 1e-4 or self.found.record.u is None
        if total < 0.8 and not (systematic and max(coloured, driven) > _UNEXPLAINED):
            return []
        if total < _HOPELESS:
            return [
                "Nothing in the library explains these data fully: a systematic error "
                f"of {total:.0%} of the output's rms is left, perhaps from a second "
                "mode. The main terms may stand, but small ones may only imitate it."
            ]
        return [
            f"Nothing in the library explains these data: the best structure leaves "
            f"{total:.0%} of the output's rms, and that is not just noise. There may be "
            "a second mode, another input, or a wrong measured= or excitation=. Do not "
            "trust the terms below."
        ]

    def _validation_error(self, validation: Record, given: int, seed: int) -> float:
        if np.isfinite(validation.y[:given]).sum() < 5:
            return np.nan
        thinned = self.fit.isel(draw=slice(None, None, 8), missing_dims="ignore")
        try:
            run = predict(
                self.model.response, thinned, validation, given=given, seed=seed
            )
        except ValueError:
            # No state explains the first outputs: the model blows up on these data.
            return np.inf
        mean = np.median(run["posterior_predictive"]["response"].to_numpy(), (0, 1))
        errors = np.nan_to_num(mean, nan=np.inf) - validation.y
        return float(
            np.sqrt(np.nanmean(errors[given:] ** 2)) / np.nanstd(validation.y[given:])
        )

    def _sensitivity(self) -> str:
        """Widening a term's prior tenfold costs it a factor of about ten in evidence."""
        names = list(self.space.priors)

        def score(candidate: Candidate) -> float:
            sizes = [
                names.index(TERMS[t].sites[0]) for t in candidate.parts & TERMS.keys()
            ]
            gain = 0.99 * (candidate.row[sizes] ** 2).sum() / 2
            return candidate.score + gain - len(sizes) * math.log(10)

        wider = max(self.found.candidates, key=score).parts & TERMS.keys()
        if wider == self.winner.parts & TERMS.keys():
            return "Tenfold wider priors on the terms would not change the verdict."
        verdict = name_of(frozenset(wider))
        return f"Tenfold wider priors would change the verdict to: {verdict}."

    def _base_units(self) -> tuple[str, str]:
        """The units of force and of length; those in brackets are unknown."""
        record, order = self.found.record, self.space.scales.order
        output = record.output_units[0]
        length = re.fullmatch(
            ("(.+)", "(.+)/s", r"(.+)/s(?:\^2|²|2|\*\*2|/s)")[order], output
        )
        length = (
            length[1]
            if length
            else f"({output or '[y]'}{('', ' s', ' s^2')[order]})".replace("([y])", "[y]")
        )
        force = "" if self.per_unit_mass else "[force]"
        if self.space.excitation == "force":
            force = record.input_units[0] or "[u]"
        return force, length

    def _unit(self, name: str) -> str:
        record = self.found.record
        if name in ("sigma", "offset", "input_offset"):
            units = record.input_units if name == "input_offset" else record.output_units
            return units[0] or ("[u]" if name == "input_offset" else "[y]")
        force, length = self._base_units()
        forces, lengths, times = _DIMENSIONS[name.removesuffix("_ground")]
        if not force:
            forces, lengths, times = 0, lengths + forces, times - 2 * forces
        powers = [(force, forces), (length, lengths), ("s", times)]

        def side(sign: int) -> list[str]:
            return [
                u + (f"^{abs(p)}" if abs(p) > 1 else "")
                for u, p in powers
                if p * sign > 0
            ]

        return "/".join([" ".join(side(1)) or "1", *side(-1)])

    def _units(self) -> str:
        record: Any = self.found.record
        named = [("output", record.output_units[0], "[y]")]
        named += [("input", unit, "[u]") for unit in record.input_units]
        parts = [
            f"the {role} is in {unit or f'an unknown unit {mark}'}"
            for role, unit, mark in named
        ]
        text = f"Nothing was converted: {', '.join(parts)}, and time is taken as seconds."
        if self.space.excitation.startswith("base"):
            text += (
                " z is the motion against the base, whose unit of length is taken to be "
                f"the output's; that is the {self.space.measured.replace('_', ' ')}."
            )
        return text + (" Forces are per unit mass." if self.per_unit_mass else "")
