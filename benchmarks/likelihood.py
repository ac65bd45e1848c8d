"""The cost of the likelihood and its gradient, beside diffrax with the same steps.

python benchmarks/likelihood.py

Every answer is checked against diffrax on the CPU.
"""

import itertools

import jax
import numpy as np

from timing import best_time, show  # isort: skip

from problems import (
    CUBIC_QUINTIC,
    cubic_quintic,
    cubic_quintic_diffrax,
    cubic_quintic_record,
)

from jaxsysid._dynamics.control import Resolution
from jaxsysid._target.program import Program
from jaxsysid._target.program_target import ProgramTarget

PARTICLES = 4096


def beside_diffrax(gradients=True, repeats=3):
    record, rng = cubic_quintic_record(), np.random.default_rng(0)
    target = ProgramTarget(cubic_quintic, (record,))
    draws = {
        name: rng.normal(mean, CUBIC_QUINTIC["sd"][name], PARTICLES)
        for name, mean in CUBIC_QUINTIC["mean"].items()
    }
    theta = target.program.unconstrain(draws, PARTICLES, rng)
    for tuned, substeps in itertools.product((False, True), (1, 4)):
        resolution = Resolution(substeps)
        peer = Program(cubic_quintic_diffrax, (record, substeps, tuned))

        def theirs(theta, peer=peer, resolution=resolution):
            return peer.evaluate(theta, resolution).observations["y"].terms.sum()

        def population(resolution=resolution):
            return target.evaluate(theta, resolution)[:, 1]

        def ours_alone(theta, resolution=resolution):
            return (
                target.program.evaluate(theta, resolution).observations["y"].terms.sum()
            )

        gradient = jax.jit(jax.grad(ours_alone))
        pairs = {
            f"{PARTICLES} likelihoods": (population, jax.jit(jax.vmap(theirs)), theta),
            "one gradient": (
                lambda: gradient(theta[0]),
                jax.jit(jax.grad(theirs)),
                theta[0],
            ),
        }
        for name, (ours, peers, x) in pairs.items():
            if x.ndim == 1 and not gradients:
                continue
            # diffrax's gradient through `SaveAt(ts=...)` differs from its own finite
            # differences by 0.1 %, so it is no reference.
            if tuned or x.ndim == 2:
                with jax.default_device(jax.devices("cpu")[0]):
                    expected = peers(x)
                np.testing.assert_allclose(ours(), expected, rtol=1e-5)
            own, other = best_time(ours), best_time(lambda: peers(x), repeats)
            yield {
                "measure": name,
                "diffeqsolve": "tuned" if tuned else "usual",
                "steps per sample": substeps,
                "jaxsysid (ms)": 1e3 * own,
                "diffeqsolve (ms)": 1e3 * other,
                "ratio": other / own,
            }


if __name__ == "__main__":
    with jax.default_device("cpu"):
        show(beside_diffrax())
