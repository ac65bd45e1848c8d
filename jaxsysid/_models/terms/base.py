"""What a force term is, and how terms add up."""

import abc
import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
from numpyro.distributions import Distribution

from ..parameters import Parameter, check_parameters, draw

# `(z, v, *states) -> force`, or `(force, *rates)` for a term with internal states.
type Rule = Callable[..., Any]


class Law(NamedTuple):
    """A term whose parameters have been drawn.

    Attributes:
        evaluate: `(z, v, x) -> (force, rates)`, where `x` and `rates` are dicts that
            hold the internal states by name.
        x0: The internal states at the first sample, to be passed on to `simulate`.
    """

    evaluate: Callable[[Any, Any, Mapping[str, Any]], tuple[Any, dict[str, Any]]]
    x0: dict[str, Parameter]


class AbstractForce(eqx.Module):
    """A force that resists the displacement `z` and velocity `v` across it."""

    @abc.abstractmethod
    def law(self, suffix: str = "") -> Law:
        """Draw the parameters. `suffix` is appended to the names of sites and states."""

    @abc.abstractmethod
    def names(self, suffix: str = "") -> list[str]:
        """The names of the sample sites and the internal states."""

    @property
    @abc.abstractmethod
    def parts(self) -> tuple["AbstractTerm", ...]:
        """The single terms that make up this force."""

    def __add__(self, other: "AbstractForce") -> "Sum":
        return Sum([self, other])


class AbstractTerm(AbstractForce):
    """One term. Its fields that are not static are its parameters, and name its sites.

    Attributes:
        label: Tells two terms apart: with `label="left"`, the site `k` is `k_left`.
    """

    label: str = eqx.field(default="", static=True, kw_only=True)
    # The parameters that the term divides by.
    _positive: ClassVar[tuple[str, ...]] = ()

    def __check_init__(self) -> None:
        for name, value in self.parameters.items():
            check_parameters(self, positive=name in self._positive, **{name: value})
        check_parameters(self, **self.states)

    @property
    def parameters(self) -> dict[str, Parameter]:
        """The prior or the number of each parameter."""
        return {
            field.name: getattr(self, field.name)
            for field in dataclasses.fields(self)
            if not field.metadata.get("static") and field.name != "x0"
        }

    @property
    def states(self) -> dict[str, Parameter]:
        """The internal states, with their values or priors at the first sample."""
        return {}

    @abc.abstractmethod
    def rule(self, p: Mapping[str, Any]) -> Rule:
        """The force for the parameter values `p`.

        What depends on the parameters alone is computed here, outside the solver's loop.
        """

    @property
    def parts(self) -> tuple["AbstractTerm", ...]:
        return (self,)

    def names(self, suffix: str = "") -> list[str]:
        priors = [n for n, p in self.parameters.items() if isinstance(p, Distribution)]
        return [name + self._suffix(suffix) for name in (*priors, *self.states)]

    def law(self, suffix: str = "") -> Law:
        suffix = self._suffix(suffix)
        rule = self.rule(self._draw(suffix))
        x0 = {name + suffix: start for name, start in self.states.items()}

        def evaluate(z: Any, v: Any, x: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
            if not x0:
                return rule(z, v), {}
            force, *rates = rule(z, v, *(x[name] for name in x0))
            return force, dict(zip(x0, rates, strict=True))

        return Law(evaluate, x0)

    def _draw(self, suffix: str) -> dict[str, Any]:
        return {name: draw(name + suffix, p) for name, p in self.parameters.items()}

    def _suffix(self, suffix: str) -> str:
        return f"_{self.label}{suffix}" if self.label else suffix


class Sum(AbstractForce):
    """Terms side by side, as `a + b` builds them. Their forces add up."""

    terms: tuple[AbstractTerm, ...]

    def __init__(self, terms: "Terms" = ()):
        forces = list(terms) if isinstance(terms, Iterable) else [terms]
        for force in forces:
            if not isinstance(force, AbstractForce):
                raise TypeError(
                    f"Expected force terms such as terms.Linear(k=...), not {force!r}."
                )
        self.terms = tuple(part for force in forces for part in force.parts)

    @property
    def parts(self) -> tuple[AbstractTerm, ...]:
        return self.terms

    def names(self, suffix: str = "") -> list[str]:
        return [name for term in self.terms for name in term.names(suffix)]

    def law(self, suffix: str = "") -> Law:
        check_distinct(self.names(suffix))
        laws = [term.law(suffix) for term in self.terms]

        def evaluate(z: Any, v: Any, x: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
            total, all_rates = 0.0, {}
            for law in laws:
                force, rates = law.evaluate(z, v, x)
                total, all_rates = total + force, all_rates | rates
            return total, all_rates

        return Law(evaluate, {name: x for law in laws for name, x in law.x0.items()})


type Terms = AbstractForce | Iterable[AbstractForce]


def check_distinct(names: Iterable[str]) -> None:
    """Refuse terms that would share a site or a state."""
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(
            f"The names {repeated} are used twice. Tell the terms apart with a label, as "
            'in terms.Linear(k=..., label="left").'
        )
