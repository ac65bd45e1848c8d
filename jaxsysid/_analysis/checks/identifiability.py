"""What the data fix, and what they leave to the prior."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from ..._driver.alarms import misfit_sentence
from ..._driver.layout import entry_name, stored_name
from ..._driver.stored import read_draws
from ..._numerics.quadratic import regress

# A direction is free if the data supply less than this share of its precision.
_FREE = 0.15
_DRAWS_PER_COEFFICIENT = 2


@dataclass(frozen=True, eq=False, repr=False)
class Identifiability:
    """Which parameters and combinations the data determine.

    Attributes:
        contraction: For each parameter, one less the squared ratio of its posterior to
            its prior width. Near 1 the data fix it; near 0 they say nothing.
        free: The parameters that can change without changing the fit.
        fixed: The combinations of those that the data do fix, such as `"beta * gamma"`.
        misfit: What the fit's `MisfitWarning` said. A prior's bound narrows a posterior
            too, which must not pass for the work of the data.
    """

    contraction: pd.Series
    free: tuple[str, ...]
    fixed: tuple[str, ...]
    misfit: str = ""

    def __repr__(self) -> str:
        verdict = "The data fix every parameter."
        if self.free:
            verdict = f"The data leave free: {', '.join(self.free)}."
        if self.fixed:
            verdict += f" Of these they fix only: {', '.join(self.fixed)}."
        table = self.contraction.to_frame().to_string(float_format="{:.4f}".format)
        return "\n".join(filter(None, [self.misfit, verdict, table]))


def identifiability(fit: xr.DataTree) -> Identifiability:
    """Name the parameter combinations that the data leave free.

    The log likelihood of the draws is regressed on a quadratic, and a direction without
    curvature is free. Both the parameters and their logarithms are tried, so sums and
    products are both found.
    """
    if "log_likelihood" not in fit.children:
        raise ValueError("identifiability needs a fit by a method that has a likelihood.")
    posterior = entry_columns(read_draws(fit))
    before, after = _widths(prior_columns(fit)), _widths(posterior)
    varying = before > 0
    names = list(posterior.columns[varying])
    ratios = after[varying] / before[varying]
    contraction = pd.Series(1 - ratios**2, names, name="contraction")

    x = posterior.to_numpy()[:, varying]
    needed = _DRAWS_PER_COEFFICIENT * (len(names) + 1) * (len(names) + 2) // 2
    if len(x) < needed:
        raise ValueError(
            f"{len(names)} parameters need {needed} draws, and the fit has {len(x)}. "
            "Fit again with a larger draws=."
        )
    log_likelihood = fit["sample_stats"]["total_log_likelihood"].to_numpy().ravel()
    one_sign = (x > 0).all(0) | (x < 0).all(0)
    logarithms = np.log(np.abs(x), out=x.copy(), where=one_sign)
    trials = [(x, np.zeros_like(one_sign)), (logarithms, one_sign)]
    found = [(*_flat_directions(z, log_likelihood), z, logged) for z, logged in trials]
    _, flat, coordinates, logged = min(found, key=lambda trial: trial[0])
    free, fixed = _name_combinations(names, flat, coordinates.std(0), logged)
    return Identifiability(contraction, free, fixed, misfit_sentence("this fit", fit))


def entry_columns(draws: dict[str, np.ndarray]) -> pd.DataFrame:
    """One column for each entry of each site, and one row for each draw."""
    return pd.DataFrame(
        {
            entry_name(name, index): x[(..., *index)].ravel()
            for name, x in draws.items()
            for index in np.ndindex(x.shape[2:])
        }
    )


def prior_columns(fit: xr.DataTree) -> pd.DataFrame:
    """The same columns of a fit's draws from the prior."""
    prior = fit["prior"]
    return entry_columns({n: prior[stored_name(n)].to_numpy() for n in read_draws(fit)})


def _widths(draws: pd.DataFrame) -> np.ndarray:
    # Several central intervals scatter less than one, and ignore heavy tails as well.
    tails = np.array([0.05, 0.1, 0.16, 0.25])
    return (np.quantile(draws, 1 - tails, 0) - np.quantile(draws, tails, 0)).mean(0)


def _flat_directions(
    x: np.ndarray, log_likelihood: np.ndarray
) -> tuple[float, np.ndarray]:
    """The misfit of a quadratic, and its flat directions in marginal sds, `(d, free)`."""
    standard = (x - x.mean(0)) / (x.std(0) + 1e-300) / np.sqrt(len(x))
    axes, lengths, rotation = np.linalg.svd(standard, full_matrices=False)
    # A simplex or a correlation matrix has more entries than degrees of freedom.
    real = lengths > 1e-11
    misfit, slopes, curvature = regress(axes[:, real] * np.sqrt(len(x)), log_likelihood)
    curvatures, directions = np.linalg.eigh(curvature)
    # The log likelihood may also rise steadily, as it does against a prior's bound.
    flat = directions[:, np.abs(curvatures) + (slopes @ directions) ** 2 < _FREE]
    return misfit, (rotation[real].T * lengths[real]) @ flat


def _name_combinations(
    names: list[str], flat: np.ndarray, scales: np.ndarray, logged: np.ndarray
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    moving = np.flatnonzero((flat**2).sum(1) > 0.5).tolist()
    # The first parameters that span the flat directions lead; the others follow them.
    leaders: list[int] = []
    fixed = []
    for index in moving:
        factors = np.linalg.lstsq(flat[leaders].T, flat[index])[0]
        if np.linalg.norm(flat[index] - factors @ flat[leaders]) > 0.3:
            leaders.append(index)
            continue
        powers = {
            leader: -factor * scales[index] / scales[leader]
            for leader, factor in zip(leaders, factors, strict=True)
            if abs(factor) > 0.05
        }
        fixed.append(_formula(names, powers | {index: 1.0}, logged))
    return tuple(names[index] for index in moving), tuple(fixed)


def _formula(names: list[str], powers: dict[int, float], logged: np.ndarray) -> str:
    product = all(logged[index] for index in powers)
    text = ""
    for index, power in sorted(powers.items(), key=lambda item: item[1] < 0):
        size = f"{abs(power):.2g}" if abs(abs(power) - 1) > 0.05 else ""
        if product:
            text += (" / " if power < 0 else " * ") + names[index] + (size and f"^{size}")
        else:
            name = f"log|{names[index]}|" if logged[index] else names[index]
            text += (" - " if power < 0 else " + ") + (size and f"{size} ") + name
    return text[3:]
