"""Warnings that point at the user's own call."""

import os
import warnings

_HERE = os.path.dirname(__file__)


def caution(message: str) -> None:
    warnings.warn(message, skip_file_prefixes=(_HERE,), stacklevel=2)
