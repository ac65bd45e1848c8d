"""The prior and the pointwise likelihood of a program, for whole populations."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._dynamics import hardware
from .._dynamics.control import Horizon, Resolution
from .devices import Rows
from .program import Model, Program
from .segments import segment_sums
from .staging import Staged
from .survey import WHOLE, Survey, survey

# Beyond this even the smallest batch of simulations takes gigabytes.
MAX_SAMPLES = 5_000_000
# The most segments of the record that one evaluation can sum apart.
SEGMENTS = 8
# Short prefixes of a long record get kernels of their own, as the cost of an evaluation
# has a part that grows with the kernel's length, however little is simulated.
# Below this length, another kernel would not repay its compilation.
_SHRINKAGE, _WORTH_CUTTING = 6, 1200
_POPULATION = 512


class Target:
    """What a method sees of `model(*args)`.

    Attributes:
        program: The inspected program.
        dimension: The length of a flat, unconstrained parameter vector.
        simulations: The evaluations so far, in whole records.
        differentiable: The densities that `gradient.density` has prepared.
    """

    def __init__(self, model: Model, args: Sequence[Any]):
        self.program = Program(model, args)
        if not self.program.observed:
            raise ValueError(
                "The model has no observed site. Pass the data with "
                "numpyro.sample(..., obs=record.y), and check that record.y is not None."
            )
        if not self.program.dimension:
            raise ValueError(
                "The model has no latent site, so there is nothing to infer. Give each "
                "unknown a prior with numpyro.sample(name, prior)."
            )
        self.dimension = self.program.dimension
        self.draw_prior = self.program.draw_prior
        self.simulations = 0.0
        self._longest = max((len(r) for r in self.program.records), default=0)
        self.differentiable: dict[Resolution, Any] = {}
        samples = max(self._longest, sum(y.size for y in self.program.data.values()))
        if samples > MAX_SAMPLES:
            raise ValueError(
                f"The model holds {samples:,} samples, and a fit takes at most "
                f"{MAX_SAMPLES:,}. Fit a stretch, as in record[:100_000]."
            )
        self._kernels: dict[tuple[int, Resolution | None], Rows] = {}

    @cached_property
    def survey(self) -> Survey:
        found = survey(self.program)
        if not any(mask.any() for mask in found.scored.values()):
            raise ValueError("Every observation is NaN, so there is nothing to fit.")
        return found

    @property
    def length(self) -> int:
        """The number of likelihood terms, once all sites are merged along time."""
        return self.survey.length

    @property
    def width(self) -> int:
        """Roughly how many numbers one evaluation holds."""
        return max(self.survey.width, self._longest)

    @cached_property
    def staged(self) -> Staged:
        """The untouched program: `staged(theta, resolution, WHOLE)` evaluates it."""
        return self._stage(WHOLE)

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
        edges = list(edges) or [self.length]
        horizon = self.survey.horizon(edges[-1])
        setting = [*resolution, horizon, 0, *edges] + edges[-1:] * (SEGMENTS - len(edges))
        count = math.prod(theta.shape[:-1])
        self.simulations += count * self.cost(edges[-1])
        # An accelerator gains so much from loops of fixed length that whole populations
        # get a kernel for their resolution. A few probes do not repay one.
        fixed = hardware.on_accelerator() and count >= _POPULATION
        kernel = self._kernel(edges[-1], resolution if fixed else None)
        values = kernel(theta, np.array(setting, np.int64))
        return values[..., : 1 + len(edges)]

    def prior_likelihoods(self, resolution: Resolution) -> np.ndarray:
        """The log likelihood of some prior draws; `-inf` for those that blow up."""
        theta = self.draw_prior(np.random.default_rng(0), 256)
        return self.evaluate(theta, resolution)[:, 1]

    def cost(self, terms: int) -> float:
        """The share of a whole-record simulation that the first `terms` terms take."""
        if not self._longest:
            return terms / self.length
        if any(record.periodic for record in self.program.records):
            return 1.0
        return min(self.survey.horizon(terms) / self._longest, 1.0)

    def _stage(self, bound: int, fixed: Resolution | None = None) -> Staged:
        return self.program.stage(
            lambda theta, resolution, samples: self.program.evaluate(
                theta, fixed or resolution, Horizon(samples, bound)
            ),
            np.zeros(self.dimension),
            Resolution(np.int64(1), np.int64(1)),
            np.int64(0),
        )

    def _kernel(self, terms: int, fixed: Resolution | None) -> Rows:
        if self.program.noise_free:
            raise ValueError(
                f"The site {self.program.noise_free[0]!r} is a Delta, whose likelihood "
                "is zero almost everywhere. Give it noise, or use an ABC method."
            )
        if self.program.random:
            raise ValueError(
                "The model's density depends on random numbers that belong to no site: "
                "from numpyro.prng_key, or a site that handlers.block hides. Give them "
                "a site, fix them with handlers.seed, or use an ABC method."
            )
        reach = self.length
        while reach >= _WORTH_CUTTING and reach // _SHRINKAGE >= terms:
            reach //= _SHRINKAGE
        if (reach, fixed) not in self._kernels:
            bound = self.survey.horizon(reach)
            staged = self._stage(bound, fixed) if fixed or bound < WHOLE else self.staged
            width = int(self.width * self.cost(reach))
            shared = (staged, self.survey.gaps)
            self._kernels[reach, fixed] = Rows(segment_sums(reach), shared, width)
        return self._kernels[reach, fixed]
