"""Clock times and dates in a table, as seconds from the first."""

import re
import warnings

import numpy as np
import pandas as pd

CLOCK = re.compile(
    r"(?:(?P<date>\d{1,4}(?:[-/.]\d\d?[-/.]|[-/ ][A-Za-z]{3}[-/ ])\d{1,4})(?:T|,? +))?"
    r"(?P<first>\d+):(?P<second>\d\d)(?::(?P<third>\d\d))?(?P<fraction>[.,]\d+)?"
    r" ?(?P<half>[AaPp][Mm])?(?P<zone> ?(?:Z|UTC|[-+]\d\d:?\d\d))?"
)

_DAY = 86400.0
_NOT_A_TIME = "which is not a time like the others."


def elapsed_seconds(text: pd.Series) -> tuple[np.ndarray, str]:
    """The seconds, NaN where a cell is bad, and what to say about the first such cell."""
    text = text.str.replace(",", ".").str.replace(". ", " ").str.removesuffix(" UTC")
    timed_only = re.fullmatch(r"\d\d:\d\d:\d\d[.\d]*", text.iloc[0])
    iso = "2000-01-01T" + text if timed_only else text
    stamps = pd.to_datetime(iso, format="ISO8601", utc=True, errors="coerce")
    if stamps.notna().all():
        seconds = _since_first(stamps)
        return np.unwrap(seconds, period=_DAY) if timed_only else seconds, ""

    parts = text.str.extract(f"^{CLOCK.pattern}$")
    first, second, third, fraction = (
        parts[name].astype("Float64").to_numpy(float, na_value=np.nan)
        for name in ("first", "second", "third", "fraction")
    )
    dated = bool(parts["date"].notna().any())
    halves = parts["half"].str.lower().fillna("").to_numpy(str)
    if np.isnan(third).all() and not dated and not (halves != "").any():
        if np.isnan(fraction).all():
            fix = "which may be hours and minutes or minutes and seconds."
            return np.full(len(text), np.nan), fix
        # Spreadsheets show times with fractions as mm:ss.0, which wraps every hour.
        whole, period = 60 * first + second, 3600.0
    else:
        hours = np.where(halves == "", first, first % 12 + 12 * (halves == "pm"))
        whole, period = 3600 * hours + 60 * second + np.nan_to_num(third), _DAY
    if np.isnan(whole).any():
        return whole, _NOT_A_TIME
    seconds = whole - whole[0] + np.nan_to_num(fraction) - np.nan_to_num(fraction[0])
    if len(parts["zone"].dropna().unique()) > 1:
        return seconds * np.nan, "and its time zone changes."
    if dated:
        return _with_days(seconds, parts)
    return np.unwrap(seconds, period=period), ""


def instant(text: str) -> int | None:
    """Nanoseconds since 1970, or since midnight where there is no date."""
    text = re.sub(r"(:\d\d)[.,](\d{1,9})\d*", r"\1.\2", text.strip())
    text = re.sub(r"^(\d{8})_", r"\1T", text)
    if (parts := CLOCK.fullmatch(text)) and not parts["date"]:
        minutes_first = parts["fraction"] and not parts["third"]
        text = f"1970-01-01 {'0:' if minutes_first else ''}{text}"
    # Only the time between two such stamps matters, so a swapped month does no harm.
    with warnings.catch_warnings(action="ignore"):
        dotted = bool(re.match(r"\d\d?\.", text))
        stamp = pd.to_datetime(text, dayfirst=dotted, utc=True, errors="coerce")
    return None if pd.isna(stamp) else stamp.value


def _with_days(seconds: np.ndarray, parts: pd.DataFrame) -> tuple[np.ndarray, str]:
    if len(parts["date"].unique()) == 1:
        return seconds, ""
    dates = parts["date"].str.replace("[-. ]", "/", regex=True)
    layouts = ("%Y/%m/%d", "%d/%b/%Y", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y")
    readings = [pd.to_datetime(dates, format=f, errors="coerce") for f in layouts]
    days = [_since_first(reading) for reading in readings if reading.notna().all()]
    # Of 01/02 and 02/02, only one reading lets a recording run through midnight.
    unbroken = [day for day in days if np.abs(np.diff(day)).max() <= _DAY] or days
    if unbroken and all(np.array_equal(day, unbroken[0]) for day in unbroken):
        return seconds + unbroken[0], ""
    return seconds * np.nan, "where day and month are unclear."


def _since_first(stamps: pd.Series) -> np.ndarray:
    return (stamps - stamps.iloc[0]).dt.total_seconds().to_numpy(float)
