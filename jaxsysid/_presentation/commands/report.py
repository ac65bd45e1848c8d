"""What a command hands back."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Report:
    """A command's result, as text for a person and as data for `--json`.

    `errors` says why any of its files could not be written.
    """

    text: str
    data: dict[str, Any]
    files: list[Path]
    converged: bool
    errors: list[str]

    def as_text(self) -> str:
        return "\n".join([self.text, "", *(f"Wrote {file}" for file in self.files)])

    def as_json(self) -> str:
        extra = {"converged": self.converged, "files": list(map(str, self.files))}
        return json.dumps(_finite(self.data | extra), indent=2, allow_nan=False)


def _finite(value: Any) -> Any:
    """JSON has no NaN, so a number that is not known becomes null."""
    if isinstance(value, dict):
        return {key: _finite(x) for key, x in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
