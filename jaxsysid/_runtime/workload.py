"""How long a traced function will take, roughly, on the host or on an accelerator.

It is counted and not timed, so that the same call always runs in the same place, with the
same rounding. The rates are those that `benchmarks/gpu.py` measures, to a factor of two.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from jax.extend import core

# Operations a second: of one core along its vectors, of an accelerator's many threads
# together, and of one of those threads.
_CORE_RATE, _ACCELERATOR_RATE, _THREAD_RATE = 2e10, 1e12, 7e8
# Seconds for each operation that XLA launches, of which it fuses several into one.
_LAUNCH = 1e-6
# These take a polynomial's worth of operations.
_TRANSCENDENTAL = {"exp", "expm1", "log", "log1p", "pow", "logistic", "tanh", "erf"}
_TRANSCENDENTAL |= {"sin", "cos", "tan", "atan", "atan2", "sinh", "cosh"}
_POLYNOMIAL = 20


class Workload(NamedTuple):
    """Counts of operations. A loop of unknown length counts as one turn.

    Attributes:
        entries: On single numbers, outside any kernel of our own.
        launches: On whole arrays, likewise.
        serial: Those that each thread of our kernels makes.
    """

    entries: float
    launches: float
    serial: float

    def on_core(self) -> float:
        return self.entries / _CORE_RATE

    def on_accelerator(self) -> float:
        waiting = self.launches * _LAUNCH + self.serial / _THREAD_RATE
        return waiting + self.entries / _ACCELERATOR_RATE


def workload(jaxpr: core.Jaxpr) -> Workload:
    return Workload(*_counts(jaxpr, inside=False))


def _counts(jaxpr: core.Jaxpr, inside: bool) -> np.ndarray:
    total = np.zeros(3)
    equation: Any
    for equation in jaxpr.eqns:
        name, settings = equation.primitive.name, equation.params
        if parts := list(core.jaxprs_in_params(settings)):
            turns = settings["length"] if name == "scan" else 1
            total += turns * sum(_counts(x, inside or name == "mpmd_map") for x in parts)
            continue
        each = _POLYNOMIAL if name in _TRANSCENDENTAL else 1
        if name == "dot_general":
            summed = settings["dimension_numbers"][0][0]
            each = math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
        entries = sum(getattr(v.aval, "size", 0) for v in equation.outvars)
        total += (0, 0, each) if inside else (each * entries, 1, 0)
    return total
