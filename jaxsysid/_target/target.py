"""What a method needs of a model: the contract, apart from what fulfils it."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from .._dynamics.control import Resolution
from .budget import Budget

# The most segments of the record that one evaluation can sum apart.
SEGMENTS = 8


class Linearisation(NamedTuple):
    """A model to second order about each of `n` points, after Gauss and Newton.

    Attributes:
        values: The log prior, the log likelihood, and the part of the log prior that
            comes from freeing the parameters of their bounds, `(n, 3)`.
        gradients: Theirs, `(n, 3, d)`.
        curvatures: Of the first two, negated and never negative, `(n, 2, d, d)`.
        residuals: Of the standardised residuals: their number, their sum of squares and
            the sum of the products of neighbours, `(n, 3)`.
    """

    values: np.ndarray
    gradients: np.ndarray
    curvatures: np.ndarray
    residuals: np.ndarray


class Target(Protocol):
    """A prior and a likelihood, over flat vectors without bounds.

    The likelihood is a product of terms in order of time, so that the first few cost less
    than all. Every evaluation is charged to the `budget`.
    """

    @property
    def dimension(self) -> int: ...

    @property
    def budget(self) -> Budget: ...

    @property
    def length(self) -> int:
        """The number of terms."""
        ...

    @property
    def adjustable(self) -> tuple[str, ...]:
        """The entries of `Resolution` that change the likelihood."""
        ...

    @property
    def timed(self) -> bool:
        """Whether it reads the time, so that a brief event could slip between steps."""
        ...

    @property
    def solves(self) -> bool:
        """Whether it runs a solver, without which an evaluation costs little."""
        ...

    @cached_property
    def prior_scale(self) -> np.ndarray:
        """A robust standard deviation of each coordinate under the prior."""
        ...

    @cached_property
    def hierarchical(self) -> bool:
        """Whether the prior ties coordinates together."""
        ...

    @property
    def bounds(self) -> np.ndarray:
        """How many bounds each coordinate was freed of: 1 by a log, 2 by a logit."""
        ...

    def draw_prior(self, rng: np.random.Generator, *shape: int) -> np.ndarray: ...

    def opening(self, samples: float) -> int:
        """The terms that hold so many samples, after those in which nothing moves."""
        ...

    def cost(self, terms: int, derivatives: bool = False) -> float:
        """Of `evaluate`, or of `linearise`, at one point and up to this term."""
        ...

    def evaluate(
        self, theta: np.ndarray, resolution: Resolution, edges: Sequence[int] = ()
    ) -> np.ndarray:
        """The log prior and sums of log likelihood terms, at each row of `theta`.

        Args:
            theta: Flat vectors, `(..., dimension)`.
            resolution: How finely to simulate.
            edges: Up to `SEGMENTS` ordered ends of consecutive segments, the first of
                which starts at term 0. By default there is one: the whole record.

        Returns:
            Shape `(..., 1 + segments)`: the log prior, then each segment's sum. Anything
            that fails is `-inf`, never NaN.
        """
        ...

    def linearise(
        self, theta: np.ndarray, resolution: Resolution, terms: int
    ) -> Linearisation:
        """At the rows of `theta`, for the first `terms`. All is finite but `values`."""
        ...
