"""The candidate structures, and priors for them from the record's scales."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpyro.distributions as dist

from ..._models.noise.autoregressive import AR
from ..._models.noise.independent import DEFAULT_DOF, AbstractNoise, StudentT, White
from ..._models.structures.oscillator import Oscillator
from ..._models.terms import dampers, hysteresis, springs
from .scales import Scales

type Parts = frozenset[str]


class Term(NamedTuple):
    """A term of the library.

    Attributes:
        kind: Its class.
        sites: Its parameters. The first is its size: at zero the term is absent.
        formula: How it is written, with its parameters' values to fill in.
        starts: Standard values of the second parameter from which to seek the term.
        grounded: It acts against the fixed ground, not the base.
    """

    kind: type
    sites: tuple[str, ...]
    formula: str
    starts: tuple[float, ...] = (0.0,)
    grounded: bool = False


ALWAYS = (Term(dampers.Viscous, ("c",), "{c} z'"), Term(springs.Linear, ("k",), "{k} z"))
TERMS = {
    "quadratic": Term(springs.Polynomial, ("k2",), "{k2} z^2"),
    "cubic": Term(springs.Cubic, ("k3",), "{k3} z^3"),
    "quintic": Term(springs.Polynomial, ("k5",), "{k5} z^5"),
    "clearance": Term(
        springs.Clearance,
        ("kc", "gap"),
        "{kc} sign(z) max(|z| - {gap}, 0)",
        (-1.2, 0.0, 0.9),
    ),
    "bilinear": Term(
        springs.Bilinear, ("kb", "zb"), "{kb} max(z - {zb}, 0)", (-0.8, 0.0, 0.8)
    ),
    "quadratic_damping": Term(dampers.QuadraticDamping, ("cq",), "{cq} z' |z'|"),
    "amplitude_damping": Term(dampers.AmplitudeDamping, ("ca",), "{ca} z^2 z'"),
    "coulomb": Term(dampers.Coulomb, ("Fc", "beta"), "{Fc} tanh({beta} z')", (-1.0, 0.3)),
    "coulomb_to_ground": Term(
        dampers.Coulomb,
        ("Fc_ground", "beta_ground"),
        "{Fc_ground} tanh({beta_ground} (z' + u'))",
        (-1.0, 0.3),
        True,
    ),
    "bouc_wen": Term(hysteresis.BoucWen, ("alpha", "gamma", "delta"), "h", (-0.6, 0.6)),
}
# Faults of the measurement, each one parameter of the same name.
FAULTS = ("offset", "input_offset", "delay")
# The prior odds that a term or a fault is present.
LOG_ODDS = math.log(1 / 3)
# Noise is taken to be at least this share of the output.
LEAST_NOISE = 1e-4


def name_of(parts: Parts) -> str:
    terms = " + ".join(name for name in TERMS if name in parts) or "linear"
    faults = ", ".join(name.replace("_", " ") for name in FAULTS if name in parts)
    return f"{terms} ({faults})" if faults else terms


class Prior(NamedTuple):
    """A prior as a function of a standard normal `w`."""

    family: Literal["Normal", "HalfNormal", "LogNormal"]
    scale: float
    median: float = 0.0

    def value(self, w: Any) -> Any:
        """For a half-normal, a negative `w` continues the term to the forbidden side."""
        if self.family == "LogNormal":
            return self.median * math.e ** (self.scale * w)
        return self.scale * w

    @property
    def arguments(self) -> tuple[float, ...]:
        if self.family == "HalfNormal":
            return (self.scale,)
        centre = round(math.log(self.median), 3) if self.family == "LogNormal" else 0.0
        return centre, self.scale

    @property
    def distribution(self) -> dist.Distribution:
        return getattr(dist, self.family)(*self.arguments)

    def __str__(self) -> str:
        return f"{self.family}({', '.join(f'{x:.6g}' for x in self.arguments)})"


class Noise(NamedTuple):
    """A noise model: its autoregressive lags, and whether its tails are heavy."""

    order: int = 0
    heavy: bool = False

    def build(self, sigma: Any) -> AbstractNoise:
        if self.order:
            return AR(sigma, self.order, dof=DEFAULT_DOF if self.heavy else None)
        return StudentT(sigma) if self.heavy else White(sigma)

    def __str__(self) -> str:
        colour = f"AR({self.order})" if self.order else "white"
        return colour + (" with Student-t tails" if self.heavy else "")


@dataclass(frozen=True)
class Space:
    """Every structure that may explain one record. A structure is a set of parts."""

    excitation: str
    measured: str
    scales: Scales
    priors: dict[str, Prior]

    @property
    def faults(self) -> tuple[str, ...]:
        return tuple(name for name in FAULTS if name in self.priors)

    @property
    def options(self) -> tuple[str, ...]:
        """The parts that a structure may have."""
        terms = (name for name, term in TERMS.items() if term.sites[0] in self.priors)
        return (*terms, *self.faults)

    @property
    def noise_range(self) -> tuple[float, float]:
        size = self.scales.output[1]
        return _rounded(LEAST_NOISE * size / 10), _rounded(3 * size)

    def sites(self, parts: Parts) -> list[str]:
        """The parameters of a structure, those of the noise aside."""
        wanted = {"m", "x0_z", "x0_v", *parts}
        wanted |= {site for term in self.terms(parts) for site in term.sites}
        wanted |= {"x0_h"} if "bouc_wen" in parts else set()
        return [name for name in self.priors if name in wanted]

    def terms(self, parts: Parts) -> list[Term]:
        return [*ALWAYS, *(term for name, term in TERMS.items() if name in parts)]

    def assemble(
        self, parts: Parts, values: Mapping[str, Any], make: Callable[..., Any]
    ) -> dict[str, Any]:
        """The `Oscillator`'s arguments. `make(kind, **arguments)` gives each term."""
        forces: dict[str, list[Any]] = {}
        for term in self.terms(parts):
            arguments = {
                site.removesuffix("_ground"): values[site] for site in term.sites
            }
            if term.grounded:
                arguments["label"] = "ground"
            if term.kind is hysteresis.BoucWen:
                arguments["x0"] = values["x0_h"]
            side = forces.setdefault("grounded" if term.grounded else "terms", [])
            side.append(make(term.kind, **arguments))
        return forces | {
            "m": values.get("m", float(self.scales.mass)),
            "excitation": self.excitation,
            "measured": self.measured,
            "x0": (values["x0_z"], values["x0_v"]),
            **{name: values[name] for name in self.faults if name in parts},
        }

    def build(
        self, parts: Parts, values: Mapping[str, Any], noise: AbstractNoise, gain: Any
    ) -> Oscillator:
        arguments = self.assemble(parts, values, operator.call)
        return Oscillator(**arguments, noise=noise, gain=gain)

    def model(self, parts: Parts, noise: Noise, gain: float) -> Oscillator:
        """The numpyro program of a structure."""
        values = {name: prior.distribution for name, prior in self.priors.items()}
        return self.build(
            parts, values, noise.build(dist.LogUniform(*self.noise_range)), gain
        )


def make_space(
    excitation: str, measured: str, scales: Scales, infer_mass: bool, even: bool
) -> Space:
    """Each term may, at the record's amplitude, be as large as the force of inertia."""
    z, w, m = scales.amplitude, scales.frequency, scales.mass
    v, force = w * z, m * w**2 * z
    (output_mean, output_sd), (input_mean, input_sd) = scales.output, scales.input
    # A mean displacement may be real, as in one of two wells.
    reach = z + (abs(output_mean) if scales.order == 0 else 0)

    def either(scale: float) -> Prior:
        return Prior("Normal", _rounded(scale))

    def positive(scale: float) -> Prior:
        return Prior("HalfNormal", _rounded(scale))

    def about(median: float, spread: float) -> Prior:
        return Prior("LogNormal", spread, math.exp(round(math.log(median), 3)))

    priors = {
        "c": either(force / v),
        "k": either(10 * force / z),
        "k2": either(force / z**2),
        "k3": either(2 * force / z**3),
        "k5": either(2 * force / z**5),
        "kc": either(2 * force / z),
        "gap": about(0.35 * z, 0.8),
        "kb": either(force / z),
        "zb": either(0.5 * z),
        "cq": positive(0.5 * force / v**2),
        "ca": either(0.5 * force / v / z**2),
        "Fc": positive(0.5 * force),
        "beta": about(30 / v, 1.2),
        "alpha": positive(2 * force / z),
        "gamma": about(2 / z, 1.2),
        "delta": either(3 / z),
        "x0_z": either(1.5 * reach),
        "x0_v": either(1.5 * v),
        "x0_h": either(0.5 * force),
        "offset": either(output_sd + 2 * abs(output_mean)),
    }
    if infer_mass:
        priors = {"m": about(m, 1.5)} | priors
    if excitation == "base_displacement":
        priors |= {"Fc_ground": positive(2 * force), "beta_ground": priors["beta"]}
    if excitation != "none":
        priors["input_offset"] = either(0.5 * input_sd + 2 * abs(input_mean))
        if even:
            priors["delay"] = either(0.7 * scales.step)
    return Space(excitation, measured, scales, priors)


def _rounded(value: float) -> float:
    """Three digits, so that the printed priors are the ones that were used."""
    return float(f"{value:.3g}")
