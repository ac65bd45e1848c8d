"""Oscillators with random terms, damping, units, inputs, sensors and lengths."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from numpyro.distributions import LogUniform, Normal, Uniform
from oscillators import FINE, Oscillator
from scipy import signal

import jaxsysid as jsi

TERMS = ("cubic", "quadratic", "drag", "friction", "stop", "hysteresis")
INPUTS = ("white", "band", "multisine", "sweep", "hammer", "release")
SENSORS = {
    "displacement": lambda t, x, u, dx: x[0],
    "velocity": lambda t, x, u, dx: x[1],
    "acceleration": lambda t, x, u, dx: dx[1],
}


@dataclass(frozen=True)
class Driven(Oscillator):
    u: np.ndarray | None = None
    label: str = ""

    def record(self, seed=0):
        record = jsi.Record(u=self.u, dt=self.dt)
        truth = {name: value for name, (value, _) in self.parameters.items()}
        clean = np.asarray(self.response(truth, record, FINE))
        scatter = np.random.default_rng(seed).normal(0, self.noise, clean.shape)
        return record.replace(y=clean + scatter * clean.std())


def random_oscillator(seed):
    """One that is not chaotic, and that the reference's own steps resolve."""
    rng = np.random.default_rng(seed)
    while True:
        oscillator = _draw(rng)
        truth = {name: value for name, (value, _) in oscillator.parameters.items()}
        record = jsi.Record(u=oscillator.u, dt=oscillator.dt)
        plain, nudged, finer = (
            np.asarray(oscillator.response(truth | {"k": truth["k"] * x}, record, steps))
            for x, steps in [(1, FINE), (1 + 1e-9, FINE), (1, 2 * FINE)]
        )
        # A linear response drifts by its phase, which is under 1,000 radians.
        regular = np.std(nudged - plain) < 1e-5 * np.std(plain)
        if (
            regular
            and np.linalg.norm(finer - plain) < 0.02 * oscillator.noise * plain.std()
        ):
            return oscillator


def _draw(rng):
    def spread(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def prior(value):
        """At least a decade wide, with the truth anywhere but at its very ends."""
        low, high = value / spread(2, 30), value * spread(5, 30)
        return value, (LogUniform if rng.random() < 0.6 else Uniform)(low, high)

    mass, omega, size = spread(1e-3, 1e4), spread(1, 1e4), spread(1e-6, 1)
    zeta, per_cycle, samples = spread(1e-3, 0.2), spread(12, 60), int(spread(300, 4000))
    k, speed = mass * omega**2, omega * size
    kind, sensor = rng.choice(INPUTS), rng.choice(list(SENSORS))
    chosen = rng.choice(TERMS, rng.integers(3), replace=False)
    # The dissipative terms are of the size of the viscous one, or of 1 % damping.
    loss = k * size * max(zeta, 0.01) * spread(0.5, 2)
    available = {
        "cubic": {"k3": (x := spread(0.02, 0.3) * k / size**2, Normal(0, 10 * x))},
        "quadratic": {"k2": (x := spread(0.01, 0.05) * k / size, Normal(0, 10 * x))},
        "drag": {"cq": prior(loss / speed**2)},
        "friction": {"level": prior(loss / 2)},
        "stop": {
            "ks": prior(spread(0.3, 2) * k),
            "gap": (spread(0.4, 1) * size, Uniform(0, 4 * size)),
        },
        "hysteresis": {
            "kh": prior(2 * loss / size),
            "slip": prior(spread(0.3, 1) * size),
        },
    }
    parameters = {"k": (k, LogUniform(k / spread(2, 10), k * spread(2, 10)))}
    parameters["c"] = prior(2 * zeta * mass * omega)
    if kind != "release" and rng.random() < 0.5:
        parameters["m"] = mass, LogUniform(mass / spread(2, 5), mass * spread(2, 5))
    for term in chosen:
        parameters |= available[term]

    def field(p, x, u):
        z, v, *h = x
        force = p["k"] * z + p["c"] * v + p.get("k2", 0) * z**2 + p.get("k3", 0) * z**3
        if "cq" in p:
            force += p["cq"] * v * jnp.abs(v)
        if "level" in p:
            force += p["level"] * jnp.tanh(10 * v / speed)
        if "ks" in p:
            force += p["ks"] * jnp.maximum(z - p["gap"], 0)
        if h:
            force += p["kh"] * h[0]
        slipping = [v - jnp.abs(v) * x / p["slip"] for x in h]
        return v, (u - force) / p.get("m", mass), *slipping

    u = _input(rng, kind, samples, per_cycle)
    # Scaled so that the linear part would respond with about the chosen size.
    linear = signal.cont2discrete(([1], [1, 2 * zeta, 1]), 2 * np.pi / per_cycle)
    reach = abs(signal.lfilter(linear[0][0], linear[1], u)).max()
    x0 = (2 * size * (kind == "release"), 0.0, *[0.0] * ("kh" in parameters))
    return Driven(
        field,
        parameters,
        samples,
        2 * np.pi / omega / per_cycle,
        x0=x0,
        noise=spread(0.003, 0.1),
        measured=SENSORS[sensor],
        u=u * 2.5 * k * size / (reach or 1),
        label=f"{kind}, {sensor}, {zeta:.1%}, {' '.join(chosen) or 'linear'}",
    )


def _input(rng, kind, samples, per_cycle):
    cycles, white = np.arange(samples) / per_cycle, rng.normal(size=samples)
    lines = rng.uniform(0.2, 2.5, (30, 1))
    return {
        "white": white,
        "band": signal.lfilter(*signal.butter(4, 3, fs=per_cycle), white),
        "multisine": np.sin(2 * np.pi * (lines * cycles + rng.random((30, 1)))).sum(0),
        "sweep": signal.chirp(cycles, 0.3, cycles[-1], 2, phi=-90),
        "hammer": np.exp(-(((cycles - 1) / 0.15) ** 2)),
        "release": 0 * white,
    }[kind]
