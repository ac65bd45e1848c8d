"""Parameters that are either priors or fixed numbers."""

from numbers import Integral, Real
from typing import Any

import jax
import numpy as np
import numpyro
from numpyro.distributions import Distribution, Exponential

# A numpyro prior, or a number or array, which may be a draw made elsewhere in a program.
type Parameter = Any

# Marks, in `infer`, a site that may well lie at a bound of its prior.
NATURAL_BOUNDS = "natural_bounds"
# Student's t is all but normal at the top of any prior of its degrees of freedom.
_AT_HOME_ON_A_BOUND = ("dof",)


def draw(name: str, parameter: Parameter, shape: tuple[int, ...] = ()) -> Any:
    """A sample site for a prior, expanded to `shape` if it is scalar; else the number."""
    if not isinstance(parameter, Distribution):
        return parameter
    if shape and not parameter.shape():
        parameter = parameter.expand(shape)
    infer = {NATURAL_BOUNDS: True} if name in _AT_HOME_ON_A_BOUND else None
    return numpyro.sample(name, parameter.to_event(), infer=infer)


def draw_output_weights(name: str, count: int) -> jax.Array:
    """The output weights of tanh units, whose squares add up to one on average.

    Units can swap places and flip their signs, which would copy every mode of the
    posterior. So these are the sizes of Laplace weights, in increasing order, built from
    independent exponential gaps (Renyi, 1953). The prior over functions is the same.
    """
    gaps = draw(name, Exponential(), (count,))
    return (gaps / np.arange(count, 0, -1)).cumsum() / (2 * count) ** 0.5


def shape_of(parameter: Parameter) -> tuple[int, ...]:
    if isinstance(parameter, Distribution):
        return parameter.shape()
    return np.shape(parameter)


def is_fixed_at(parameter: Parameter, value: float) -> bool:
    """Whether the work that this parameter switches on can be left out."""
    return isinstance(parameter, Real) and parameter == value


def check_parameters(
    owner: Any, *, positive: bool = False, scalar: bool = True, **parameters: Parameter
) -> None:
    """Refuse what is neither a prior nor a finite number, naming the argument."""
    for name, value in parameters.items():
        where = f"{name} of {type(owner).__name__}"
        if not isinstance(value, Distribution | Real | np.ndarray | jax.Array):
            raise TypeError(
                f"{where} must be a number or a numpyro prior such as "
                f"dist.Uniform(1, 10), not {value!r}."
            )
        shape = shape_of(value)
        if scalar and shape:
            raise ValueError(f"{where} must be a scalar, but its shape is {shape}.")
        if isinstance(value, Real | np.ndarray):
            numbers = np.asarray(value)
            if not np.isfinite(numbers).all() or (positive and (numbers <= 0).any()):
                kind = "positive" if positive else "finite"
                raise ValueError(f"{where} must be {kind}, not {value}.")


def check_integers(owner: Any, least: int, **counts: Any) -> None:
    for name, count in counts.items():
        if not (isinstance(count, Integral) and int(count) >= least):
            raise ValueError(
                f"{name} of {type(owner).__name__} must be an integer of at least "
                f"{least}, not {count!r}."
            )
