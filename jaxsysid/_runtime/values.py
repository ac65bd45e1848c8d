"""The immutable values that a checkpoint can hold."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, dataclass_transform


@dataclass_transform(frozen_default=True)
class Value:
    """A frozen dataclass that is stored under its `tag`, whatever its class is called.

    Its fields are arrays, numbers, strings, `None`, other values, or tuples of these.
    """

    tag: ClassVar[str]
    by_tag: ClassVar[dict[str, type["Value"]]] = {}

    def __init_subclass__(cls, tag: str) -> None:
        dataclass(frozen=True, eq=False)(cls)
        cls.tag, Value.by_tag[tag] = tag, cls

    def replace(self, **changes: Any) -> Self:
        return replace(self, **changes)  # pyright: ignore[reportArgumentType]
