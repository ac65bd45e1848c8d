"""A numpyro program as a target."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._dynamics.control import Horizon, Resolution
from .._numerics.quadratic import absolute
from .budget import Budget
from .devices import FEW, Rows
from .information import Plan, linearisation
from .observations import WHOLE, ObservationLayout, find_layout
from .program import Model, Program
from .segments import segment_sums
from .staging import Staged
from .target import SEGMENTS, Linearisation

# Beyond this even the smallest batch of simulations takes gigabytes.
MAX_SAMPLES = 5_000_000
# What a column of a Jacobian costs, in simulations (`benchmarks/size.py derivatives`).
COLUMN_COST = 5.0
# Short prefixes of a long record get kernels of their own, as the cost of an evaluation
# has a part that grows with the kernel's length, however little is simulated. Up to
# `_WORTH_CUTTING` terms, another kernel would not repay its compilation.
_SHRINKAGE, _WORTH_CUTTING, _SHORTEST = 24, 5000, 500
# A search asks for a `FEW` values some tens of times. From this many samples on, padding
# them to a whole batch would take longer than compiling a narrow kernel.
_WORTH_NARROWING = 30_000
# Draws from the prior that show its scale, and how much of it blows up.
_PRIOR_PROBES = 256
# Beyond this log density it is a near blow-up that spoils a derivative, not the program.
_MODERATE = 1e12


class ProgramTarget:
    """`model(*args)` as a `Target`, which documents what is not documented here.

    Attributes:
        program: The inspected program.
        differentiable: The densities that `gradient.density` has prepared.
    """

    def __init__(self, model: Model, args: Sequence[Any]):
        self.program = program = Program(model, args)
        if not program.observed:
            raise ValueError(
                "The model has no observed site. Pass the data with "
                "numpyro.sample(..., obs=record.y), and check that record.y is not None."
            )
        if not program.dimension:
            raise ValueError(
                "The model has no latent site, so there is nothing to infer. Give each "
                "unknown a prior with numpyro.sample(name, prior)."
            )
        self.dimension, self.bounds = program.dimension, program.bounds
        self.adjustable, self.solves = program.adjustable, bool(program.simulations)
        self.timed = any(simulation.timed for simulation in program.simulations)
        self.budget = Budget()
        self._longest = max((len(record) for record in program.records), default=0)
        self.differentiable: dict[Resolution, Any] = {}
        samples = max(self._longest, sum(y.size for y in program.data.values()))
        if samples > MAX_SAMPLES:
            raise ValueError(
                f"The model holds {samples:,} samples, and a fit takes at most "
                f"{MAX_SAMPLES:,}. Fit a stretch, as in record[:100_000]."
            )
        self._prefixes: dict[int, Staged] = {}
        self._kernels: dict[tuple[int, bool], Rows] = {}
        self._linearisers: dict[Plan, Rows] = {}
        self._has_forward_mode = True

    @property
    def simulations(self) -> float:
        return self.budget.spent

    @cached_property
    def layout(self) -> ObservationLayout:
        found = find_layout(self.program)
        if not any(mask.any() for mask in found.scored.values()):
            raise ValueError("Every observation is NaN, so there is nothing to fit.")
        return found

    @property
    def length(self) -> int:
        return self.layout.length

    @property
    def width(self) -> int:
        """Roughly how many numbers one evaluation holds."""
        return max(self.layout.width, self._longest)

    @cached_property
    def staged(self) -> Staged:
        """The untouched program: `staged(theta, resolution, WHOLE)` evaluates it."""
        return self._stage(WHOLE)

    @cached_property
    def prior_scale(self) -> np.ndarray:
        lower, upper = np.quantile(self._prior_probes, [0.16, 0.84], axis=0)
        return np.where(upper > lower, (upper - lower) / 2, 1.0)

    @cached_property
    def hierarchical(self) -> bool:
        """Swapping coordinates between two draws keeps the sum of separable densities."""
        pairs = self._prior_probes[:32].reshape(2, -1, self.dimension)
        swapped = np.random.default_rng(0).random(pairs[0].shape) < 0.5
        theta = np.stack([pairs, np.where(swapped, pairs[::-1], pairs)])
        before, after = self._sums(theta, Resolution(), [1])[..., 0].sum(1)
        return not np.allclose(before, after, rtol=1e-9, atol=1e-6)

    def draw_prior(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        return self.program.draw_prior(rng, *shape)

    def opening(self, samples: float) -> int:
        terms = math.ceil(samples * self.length / self.layout.width)
        return min(self.layout.still + terms, self.length)

    def cost(self, terms: int, derivatives: bool = False) -> float:
        if derivatives:
            second = "hessian" in self.program.curvatures.values()
            columns = self.dimension * (1 + second * self.dimension)
            return self.cost(terms) * (1 + COLUMN_COST * columns)
        if not self._longest:
            return terms / self.length
        if any(record.periodic for record in self.program.records):
            return 1.0
        return min(self.layout.horizon(terms) / self._longest, 1.0)

    def evaluate(
        self, theta: np.ndarray, resolution: Resolution, edges: Sequence[int] = ()
    ) -> np.ndarray:
        edges = list(edges) or [self.length]
        self.budget.charge(math.prod(theta.shape[:-1]) * self.cost(edges[-1]))
        return self._sums(theta, resolution, edges)

    def linearise(
        self, theta: np.ndarray, resolution: Resolution, terms: int
    ) -> Linearisation:
        self.budget.charge(len(theta) * self.cost(terms, derivatives=True))
        setting = np.array([*resolution, self.layout.horizon(terms), terms], np.int64)
        found = self._derivatives(theta, setting, self._has_forward_mode)
        # A square root at zero, say, has no derivative where the program has a value.
        undefined = np.isnan(found[1]).any((1, 2)) & (abs(found[0]) < _MODERATE).all(1)
        if undefined.any() and self._has_forward_mode:
            self.budget.charge(undefined.sum() * self.cost(terms, derivatives=True))
            again = self._derivatives(theta[undefined], setting, exact=False)
            for part, rows in zip(found, again, strict=True):
                part[undefined] = rows
        return self._tidied(*found)

    def failed_share(self, resolution: Resolution) -> float:
        """The share of the prior in which the likelihood is zero."""
        return float(np.isinf(self.evaluate(self._prior_probes, resolution)[:, 1]).mean())

    @cached_property
    def _prior_probes(self) -> np.ndarray:
        theta = self.draw_prior(np.random.default_rng(0), _PRIOR_PROBES)
        return np.where(np.isfinite(theta), theta, 0.0)

    def _sums(self, theta: np.ndarray, resolution: Resolution, edges: list[int]) -> Any:
        horizon = self.layout.horizon(edges[-1])
        setting = [*resolution, horizon, 0, *edges] + edges[-1:] * (SEGMENTS - len(edges))
        reach = self._reach(edges[-1])
        long = min(self.layout.horizon(reach), self._longest) > _WORTH_NARROWING
        few = long and theta.size <= FEW * self.dimension
        if (reach, few) not in self._kernels:
            function = segment_sums(reach, tuple(self.layout.time_axes.items()))
            shared = self._prefix(reach), self.layout.gaps
            self._kernels[reach, few] = Rows(
                function, shared, self._width_of(reach), few=few
            )
        kernel = self._kernels[reach, few]
        values = kernel(theta, np.array(setting, np.int64), resolution.steps)
        return values[..., : 1 + len(edges)]

    def _derivatives(
        self, theta: np.ndarray, setting: np.ndarray, exact: bool
    ) -> tuple[np.ndarray, ...]:
        reach, axes = self._reach(setting[-1]), self.layout.time_axes
        sites: Any = tuple(
            (n, axes[n], kind) for n, kind in self.program.curvatures.items()
        )
        plan = Plan(int(reach), sites, self.hierarchical, exact)
        if plan not in self._linearisers:
            shared = self._prefix(reach), self.layout.gaps, self.prior_scale
            self._linearisers[plan] = Rows(
                linearisation(plan),
                shared,
                self._width_of(reach),
                True,
                columns=self.dimension,
            )
        try:
            return self._linearisers[plan](theta, setting, Resolution(*setting[:2]).steps)
        # A callback has no derivative, and some of diffrax's solvers no forward mode.
        except (TypeError, ValueError, NotImplementedError):
            if not exact:
                raise
        self._has_forward_mode = False
        return self._derivatives(theta, setting, exact=False)

    def _tidied(self, values: np.ndarray, *derivatives: np.ndarray) -> Linearisation:
        """The kernel's output in the flat vector's units, with finite slopes."""
        sound = np.all(
            [(abs(x) < 1e150).reshape(len(x), -1).all(1) for x in derivatives], 0
        )
        gradients, fisher, hessians, residuals = (
            np.where(sound.reshape(-1, *[1] * (x.ndim - 1)), x, 0) for x in derivatives
        )
        curvatures = absolute(hessians) if hessians.any() else hessians
        curvatures[:, 1] += fisher
        if not self.hierarchical:
            curvatures[:, 0] = np.eye(self.dimension)
        scale = self.prior_scale
        return Linearisation(
            np.where(np.abs(values) < 1e270, values, -np.inf),
            gradients / scale,
            curvatures / scale / scale[:, None],
            residuals,
        )

    def _width_of(self, reach: int) -> int:
        return max(int(self.width * self.cost(reach)), 1)

    def _reach(self, terms: int) -> int:
        """The length of the shortest kernel that holds these terms."""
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
        while reach > _WORTH_CUTTING and max(reach // _SHRINKAGE, _SHORTEST) >= terms:
            reach = max(reach // _SHRINKAGE, _SHORTEST)
        return reach

    def _prefix(self, reach: int) -> Staged:
        bound = self.layout.horizon(reach)
        if bound not in self._prefixes:
            self._prefixes[bound] = self._stage(bound) if bound < WHOLE else self.staged
        return self._prefixes[bound]

    def _stage(self, bound: int) -> Staged:
        return self.program.stage(
            lambda theta, resolution, samples: self.program.evaluate(
                theta, resolution, Horizon(samples, bound)
            ),
            np.zeros(self.dimension),
            Resolution(np.int64(1), np.int64(1)),
            np.int64(0),
        )
