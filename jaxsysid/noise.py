"""Noise models, for the ready structures and for programs written by hand.

Calling one draws its parameters and gives the distribution of the measurement:
`numpyro.sample("y", noise.AR(sigma, order=2)(response), obs=record.y)`. All score every
sample, so their evidences compare. With several output channels, a scalar prior gives
each channel a parameter of its own.
"""

from ._models.noise.autoregressive import AR
from ._models.noise.independent import (
    AbstractNoise,
    AmplitudeDependent,
    Exact,
    StudentT,
    White,
)
from ._models.noise.process import Process

__all__ = [
    "AR",
    "AbstractNoise",
    "AmplitudeDependent",
    "Exact",
    "Process",
    "StudentT",
    "White",
]
