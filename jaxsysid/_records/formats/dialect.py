"""What every format is told, and how it declines a file."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

_NUMBER = r"[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?"


class Refusal(ValueError):
    """Why a file cannot be read, worded to follow "Cannot read rig.csv: "."""


@dataclass(frozen=True)
class Dialect:
    """What the user says about how the file was written."""

    decimal: str | None
    encoding: str
    missing: tuple[str | float, ...]
    wrapped: bool | None
    pandas: Mapping[str, Any] | None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if not all(isinstance(marker, str | Real) for marker in self.missing):
            raise ValueError(f"missing must be numbers or words, not {self.missing!r}.")
        if not isinstance(self.pandas, Mapping | None):
            raise ValueError(
                f"pandas must be options such as {{'skiprows': 3}}, not {self.pandas!r}."
            )
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"encoding={self.encoding!r} is not known.") from None

    @property
    def missing_words(self) -> list[str]:
        return [marker for marker in self.missing if isinstance(marker, str)]

    @property
    def missing_numbers(self) -> list[float]:
        numeric = (m for m in self.missing if re.fullmatch(_NUMBER, str(m)))
        return [float(marker) for marker in numeric]

    def text(self, path: Path) -> str:
        # Numbers are ASCII, so a stray byte in a label need not stop the reading.
        text = path.read_text(self.encoding, errors="replace")
        if "\0" in text:
            line = text.count("\n", 0, text.index("\0")) + 1
            raise Refusal(
                f"line {line} has a zero byte, so the file is binary, damaged or in "
                "another encoding. For UTF-16, pass encoding='utf-16'."
            )
        return text
