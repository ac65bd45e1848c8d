"""`dashboard`: the results on one page."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from ..._analysis.identify.identification import Identification
from ..._analysis.select import Selection
from ..._driver.digests import arguments_digest
from ..._methods.base import check_count
from ..._runtime.files import replacing
from ..._target.program import Model
from ..charts.marks import Chart
from ..charts.models import Result, fits_of, ranking
from . import sections, verdict
from .encode import encode
from .findings import Findings, examine
from .markup import Markup, join, tag


@dataclass(frozen=True, repr=False)
class Dashboard:
    """One self-contained page, which shows itself in a notebook.

    Attributes:
        html: The whole page.
    """

    html: str

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file."""
        with replacing(Path(path)) as draft:
            draft.write_text(self.html, "utf-8", "xmlcharrefreplace")

    def __repr__(self) -> str:
        return f"<Dashboard of {len(self.html) / 1e6:.1f} MB>"

    def _repr_html_(self) -> str:
        return tag(
            "iframe",
            srcdoc=self.html,
            sandbox="allow-scripts",
            title="jaxsysid dashboard",
            style="width: 100%; height: 820px; border: 1px solid #d0d7de",
        )


def dashboard(
    result: Result,
    path: str | os.PathLike[str] | None = None,
    *,
    unseen: Any = None,
    given: int | None = None,
    model: Model | Mapping[str, Model] | None = None,
    record: Any = None,
    simulate: int = 3,
    title: str = "System identification",
) -> Dashboard:
    """An interactive page of the verdict, the posteriors, the predictions and the checks.

    Args:
        result: A result of `select` or `identify`, a dict of fits, or one fit.
        path: The HTML file to write, if any.
        unseen: A record to predict, or a tuple of the models' arguments. For a result of
            `identify` it is by default the record that was kept back.
        given: How many of its outputs set the initial state or the lags; see `predict`.
        model: The program of one fit, or those of a dict of fits by name. A selection
            knows its own. Without it, the training band is the fit's one-step band.
        record: What `model` was fitted to, or a tuple of its arguments.
        simulate: How many of the leading models are simulated, for their free runs and
            restoring forces. Each takes a few seconds.
        title: The page's heading.
    """
    check_count("simulate", simulate, 0)
    fits, table = fits_of(result), ranking(result)
    programs, args = _programs(result, model), _as_args(record)
    fitted = {fit.attrs.get("arguments_digest") for fit in fits.values()}
    if args and fitted != {arguments_digest(args)}:
        raise ValueError("record= is not what was fitted. Pass other data as unseen=.")
    if isinstance(result, Selection):
        args = result.args
    if isinstance(result, Identification):
        if unseen is None:
            unseen, given = result.validation, result.given if given is None else given
        # The search also chose what the input does between samples.
        unseen = tuple(x.replace(hold=args[0].hold) for x in _as_args(unseen))
    if unseen is not None and not programs:
        raise ValueError(
            "To predict unseen=, pass a Selection, or the program as model=."
        )
    if path is not None and not Path(path).parent.is_dir():
        raise FileNotFoundError(f"There is no folder {Path(path).parent} for the page.")
    found = [
        examine(
            name,
            fits[name],
            programs.get(name) if rank < simulate else None,
            args,
            _as_args(unseen),
            given or 0,
        )
        for rank, name in enumerate(map(str, table.index))
    ]
    page = Dashboard(_page(result, table, found, unseen is not None, title))
    if path is not None:
        page.save(path)
    return page


def _programs(result: Result, model: Any) -> Mapping[str, Model]:
    if model is None and isinstance(result, Selection):
        model = result.models
    if model is None:
        return {}
    names = list(fits_of(result))
    given = model if isinstance(model, Mapping) else {names[0]: model}
    programs = {str(name): program for name, program in given.items()}
    if set(programs) != set(names):
        raise ValueError(f"model= must be a dict with a program for each of {names}.")
    return programs


def _as_args(value: Any) -> tuple[Any, ...]:
    return () if value is None else value if isinstance(value, tuple) else (value,)


def _page(
    result: Any, table: Any, found: list[Findings], unseen: bool, title: str
) -> str:
    charts: list[Chart] = []

    def show(make: Callable[..., Chart], *args: Any) -> Markup:
        # A chart that does not apply to this fit says why, and that stands in its place.
        try:
            charts.append(make(*args))
        except ValueError as reason:
            return tag("p", reason, class_="caption")
        return tag("figure", data_chart=len(charts) - 1)

    top, several = [sections.summary(result, table, found)], len(found) > 1
    if several:
        top.append(sections.comparison(table, found, show))
    names, bodies, leading = list(fits_of(result)), [], 0
    identified = isinstance(result, Identification)
    units = result.parameters["unit"].to_dict() if identified else {}
    for index, model in enumerate(found):
        body = sections.details(model, names, units, unseen, show)
        hidden = {"hidden": ""} if index else {}
        bodies.append(tag("div", body, data_model=index, **hidden))
        leading = leading or len(charts)
    return Template(_asset("page.html")).substitute(
        title=join([title]),
        menu=_menu(table, several),
        body=join(top + bodies),
        data=encode(charts, [index < leading for index in range(len(charts))]),
        style=_asset("page.css"),
        script=_asset("draw.js") + _asset("page.js"),
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _menu(table: Any, several: bool) -> Markup:
    parts = {"verdict": "Verdict", **({"comparison": "Comparison"} if several else {})}
    links = [tag("button", x, data_go=key) for key, x in (parts | sections.PARTS).items()]
    probabilities = table["probability"].map(verdict.probability)
    options = (
        tag("option", f"{name}  ({p})" if p else name, value=index)
        for index, (name, p) in enumerate(probabilities.items())
    )
    switch = tag("label", "Model ", tag("select", *options, id="model"))
    return join([*links, switch] if several else links)
