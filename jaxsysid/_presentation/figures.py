"""The figures of `jaxsysid.plots`."""

from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from .._analysis.checks.residuals import residuals as test_residuals
from .charts import checks, force, models, parameters
from .charts import prediction as series
from .charts.models import Result
from .charts.parameters import Names
from .paper import draw


def probabilities(result: Result, ax: Any = None) -> Figure:
    """The probability of each model of a `Selection` or a dict of fits. One panel."""
    return draw(models.probabilities(models.ranking(result)), ax)


def ockham(result: Result, ax: Any = None) -> Figure:
    """The evidence as data fit less Ockham term (Green and Worden, 2.10). Two panels.

    Both show what a model loses, each on its own scale, and the least sum wins.
    """
    return draw(models.ockham(models.ranking(result)), ax)


def posteriors(fit: xr.DataTree, names: Names = None, ax: Any = None) -> Figure:
    """Each parameter's density against its prior's. One panel for each.

    Args:
        fit: A result of `fit`.
        names: Sites such as `"k"`, or entries such as `"w[0]"`; by default the first 48.
        ax: The axes to draw on.
    """
    return draw(parameters.posteriors(fit, names), ax)


def within_priors(fit: xr.DataTree, names: Names = None, ax: Any = None) -> Figure:
    """Where each 95 % interval lies within its prior. One panel.

    A long bar marks a parameter that the data leave free, and a bar at either end one
    that its prior may be holding back.
    """
    return draw(parameters.within_priors(fit, names), ax)


def pairs(fit: xr.DataTree, names: Names = None, ax: Any = None) -> Figure:
    """The draws of each pair of `n` parameters, on `n - 1` by `n - 1` panels.

    By default these are the six parameters that correlate most with another.
    """
    return draw(parameters.pairs(fit, names), ax)


def prediction(result: xr.DataTree, ax: Any = None) -> Figure:
    """The 3-sigma band over the measurement, and the error. Two panels for each output.

    Args:
        result: A result of `predict`; or of `fit`, for its one-step predictions. An
            output that was not measured has only the first panel.
        ax: The axes to draw on.
    """
    return draw(series.prediction(series.channels(result)), ax)


def restoring_force(result: xr.DataTree, ax: Any = None) -> Figure:
    """The force, its spring and its damper, and their nonlinear parts. 2 by 3 panels.

    The curves are `spring(z) + damper(v)`, fitted to each draw's force along the record,
    with their 3-sigma bands. Dots that leave them show hysteresis or cross terms.

    Args:
        result: `predict(model.restoring_force, fit, record)`.
        ax: The axes to draw on.
    """
    return draw(force.restoring_force(result), ax)


def residuals(fit: xr.DataTree, ax: Any = None) -> Figure:
    """The checks of `jaxsysid.residuals`, and a histogram. Three panels an output.

    Without an input there are two.
    """
    return draw(checks.residuals(test_residuals(fit)), ax)


def convergence(fit: xr.DataTree, names: Names = None, ax: Any = None) -> Figure:
    """arviz's rank plot, in which chains that agree stay near zero. One panel for each.

    By default it shows the four parameters with the largest R-hat.
    """
    return draw(parameters.convergence(fit, names), ax)


def history(result: Result, ax: Any = None) -> Figure:
    """The stages of a run. One panel for each column of `stages` that changes.

    Of several fits it shows the most probable, or the run that they share.
    """
    fits = models.fits_of(result)
    best = str(models.ranking(result).index[0])
    return draw(checks.history(fits[best], list(fits)), ax)
