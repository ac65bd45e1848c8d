"""Structures with any number of masses."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import equinox as eqx

from ..parameters import Parameter, check_parameters, draw
from ..terms.base import Sum, Terms, check_distinct
from .base import AbstractStructure
from .kinds import as_excitation, as_quantity
from .motion import Body, Link

type Ends = tuple[int, int | str]


def _as_links(links: Mapping[Ends, Terms]) -> tuple[tuple[Ends, Sum], ...]:
    if not isinstance(links, Mapping) or not all(
        isinstance(ends, tuple) and len(ends) == 2 for ends in links
    ):
        raise TypeError('links must be a dict like {(0, "base"): terms, (1, 0): terms}.')
    return tuple((ends, Sum(terms)) for ends, terms in links.items())


def _as_sensors(measured: Any) -> tuple[tuple[str, int], ...]:
    if not measured or not all(
        isinstance(sensor, tuple | list) and len(sensor) == 2 for sensor in measured
    ):
        raise TypeError(
            "measured must list a quantity and a mass for each output channel, as in "
            f'[("acceleration", 0), ("acceleration", 1)], not {measured!r}.'
        )
    return tuple((as_quantity(quantity), mass) for quantity, mass in measured)


def _as_tuple(values: Any) -> tuple[Any, ...]:
    return tuple(values) if hasattr(values, "__iter__") else (values,)


class _KeepsOrder(type(AbstractStructure)):
    """equinox sorts the keys of any dict that it is given, and `0 < "ground"` fails."""

    def __call__(cls, *args: Any, **keywords: Any) -> Any:
        def ordered(value: Any) -> Any:
            return OrderedDict(value) if isinstance(value, dict) else value

        keywords = {name: ordered(value) for name, value in keywords.items()}
        return super().__call__(*map(ordered, args), **keywords)


class Structure(AbstractStructure, metaclass=_KeepsOrder):
    """Masses joined by force terms, each with `m x'' + the forces of its links = force`.

    Masses are numbered from 0. Sites carry their place: `m_0`, `k_0` for a link to the
    base, `k_1_0` for the link `(1, 0)`, `Fc_1_ground`, `x0_z_1`. It takes the same
    keywords as `Oscillator`; a scalar prior for an offset, a gain or the noise gives
    each channel a value of its own.

    Attributes:
        masses: A prior or a number for each, in kg.
        links: Terms by their two ends `(i, j)`, where `j` is another mass, `"base"` or
            `"ground"`. They act on the displacement of `i` less that of `j`.
        measured: A quantity (as in `Oscillator`) and a mass for each output channel.
        excitation: As in `Oscillator`.
        forced: The mass that each input channel pushes, when the inputs are forces.
        x0: A `(displacement, velocity)` against the base for each mass; at rest if empty.
    """

    masses: tuple[Parameter, ...] = eqx.field(converter=_as_tuple)
    links: tuple[tuple[Ends, Sum], ...] = eqx.field(converter=_as_links)
    measured: tuple[tuple[str, int], ...] = eqx.field(static=True, converter=_as_sensors)
    excitation: str = eqx.field(default="force", static=True, converter=as_excitation)
    forced: tuple[int, ...] = eqx.field(default=(0,), static=True, converter=_as_tuple)
    x0: tuple[tuple[Parameter, Parameter], ...] = eqx.field(default=(), converter=tuple)

    def __check_init__(self) -> None:
        count = len(self.masses)
        masses = {f"m_{index}": mass for index, mass in enumerate(self.masses)}
        check_parameters(self, positive=True, scalar=True, **masses)
        places: list[Any] = [*self.forced, *(mass for _, mass in self.measured)]
        for (first, second), _ in self.links:
            if first == second:
                raise ValueError(f"The link {(first, second)} joins a mass to itself.")
            places += [first] if second in ("base", "ground") else [first, second]
        for place in places:
            if not (isinstance(place, Integral) and 0 <= int(place) < count):
                raise ValueError(
                    f"There is no mass {place!r}: they are numbered 0 to {count - 1}. "
                    'Only the second end of a link may be "base" or "ground".'
                )
        if self.x0 and [len(_as_tuple(pair)) for pair in self.x0] != [2] * count:
            raise ValueError(
                f"x0 needs a (displacement, velocity) for all {count} masses."
            )
        names = [
            name for ends, terms in self.links for name in terms.names(_suffix(ends))
        ]
        states = [f"{state}_{index}" for state in "zv" for index in range(count)]
        check_distinct([*masses, *states, *names])

    def _channels(self) -> tuple[Sequence[int], Sequence[tuple[str, int]]]:
        return self.forced, self.measured

    def _assemble(self) -> tuple[list[Body], list[Link]]:
        x0 = self.x0 or [(0.0, 0.0)] * len(self.masses)
        bodies = [
            Body(f"_{index}", draw(f"m_{index}", mass), x0[index])
            for index, mass in enumerate(self.masses)
        ]
        links = [Link(*ends, terms.law(_suffix(ends))) for ends, terms in self.links]
        return bodies, links


def _suffix(ends: Ends) -> str:
    return "".join(f"_{end}" for end in ends if end != "base")
