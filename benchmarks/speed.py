"""jaxsysid beside its peers, on the same problems and cores. It needs Linux.

python benchmarks/speed.py [STUDY ...] [--only NAME ...] [--results FILE] [--plot FILE]

Every measurement is a fresh process. "Cold" is its first answer, with compilation and
without imports or a cache on disk; "warm" is an answer once everything is compiled.
Results are merged into a file, so that one library can be measured again alone.

The peers need environments of their own, and `nuts` needs JAXSYSID_DATA and CmdStan:

    UV_PROJECT_ENVIRONMENT=../peers uv sync --only-group peers
    uv venv ../uqpy && uv pip install --python ../uqpy UQpy numba "setuptools<81"
    micromamba create -p ../cmdstan -c conda-forge cmdstan

UQpy can be no dependency group, as it pins NumPy 1.26.
"""

import argparse
import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib

import timing  # noqa: F401  # isort: skip  (puts the test problems on the path)

from rivals.cases import PROBLEMS, scored
from rivals.plot import plot
from rivals.report import report
from rivals.studies import HARD, STUDIES

HERE = Path(__file__).resolve().parent


def measure(python, job, environment):
    """The runs of one process. If it ends badly, the last of them says how."""
    with tempfile.NamedTemporaryFile("r") as output, tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            [*shlex.split(python), "-m", "rivals", output.name],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=environment,
            start_new_session=True,
        )
        try:
            process.communicate(json.dumps(job).encode())
        finally:
            # A peer that is cut short leaves its pool behind.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        runs = [scored(json.loads(line), job["problem"]) for line in output]
        if process.returncode in (-signal.SIGALRM, 128 + signal.SIGALRM):
            runs.append({"failure": f"no answer in {job['timeout']} s"})
        elif process.returncode:
            log.seek(0)
            lines = log.read().splitlines() or [f"exit code {process.returncode}"]
            print(*lines[-20:], sep="\n", file=sys.stderr)
            cause = next((x for x in reversed(lines) if "Error" in x), lines[-1])
            runs.append({"failure": cause[:120]})
    return runs


def run_problem(study, case, entries, options, results):
    problem = PROBLEMS[case]()
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(
                map(str, [HERE, HERE.parent, HERE.parent / "tests"])
            ),
            "JAX_ENABLE_COMPILATION_CACHE": str(study == "cache"),
            "XDG_CACHE_HOME": cache,
            "MPLCONFIGDIR": matplotlib.get_cachedir(),
        }
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        for name, entry in entries.items():
            python = getattr(options, f"{entry.python}_python", sys.executable)
            job = vars(entry) | {"problem": problem, "timeout": options.timeout}
            runs = results.setdefault(study, {}).setdefault(case, {})[name] = []
            for seed in range(1 if entry.slow else options.seeds):
                print(f"{study}, {case}: {name}, seed {seed}", file=sys.stderr)
                runs += measure(python, job | {"seed": seed}, environment)
                options.results.write_text(json.dumps(results, indent=1))
                if "failure" in runs[-1]:
                    break


def run_study(study, options, results):
    cases, entries = STUDIES[study]
    for case in cases:
        chosen = {
            name: entry
            for name, entry in entries.items()
            if name.startswith(tuple(options.only))
            and not (entry.variant and case in HARD)
        }
        if chosen and case in options.problems:
            run_problem(study, case, chosen, options, results)


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("studies", nargs="*", metavar="STUDY", help=f"{', '.join(STUDIES)}; default: all")
    add("--only", nargs="+", default=[""], metavar="NAME", help="rows that start so")
    add("--problems", nargs="+", default=PROBLEMS, choices=PROBLEMS, metavar="NAME")
    add("--seeds", type=int, default=3, metavar="N", help="the slowest rows take one")
    add("--timeout", type=int, default=300, metavar="S", help="for each run")
    add("--results", type=Path, default="speed.json", metavar="FILE")
    add("--report", action="store_true", help="run nothing, and report from the file")
    add("--plot", type=Path, metavar="FILE", help="draw the evidence study")
    for name, default in {
        "peers": "../peers/bin/python",
        "uqpy": "../uqpy/bin/python",
        "stan": "micromamba run -p ../cmdstan ../peers/bin/python",
    }.items():
        add(f"--{name}-python", default=default, metavar="COMMAND", help=default)
    options = parser.parse_args()
    options.studies = options.studies or list(STUDIES)
    if unknown := set(options.studies) - set(STUDIES):
        parser.error(f"no study {unknown.pop()!r}; choose from {', '.join(STUDIES)}")
    if options.report and not options.results.exists():
        parser.error(f"{options.results} does not exist; name a file with --results")
    return options


def main():
    options = parse()
    results = json.loads(options.results.read_text()) if options.results.exists() else {}
    for study in options.studies:
        if not options.report:
            run_study(study, options, results)
        for case, runs in results.get(study, {}).items():
            if case in options.problems:
                report(study, case, runs)
    if options.plot:
        plot(results["evidence"], options.plot)


if __name__ == "__main__":
    main()
