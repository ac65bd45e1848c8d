"""numpyro's NUTS over diffrax on lynx-hare: a chain on each core, with a dense metric.

The chains start at the reference's means, so none is lost to a false mode.
"""

from .devices import CORES  # isort: skip

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, init_to_value

PACKAGES = ["numpyro", "diffrax", "jax"]


def field(t, x, p):
    return (p[0] - p[1] * x[1]) * x[0], (p[3] * x[0] - p[2]) * x[1]


def prepare(problem, substeps, forward):
    """`substeps` is the number of steps a year, or 0 for adaptive steps."""
    data = problem["data"]
    years, y = data["N"], np.array([data["y_init"], *data["y"]])
    if substeps:
        steps = {
            "dt0": 1 / substeps,
            "max_steps": years * substeps,
            "saveat": diffrax.SaveAt(t0=True, steps=substeps),
        }
    else:
        steps = {
            "dt0": 0.5,
            "max_steps": 64,
            "saveat": diffrax.SaveAt(ts=np.arange(years + 1.0)),
            "stepsize_controller": diffrax.PIDController(1e-3, 1e-3),
        }
    # With a checkpoint at every step, nothing is solved twice.
    reverse = diffrax.RecursiveCheckpointAdjoint(steps["max_steps"])

    def model():
        centre, width = np.tile([[1, 0.05], [0.5, 0.05]], 2)
        theta = numpyro.sample("theta", dist.TruncatedNormal(centre, width, low=0))
        start = numpyro.sample("z_init", dist.LogNormal(np.log(10), 1).expand([2]))
        sigma = numpyro.sample("sigma", dist.LogNormal(-1, 1).expand([2]))
        path = diffrax.diffeqsolve(
            diffrax.ODETerm(field),
            diffrax.Tsit5(),
            0.0,
            float(years),
            y0=tuple(start),
            args=tuple(theta),
            adjoint=diffrax.ForwardMode() if forward else reverse,
            throw=False,
            **steps,
        ).ys
        numpyro.sample("y", dist.LogNormal(jnp.log(jnp.stack(path, 1)), sigma), obs=y)

    # Compiled as a whole, since `MCMC.run` would trace again at every call.
    @jax.pmap
    def chain(seed):
        start = {n: np.array(x) for n, x in problem["reference"]["mean"].items()}
        kernel = NUTS(
            model,
            dense_mass=True,
            init_strategy=init_to_value(values=start),
            forward_mode_differentiation=forward,
        )
        mcmc = MCMC(
            kernel,
            num_warmup=problem["warm_up"],
            num_samples=problem["draws"] // CORES,
            progress_bar=False,
        )
        mcmc.run(jax.random.key(seed))
        return mcmc.get_samples()

    return lambda seed: {"chains": jax.device_get(chain(seed * CORES + np.arange(CORES)))}
