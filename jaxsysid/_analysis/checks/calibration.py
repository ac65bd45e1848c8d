"""Simulation-based calibration (Talts et al., 2018) of a model and a method."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpyro import handlers

from ..._driver import alarms, layout, stored
from ..._driver.fit import DEFAULT_METHOD, fit
from ..._driver.progress import Progress
from ..._dynamics.control import Resolution
from ..._methods.base import check_count
from ..._target.forward import Forward
from ..._target.program import Model
from ..._target.program_target import ProgramTarget
from ..._target.summary import summarise

type Sites = dict[str, Any]

# The data stand for the truth, so their step is far finer than a fit usually needs.
_EXACT = Resolution(substeps=64, lead_in=64)
_LEVEL = 0.01


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """Where the true values fell within the posteriors of simulated experiments.

    Attributes:
        ranks: For each run and parameter, the share of draws below the truth. They are
            uniform on (0, 1) if the inference is right.
        p_values: A test of that uniformity, for each parameter.
        unconverged: The runs that did not converge, and so have no ranks.
    """

    ranks: pd.DataFrame
    p_values: pd.Series
    unconverged: int

    @property
    def passed(self) -> bool:
        """No test fails at 1 %, allowing for their number, and 9 runs in 10 converged."""
        uniform = self.p_values.min() > _LEVEL / len(self.p_values)
        return bool(uniform and 9 * self.unconverged <= len(self.ranks))

    @property
    def tree(self) -> xr.DataTree:
        """The ranks as a `prior_sbc` group, which `arviz.plot_ecdf_pit` draws."""
        ranks = {str(name): x.to_numpy()[None] for name, x in self.ranks.items()}
        return xr.DataTree.from_dict({"prior_sbc": layout.draws_group(ranks)})

    def __repr__(self) -> str:
        verdict = "Calibrated" if self.passed else "Not calibrated"
        table = self.p_values.to_frame().to_string(float_format="{:.3f}".format)
        runs = f"{len(self.ranks)} runs, {self.unconverged} unconverged"
        return f"{verdict} ({runs})\n{table}"


def calibrate(
    model: Model,
    *args: Any,
    method: Any = DEFAULT_METHOD,
    runs: int = 100,
    seed: int = 0,
    progress: bool | None = None,
) -> Calibration:
    """Fit data simulated from the prior, and test that the truth ranks uniformly.

    Args:
        model: A numpyro program.
        *args: Its arguments as for `fit`. The outputs give only the shape and the gaps.
        method: The method to check.
        runs: The number of simulated experiments, each of which costs one fit.
        seed: The same seed gives the same result.
        progress: As in `fit`.
    """
    from scipy import stats

    check_count("runs", runs, 5)
    rng, target = np.random.default_rng(seed), ProgramTarget(model, args)
    experiments, rows = _experiments(target, runs, rng), []
    bar = Progress("calibrate", progress)
    with bar, warnings.catch_warnings():
        warnings.simplefilter("ignore", alarms.ConvergenceWarning)
        warnings.simplefilter("ignore", alarms.MisfitWarning)
        for index, (truth, data) in enumerate(experiments):
            replaced = handlers.substitute(model, data)
            found = fit(replaced, *args, method=method, seed=seed + index, progress=False)
            if found.attrs["converged"]:
                rows.append(_ranks(stored.read_draws(found), truth, rng))
            bar.show({"progress": (index + 1) / runs})
    if not rows:
        raise ValueError(f"None of the {runs} fits converged, so there are no ranks.")
    ranks = pd.DataFrame(rows)

    def p_value(x: np.ndarray) -> float:
        # The folded ranks show a posterior that is too wide or too narrow.
        tests: list[Any] = [stats.kstest(y, "uniform") for y in (x, np.abs(2 * x - 1))]
        return min(1.0, 2 * min(test.pvalue for test in tests))

    p_values = pd.Series({n: p_value(x.to_numpy()) for n, x in ranks.items()}, name="p")
    return Calibration(ranks, p_values, len(experiments) - len(rows))


def _experiments(
    target: ProgramTarget, runs: int, rng: np.random.Generator
) -> list[tuple[Sites, Sites]]:
    """True values and their data. Those that blow up have no data, and are skipped."""
    program, count = target.program, 4 * runs
    if program.factors:
        raise ValueError(f"The factor {program.factors[0]!r} cannot be simulated.")
    values = summarise(target, target.draw_prior(rng, count), _EXACT, False).values
    values = {name: values[name] for name in program.latents}
    forward = Forward(program, values, count, rng, given=0)
    experiments = []
    for index in range(count):
        outputs = forward(_EXACT, slice(index, index + 1))
        data = {name: outputs[name][0] for name in program.observed}
        if all(np.isfinite(y).all() for y in data.values()):
            for name, y in program.data.items():
                if np.isnan(y).any():
                    data[name] = np.where(np.isnan(y), np.nan, data[name])
            experiments.append(({n: x[index] for n, x in values.items()}, data))
        if len(experiments) == runs:
            return experiments
    raise ValueError("Most draws from the prior blow up; narrow it before calibrating.")


def _ranks(draws: Sites, truth: Sites, rng: np.random.Generator) -> dict[str, float]:
    ranks = {}
    for name, x in draws.items():
        below = (x < truth[name]).sum((0, 1))
        ties = (x == truth[name]).sum((0, 1))
        places = x.shape[0] * x.shape[1] + 1
        shares = (below + rng.random(below.shape) * (ties + 1)) / places
        for index in np.ndindex(shares.shape):
            ranks[layout.entry_name(name, index)] = float(shares[index])
    return ranks
