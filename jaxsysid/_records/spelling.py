"""A unit as a rig spells it, in words that pint cannot mistake.

Left to itself, pint finds a meaning for nearly any label: `Amps` are attometres a second
and `pk` is a peck. So only the symbols listed here, and names in full, are let through.
"""

import re
import unicodedata
from collections.abc import Callable

_PREFIXES = {
    "p": "pico", "n": "nano", "u": "micro", "\u03bc": "micro", "m": "milli",
    "c": "centi", "d": "deci", "da": "deka", "h": "hecto", "k": "kilo", "K": "kilo",
    "M": "mega", "G": "giga", "": "",
}  # fmt: skip
_SMALL = "p n u \u03bc m"
# Symbol: its name and its prefixes. MV and MA are left out: they are mV and mA in
# capitals more often than not.
_PREFIXED = {
    "m": ("meter", f"{_SMALL} c d k K"),
    "s": ("second", _SMALL),
    "sec": ("second", _SMALL),
    "N": ("newton", f"{_SMALL} c da k K M"),
    "Pa": ("pascal", f"{_SMALL} h k K M G"),
    "bar": ("bar", "m k"),
    "V": ("volt", f"{_SMALL} k K"),
    "A": ("ampere", f"{_SMALL} k"),
    "W": ("watt", f"{_SMALL} k K M"),
    "J": ("joule", f"{_SMALL} k K M"),
    "Hz": ("hertz", "m k K M G"),
    "rad": ("radian", _SMALL),
    "\u03a9": ("ohm", "m k M"),
    "Ohm": ("ohm", "m k M"),
    "T": ("tesla", _SMALL),
    "H": ("henry", _SMALL),
    "L": ("liter", f"{_SMALL} c d"),
    "l": ("liter", f"{_SMALL} c d"),
    "mol": ("mole", f"{_SMALL} k"),
    "Gal": ("galileo", "m"),
}
_SYMBOLS = {
    prefix + symbol: _PREFIXES[prefix] + name
    for symbol, (name, prefixes) in _PREFIXED.items()
    for prefix in ("", *prefixes.split())
} | {
    "K": "kelvin", "t": "tonne", "h": "hour", "d": "day", "%": "percent", "v": "volt",
    "mv": "millivolt", "pC": "picocoulomb", "nC": "nanocoulomb", "mM": "millimolar",
    "uM": "micromolar", "\u03bcM": "micromolar", "nM": "nanomolar",
}  # fmt: skip
# Words that mean one thing in any case.
_WORDS = {
    word: name
    for name, words in {
        "millimeter": "mm", "centimeter": "cm", "micrometer": "um micron microns",
        "inch": "in inches", "foot": "ft feet", "thou": "mil mils thou", "yard": "yd",
        "second": "sec secs", "minute": "min mins", "hour": "hr hrs",
        "kilogram": "kg kgs", "pound": "lbm", "kilonewton": "kn",
        "force_pound": "lbf", "kip": "kip kips klbf", "force_kilogram": "kgf kp",
        "force_gram": "gf", "force_metric_ton": "tf", "force_ounce": "ozf",
        "poundal": "pdl", "psi": "psi", "ksi": "ksi", "kilopascal": "kpa",
        "gigapascal": "gpa", "atm": "atm", "mmHg": "mmhg", "inHg": "inhg",
        "galileo": "gal gals", "standard_gravity": "gn", "horsepower": "hp",
        "(inch/second)": "ips", "(mile/hour)": "mph", "(kilometer/hour)": "kph kmh",
        "ampere": "amp amps", "volt": "vdc", "hertz": "hz cps", "kilohertz": "khz",
        "radian": "rad rads", "degree": "deg degs °", "(degree/second)": "dps",
        "turn": "rev revs cycle cycles", "(turn/minute)": "rpm cpm",
        "(turn/second)": "rps", "degC": "°c degc celsius", "degF": "°f degf fahrenheit",
        "kelvin": "°k degk", "ppm": "ppm", "(meter/meter)": "strain ε",
        "(micrometer/meter)": "ue \u03bce uε \u03bcε ustrain \u03bcstrain microstrain",
        "(millimeter/meter)": "mε mstrain millistrain",
    }.items()
    for word in words.split()
}  # fmt: skip
_GRAVITY = re.compile(r"(u|\u03bc|m|)[gG](?:'?s)?")
_POUNDS = {"lb": "pound", "pound": "pound", "oz": "ounce", "ounce": "ounce"}
# Names that pint knows, but that say no size: which ton, and a count of what?
_VAGUE = ("ton", "count", "point", "unit", "bit", "byte", "pixel", "decibel", "grade")

_FORCE = r"(?:[mckKM]|da)?N|kg[fs]?|lb[fsm]?|oz[fs]?|kips?"
_LENGTH = r"[mcu\u03bc]?m|in|ft"
_REWRITES = {
    r"^\[(.*)\]$|^\(([^()]*)\)$": r"\1\2",
    # A time history holds peak values as it is, which is not so for rms or pk-pk.
    r"(?i)[ _,]*\(?(?:0-)?(?<![a-z]-)(?:pk|peak)\)?$": "",
    r"(?i)(?:°|\bdeg(?:rees?)?\.?)[ _]?(?=[CFK]\b|celsius|fahrenheit)(\w)[a-z]*": r"°\1",
    r"\bg_[0n]\b": "gn",
    r"(?i)\bmicro[ -]strains?": "microstrain",
    r"^(?:U|r|tr)/min$": "rpm",
    r"\b(?:MPA|Mpa)\b": "MPa",
    r"(?i)^(?:[mcu]?m|in|ft)(?:/s.*)?$": lambda length: length[0].lower(),
    r"(?i) per ": "/",
    r"\*\*": "^",
    r"\^[({]([-+]?[\d.]+)[)}]": r"^\1",
    # In ms^-2 the exponent is on the second alone: no rig measures per millisecond.
    rf"\b({_LENGTH}|rad|deg)s(?=\^?-\d)": r"\1 s",
    rf"\b((?>{_FORCE}))(?=[a-z])(s?)({_LENGTH}|)(s?)(?![^\W\d])": r"\1 \2 \3 \4",
    r"\b(in|ft)(lb[fs]?|oz)\b": r"\1 \2",
    r" +(?=[\^\d/)]|-\d|$)": "",
    r"(?<=[^\W_])[-.·⋅\u2219](?=[^\W\d])|[·⋅\u2219*]|(?<=[a-z])\.$": " ",
}
_FACTOR = re.compile(r"(?P<word>(?:[^\W\d]|[°%'])+)(?:\^?(?P<power>[-+]?\d(?:\.\d+)?))?")


def in_pint(unit: str, masses: bool, is_name: Callable[[str], bool]) -> str:
    """The expression for pint. `masses` makes masses of `g` and `lb`.

    `is_name` says whether a word is the full name of one of pint's units.
    """
    text = unicodedata.normalize("NFKC", unit.replace("º", "°")).replace("\u2212", "-")
    # W/m K may mean either of two things, where Ns/m and N/(m s) do not.
    unclear = re.search(r"/ *[^\s()/]+[ *·.-]+(?!pk|peak)[^\W\d]", text)
    for pattern, meaning in _REWRITES.items():
        text = re.sub(pattern, meaning, text.strip())
    if unclear or not text or re.search(r"[^ /()]", _FACTOR.sub("", text).lstrip("1")):
        raise ValueError(f"{unit!r} is not a known unit.")
    words = {factor["word"] for factor in _FACTOR.finditer(text)}
    # In mg/L or g/cm^3, g is a gram.
    grams = masses or any(re.fullmatch(r".?([mlL]|mol)|kg", word) for word in words)

    def spelled(factor: re.Match[str]) -> str:
        if not (name := _name(factor["word"], masses, grams, is_name)):
            raise ValueError(f"{unit!r} is not a known unit.")
        return f"{name}**({factor['power']})" if factor["power"] else name

    return _FACTOR.sub(spelled, text)


def _name(word: str, masses: bool, grams: bool, is_name: Callable[[str], bool]) -> str:
    lower = word.lower()
    singular = lower.removesuffix("s").replace("metre", "meter").replace("litre", "liter")
    if gravity := _GRAVITY.fullmatch(word):
        return _PREFIXES[gravity[1]] + ("gram" if grams else "standard_gravity")
    if singular in _POUNDS:
        return ("" if masses else "force_") + _POUNDS[singular]
    if name := _SYMBOLS.get(word) or _WORDS.get(lower):
        return name
    names = (name for name in (singular, lower) if is_name(name))
    return "" if singular in _VAGUE else next(names, "")
