"""`select`: the probabilities of several models, and their average prediction."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._driver import alarms, digests, layout
from .._driver.checkpoint import Location, within
from .._driver.fit import DEFAULT_METHOD, as_method, results
from .._driver.loop import Run
from .._driver.progress import Progress
from .._methods.base import AbstractJointMethod, Candidates
from .._numerics.weights import probability_errors, resample
from .._target.program import Model
from .._target.program_target import ProgramTarget
from .compare import (
    RULED_OUT,
    Prior,
    check_same_data,
    compare,
    evidence_table,
    model_prior,
)
from .predict import predict

# The further simulations that a hopeless model may spend on its evidence, unless the
# winner took more. A posterior that is merely wrong, and not rugged, needs far fewer.
_LEAST_ALLOWANCE = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """Competing models of the same data, and how probable each is.

    Attributes:
        probabilities: By model name. NaN while any fit has neither converged nor been
            ruled out; see `compare`.
        probability_se: Their Monte Carlo standard errors.
        fits: Each model's result, as from `fit`.
        models: The programs.
        args: The arguments that they were fitted with.
    """

    probabilities: pd.Series
    probability_se: pd.Series
    fits: dict[str, xr.DataTree]
    models: dict[str, Model]
    args: tuple[Any, ...]

    @property
    def best(self) -> str:
        """The name of the most probable model."""
        self._require_probabilities()
        return list(self.fits)[int(self.probabilities.argmax())]

    @cached_property
    def table(self) -> pd.DataFrame:
        """The table of `compare`, with these probabilities."""
        table = compare(self.fits).assign(probability=self.probabilities)
        table.insert(4, "probability_se", self.probability_se)
        return table.sort_values("probability", ascending=False, kind="stable")

    def predict(self, *args: Any, seed: int = 0, **options: Any) -> xr.DataTree:
        """The model-averaged prediction (Green and Worden, 2.5); see `predict`.

        Each draw comes from one model, which `sample_stats["model"]` names.
        """
        self._require_probabilities()
        likely = self.probabilities.loc[lambda p: p > 1e-4]
        run = partial(predict, seed=seed, **options)
        trees = [run(self.models[name], self.fits[name], *args) for name in likely.index]
        groups = [tree["posterior_predictive"].to_dataset() for tree in trees]
        shape = [min(group.sizes[dim] for group in groups) for dim in ("chain", "draw")]
        rng = np.random.default_rng(seed)
        source = resample(rng, np.log(likely.to_numpy()), shape[0] * shape[1])
        source = rng.permutation(source).reshape(shape)
        mixed = {}
        for name in set.intersection(*map(set, groups)):
            parts = [group[name].to_numpy()[: shape[0], : shape[1]] for group in groups]
            if len({part.shape for part in parts}) == 1:
                mixed[name] = parts[0].copy()
                for index, part in enumerate(parts):
                    mixed[name][source == index] = part[source == index]
        if not mixed:
            raise ValueError(
                "To average their predictions, give the models' outputs one name."
            )
        tree = trees[0].copy()
        tree["posterior_predictive"] = layout.draws_group(dict(sorted(mixed.items())))
        names = np.array(likely.index, str)
        tree["sample_stats"] = layout.draws_group({"model": names[source]})
        return tree

    def __repr__(self) -> str:
        table = evidence_table(self.fits).assign(probability=self.probabilities)
        hidden = ["converged", *["ruled_out"] * (not any(table["ruled_out"]))]
        text = table.drop(columns=hidden).to_string(float_format="{:.3f}".format)
        doubts = (alarms.misfit_sentence(repr(n), fit) for n, fit in self.fits.items())
        return "\n".join([text, *filter(None, doubts)])

    def _require_probabilities(self) -> None:
        if self.probabilities.isna().any():
            table = evidence_table(self.fits)
            failed = list(table.query("not (converged or ruled_out)").index)
            raise ValueError(f"There are no probabilities, as {failed} did not converge.")


def select(
    models: Mapping[str, Model],
    *args: Any,
    method: Any = DEFAULT_METHOD,
    prior: Prior = None,
    seed: int = 0,
    progress: bool | None = None,
    checkpoint: Location = None,
) -> Selection:
    """Fit competing models to the same data and weigh them (Green and Worden, 1.2).

    A model whose best fit lies far below another's evidence gets only a small budget. If
    it does not converge within that, it is ruled out, and has probability zero.

    Args:
        models: numpyro programs by name. They must observe the same samples.
        *args: The arguments of every model.
        method: One that gives the evidence, or `RJMCMC()`, or an ABC method.
        prior: The models' prior probabilities, by name or in order; equal by default.
        seed: The same seed gives the same result.
        progress: As in `fit`.
        checkpoint: A folder for the checkpoints of the runs; see `fit`.
    """
    if not isinstance(models, Mapping) or not models:
        raise TypeError('select needs named models, such as {"linear": f, "cubic": g}.')
    method, names = as_method(method), tuple(models)
    weights = model_prior(names, prior)
    targets = {name: ProgramTarget(model, args) for name, model in models.items()}
    check_same_data({n: digests.scored_data(target) for n, target in targets.items()})
    if isinstance(method, AbstractJointMethod):
        candidates = Candidates(names, tuple(targets.values()), weights)
        fits, probabilities, errors = _jointly(
            method, candidates, seed, progress, within(checkpoint, "all models")
        )
    else:
        if not method.gives_evidence:
            raise ValueError(
                f"{type(method).__name__} gives no evidence, so it cannot select. Use "
                "Auto, TMCMC, NestedSampling, Laplace, RJMCMC or an ABC method."
            )
        runs = {
            n: Run(method, t, seed, Progress(str(n), progress), within(checkpoint, n))
            for n, t in targets.items()
        }
        fits = _separately(runs, weights)
        probabilities, errors = by_evidence(fits, weights)
    table = evidence_table(fits, weights.tolist())
    for name in table.query("not ruled_out").index:
        alarms.warn_unconverged(str(name), fits[name])
    # A model that loses is expected to misfit, which the table shows.
    if not np.isnan(probabilities).any():
        best = names[int(np.argmax(probabilities))]
        alarms.warn_misfit(str(best), fits[best])
    index = pd.Index(names, name="model")
    return Selection(
        pd.Series(probabilities, index, name="probability"),
        pd.Series(errors, index, name="probability_se"),
        fits,
        dict(models),
        args,
    )


def by_evidence(
    fits: Mapping[str, xr.DataTree], prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The models' probabilities, and their errors by the delta method."""
    table = evidence_table(fits, prior.tolist()).loc[list(fits)]
    p, errors = table["probability"].to_numpy(), table["log_evidence_se"].to_numpy()
    return p, probability_errors(p, np.where(p == 0, 0, errors))


def _separately(runs: Mapping[str, Run], prior: np.ndarray) -> dict[str, xr.DataTree]:
    """Search every model first, so that a hopeless one is known before it is weighed."""
    for run in runs.values():
        run.proceed(until=lambda run: not np.isnan(run.ceiling))
    with np.errstate(divide="ignore"):
        log_prior = dict(zip(runs, np.log(prior), strict=True))
    ceilings = {name: run.ceiling + log_prior[name] for name, run in runs.items()}
    fits, leader, best = {}, None, -np.inf
    for name in sorted(runs, key=lambda name: -np.nan_to_num(ceilings[name], nan=np.inf)):
        if leader is not None and (gap := best - ceilings[name]) > RULED_OUT:
            cause = (
                f"it was ruled out, as its best fit is {gap:.0f} nats behind {leader!r}"
            )
            allowance = max(_LEAST_ALLOWANCE, 2 * fits[leader].attrs["simulations"])
            runs[name].proceed(allowance=allowance, cause=cause)
        else:
            runs[name].proceed()
        (fits[name],) = results(runs[name])
        if (score := fits[name].attrs["log_evidence"] + log_prior[name]) > best:
            leader, best = name, score
    return {name: fits[name] for name in runs}


def _jointly(
    method: AbstractJointMethod[Any],
    candidates: Candidates,
    seed: int,
    progress: bool | None,
    checkpoint: Location,
) -> tuple[dict[str, xr.DataTree], np.ndarray, np.ndarray]:
    run = Run(method, candidates, seed, Progress(method.name, progress), checkpoint)
    run.proceed()
    choice, fits = run.result[0], dict(zip(candidates.names, results(run), strict=True))
    known = 1.0 if all(fit.attrs["converged"] for fit in fits.values()) else np.nan
    return fits, known * choice.probabilities, known * choice.probability_se
