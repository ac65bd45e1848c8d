"""`fit`: the posterior of one model."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpyro.infer.mcmc import MCMCKernel

from .._methods.auto.method import Auto
from .._methods.base import (
    AbstractJointMethod,
    AbstractMethod,
    AbstractRun,
    Candidates,
    Choice,
)
from .._methods.chains.foreign import NumpyroKernel
from .._target.program import Model
from .._target.program_target import ProgramTarget
from . import alarms
from .checkpoint import Location
from .loop import Run
from .progress import Progress
from .report import report

DEFAULT_METHOD = Auto()


def fit(
    model: Model,
    *args: Any,
    method: Any = DEFAULT_METHOD,
    seed: int = 0,
    progress: bool | None = None,
    checkpoint: Location = None,
) -> xr.DataTree:
    """Infer the latent sites of `model(*args)`.

    Args:
        model: A numpyro program with continuous latent sites and proper priors.
        *args: Its arguments, usually a `Record`.
        method: How to infer, such as `Auto()` or `NUTS()`, or a numpyro kernel class.
        seed: The same seed gives the same result.
        progress: Whether to show it, with the time left; by default only in a terminal
            or a notebook. A redirected log gets plain lines.
        checkpoint: A file that keeps the run's state. Calling `fit` again resumes from
            it, to the result that an unbroken run would give.

    Returns:
        A DataTree for arviz, with equally weighted draws. Its `attrs` hold `converged`,
        `simulations` and, if the method has them, `log_evidence` and `log_evidence_se`.
        A run that has not converged warns, and its evidence is NaN. A model that
        does not fit warns too.
    """
    name = getattr(model, "__name__", "model")
    target = ProgramTarget(model, args)
    found = fit_target(target, name, as_method(method), seed, progress, checkpoint)
    alarms.warn_unconverged(name, found)
    alarms.warn_misfit(name, found)
    return found


def fit_target(
    target: ProgramTarget,
    name: str,
    method: AbstractMethod[Any] | AbstractJointMethod[Any],
    seed: int,
    progress: bool | None,
    checkpoint: Location,
) -> xr.DataTree:
    """As `fit`, but it leaves the warnings to its caller."""
    joint = isinstance(method, AbstractJointMethod)
    problem = Candidates((name,), (target,), np.ones(1)) if joint else target
    run = Run(method, problem, seed, Progress(name, progress), checkpoint)
    run.proceed()
    return results(run)[0]


def results(run: Run) -> list[xr.DataTree]:
    """Those of a finished run, one for each of its models."""
    found, history = run.result
    outcomes = found.outcomes if isinstance(found, Choice) else [found]
    with run.within_budgets():
        return [
            report(target, outcome, history, method=run.method.name, seed=run.seed)
            for target, outcome in zip(run.targets, outcomes, strict=True)
        ]


def as_method(method: Any) -> AbstractMethod[Any] | AbstractJointMethod[Any]:
    """The method that the user's `method=` stands for."""
    if isinstance(method, type) and issubclass(method, AbstractRun):
        method = method()
    kernel = method.func if isinstance(method, partial) else method
    if isinstance(kernel, type) and issubclass(kernel, MCMCKernel):
        return NumpyroKernel(kernel=method)
    if not isinstance(method, AbstractMethod | AbstractJointMethod):
        raise TypeError(
            "method must be a method such as jaxsysid.Auto(), or a numpyro kernel class "
            f"such as numpyro.infer.NUTS, not {method!r}."
        )
    return method
