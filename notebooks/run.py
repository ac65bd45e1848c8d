"""Run the notebooks: `python notebooks/run.py [--write] [NOTEBOOK...]`.

Unlike `jupyter execute`, it fails on a warning, such as that of a fit which has not
converged, and it stores neither progress bars nor the times of the run.
"""

import argparse
import os
import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient

PROGRESS_BAR = re.compile(r"\r[^\r\n]*%\|[^\r\n]*")
# Some models are wrong on purpose. Their warnings stay, without the kernel's path.
MISFIT = re.compile(r"\S+: (MisfitWarning: .*\n)  .*\n")


def tidy_errors(cell):
    errors = [output for output in cell.outputs if output.get("name") == "stderr"]
    text = PROGRESS_BAR.sub("", "".join(x.text for x in errors))
    if warning := MISFIT.sub("", text).strip():
        raise SystemExit(f"{cell.source}\n\nThis cell warned:\n{warning}")
    cell.outputs = [output for output in cell.outputs if output not in errors]
    if misfits := "".join(MISFIT.findall(text)):
        cell.outputs.insert(
            0, nbformat.v4.new_output("stream", name="stderr", text=misfits)
        )


def run(path, write):
    notebook = nbformat.read(path, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    needs_data = any("JAXSYSID_DATA" in cell.source for cell in code)
    if needs_data and not os.environ.get("JAXSYSID_DATA"):
        print(f"Skipping {path.name}, as JAXSYSID_DATA is not set")
        return
    print(f"Running {path.name}", flush=True)
    NotebookClient(notebook, record_timing=False).execute()
    for cell in code:
        tidy_errors(cell)
    if write:
        nbformat.write(notebook, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="by default, all")
    parser.add_argument("--write", action="store_true", help="store the new outputs")
    options = parser.parse_args()
    for path in options.notebooks or sorted(Path(__file__).parent.glob("*.ipynb")):
        run(path, options.write)
