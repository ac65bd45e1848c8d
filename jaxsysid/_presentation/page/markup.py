"""HTML in which every plain string stays text."""

import html
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np


class Markup(str):
    """HTML that `tag` has made, and so is not escaped again."""


def tag(name: str, *children: Any, **attributes: Any) -> Markup:
    """An element. `class_` stands for `class`, and `data_x` for `data-x`."""
    opening = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
        for key, value in attributes.items()
    )
    return Markup(f"<{name}{opening}>{join(children)}</{name}>")


def join(children: Iterable[Any]) -> Markup:
    return Markup(
        "".join(x if isinstance(x, Markup) else html.escape(str(x)) for x in children)
    )


def bullets(sentences: Iterable[str], **attributes: Any) -> Markup:
    items = [tag("li", sentence) for sentence in sentences]
    return tag("ul", *items, **attributes) if items else Markup()


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Markup:
    head = tag("thead", tag("tr", *(tag("th", cell) for cell in header)))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", head, tag("tbody", *body)), class_="scroll")


def number(value: Any, spec: str) -> str:
    return format(value, spec) if np.isfinite(value) else ""


def to_precision(values: Sequence[float], sd: float) -> list[str]:
    """Values down to the second digit of their standard deviation, with one exponent."""
    if not (sd > 0 and np.isfinite([*values, sd]).all()):
        return [number(value, ".4g") for value in values]
    size, error = map(int, np.floor(np.log10([np.abs([*values, sd]).max(), sd])))
    exponent = 0 if -4 < size < 6 else size
    decimals = min(max(exponent - error + 1, 0), 14)
    suffix = f"e{exponent}" if exponent else ""
    # A value far below its sd, as at the foot of a skewed interval, must not read as 0.
    return [
        f"{x:.2g}"
        if 0 < abs(x) < sd / 100
        else f"{x / 10.0**exponent:.{decimals}f}{suffix}"
        for x in values
    ]
