"""The result of `identify`."""

import textwrap
from dataclasses import dataclass
from typing import Any

import pandas as pd
import xarray as xr

from ..._records.record import Record
from ..select import Selection

_SCRIPT = """\
# The most probable model, as a numpyro program. Edit its terms and priors freely.

import arviz as az
import numpyro.distributions as dist

import jaxsysid as jsi
from jaxsysid import noise, terms

record = {source}
{listing}
fit = jsi.fit(model, record)
print(az.summary(fit, round_to="none"))
"""


@dataclass(frozen=True, eq=False, repr=False)
class Identification(Selection):
    """A `Selection` over the most probable structures, whose observed site is `y`.

    Attributes:
        equation: The winning equation of motion, with posterior means.
        terms: The probability that each term of the library is present.
        parameters: The winner's mean, sd, 95 % interval and unit of each parameter.
        warnings: What to read before trusting anything else.
        notes: What was assumed, and how the model did on data that were kept back.
        priors: Every parameter's prior.
        validation: The data that were kept back.
        given: How many of its outputs set the initial state.
        listing: The winner as Python, which `script` completes.
    """

    equation: str
    terms: pd.Series
    parameters: pd.DataFrame
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    priors: dict[str, str]
    validation: Record
    given: int
    listing: str

    def predict(self, *args: Any, seed: int = 0, **options: Any) -> xr.DataTree:
        """As `Selection.predict`, with the input held between samples, or left out, as in
        the fit."""
        (fitted,) = self.args
        changes = {"u": None} if fitted.u is None else {"hold": fitted.hold}
        records = [record.replace(**changes) for record in args]
        return super().predict(*records, seed=seed, **options)

    def script(self, source: str) -> str:
        """A script of the winning model. `source` is Python that gives the record."""
        return _SCRIPT.format(source=source, listing=self.listing)

    def summary(self) -> dict[str, Any]:
        """The findings as JSON values."""
        tables = {
            "terms": self.terms,
            "probabilities": self.probabilities,
            "parameters": self.parameters,
        }
        return {
            "warnings": list(self.warnings),
            "equation": self.equation,
            **{
                name: table.astype(object).where(table.notna(), None).T.to_dict()
                for name, table in tables.items()
            },
            "notes": list(self.notes),
            "priors": self.priors,
        }

    def __repr__(self) -> str:
        def wrap(text: str, bullet: str) -> str:
            return textwrap.fill(text, 88, initial_indent=bullet, subsequent_indent="  ")

        def probabilities(series: pd.Series) -> str:
            ranked = series.sort_values(ascending=False).rename_axis(None)
            return ranked.map("{:.3f}".format).to_string()

        priors = "; ".join(
            f"{name}~{text.replace(' ', '')}" for name, text in self.priors.items()
        )
        sections = [
            *(wrap(text, "WARNING: ") for text in self.warnings),
            f"Equation of motion\n  {self.equation}",
            f"Probability of each term\n{probabilities(self.terms)}",
            f"Parameters\n{self.parameters.to_string(float_format='{:.5g}'.format)}",
            f"Most probable structures\n{probabilities(self.probabilities)}",
            "\n".join(wrap(text, "- ") for text in self.notes),
            f"Priors, from the record's scales\n{wrap(priors, '  ')}",
        ]
        return "\n\n".join(sections)
