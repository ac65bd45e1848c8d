"""Fitting and scoring, as every data set does it."""

import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.io import loadmat

import jaxsysid as jsi


@dataclass(frozen=True)
class Study:
    name: str
    data: Path
    keep: Path | None
    seed: int

    def load(self, path, *names):
        """Variables of a MATLAB file, as vectors."""
        variables = loadmat(self.data / path)
        return [variables[name].ravel() for name in names]

    def fit(self, label, model, record, **options):
        """As `jsi.fit`."""
        saved = self.keep and self.keep / f"{self.name}_{label}_{self.seed}.nc"
        if saved and saved.exists():
            return xr.load_datatree(saved)
        start = time.process_time()
        # No real rig obeys its model.
        with warnings.catch_warnings(action="ignore", category=jsi.MisfitWarning):
            fit = jsi.fit(model, record, seed=self.seed, **options)
        facts = ("converged", "log_evidence", "simulations", "substeps", "failure")
        print(
            f"{self.name} {label}: {time.process_time() - start:.0f} s of CPU,",
            ", ".join(f"{fact} {fit.attrs.get(fact)}" for fact in facts),
            file=sys.stderr,
        )
        if saved:
            saved.parent.mkdir(parents=True, exist_ok=True)
            fit.to_netcdf(saved)
        return fit

    def compete(self, models, record, **options):
        """The fit and the log evidence of each model, and the name of the best."""
        fits = {
            name: self.fit(name, model, record, **options)
            for name, model in models.items()
        }
        evidence = {name: fit.attrs["log_evidence"] for name, fit in fits.items()}
        if np.isnan(list(evidence.values())).any():
            raise RuntimeError(f"{self.name}: some fits have no evidence: {evidence}")
        return fits, evidence, max(evidence, key=evidence.get)


@dataclass(frozen=True)
class Score:
    """A free run against a test record, leaving out the samples that set its state."""

    errors: np.ndarray
    inside: np.ndarray

    @classmethod
    def of(cls, program, fit, test, given):
        predicted = jsi.predict(program, fit, test, given=given)["posterior_predictive"]
        draws = predicted["y"].to_numpy().reshape(-1, len(test))
        # Where the output before noise is known, its mean has less sampling error.
        centre = predicted["response" if "response" in predicted else "y"]
        errors = centre.to_numpy().mean((0, 1)) - test.y
        low, high = np.quantile(draws, [0.025, 0.975], axis=0, method="weibull")
        return cls(errors[given:], ((low <= test.y) & (test.y <= high))[given:])

    def __getitem__(self, rows):
        return Score(self.errors[rows], self.inside[rows])

    @property
    def rmse(self):
        return float(np.sqrt(np.mean(self.errors**2)))

    @property
    def coverage(self):
        return float(self.inside.mean())


def means(fit, *names):
    return {name: float(fit["posterior"][name].mean()) for name in names}
