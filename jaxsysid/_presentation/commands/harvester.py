"""The demo's problem: the energy harvester of Green and Worden (2015, section 5).

The paper gives no values, so these are plausible ones, and the data are synthetic.
"""

from functools import partial

import numpy as np
import numpyro.distributions as dist
from numpyro import handlers

from ..._dynamics.control import Resolution, control
from ..._models.noise.independent import Exact, White
from ..._models.structures.oscillator import Harvester
from ..._models.terms.dampers import Coulomb
from ..._records.record import Record

TRUTH = {"cm": 1e-4, "Fc": 4.0, "beta": 40.0, "sigma": 0.03}
UNITS = {"cm": "N m s/rad", "Fc": "N", "beta": "s/m", "sigma": "m/s²"}
_SAMPLES, _STEP = 600, 0.025

# As in the paper, the mass, the inertia, the lead and the stiffness are known.
_device = partial(Harvester, m=8.0, J=1e-4, lead=0.02, k=250.0)


def candidates() -> dict[str, Harvester]:
    """The paper's models 1 and 2."""
    unknown = partial(
        _device, cm=dist.Uniform(0, 1e-3), noise=White(dist.LogUniform(1e-3, 1))
    )
    friction = Coulomb(Fc=dist.Uniform(0, 20), beta=dist.LogUniform(1, 200))
    return {"viscous": unknown(), "friction": unknown(friction=friction)}


def experiment(rng: np.random.Generator) -> Record:
    """The true device, shaken from rest by noise between 0.2 and 1.5 Hz."""
    t = _STEP * np.arange(_SAMPLES)
    phases = np.outer(t, np.linspace(0.2, 1.5, 40)) + rng.random(40)
    shake = np.sin(2 * np.pi * phases).sum(1) * np.tanh(t)
    record = Record(
        u=1.5 * shake / shake.std(),
        dt=_STEP,
        input_names="base acceleration",
        input_units="m/s²",
    )
    friction = Coulomb(TRUTH["Fc"], TRUTH["beta"])
    device = _device(cm=TRUTH["cm"], friction=friction, noise=Exact())
    program = control(handlers.seed(device.response, 0), Resolution(substeps=32))
    response = handlers.trace(program).get_trace(record)["response"]["value"]
    return record.replace(
        y=response + TRUTH["sigma"] * rng.standard_normal(_SAMPLES),
        output_names="mass acceleration",
        output_units="m/s²",
    )
