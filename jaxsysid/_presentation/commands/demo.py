"""`jaxsysid demo`: viscous against friction damping, on a synthetic energy harvester."""

from argparse import Namespace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ..._analysis.predict import predict
from ..._analysis.select import select
from ..charts.models import ranking
from ..charts.parameters import estimates
from ..charts.prediction import channels, prediction
from ..page import verdict
from ..page.dashboard import dashboard
from ..page.markup import to_precision
from ..paper import draw
from .harvester import TRUTH, UNITS, candidates, experiment
from .report import Report
from .saving import save

_TITLE = "Energy harvester (synthetic data)"


def run(options: Namespace, folder: Path) -> Report:
    rng = np.random.default_rng(options.seed)
    training, unseen = experiment(rng), experiment(rng)
    choice = select(candidates(), training, seed=options.seed, progress=options.progress)
    table = ranking(choice)
    best = str(table.index[0])
    found = estimates(choice.fits[best]).loc[:, ["mean", "sd", "low", "high"]]
    found = found.assign(truth=pd.Series(TRUTH), unit=pd.Series(UNITS))
    (output,) = channels(predict(choice.models[best], choice.fits[best], unseen))

    def write_figure(path: Path) -> None:
        figure = draw(prediction([output]))
        figure.suptitle(f"{_TITLE}: the {best} model on unseen data")
        figure.savefig(path, dpi=150)

    write_page = partial(dashboard, choice, unseen=unseen, title=_TITLE)
    writers = {"prediction.png": write_figure, "dashboard.html": write_page}
    files, errors = save(folder, writers)

    models = table.loc[:, ["probability", "log_evidence", "data_fit", "ockham"]]
    text = [
        "The energy harvester of Green and Worden (2015, section 5), on synthetic data:\n"
        f"{len(training)} samples of base acceleration in, the mass's acceleration out.",
        models.rename_axis(None).to_string(float_format="{:.3f}".format),
        f"The parameters of the {best} model:\n{_beside_the_truth(found)}",
        verdict.accuracy(best, output),
    ]
    data = {
        "data": "synthetic",
        "best": best,
        "models": models.to_dict("index"),
        "parameters": found.to_dict("index"),
        "unseen": output.scores,
    }
    converged = bool(table["converged"].to_numpy().all())
    return Report("\n\n".join(text), data, files, converged, errors)


def _beside_the_truth(found: pd.DataFrame) -> str:
    shown = ["truth", "mean", "sd"]
    rows = [
        [*to_precision([row[key] for key in shown], row["sd"]), row["unit"]]
        for row in found.to_dict("records")
    ]
    return pd.DataFrame(rows, found.index, [*shown, "unit"]).to_string(col_space=10)
