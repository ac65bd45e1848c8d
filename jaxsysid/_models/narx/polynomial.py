"""Polynomial NARX and NARMAX models."""

import copy
import math
from collections import Counter
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any, Self, Unpack

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from ..._records.record import Record
from ..parameters import Parameter, check_integers, check_parameters, draw
from . import selection
from .base import COEFFICIENT_SCALE, AbstractNARX, Options, Predictor

# The regressors that are multiplied, by position. The empty product is the constant.
type Monomial = tuple[int, ...]

_MOST_TERMS = 20_000


class PolynomialNARX(AbstractNARX):
    """A NARX model whose `f` is a polynomial (Leontaritis and Billings, 1985).

    It is linear in its weights `w`, so fit it with `method=Conjugate()`. The site
    `coefficients` holds them in the record's units, in the order of `terms`.

    Args:
        record: The training record, for its scales.
        ny: The longest lag of the output.
        nu: The longest lag of each input.
        degree: The highest degree of a term.
        terms: The terms to keep, such as `["y[t-1]", "y[t-1]^3", "y[t-2]*u[t]"]`. By
            default there are all up to `degree`; `select_terms` chooses among them.
        scale: The prior standard deviation of each weight, with the signals scaled to a
            mean square of one. It may have a prior of its own.
        **options: `nk`, the input's shortest lag (0); `ne`, the lags of the noise (0),
            which make it NARMAX; the prior of `sigma`; and `skip`, the samples that only
            serve as lags. Models of different orders compare when given one `skip`.
    """

    monomials: tuple[Monomial, ...] = eqx.field(static=True)
    scale: Parameter

    def __init__(
        self,
        record: Record,
        ny: int = 2,
        nu: int = 2,
        degree: int = 3,
        *,
        terms: Sequence[str] | None = None,
        scale: Parameter = COEFFICIENT_SCALE,
        **options: Unpack[Options],
    ):
        # Centring would turn one term into many, and hide a sparse model.
        self._set_up(record, ny, nu, False, options)
        check_integers(self, 1, degree=degree)
        check_parameters(self, positive=True, scale=scale)
        names = self.lags.names
        if (count := math.comb(len(names) + degree, degree)) > _MOST_TERMS:
            raise ValueError(f"That makes {count} terms. Lower the degree or the lags.")
        every = {
            _spell(monomial, names): monomial
            for order in range(degree + 1)
            for monomial in combinations_with_replacement(range(len(names)), order)
        }
        chosen = list(every if terms is None else terms)
        if unknown := [term for term in chosen if term not in every] or not chosen:
            raise ValueError(
                f"terms must name some of {', '.join(list(every)[:40])}, ..., "
                f"not {unknown if chosen else chosen}."
            )
        self.monomials, self.scale = tuple(every[term] for term in chosen), scale

    @property
    def terms(self) -> list[str]:
        """The name of each term."""
        return [_spell(monomial, self.lags.names) for monomial in self.monomials]

    def select_terms(self, record: Record) -> Self:
        """The same model with only those of its terms that the record supports.

        Terms are added, swapped and dropped while the closed-form evidence grows, under
        a prior that makes every size of model equally likely.
        """
        regressors, outputs = self._regression(record)
        uncertain = isinstance(self.scale, dist.Distribution)
        scale = float(self.scale.mean if uncertain else self.scale)
        columns = np.asarray(self._features(regressors)) * scale
        kept = selection.select(columns, outputs, self.ne)
        chosen = copy.copy(self)
        object.__setattr__(chosen, "monomials", tuple(self.monomials[i] for i in kept))
        return chosen

    def _predictor(self) -> Predictor:
        prior = dist.Normal(0, draw("scale", self.scale))
        weights = draw("w", prior, (len(self.monomials),))
        sizes = self.lags.scale[[signal for signal, _ in self.lags.columns]]
        units = np.array([sizes[list(monomial)].prod() for monomial in self.monomials])
        numpyro.deterministic("coefficients", weights * self.lags.scale[0] / units)
        return lambda regressors: self._features(regressors) @ weights

    def _features(self, regressors: Any) -> Array:
        width = max(1, *map(len, self.monomials))
        # Position -1 is a one, which fills up the shorter products.
        factors = np.array([(*m, *[-1] * (width - len(m))) for m in self.monomials])
        with jax.ensure_compile_time_eval():
            padded = jnp.concatenate([regressors, jnp.ones_like(regressors[..., :1])], -1)
            return jnp.asarray(math.prod(padded[..., factor] for factor in factors.T))


def _spell(monomial: Monomial, names: Sequence[str]) -> str:
    powers = Counter(names[position] for position in monomial)
    return "*".join(f"{x}^{n}" if n > 1 else x for x, n in powers.items()) or "1"
