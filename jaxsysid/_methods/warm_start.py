"""The default method, given draws that are already close to the posterior."""

from dataclasses import field

import numpy as np

from .._dynamics.control import Resolution
from .._target.target import Target
from .auto import search
from .auto.method import Auto
from .auto.policy import POLICY
from .auto.search import Search
from .base import Rng


class WarmStart(Auto):
    """`Auto`, whose search also climbs from the best of the draws `theta`.

    It still searches for itself, since new samples can favour a mode that the draws had
    all but left. With `local`, the caller has done that, and it does not.
    """

    theta: np.ndarray = field(kw_only=True)
    resolution: Resolution = field(kw_only=True)
    local: bool = False

    @property
    def name(self) -> str:
        return "Auto"

    def begin(self, problem: Target, rng: Rng) -> Search:
        theta = rng.permutation(self.theta[np.isfinite(self.theta).all(1)])
        if not self.local:
            start = search.along_record(problem, self.resolution)
            return start.replace(reserve=theta[: POLICY.screened * POLICY.beam])
        start = search.from_points(theta[: POLICY.beam], problem.length, self.resolution)
        return start.replace(local=True)
