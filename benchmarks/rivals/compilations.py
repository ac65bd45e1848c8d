"""What a script and `jaxsysid demo` compile, and what they find on disk."""

import tempfile
from collections import Counter

import jax

from jaxsysid._presentation.cli import main

PACKAGES = ["jaxsysid", "jax"]


def script(problem, seed):
    """A fit. The second in a process is to another record of the same shape."""
    from .with_jaxsysid import prepare

    prepare(problem["records"][seed > 0])(seed)


def demo(problem, seed):
    with tempfile.TemporaryDirectory() as folder:
        assert main(["demo", "--quiet", "--seed", str(seed), "--out", folder]) == 0


def prepare(problem):
    events = Counter()

    def count(event, *_, **__):
        events[event.rpartition("/")[2]] += 1

    jax.monitoring.register_event_listener(count)
    jax.monitoring.register_event_duration_secs_listener(count)

    def run(seed):
        events.clear()
        (script if problem else demo)(problem, seed)
        # JAX reports a compilation's duration whether or not the disk served it.
        served = events["cache_hits"]
        return {
            "compiled": events["backend_compile_duration"] - served,
            "from disk": served,
        }

    return run
