"""Units: reading them from labels, and converting on request."""

import re
from functools import cache
from typing import Any

import numpy as np

from .spelling import in_pint

_PREFIXES = {
    "": 1.0, "m": 1e-3, "milli": 1e-3, "u": 1e-6, "\u03bc": 1e-6, "micro": 1e-6,
    "n": 1e-9, "nano": 1e-9,
}  # fmt: skip
_LONGER = {
    60.0: "min mins minute minutes",
    3600.0: "h hr hrs hour hours",
    86400.0: "day days",
}
TIME_UNITS = {
    prefix + second: size
    for prefix, size in _PREFIXES.items()
    for second in ("s", "sec", "secs", "second", "seconds", "sek", "sekunden")
} | {name: size for size, names in _LONGER.items() for name in names.split()}
# These are too short to be told from the end of a name, such as td.
_ONLY_AS_UNITS = {"d": 86400.0, "ps": 1e-12}

_BRACKETS = str.maketrans("\uff08\uff09\uff3b\uff3d", "()[]")
_SUFFIX = re.compile(r"(.*?)\s*(?:\[([^\[\]]*)\]|\(((?:[^()]|\([^()]*\))*)\))", re.S)
_ATOM = (
    r"(?:[numckM\u00b5\u03bc]?(?:m|s|ms|g|N|Nm|V|A|Pa|Hz|W|rad|bar|strain|ε)|G|in|ft|lbf?"
    r"|[pk]si|kips?|kgf|mils?|min|deg ?[CF]?|°[CF]?|%|-"
    r"|(?i:rpm|gal|volts?|amps?|newtons?|sec|seconds?|counts?|sequence))"
    r"(?:\^?-?[123]|⁻?[¹²³])?"
)
_COMMON_UNIT = re.compile(rf"(?:1/)?{_ATOM}(?:[/*·. ]{_ATOM})*|\[.*\]|\(.*\)")
_SI = (
    *("m", "m/s", "m/s^2", "N", "N m", "N/m", "N s/m", "N m/rad", "Pa"),
    *("V", "A", "W", "kg", "K", "s"),
)


def split_unit(label: str) -> tuple[str, str]:
    """`"Force (kN)"` or `"Force [kN]"` as `("Force", "kN")`."""
    if match := _SUFFIX.fullmatch(label.strip().translate(_BRACKETS)):
        return match[1], (match[2] or match[3] or "").strip()
    return label.strip(), ""


def bare_unit(text: str) -> str:
    """A unit that stands alone, without the brackets that it may have."""
    name, unit = split_unit(text)
    return text.strip() if name else unit


def looks_like_unit(text: str) -> bool:
    return bool(_COMMON_UNIT.fullmatch(text)) or text.casefold() in TIME_UNITS


def seconds_in(unit: str) -> float | None:
    """The length of a unit of time; `None` for anything else."""
    word = bare_unit(unit).casefold().partition(" since ")[0].removesuffix(".")
    return TIME_UNITS.get(word) or _ONLY_AS_UNITS.get(word)


def convert(values: np.ndarray, unit: str, target: str) -> tuple[np.ndarray, str]:
    """`values` in the unit `target`, which may be `"SI"`, and that unit's name."""
    quantity = _registry().Quantity
    if target == "SI":
        given = _parse(unit, masses=False)
        return quantity(values, given).m_as(_base(given)), _in_si(given)
    # g and lb are masses only where nothing else fits.
    for masses in (False, True):
        given, wanted = _parse(unit, masses), _parse(target, masses)
        if _angles(given) != _angles(wanted):
            given, wanted = _as_turns(given), _as_turns(wanted)
        if _alike(given, wanted):
            return quantity(values, given).m_as(wanted), target
    raise ValueError(f"{unit!r} and {target!r} measure different things.")


def _in_si(unit: Any) -> str:
    if str(unit).endswith("hertz") and unit.is_compatible_with("hertz"):
        return "Hz"
    named = (si for si in _SI if _alike(unit, _parse(si, False)))
    return next(named, f"{_base(unit):~C}".replace("**", "^"))


def _alike(unit: Any, other: Any) -> bool:
    # To pint an angle is a plain number, so that 1 Hz would be 1 rad/s.
    return unit.is_compatible_with(other) and _angles(unit) == _angles(other)


def _as_turns(unit: Any) -> Any:
    """Hz and 1/min count turns. 1/s may count turns or radians, so it is left alone."""
    counts = str(unit).endswith("hertz") or unit == _registry().Unit("1/minute")
    return unit * _registry().turn if counts else unit


def _angles(unit: Any) -> float:
    return dict(_registry().Quantity(1.0, _base(unit)).unit_items()).get("radian", 0)


def _base(unit: Any) -> Any:
    return _registry().Quantity(1.0, unit).to_base_units().units


def agree(unit: str, other: str) -> bool:
    """Whether two stated units are the same, however spelled. Unknown ones may be."""
    if not (unit and other) or unit == other:
        return True
    try:
        return np.allclose(convert(np.arange(2.0), unit, other)[0], [0, 1], 1e-12, 0)
    except ValueError:
        return False


def _parse(unit: str, masses: bool) -> Any:
    spelled = in_pint(unit, masses, _is_name)
    try:
        return _registry().parse_units(spelled)
    except Exception:  # pint's parser lets its tokenizer's errors through
        raise ValueError(f"{unit!r} is not a known unit.") from None


def _is_name(word: str) -> bool:
    readings = _registry().parse_unit_name(word)
    return any(word == prefix + name for prefix, name, _ in readings)


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


def length_unit(unit: str, order: int) -> str:
    """The `mm` of `mm/s^2`, a derivative of that `order`; `""` if it names none."""
    per_time = ("", "/s", r"/s(?:\^2|²|2|\*\*2|/s)")[order]
    return found[1] if (found := re.fullmatch(f"(.+){per_time}", unit)) else ""
