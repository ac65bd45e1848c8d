import jax
import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline

import jaxsysid as jsi
from jaxsysid._records.hold import spline_slopes

ONES = np.ones(5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"u": ONES, "t": [0, 1, 1, 2, 3]}, "row 2"),
        ({"u": ONES, "t": [0, 1, 3, 2, 4]}, "row 3"),
        ({"u": [0, 1, np.nan, 1], "dt": 1}, "u is nan at row 2"),
        ({"y": [0, np.inf, 1], "dt": 1}, "y is inf at row 1"),
        ({"u": ONES, "y": np.ones(4), "dt": 1}, "u has 5, y has 4"),
        ({"u": ONES}, "dt="),
        ({"u": ONES, "dt": 0}, "positive"),
        ({"u": ONES, "dt": 2, "t": np.arange(5)}, "only one"),
        ({"u": ONES, "dt": 1, "hold": "cubic"}, "smooth"),
        ({"u": ONES * 1j, "dt": 1}, "complex"),
        ({"u": ["a", "b"], "dt": 1}, "numbers"),
        ({"u": np.ones((3, 2, 2)), "dt": 1}, r"\(3, 2, 2\)"),
        ({"u": ONES, "t": [0, 1, 2, 4, 5], "periodic": True}, "evenly"),
        ({"u": ONES, "dt": 1, "input_names": ["a", "b"]}, "2 entries for 1"),
        ({"dt": 1}, "needs an input"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        jsi.Record(**arguments)


def test_vectors_are_flattened_and_integers_become_floats():
    record = jsi.Record(u=np.arange(4)[:, None], y=np.arange(4)[None], dt=1)
    assert record.u.shape == record.y.shape == (4,)
    assert record.u.dtype == record.y.dtype == record.t.dtype == float


def test_a_stretch_keeps_absolute_time_and_labels():
    u = pd.Series(np.arange(10.0), name="force")
    record = jsi.Record(u=u, y=-u.to_numpy(), dt=0.5, input_units="N", periodic=True)
    part = record[4:10:2]
    assert part.t.tolist() == [2, 3, 4]
    assert part.y.tolist() == [-4, -6, -8]
    assert (part.dt, part.input_names, part.input_units) == (1, ("force",), ("N",))
    assert not part.periodic


def test_dt_is_found_for_even_times_only():
    assert jsi.Record(t=1e3 + 0.01 * np.arange(99)).dt == pytest.approx(0.01)
    assert jsi.Record(t=[0, 1, 3]).dt is None


def test_masked_outputs_are_missing():
    record = jsi.Record(y=np.ma.masked_equal([1, -999, 3], -999), dt=1)
    assert np.isnan(record.y).tolist() == [False, True, False]


@pytest.mark.parametrize("length", [2, 3, 4, 50])
def test_slopes_are_those_of_scipys_spline(length):
    rng = np.random.default_rng(0)
    record = jsi.Record(u=rng.normal(size=(length, 3)), t=rng.random(length).cumsum())
    expected = CubicSpline(record.t, record.u)(record.t, 1)
    np.testing.assert_allclose(spline_slopes(record.u, record.steps, False), expected)


def test_periodic_slopes_are_those_of_scipys_periodic_spline():
    u = np.random.default_rng(0).normal(size=12)
    spline = CubicSpline(np.arange(13), np.append(u, u[0]), bc_type="periodic")
    np.testing.assert_allclose(spline_slopes(u, np.ones(12), True), spline(range(12), 1))


@pytest.mark.parametrize(("hold", "tolerance"), [("smooth", 1e-3), ("linear", 0.06)])
def test_with_derivative_adds_the_rate(hold, tolerance):
    t = np.arange(0, 6, 0.1)
    record = jsi.Record(u=np.sin(t), t=t, hold=hold, input_units="m").with_derivative()
    np.testing.assert_allclose(record.u[:, 1], np.cos(t), atol=tolerance)
    assert record.input_units == ("m", "m/s")


def test_a_record_passes_through_jit():
    record = jsi.Record(u=np.arange(6), dt=1)
    assert jax.jit(lambda r: r[2:4].u.sum())(record) == 5
