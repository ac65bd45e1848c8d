"""Predicting a stretch that follows the fitted one, with its hidden states carried on."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpyro import handlers
from numpyro.primitives import Messenger

from .._dynamics import control
from .._dynamics.timeline import rounding
from .._models.sequential import AbstractSequential
from .._records.record import Record
from .._target import sites
from .._target.program import Model, records_in, with_records
from .._target.sites import Site


def lead_up(fitted: Record, new: Record) -> int | None:
    """How many fitted samples come before `new`, if that goes on from within them.

    Its times must be the fitted ones or the next, and its signals the same where they
    overlap. Outputs count only without an input, so that they cannot leak.
    """
    if fitted.periodic or new.periodic or (fitted.u is None) != (new.u is None):
        return None
    slack = 1e3 * rounding(new.t[0], new.steps[0])
    count = int(np.searchsorted(fitted.t, new.t[0] - slack))
    shared = min(len(fitted) - count, len(new))
    if not shared:
        # Uneven samples may follow after any step like their own.
        longest = max(fitted.steps.max(), new.steps.max()) * (1 if fitted.dt else 2)
        return count if new.t[0] - fitted.t[-1] <= longest + slack else None
    old, signal = (x.y if x.u is None else x.u for x in (fitted, new))
    if not np.allclose(fitted.t[count:][:shared], new.t[:shared], 0, slack):
        return None
    if old is None or signal is None or old.shape[1:] != signal.shape[1:]:
        return None
    old, signal = old[count:][:shared], signal[:shared]
    return (
        count
        if (np.isclose(old, signal, 1e-9, 0) | np.isnan(old + signal)).all()
        else None
    )


def continuing(model: Model, fitted: Sequence[Record], counts: Sequence[int]) -> Model:
    """`model`, on records that each follow the first `counts` samples of a fitted one.

    It runs twice: unseen, on the joined records, and then on the new ones with the ends
    of those responses. So all that the program derives is of the new stretch alone.
    """

    def program(*args: Any) -> None:
        settings = control.active()
        if not settings.direct:
            raise ValueError(
                "The record follows the fitted one, but states cannot be carried out of "
                "a simulate that is inside jax.jit, vmap or scan. Predict the whole "
                "record, or pass restart=True to start from x0."
            )
        joined = list(map(_join, fitted, counts, records_in(args)))
        with handlers.block(hide_fn=_is_output), handlers.trace() as whole:
            model(*with_records(args, joined))
        settings.replayed = iter(list(settings.results))
        known = {n: x["value"] for n, x in whole.items() if _is_parameter(x)}
        with (
            _following(whole),
            handlers.block(hide_fn=_is_parameter),
            handlers.substitute(data=known),
        ):
            model(*args)

    return program


def _is_parameter(site: Site) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def _is_output(site: Site) -> bool:
    return site["type"] == "deterministic" or sites.is_observed(site)


def _join(fitted: Record, count: int, new: Record) -> Record:
    def both(old: Any, later: Any) -> Any:
        if later is None:
            return None
        old = np.full((count, *later.shape[1:]), np.nan) if old is None else old
        return np.concatenate([old[:count], later])

    return new.replace(**{x: both(getattr(fitted, x), getattr(new, x)) for x in "tuy"})


class _following(Messenger):
    """Let a site that reads its own past, as a filter does, read the fitted samples."""

    def __init__(self, whole: Mapping[str, Site]):
        self.whole = whole
        super().__init__()

    def process_message(self, msg: Site) -> None:
        if sites.is_observed(msg) and msg["name"] in self.whole:
            earlier = self.whole[msg["name"]]
            series = sites.unwrap(earlier["fn"])[0]
            if isinstance(series, AbstractSequential):
                msg["fn"] = _Rest(series, earlier["value"][: -len(msg["value"])])


class _Rest(AbstractSequential):
    """The end of a series, given its start."""

    def __init__(self, series: AbstractSequential, start: Any):
        self.series, self.start = series, start
        length, *channels = series.batch_shape
        super().__init__((length - len(start), *channels))

    def log_prob(self, value: ArrayLike, intermediates: Any = None) -> Array:
        return self._rest(self.series.log_prob(self._whole(value)))

    def one_step_moments(self, value: ArrayLike) -> tuple[Array, Array]:
        return jax.tree.map(self._rest, self.series.one_step_moments(self._whole(value)))

    def forecast(self, key: Array, seen: ArrayLike) -> Array:
        return self._rest(self.series.forecast(key, self._whole(seen)))

    def _whole(self, value: Any) -> Array:
        return jnp.concatenate([self.start, value])

    def _rest(self, values: Any) -> Array:
        return values[len(self.start) :]
