"""One measurement. It reads a job from its input, and writes a line after each run."""

import importlib
import json
import os
import signal
import sys
import time
from importlib.metadata import version
from pathlib import Path


def measure(job, output):
    # The alarm ends the process even inside compiled code.
    signal.alarm(job["timeout"])
    allowed = sorted(os.sched_getaffinity(0))
    cores = job["cores"] or len(allowed)
    if cores > len(allowed):
        sys.exit(f"This needs {cores} cores, and may use {len(allowed)}.")
    os.sched_setaffinity(0, allowed[-cores:])

    start = time.perf_counter()
    module, _, function = job["driver"].partition(":")
    module = importlib.import_module(f"rivals.{module}")
    imported = time.perf_counter()
    signal.alarm(job["timeout"])
    run = getattr(module, function or "prepare")(job["problem"], **job["settings"])
    prepared = time.perf_counter()
    found = run(job["seed"])
    end = time.perf_counter()

    def write(found, times):
        about = {"cores": cores, "versions": {n: version(n) for n in module.PACKAGES}}
        line = json.dumps(about | times | found, default=lambda x: x.tolist())
        print(line, file=output, flush=True)

    times = {"import": imported - start, "cold": end - imported}
    if job["repeat"]:
        write(found, times)
        signal.alarm(job["timeout"])
        start = time.perf_counter()
        found = run(job["seed"] + 1000)
        write(found, {"warm": time.perf_counter() - start})
    else:
        write(found, times | {"warm": end - prepared})


with Path(sys.argv[1]).open("w") as output:
    measure(json.load(sys.stdin), output)
