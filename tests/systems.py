"""One-mass systems with random parameters and units, simulated by SciPy alone."""

import numpy as np
from scipy import signal
from scipy.integrate import odeint
from scipy.interpolate import CubicSpline

import jaxsysid as jsi

KINDS = {
    "linear": (),
    "linear, heavily damped": (),
    "cubic": ("cubic",),
    "two wells": ("cubic",),
    "quintic": ("quintic",),
    "friction": ("coulomb",),
    "quadratic damping": ("quadratic_damping",),
    "clearance": ("clearance",),
    "hysteresis": ("bouc_wen",),
    "cubic and friction": ("cubic", "coulomb"),
    "cubic and quadratic damping": ("cubic", "quadratic_damping"),
    "clearance and friction": ("clearance", "coulomb"),
}


def system(
    kind, seed=0, samples=3000, measured="displacement", excitation="force", noise=0.02
):
    """A record, and the true mass and stiffness. It is solved with unit scales first."""
    rng = np.random.default_rng([seed, list(KINDS).index(kind)])
    sizes = {
        "cubic": rng.uniform(0.1, 0.5),
        "quintic": rng.uniform(0.02, 0.1),
        "coulomb": rng.uniform(0.04, 0.12),
        "quadratic_damping": rng.uniform(0.05, 0.2),
        "clearance": rng.uniform(0.5, 2),
        "bouc_wen": rng.uniform(0.5, 1.5),
    }
    p = {name: size * (name in KINDS[kind]) for name, size in sizes.items()}
    gap, slope, gamma, delta = rng.uniform([0.5, 10, 0.5, -0.4], [1.1, 40, 1.5, 0.6])
    k, c = 1.0, rng.uniform(0.3, 0.6) if "heavily" in kind else rng.uniform(0.03, 0.12)
    x0 = [2.5, 0, 0] if excitation == "none" else [0, 0, 0]
    if kind == "two wells":
        k, c, x0[0] = -0.5, 4 * c, np.sqrt(0.5 / p["cubic"])
    t = 2 * np.pi / rng.uniform(20, 50) * np.arange(samples)
    u = signal.lfilter(*signal.butter(4, 2.5 * t[1] / np.pi), rng.normal(size=samples))
    u *= 0.6 / u.std() * (excitation != "none")
    drive = CubicSpline(t, u)

    def rate(x, t):
        z, v, h = x
        if excitation == "base_displacement":
            z, v = z - drive(t), v - drive(t, 1)
        force = k * z + c * v + h + p["cubic"] * z**3 + p["quintic"] * z**5
        force += p["coulomb"] * np.tanh(slope * v) + p["quadratic_damping"] * v * abs(v)
        force += p["clearance"] * np.sign(z) * max(abs(z) - gap, 0)
        push = {"force": 1, "base_acceleration": -1}.get(excitation, 0) * drive(t)
        return (
            x[1],
            push - force,
            p["bouc_wen"] * v - gamma * abs(v) * h - delta * v * abs(h),
        )

    x = odeint(rate, x0, t, rtol=1e-9, atol=1e-10, hmax=t[1])
    order = ("displacement", "velocity", "acceleration").index(measured)
    y = x[:, order]
    if order == 2:
        y = np.array([rate(*each)[1] for each in zip(x, t, strict=True)])
        y += u * (excitation == "base_acceleration")
    y = y + rng.normal(0, noise * y.std(), samples)
    mass, length, frequency = 10 ** rng.uniform([-2, -6, 0], [3, 0, 4])
    input_unit = {"force": mass * frequency**2, "base_acceleration": frequency**2}.get(
        excitation, 1
    )
    record = jsi.Record(
        u=None if excitation == "none" else u * length * input_unit,
        y=y * length * frequency**order,
        dt=t[1] / frequency,
    )
    return record, {
        "m": mass,
        "k": k * frequency**2 * (mass if excitation == "force" else 1),
    }


def terms_of(found):
    """The terms of the most probable structure."""
    return set(found.best.partition(" (")[0].split(" + ")) - {"linear"}
