"""The unit that a universal file's dataset 164 gives to a function without a label."""

from typing import Any

import numpy as np

# Dataset 164 has the number of each unit in one SI unit, to as few as five digits.
_DIGITS = 1e-4
_LENGTHS = {"m": 1, "cm": 100, "mm": 1000, "in": 1 / 0.0254, "ft": 1 / 0.3048}
_FORCES = {
    "N": 1, "kN": 1e-3, "cN": 100, "mN": 1000, "kgf": 1 / 9.80665, "lbf": 0.224809,
    "pdl": 7.23301,
}  # fmt: skip
_TEMPERATURES = {"K": (1, 0), "degC": (1, 273.15), "degF": (1.8, 459.67)}

_GENERAL, _TEMPERATURE = 1, 5
# Data type: its name, its powers of length and force along an axis and about one, and
# its time.
QUANTITIES = {
    2: ("stress", (-2, 1), (-1, 1), ""),
    8: ("displacement", (1, 0), (0, 0), ""),
    9: ("reaction", (0, 1), (1, 1), ""),
    11: ("velocity", (1, 0), (0, 0), "/s"),
    12: ("acceleration", (1, 0), (0, 0), "/s^2"),
    13: ("force", (0, 1), (1, 1), ""),
    15: ("pressure", (-2, 1), (-1, 1), ""),
}


def in_system(dataset: dict[str, Any], system: dict[str, Any]) -> tuple[float, str]:
    """A factor and the unit. The factor is 1 unless the system's units have no name."""
    kind = dataset["ordinate_spec_data_type"]
    if kind == _TEMPERATURE:
        scale = system["temp"], system["temp_offset"]
        fits = (n for n, s in _TEMPERATURES.items() if np.allclose(scale, s, _DIGITS))
        return 1.0, next(fits, "")
    if kind in QUANTITIES:
        _, along, about, time = QUANTITIES[kind]
        powers = about if abs(dataset["rsp_dir"]) > 3 else along
    elif kind == _GENERAL and not dataset["ordinate_temp_unit_exp"]:
        powers = dataset["ordinate_len_unit_exp"], dataset["ordinate_force_unit_exp"]
        # Exponents leave out time, so a length may as well be a velocity.
        if not powers[1]:
            return 1.0, ""
        time = ""
    else:
        return 1.0, ""
    factor, above, below = 1.0, [], []
    bases = (
        (_FORCES, system["force"], powers[1]),
        (_LENGTHS, system["length"], powers[0]),
    )
    for names, size, power in bases:
        name = next(
            (n for n, s in names.items() if np.isclose(size, s, _DIGITS, 0)), None
        )
        if name is None:
            name, factor = next(iter(names)), factor / size**power
        if power:
            written = name if abs(power) == 1 else f"{name}^{abs(power)}"
            (above if power > 0 else below).append(written)
    unit = " ".join(above) or ("1" if below else "rad")
    return factor, "/".join([unit, *below]) + time
