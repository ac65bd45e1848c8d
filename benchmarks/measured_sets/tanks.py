"""The cascaded tanks (Schoukens, Mattsson, Wigren and Noel), with levels in volts."""

from functools import partial

import jax.numpy as jnp
import numpyro
from numpyro.distributions import LogUniform, Normal, Uniform

import jaxsysid as jsi
from jaxsysid import noise

from .study import Score

GIVEN = 5
# The upper level is not measured, so its brim sets its scale. The sensor ends here too.
FULL = 10.0
SIGMA = LogUniform(1e-3, 3)


def tanks(record, keep_response=False):
    """Two tanks that overflow. Part of what the upper one spills lands in the lower.

    A tank's outflow is `((1 - linear) sqrt(h) + linear h) FULL / tau` at the share `h` of
    a full level, and `filling` is the steady input that keeps it full.
    """
    tau, filling, linear = (
        numpyro.sample(name, prior.expand([2]).to_event())
        for name, prior in {
            "tau": LogUniform(10, 1000),
            "filling": LogUniform(1, 10),
            "linear": Uniform(-1, 1),
        }.items()
    )
    a1, a2 = (1 - linear) * FULL**0.5 / tau
    b1, b2 = linear / tau
    pump, lower_pump = FULL / (tau * filling)
    area = lower_pump / pump
    caught = numpyro.sample("caught", Uniform(0, 1))
    offset = numpyro.sample("offset", Normal(0, 2))
    brim = numpyro.sample("brim", Uniform(FULL, 1.2 * FULL))

    def outflow(a, b, level):
        return a * jnp.sqrt(jnp.maximum(level, 1e-6)) + b * level

    def overflow(net_inflow, room):
        return jnp.maximum(net_inflow, 0) * jnp.clip(1 - 2 * room, 0, 1)

    def field(t, x, u):
        upper, lower = x
        passed = outflow(a1, b1, upper)
        spilt = overflow(pump * u - passed, FULL - upper)
        net = area * (passed + caught * spilt) - outflow(a2, b2, lower)
        return pump * u - passed - spilt, net - overflow(net, brim - offset - lower)

    x0 = Uniform(0, FULL), Uniform(0, FULL)
    level = jnp.minimum(jsi.simulate(field, record, x0)[1] + offset, FULL)
    if keep_response:
        numpyro.deterministic("response", level)
    numpyro.sample("y", noise.White(SIGMA)(level), obs=record.y)


def run(study):
    names = "uEst", "yEst", "uVal", "yVal"
    u, y, test_u, test_y = study.load("cascaded_tanks/dataBenchmark.mat", *names)
    train = jsi.Record(u=u, y=y, dt=4.0, hold="zero")
    test = train.replace(u=test_u, y=test_y)
    fit = study.fit("white", tanks, train)
    program = partial(tanks, keep_response=True)
    score = Score.of(program, fit, test, GIVEN)
    return {
        "log_evidence": fit.attrs["log_evidence"],
        "training_V": Score.of(program, fit, train, 0).rmse,
        "V": score.rmse,
        "coverage": score.coverage,
    }
