"""What every format is told, and how it declines a file."""

import codecs
from dataclasses import dataclass
from pathlib import Path


class Refusal(ValueError):
    """Why a file cannot be read, worded to follow "Cannot read rig.csv: "."""


@dataclass(frozen=True)
class Dialect:
    """What the user says about how the file was written."""

    decimal: str | None
    encoding: str

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"encoding={self.encoding!r} is not known.") from None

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
