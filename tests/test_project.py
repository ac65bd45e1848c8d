"""The manual's code, and the rules that hold the package together."""

import ast
import re
from pathlib import Path

import pytest

import jaxsysid as jsi

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "jaxsysid"
LAYERS = [
    "_runtime",
    "_numerics",
    "_records",
    "_dynamics",
    "_models",
    "_target",
    "_methods",
    "_driver",
    "_analysis",
    "_presentation",
]


def code_of(page):
    return re.findall(r"^```py(?:thon)?\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if code_of(page)
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_the_manuals_code_runs_without_a_warning(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in code_of(page):
        exec(compile(block, page.name, "exec"), names)


def test_every_public_name_is_documented():
    documented = re.findall(r"::: jaxsysid\.(\w+)", (ROOT / "docs/api.md").read_text())
    assert sorted(documented) == sorted(jsi.__all__)


def imported_folders(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            source = path.parents[node.level - 1].joinpath(
                *(node.module or "").split(".")
            )
            yield from source.relative_to(PACKAGE).parts[:1]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_those_above_it(layer):
    below = set(LAYERS[LAYERS.index(layer) + 1 :])
    for path in (PACKAGE / layer).rglob("*.py"):
        assert not below & set(imported_folders(path)), path
