"""Everything that the page says about one model, worked out once."""

import contextlib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import xarray as xr

from ..._analysis.checks.residuals import Residuals, residuals
from ..._analysis.predict import predict
from ..._driver.alarms import ConvergenceWarning
from ..._target.program import Model
from ..charts.force import restoring_force
from ..charts.marks import Chart
from ..charts.prediction import Channel, channels


@dataclass(frozen=True)
class Findings:
    """One fit, with its predictions and checks. What cannot be had is empty or `None`.

    Attributes:
        free_run: Whether `training` was simulated; otherwise it is one step ahead.
        refusal: Why `predict` would not simulate it.
    """

    name: str
    fit: xr.DataTree
    training: list[Channel]
    free_run: bool
    refusal: str
    unseen: list[Channel]
    force: Chart | None
    residuals: Residuals | None


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The page itself says which fits have not converged."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        yield


@_quietly()
def examine(
    name: str,
    fit: xr.DataTree,
    model: Model | None,
    args: tuple[Any, ...],
    unseen: tuple[Any, ...],
    given: int,
) -> Findings:
    """Simulate `model`, if it is known, on the training and the unseen arguments."""
    training, refusal, predicted, force, checked = [], "", [], None, None
    if model is not None and unseen:
        predicted = channels(predict(model, fit, *unseen, given=given))
    if model is not None and args:
        try:
            run = predict(getattr(model, "restoring_force", model), fit, *args)
        except ValueError as reason:
            refusal = str(reason)
        else:
            training = channels(run)
            # Many programs have no restoring force, and many fits no residuals.
            with contextlib.suppress(ValueError):
                force = restoring_force(run)
    with contextlib.suppress(ValueError):
        checked = residuals(fit)
    band = training or channels(fit)
    return Findings(name, fit, band, bool(training), refusal, predicted, force, checked)
