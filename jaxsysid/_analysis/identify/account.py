"""The winning structure as an equation, with its parameters and their units."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from ..._models.structures.oscillator import Oscillator
from ..._records.units import length_unit
from .least_squares import Candidate
from .search import Findings
from .space import Noise, Space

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
        terms = [x.formula.format(**means) for x in self.space.terms(self.winner.parts)]
        forcing = _FORCING[self.space.excitation].format(m=m)
        text = " + ".join([f"{m}z''", *terms]) + f" = {forcing}"
        if "bouc_wen" in self.winner.parts:
            text += ",  h' = {alpha} z' - {gamma} |z'| h - {delta} z' |h|".format(**means)
        return text.replace("+ -", "- ").replace("- -", "+ ")

    def parameters(self) -> pd.DataFrame:
        """Each parameter's posterior mean, standard deviation and 95 % interval."""
        rows = {}
        for name in [*self.space.sites(self.winner.parts), "sigma"]:
            draws = self.fit["posterior"][name].to_numpy()
            low, high = np.quantile(draws, [0.025, 0.975])
            rows[name] = draws.mean(), draws.std(), low, high, self.unit(name)
        columns = ["mean", "sd", "low", "high", "unit"]
        return pd.DataFrame(list(rows.values()), pd.Index(list(rows)), pd.Index(columns))

    def priors(self) -> dict[str, str]:
        sigma = "LogUniform({:g}, {:g})".format(*self.space.noise_range)
        priors = {name: str(prior) for name, prior in self.space.priors.items()}
        return priors | {"sigma": sigma}

    def unit(self, name: str) -> str:
        """The unit of a parameter, from those of the record."""
        record = self.found.record
        if name in ("sigma", "offset", "input_offset"):
            units = record.input_units if name == "input_offset" else record.output_units
            return units[0] or ("[u]" if name == "input_offset" else "[y]")
        force, length = self._base_units()
        forces, lengths, times = _DIMENSIONS[name.removesuffix("_ground")]
        if not force:
            forces, lengths, times = 0, lengths + forces, times - 2 * forces
        powers = Counter({force: forces})
        powers.update({length: lengths})
        powers.update({"s": times})

        def side(sign: int) -> list[str]:
            return [
                u + (f"^{abs(p)}" if abs(p) > 1 else "")
                for u, p in powers.items()
                if p * sign > 0
            ]

        return "/".join([" ".join(side(1)) or "1", *side(-1)])

    def _base_units(self) -> tuple[str, str]:
        """The units of force and of length; those in brackets are unknown."""
        record, order = self.found.record, self.space.scales.order
        output = record.output_units[0]
        derived = f"({output or '[y]'}{('', ' s', ' s^2')[order]})" if order else "[y]"
        length = length_unit(output, order) or derived
        force = "" if self.per_unit_mass else "[force]"
        if self.space.excitation == "force":
            force = record.input_units[0] or "[u]"
        return force, length
