"""Units mean what they do on a rig, or are refused."""

import numpy as np
import pandas as pd
import pytest

import jaxsysid as jsi

G, LBF, INCH, TURN = 9.80665, 0.45359237 * 9.80665, 0.0254, 2 * np.pi


def converted(unit, target):
    frame = pd.DataFrame({f"x [{unit}]": [1.0, 1.0]})
    record = jsi.read(frame, dt=1, units={"x": target})
    return record.y[0], record.output_units[0]


IN_SI = {
    ("m/s^2", 1): "ms^-2|ms-2|ms⁻²|m s-2|m.s^-2|m·s⁻²|m/s/s|M/S2|m/sec^2|m s^{-2}|m/s**2",
    ("m/s^2", G): "g|G|g's|g pk|gpk|g (peak)|g_0",
    ("m/s^2", 1e-3 * G): "mg|mG",
    ("m/s^2", 1e-6 * G): "\u00b5g|\u03bcg|ug",
    ("m/s^2", 0.01): "gal|Gal|cm/s/s|cms-2",
    ("m/s", 1): "ms⁻¹|ms^-1|m / s|metres per second",
    ("m/s", 1e-3): "mms^-1|mm/s pk|MM/S",
    ("m/s", 1 / 3.6): "km/h|kph",
    ("m", 1e-6): "\u00b5m|um|microns|Micrometers",
    ("m", INCH): "in|in.|Inches",
    ("A", 1): "A|Amps|amp|Amperes",
    ("N", 1e3): "kN|KN|kn|kilonewtons",
    ("N", 1e3 * LBF): "kip|kips",
    ("N", G): "kgf",
    ("kg", 1): "kg|kgs|Kg",
    ("kg", LBF / G): "lbm",
    ("N m", 1): "Nm|N-m|N.m|N·m|N*m|N m|J",
    ("N m", LBF * INCH): "in-lb|lbf.in|inlb|lb in",
    ("N/m", 1): "Nm^-1|Nm-1|N/m",
    ("N s/m", 1): "Ns/m|Nsm^-1|N/(m/s)",
    ("N m/rad", 360 / TURN): "Nm/deg",
    ("Pa", 1e6): "MPa|MPA|N/mm2|N/mm²",
    ("K", 274.15): "deg C|degC|°C|℃|ºC|Deg. C|degrees Celsius|Celsius",
    ("K", 460.67 / 1.8): "deg F|°F",
    ("rad/s", TURN / 60): "rpm|RPM|rev/min|U/min|r/min",
    ("rad/s", TURN / 360): "deg/s|°/s|dps|deg/sec",
    ("rad/s", 1): "rads^-1|rad s-1|rads/sec",
    ("Hz", 1e3): "kHz|KHz",
    ("kg/m^3", 1e3): "g/cm^3|g/mL",
    ("kg*m^2", 1): "kgm2|kg m^2",
    ("s", 1e-3): "ms|msec",
    ("", 1e-6): "\u00b5ε|\u00b5m/m|microstrain|ustrain",
}


@pytest.mark.parametrize(("expected", "units"), IN_SI.items(), ids=IN_SI.values())
def test_spellings_in_si(expected, units):
    name, size = expected
    for unit in units.split("|"):
        assert converted(unit, "SI") == (pytest.approx(size, rel=1e-9), name), unit


@pytest.mark.parametrize(
    ("unit", "target", "size"),
    [
        ("rpm", "Hz", 1 / 60),
        ("Hz", "rad/s", TURN),
        ("kHz", "rpm", 6e4),
        ("rad/s", "Hz", 1 / TURN),
        ("deg/s", "Hz", 1 / 360),
        ("1/min", "rpm", 1),
        ("min^-1", "rad/s", TURN / 60),
        ("1/min", "Hz", 1 / 60),
        ("Hz", "1/s", 1),
        ("rev", "deg", 360),
        ("mV/g", "V/(m/s^2)", 1e-3 / G),
        ("mg", "kg", 1e-6),
        ("lb", "g", 453.59237),
        ("deg C", "deg F", 33.8),
    ],
)
def test_conversions(unit, target, size):
    assert converted(unit, target) == (pytest.approx(size, rel=1e-9), target)


DOUBTFUL = "g rms|Vpp|mm pk-pk|C|F|counts|dB|EU|au|FS|MV|NM|tons|W/m K|0.1 mm|\ufffdm"


@pytest.mark.parametrize("unit", DOUBTFUL.split("|"))
def test_a_doubtful_unit_is_refused(unit):
    with pytest.raises(ValueError, match=r"not a known unit.*units="):
        converted(unit, "SI")


@pytest.mark.parametrize(
    ("unit", "target"), [("1/s", "rad/s"), ("deg", "%"), ("kg", "N"), ("rad", "m/m")]
)
def test_unlike_things_are_not_converted(unit, target):
    with pytest.raises(ValueError, match="measure different things"):
        converted(unit, target)
