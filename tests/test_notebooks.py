"""What the notebooks store. `python notebooks/run.py` runs them."""

import re
from pathlib import Path

import nbformat
import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"
# A path from the root of a disk or from a home folder, but not a URL or a unit.
MACHINE_PATH = re.compile(r"(?<![\w.:/)>])~?/\w+/[\w.]|\b[A-Z]:\\")


@pytest.fixture(params=sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def path(request):
    return request.param


@pytest.fixture
def cells(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    return notebook.cells


@pytest.fixture
def outputs(cells):
    return [output for cell in cells for output in cell.get("outputs", [])]


def test_it_was_run_in_order_and_keeps_its_figures(cells, outputs):
    counts = [cell.execution_count for cell in cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert any("image/png" in output.get("data", {}) for output in outputs)


def test_it_stores_no_error_progress_bar_or_warning_but_of_misfit(outputs):
    assert not [x for x in outputs if x.output_type == "error"]
    for line in "".join(
        x.text for x in outputs if x.get("name") == "stderr"
    ).splitlines():
        assert line.startswith("MisfitWarning: ")


def test_it_stores_no_machine_path_or_timestamp(cells, outputs):
    texts = [cell.source for cell in cells if cell.cell_type == "code"]
    texts += [x.get("text") or x.get("data", {}).get("text/plain", "") for x in outputs]
    assert not MACHINE_PATH.findall("\n".join(texts))
    assert not [cell for cell in cells if "execution" in cell.metadata]


def test_its_links_lead_to_files(cells):
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    for link in re.findall(r"\]\((?!https:)([^)#]+)", prose):
        assert (FOLDER / link).is_file()


def test_it_is_small(path):
    assert path.stat().st_size < 350_000
