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
from .._driver.fit import DEFAULT_METHOD, as_method, fit_target
from .._driver.loop import run
from .._driver.progress import Progress
from .._driver.report import report
from .._methods.base import AbstractJointMethod, Candidates
from .._methods.parts.weights import probability_errors, resample
from .._target.program import Model
from .._target.target import Target
from .compare import Prior, check_same_data, compare, evidence_table, model_prior
from .predict import predict


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """Competing models of the same data, and how probable each is.

    Attributes:
        probabilities: By model name. NaN while any fit has not converged.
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
        text = table.drop(columns="converged").to_string(float_format="{:.3f}".format)
        doubts = (alarms.misfit_sentence(repr(n), fit) for n, fit in self.fits.items())
        return "\n".join([text, *filter(None, doubts)])

    def _require_probabilities(self) -> None:
        if self.probabilities.isna().any():
            failed = [n for n, fit in self.fits.items() if not fit.attrs["converged"]]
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
    targets = {name: Target(model, args) for name, model in models.items()}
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
                "TMCMC, NestedSampling, Laplace, RJMCMC or an ABC method."
            )
        fits = {
            n: fit_target(t, str(n), method, seed, progress, within(checkpoint, n))
            for n, t in targets.items()
        }
        probabilities, errors = by_evidence(fits, weights)
    for name, fit in fits.items():
        alarms.warn_unconverged(str(name), fit)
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
    return p, probability_errors(p, errors)


def _jointly(
    method: AbstractJointMethod[Any],
    candidates: Candidates,
    seed: int,
    progress: bool | None,
    checkpoint: Location,
) -> tuple[dict[str, xr.DataTree], np.ndarray, np.ndarray]:
    label = type(method).__name__
    choice, history = run(method, candidates, seed, Progress(label, progress), checkpoint)
    fits = {
        name: report(target, outcome, history, method=label, seed=seed)
        for name, target, outcome in zip(*candidates[:2], choice.outcomes, strict=True)
    }
    known = 1.0 if all(fit.attrs["converged"] for fit in fits.values()) else np.nan
    return fits, known * choice.probabilities, known * choice.probability_se
