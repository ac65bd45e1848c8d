"""What may drive a structure, and what a sensor may measure.

The command line checks these before it loads JAX, so this module imports none.
"""

from collections.abc import Sequence
from typing import Any

EXCITATIONS = ("force", "base_displacement", "base_acceleration", "none")
ABSOLUTE = ("displacement", "velocity", "acceleration")
QUANTITIES = (*ABSOLUTE, *(f"relative_{name}" for name in ABSOLUTE))


def as_excitation(value: Any) -> str:
    return _one_of("excitation", value, EXCITATIONS)


def as_quantity(value: Any) -> str:
    return _one_of("measured", value, QUANTITIES)


def _one_of(name: str, value: Any, choices: Sequence[str]) -> str:
    """The choice that `value` spells, with spaces or hyphens for underscores."""
    spelt = str(value).lower().replace(" ", "_").replace("-", "_")
    if spelt not in choices:
        raise ValueError(f"{name} must be one of {tuple(choices)}, not {value!r}.")
    return spelt
