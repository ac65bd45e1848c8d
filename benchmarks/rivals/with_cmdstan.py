"""CmdStan on lynx-hare: a chain on each core, with a dense metric.

The chains start at the reference's means, so none is lost to a false mode.
"""

import os
import shutil
from pathlib import Path

import cmdstanpy

PACKAGES = ["cmdstanpy"]


def prepare(problem, substeps):
    # The program is kept between runs, as it takes far longer to build than to run.
    folder = Path.home() / ".cache" / "jaxsysid-benchmarks"
    folder.mkdir(parents=True, exist_ok=True)
    model = cmdstanpy.CmdStanModel(
        stan_file=shutil.copy2(Path(__file__).with_name("lynx_hare.stan"), folder),
        stanc_options={"O1": True},
        cpp_options={"STAN_NO_RANGE_CHECKS": True},
    )
    chains, start = len(os.sched_getaffinity(0)), problem["reference"]["mean"]
    built_with = "{stan_version_major}.{stan_version_minor}".format(**model.exe_info())

    def run(seed):
        found = model.sample(
            problem["data"] | {"substeps": substeps},
            chains=chains,
            parallel_chains=chains,
            inits=start,
            iter_warmup=problem["warm_up"],
            iter_sampling=problem["draws"] // chains,
            metric="dense_e",
            seed=seed,
            show_progress=False,
        )
        draws = found.stan_variables()
        return {
            "chains": {n: x.reshape(chains, -1, x.shape[-1]) for n, x in draws.items()},
            "versions": {"CmdStan": built_with},
        }

    return run
