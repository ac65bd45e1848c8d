"""The page's sections, in the order in which they are read."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from ..._analysis.identify.identification import Identification
from ..charts import checks, models, parameters
from ..charts.marks import Chart
from ..charts.prediction import prediction
from . import verdict
from .findings import Findings
from .markup import Markup, bullets, join, number, table, tag, to_precision

# Takes a chart's function and arguments, and gives the chart's place on the page.
type Show = Callable[..., Markup]

PARTS = {
    "parameters": "Parameters",
    "pairs": "Pairs",
    "prediction": "Prediction",
    "force": "Restoring force",
    "residuals": "Residuals",
    "convergence": "Convergence",
    "history": "History",
}
_MOST_ROWS = 200
_nats = partial(number, spec="z.2f")
_EVIDENCE = {
    "probability": ("Probability", verdict.probability),
    "log_evidence": ("Log evidence", _nats),
    "log_evidence_se": ("±", partial(number, spec=".3f")),
    "log_bayes_factor": ("Log Bayes factor", _nats),
    "data_fit": ("Data fit", _nats),
    "ockham": ("Ockham term", _nats),
    "parameters": ("Parameters", str),
}
_RUN = {
    "simulations": ("Simulations", ",.0f"),
    "substeps": ("Solver steps per sample", ".0f"),
    "failed_share": ("Failed solves in the prior", ".1%"),
    "log_evidence": ("Log evidence", ".2f"),
    "annealed_log_evidence": ("By annealing alone", ".2f"),
    "pareto_k": ("Pareto k", ".2f"),
    "importance_ess": ("Effective importance draws", ",.0f"),
    "tolerance": ("Tolerance", ".4g"),
    "ess": ("Effective sample size", ",.0f"),
}
_NOT_SIMULATED = (
    "This model was not simulated. Only the leading models are, and only when their "
    "programs are known; see simulate= and model= of jaxsysid.dashboard."
)


def summary(result: Any, ranking: pd.DataFrame, found: Sequence[Findings]) -> Markup:
    """The verdict, with what is wrong above it."""
    best, alarms, headline = found[0], verdict.alarms(found), verdict.headline(ranking)
    notes = [verdict.accuracy(best.name, x) for x in best.unseen if x.scores]
    body = [bullets(notes, class_="notes")]
    if isinstance(result, Identification):
        alarms, body = [*result.warnings, *alarms], _identification(result)
        if best.fit.attrs["converged"]:
            headline = f"The most probable structure is “{best.name}”"
    top = bullets(alarms, class_="alarms"), tag("h2", headline)
    return tag("section", *top, *body, id="verdict")


def _identification(result: Identification) -> list[Markup]:
    terms = (
        tag("li", f"{name} ", tag("b", verdict.probability(p)), class_="in" * (p > 0.5))
        for name, p in result.terms.sort_values(ascending=False).items()
    )
    priors = bullets(f"{name}: {prior}" for name, prior in result.priors.items())
    return [
        tag("pre", result.equation, class_="equation"),
        _caption("The probability that each term is present:"),
        tag("ul", *terms, class_="terms"),
        bullets(result.notes, class_="notes"),
        tag("details", tag("summary", "Priors"), priors),
    ]


def comparison(ranking: pd.DataFrame, found: Sequence[Findings], show: Show) -> Markup:
    columns = [name for name in _EVIDENCE if ranking[name].notna().to_numpy().any()]
    records = ranking.to_dict("records")
    rows = [
        [
            tag("button", model.name, data_choose=index),
            *(_EVIDENCE[name][1](row[name]) for name in columns),
            _status(model),
        ]
        for index, (model, row) in enumerate(zip(found, records, strict=True))
    ]
    parts = [table(["Model", *(_EVIDENCE[name][0] for name in columns), "Checks"], rows)]
    if "probability" in columns:
        parts.append(show(models.probabilities, ranking))
    if "ockham" in columns:
        parts += [
            _caption(
                "The log evidence is the data fit less the Ockham term, the information "
                "that a model takes from the data. Both charts show what a model loses, "
                "each on its own scale."
            ),
            show(models.ockham, ranking),
        ]
    return tag("section", tag("h2", "Comparison"), *parts, id="comparison")


def details(
    found: Findings,
    names: Sequence[str],
    units: Mapping[str, str],
    unseen: bool,
    show: Show,
) -> Markup:
    """The sections of one model. `unseen` says whether the page has unseen data."""
    fit = found.fit
    bodies = {
        "parameters": _parameters(found, units, show),
        "pairs": [
            _caption("Draws of the parameters that correlate most, six at most."),
            show(parameters.pairs, fit),
        ],
        "prediction": _prediction(found, unseen, show),
        "force": _force(found, show),
        "residuals": _residuals(found, show),
        "convergence": _convergence(found, show),
        "history": [
            _caption("Several lines are independent populations, unless they are named."),
            show(checks.history, fit, names),
        ],
    }
    own = tag("small", found.name) if names[1:] else ""
    return join(
        tag("section", tag("h2", title, own), *bodies[key], data_part=key)
        for key, title in PARTS.items()
    )


def _status(found: Findings) -> Markup:
    if not found.fit.attrs["converged"]:
        return _badge("not converged", False)
    if verdict.misfits(found):
        return _badge("misfit", False)
    return _badge("passed" if found.residuals else "converged", True)


def _parameters(found: Findings, units: Mapping[str, str], show: Show) -> list[Markup]:
    estimates = parameters.estimates(found.fit)
    rows = [
        [
            f"{name} ({units[str(name)]})" if units.get(str(name)) else name,
            *to_precision([row[key] for key in ("mean", "sd", "low", "high")], row["sd"]),
            number(row["r_hat"], ".3f"),
            number(row["ess"], ",.0f"),
        ]
        for name, row in estimates.head(_MOST_ROWS).to_dict("index").items()
    ]
    header = ["Parameter", "Mean", "Sd", "2.5%", "97.5%", "R-hat", "Effective draws"]
    cut = ""
    if len(estimates) > parameters.MOST_PARAMETERS:
        cut = (
            f" Of {len(estimates)} parameters, the table lists the first {len(rows)} and "
            f"the figures show the first {parameters.MOST_PARAMETERS}."
        )
    return [
        bullets(verdict.doubts(found), class_="alarms"),
        table(header, rows),
        _caption("A prior far wider than its posterior lies flat along the axis." + cut),
        show(parameters.posteriors, found.fit),
        _caption(
            "The data say little about a parameter with a long bar. A bar at either end "
            "may be held back by its prior."
        ),
        show(parameters.within_priors, found.fit),
    ]


def _prediction(found: Findings, unseen: bool, show: Show) -> list[Markup]:
    kind = "free run" if found.free_run else "each sample given the earlier ones"
    parts = [tag("h3", f"Training data: {kind}"), show(prediction, found.training)]
    if found.refusal:
        parts.insert(1, _caption(found.refusal))
    if unseen:
        chart = show(prediction, found.unseen) if found.unseen else None
        parts += [tag("h3", "Unseen data: free run"), chart or _caption(_NOT_SIMULATED)]
    return parts


def _force(found: Findings, show: Show) -> list[Markup]:
    chart: Chart | None = found.force
    if chart is None:
        lacking = "Only a structure with one mass has a restoring force to show."
        return [_caption(lacking if found.free_run or found.refusal else _NOT_SIMULATED)]
    text = (
        "The model's force along the training record, split into a part that depends on "
        "displacement and one on velocity. Dots that leave the curves show the rest, "
        "such as hysteresis."
    )
    return [_caption(text), show(lambda: chart)]


def _residuals(found: Findings, show: Show) -> list[Markup]:
    if found.residuals is None:
        return [_caption("Residuals need a likelihood, and a series of plain data.")]
    columns = "lag_1", "whiteness_p", "input_correlation", "input_p"
    rows = [
        [
            name,
            *(number(row[column], ".2g") for column in columns),
            _badge("passed" if row["passed"] else "failed", row["passed"]),
        ]
        for name, row in found.residuals.table.to_dict("index").items()
    ]
    header = "Output", "Lag 1", "Whiteness p", "Largest input correlation", "Input p", ""
    return [table(header, rows), show(checks.residuals, found.residuals)]


def _convergence(found: Findings, show: Show) -> list[Markup]:
    attrs = found.fit.attrs
    facts = {
        "Method": attrs["method"],
        "Converged": "yes" if attrs["converged"] else "no",
    }
    facts |= {
        label: number(attrs[key], spec)
        for key, (label, spec) in _RUN.items()
        if key in attrs
    }
    cells = (tag("div", tag("dt", key), tag("dd", x)) for key, x in facts.items() if x)
    text = (
        "Each line ranks one chain's draws among those of all chains, for the parameters "
        "with the largest R-hat. Chains that agree stay near zero."
    )
    if "pareto_k" in attrs:
        text += (
            " These chains share one importance sample, so the sterner tests are that "
            "the run converged and that Pareto k is below 0.7."
        )
    return [tag("dl", *cells), _caption(text), show(parameters.convergence, found.fit)]


def _caption(text: str) -> Markup:
    return tag("p", text, class_="caption")


def _badge(text: str, good: bool) -> Markup:
    return tag("span", text, class_="good" if good else "bad")
