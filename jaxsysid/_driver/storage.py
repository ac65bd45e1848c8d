"""Nested states as JSON and plain arrays, so that nothing is ever pickled."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._dynamics.control import Resolution
from .._methods.base import Value
from .._numerics.transport import TransportMap

# Named tuples, which JAX takes apart too, by their tags.
_TUPLES = {Resolution: "resolution", TransportMap: "transport map"}


def encode(item: Any, arrays: dict[str, np.ndarray]) -> Any:
    """`item` as JSON values. Its arrays go into `arrays`, and are referred to by key."""
    if isinstance(item, np.ndarray | np.generic):
        key = f"array{len(arrays)}"
        arrays[key] = np.asarray(item)
        return {"array" if isinstance(item, np.ndarray) else "scalar": key}
    if item is None or isinstance(item, bool | int | float | str):
        return item
    if isinstance(item, Value):
        tag, names = item.tag, [x.name for x in dataclasses.fields(item)]  # pyright: ignore
    elif type(item) in _TUPLES:
        tag, names = _TUPLES[type(item)], item._fields
    elif isinstance(item, Mapping):
        return {"mapping": {key: encode(value, arrays) for key, value in item.items()}}
    elif type(item) in (tuple, list):
        return [encode(value, arrays) for value in item]
    else:
        raise TypeError(f"A checkpoint cannot hold a {type(item).__name__}.")
    fields = {name: encode(getattr(item, name), arrays) for name in names}
    return {"tag": tag, "fields": fields}


def decode(item: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if isinstance(item, list):
        return tuple(decode(value, arrays) for value in item)
    if not isinstance(item, dict):
        return item
    if "array" in item:
        return arrays[item["array"]]
    if "scalar" in item:
        return arrays[item["scalar"]][()]
    if "mapping" in item:
        return {key: decode(value, arrays) for key, value in item["mapping"].items()}
    kind = (Value.by_tag | {tag: kind for kind, tag in _TUPLES.items()})[item["tag"]]
    return kind(**{name: decode(x, arrays) for name, x in item["fields"].items()})
