"""Units: reading them from labels, and converting on request."""

import re
from functools import cache
from typing import Any

import numpy as np

_SECONDS = {
    1.0: "s sec secs second seconds",
    1e-3: "ms msec millis millisecond milliseconds",
    1e-6: "us \u03bcs usec micros microsecond microseconds",
    1e-9: "ns nanosecond nanoseconds",
    60.0: "min minute minutes",
    3600.0: "h hr hour hours",
    86400.0: "day days",
}
TIME_UNITS = {name: size for size, names in _SECONDS.items() for name in names.split()}

_BRACKETS = str.maketrans("\uff08\uff09\uff3b\uff3d", "()[]")
_SUFFIX = re.compile(r"(.*?)\s*(?:\[([^\[\]]*)\]|\(((?:[^()]|\([^()]*\))*)\))", re.S)
_ATOM = (
    r"(?:[numckM\u00b5\u03bc]?(?:m|s|g|N|Nm|V|A|Pa|Hz|W|rad|bar|strain)|G|in|ft|lbf?"
    r"|psi|rpm|deg|°C?|%|-|(?i:volts?|amps?|newtons?|sec|seconds?|counts?|sequence))"
    r"\^?[23²³]?"
)
_COMMON_UNIT = re.compile(rf"{_ATOM}(?:[/*·. ]{_ATOM})*|\[.*\]|\(.*\)")
_SI = ("m", "m/s", "m/s^2", "N", "N m", "N/m", "Pa", "V", "A", "W", "kg", "K", "s")
# What a test engineer means. To pint, a mil is an angle and MM a concentration.
_ON_A_RIG = {
    r"(?i)^(?:[mcu]?m|in|ft)(?:/s.*)?$": lambda length: length[0].lower(),
    r"(?<=[a-z])([23])\b": r"^\1",
    r"N(m?m)\b": r"N \1",
    r"(?i)\bmils?\b": "thou",
    r"(?i)\bgals?\b": "Gal",
    r"(?i)^ips$": "in/s",
    r"^[u\u00b5\u03bc][eE]$": "microstrain",
}
_NOT_MASSES = {r"^(m?)[gG](?:'?s)?$": r"\1g_0", r"(?i)\b(?:lb|pound)s?\b": "lbf"}


def split_unit(label: str) -> tuple[str, str]:
    """`"Force (kN)"` or `"Force [kN]"` as `("Force", "kN")`."""
    if match := _SUFFIX.fullmatch(label.strip().translate(_BRACKETS)):
        return match[1], (match[2] or match[3] or "").strip()
    return label.strip(), ""


def looks_like_unit(text: str) -> bool:
    return bool(_COMMON_UNIT.fullmatch(text)) or seconds_in(text) is not None


def seconds_in(unit: str) -> float | None:
    """The length of a unit of time; `None` for anything else."""
    return TIME_UNITS.get(unit.casefold())


def convert(values: np.ndarray, unit: str, target: str) -> tuple[np.ndarray, str]:
    """`values` in the unit `target`, which may be `"SI"`, and that unit's name."""
    registry = _registry()
    masses = target != "SI" and all(
        _parse(name, masses=True).is_compatible_with("kg") for name in (unit, target)
    )
    quantity = registry.Quantity(values, _parse(unit, masses))
    if target == "SI":
        base = registry.Quantity(1.0, quantity.units).to_base_units().units
        named = (si for si in _SI if quantity.is_compatible_with(si))
        target = next(named, f"{base:~C}".replace("**", "^"))
    if not quantity.is_compatible_with(wanted := _parse(target, masses)):
        raise ValueError(f"{unit!r} and {target!r} measure different things.")
    return quantity.m_as(wanted), target


def _parse(unit: str, masses: bool) -> Any:
    spelled = re.sub(r"\b[A-Z][a-z]{3,}", lambda word: word[0].lower(), unit)
    for pattern, meaning in (_ON_A_RIG | ({} if masses else _NOT_MASSES)).items():
        spelled = re.sub(pattern, meaning, spelled)
    try:
        return _registry().parse_units(spelled)
    except Exception:  # pint's parser lets its tokenizer's errors through
        raise ValueError(f"{unit!r} is not a known unit.") from None


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


def length_unit(unit: str, order: int) -> str:
    """The `mm` of `mm/s^2`, a derivative of that `order`; `""` if it names none."""
    per_time = ("", "/s", r"/s(?:\^2|²|2|\*\*2|/s)")[order]
    return found[1] if (found := re.fullmatch(f"(.+){per_time}", unit)) else ""
