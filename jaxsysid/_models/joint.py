"""One model fitted to several records."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import pairwise
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.primitives import Messenger

from .._dynamics import control
from .._dynamics.initial_state import INITIAL_STATE
from .._records import units
from .._records.record import Record
from .parameters import Parameter, check_parameters, draw

_POPULATION = "population"


def _as_names(names: str | Collection[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


class Joint(eqx.Module):
    """Any model of one record, as a model of several: `fit(Joint(model), [a, b])`.

    Parameters are shared unless they are named here. What belongs to one record carries
    its position: `y@0`, `Fc@1`. Initial states are always separate.

    Attributes:
        model: A numpyro program of one record.
        separate: The sites that each record draws from the prior by itself.
        hierarchical: For sites that vary from record to record, the prior (or number) of
            their spread. The site `k` is then the population's median, `k_spread` its
            standard deviation, and `k@0` one member. Members of a parameter that cannot
            be negative are log-normal, with a relative spread; the others are normal.
    """

    model: Callable[[Record], Any]
    separate: tuple[str, ...] = eqx.field(default=(), static=True, converter=_as_names)
    hierarchical: dict[str, Parameter] = eqx.field(default_factory=dict)

    def __check_init__(self) -> None:
        if not isinstance(self.hierarchical, Mapping):
            raise TypeError(
                'hierarchical maps sites to spreads, as in {"k": dist.HalfNormal(0.2)}.'
            )
        check_parameters(self, positive=True, scalar=False, **self.hierarchical)
        if both := set(self.separate) & set(self.hierarchical):
            raise ValueError(f"{sorted(both)} cannot be both separate and hierarchical.")

    def __call__(self, records: Sequence[Record]) -> None:
        """The numpyro program, whose observed sites are `y@0`, `y@1` and so on."""
        if isinstance(records, Record) or not records:
            raise TypeError(
                "Joint takes a list of records. For one of them, use joint.member(index)."
            )
        _check_units(records)
        shared: dict[str, Any] = {}
        for index, record in enumerate(records):
            _as_member(self, str(index), shared)(record)
        if unknown := {*self.separate, *self.hierarchical} - set(shared):
            raise ValueError(
                f"The model has no priors named {sorted(unknown)}; it has {list(shared)}."
            )

    def member(self, index: int | None = None) -> Callable[[Record], None]:
        """The program of one record, for `predict(joint.member(1), fit, record)`.

        With an index it uses that record's parameters. Without one it is a new member:
        like an initial state, its own parameters are drawn from the population, or
        inferred from the first outputs when `predict` is `given` some.
        """
        tag = "new" if index is None else str(index)

        def program(record: Record) -> None:
            if index is None:
                own = [f"{name}@{tag}" for name in (*self.separate, *self.hierarchical)]
                control.active().note(control.Simulation(record, tuple(own)))
            _as_member(self, tag, {}, alone=True)(record)

        # Tells `predict` which of the fitted records this one may go on from.
        program.member = index  # pyright: ignore[reportFunctionMemberAccess]
        return program


def _check_units(records: Sequence[Record]) -> None:
    """A shared parameter cannot be in two units."""
    for side in ("input_units", "output_units"):
        for stated in zip(*(getattr(x, side, ()) for x in records), strict=False):
            if not all(units.agree(*pair) for pair in pairwise(filter(None, stated))):
                raise ValueError(
                    f"The records' {side} differ: {list(stated)}. Read them all with the "
                    'same, as with units="SI".'
                )


class _as_member(Messenger):
    """Name one record's sites, and reuse the draws that earlier records have made."""

    def __init__(
        self, joint: Joint, tag: str, drawn: dict[str, Any], alone: bool = False
    ):
        self.joint, self.tag, self.drawn, self.alone = joint, tag, drawn, alone
        super().__init__(joint.model)

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] not in ("sample", "deterministic"):
            return
        name, infer = msg["name"], msg.get("infer") or {}
        if infer.get(INITIAL_STATE):
            return
        if msg["type"] == "deterministic" or msg["is_observed"] or name == "y":
            msg["name"] = name if self.alone else f"{name}@{self.tag}"
        elif name in self.joint.separate:
            msg["name"], self.drawn[name] = f"{name}@{self.tag}", None
        elif name in self.joint.hierarchical and not infer.get(_POPULATION):
            msg["name"] = f"{name}@{self.tag}"
            msg["fn"] = self._population(name, msg["fn"])
        elif name in self.drawn:
            msg["value"], msg["stop"] = self.drawn[name], True
        else:
            msg["shared_as"] = name

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        if "shared_as" in msg:
            self.drawn[msg.pop("shared_as")] = msg["value"]

    def _population(self, name: str, prior: dist.Distribution) -> dist.Distribution:
        centre = jnp.asarray(numpyro.sample(name, prior, infer={_POPULATION: True}))
        spread = draw(f"{name}_spread", self.joint.hierarchical[name])
        support = getattr(prior.support, "base_constraint", prior.support)
        with jax.ensure_compile_time_eval():
            positive = (jnp.asarray(getattr(support, "lower_bound", -1)) >= 0).all()
        if positive:
            return dist.LogNormal(jnp.log(centre), spread).to_event(prior.event_dim)
        return dist.Normal(centre, spread).to_event(prior.event_dim)
