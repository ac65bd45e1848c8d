"""What UFF, HDF5, TDMS and LVM files say about their units, axes and start times."""

import h5py
import nptdms
import numpy as np
import pytest
import xarray as xr
from numpy import nan
from numpy.testing import assert_allclose

import jaxsysid as jsi

V = np.arange(6.0)
INCH, MM = (1 / 0.0254, 0.224808943), (1000, 1000)


def function(x=(17, "NONE", "s"), y=(12, "NONE", "NONE"), kind=1, direction=3, start=0):
    axes = (x, y, (0, "NONE", "NONE"), (0, "NONE", "NONE"))
    return (
        "    -1\n    58\n"
        + "NONE\n" * 5
        + f"{kind:5d}{0:10d}{0:5d}{0:10d} {'NONE':10}{1:10d}{direction:4d} "
        + f"{'NONE':10}{0:10d}{0:4d}\n"
        + f"{2:10d}{6:10d}{1:10d}{start:13.5E}{0.5:13.5E}{0:13.5E}\n"
        + "".join(f"{t:10d}{0:5d}{0:5d}{0:5d} {a:20} {u:20}\n" for t, a, u in axes)
        + "".join(f"{value:13.5E}" for value in V)
        + "\n    -1\n"
    )


def system(length, force):
    factors = f"{length:25.17E}{force:25.17E}{1:25.17E}\n{273.15:25.17E}"
    return f"    -1\n   164\n{9:10d}{'Units':20}{1:10d}\n{factors}\n    -1\n"


@pytest.fixture
def uff(tmp_path):
    def uff(text, *roles, **options):
        (tmp_path / "rig.uff").write_text(text)
        return jsi.read(tmp_path / "rig.uff", *roles, **options)

    return uff


@pytest.mark.parametrize(
    ("factors", "quantity", "direction", "label", "unit", "in_si"),
    [
        (INCH, 12, 3, "NONE", "in/s^2", 0.0254),
        (INCH, 13, -1, "NONE", "lbf", 4.4482216),
        (INCH, 13, 4, "NONE", "lbf in", 4.4482216 * 0.0254),
        (INCH, 11, 6, "NONE", "rad/s", 1),
        (INCH, 12, 3, "g", "g", 9.80665),
        (MM, 2, 1, "NONE", "mN/mm^2", 1000),
        ((1e6, 1), 8, 1, "NONE", "m", 1e-6),
    ],
)
def test_dataset_164_gives_the_unit(
    uff, factors, quantity, direction, label, unit, in_si
):
    text = system(*factors) + function(y=(quantity, "NONE", label), direction=direction)
    assert uff(text).output_units == (unit,)
    assert_allclose(uff(text, units="SI").y, in_si * V)


def test_each_function_has_the_units_before_it(uff):
    text = system(*INCH) + function(y=(13, "NONE", "NONE")) + system(*MM) + function()
    record = uff(text, "force/1+Z", "acceleration/1+Z")
    assert record.input_units + record.output_units == ("lbf", "mm/s^2")


@pytest.mark.parametrize(
    "axis",
    [
        (19, "NONE", "NONE"),
        (20, "NONE", "s"),
        (8, "NONE", "mm"),
        (0, "NONE", "Hz"),
        (0, "Frequency", "NONE"),
        (17, "NONE", "revs"),
    ],
)
def test_an_axis_that_is_not_time_is_refused(uff, axis):
    with pytest.raises(ValueError, match=r"not a unit of time.*time=False"):
        uff(function(axis, kind=0))
    assert uff(function(axis, kind=0), time=False, dt=2).dt == 2


@pytest.mark.parametrize("axis", [(17, "NONE", "[ms]"), (0, "Time (msec)", "NONE")])
def test_an_axis_in_milliseconds(uff, axis):
    assert uff(function(axis)).dt == 5e-4


def test_functions_that_start_apart(uff):
    with pytest.raises(ValueError, match="not sampled together"):
        uff(function() + function(start=1), None, [0, 1])


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"scale_factor": 0.5, "add_offset": [10.0]}, [-16374, 10.5, 11, 60]),
        ({"scale_factor": 2.0, "_FillValue": np.int16(-32768)}, [nan, 2, 4, 200]),
        ({"missing_value": [-32768, 100]}, [nan, 1, 2, nan]),
        ({"valid_range": [0, 50], "scale_factor": 100}, [nan, 100, 200, nan]),
        ({"_Unsigned": "true"}, [32768, 1, 2, 100]),
    ],
)
def test_hdf5_is_unpacked(tmp_path, attributes, expected):
    with h5py.File(path := tmp_path / "rig.h5", "w") as file:
        file["y"], file["t"] = np.int16([-32768, 1, 2, 100]), np.int32([0, 1, 2, 3])
        file["y"].attrs.update(attributes)
        file["t"].attrs.update({"scale_factor": 0.25, "units": "ms"})
    record = jsi.read(path)
    assert record.dt == 2.5e-4
    assert_allclose(record.y, expected)


def test_a_dimension_scale_outranks_the_files_rate(tmp_path):
    with h5py.File(path := tmp_path / "rig.h5", "w") as file:
        file.attrs["fs"], file["y"], file["axes/x"] = 1000, V, V / 100
        file["axes/x"].make_scale("time")
        file["y"].dims[0].attach_scale(file["axes/x"])
    assert jsi.read(path, outputs="y").dt == 0.01


def test_netcdf_as_xarray_writes_it(tmp_path):
    stamps = np.datetime64("2024-03-05", "ns") + np.arange(6) * np.timedelta64(20, "ms")
    y = np.where(V == 2, nan, V / 10)
    data = xr.Dataset(
        {"y": (("when", "axis"), np.c_[y, y], {"units": "mm"})}, {"when": stamps}
    )
    packing = {"y": {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -1}}
    data.to_netcdf(tmp_path / "rig.nc", encoding=packing, engine="h5netcdf")
    record = jsi.read(tmp_path / "rig.nc", outputs="y")
    assert (record.dt, record.output_units) == (0.02, ("mm", "mm"))
    assert_allclose(record.y, np.c_[y, y])


@pytest.mark.parametrize(
    "starts", [(0, 0.2), ("2024-03-05T10:00:00", "2024-03-05 10:00:00.2")]
)
def test_hdf5_datasets_that_start_apart(tmp_path, starts):
    with h5py.File(path := tmp_path / "rig.h5", "w") as file:
        file.attrs["sample_rate_hz"] = 10
        for name, start in zip("uy", starts, strict=True):
            file.create_dataset(name, data=V).attrs["start_time"] = start
    assert_starts_two_samples_late(path)


def assert_starts_two_samples_late(path):
    with pytest.raises(ValueError, match=r"y' in rig\.\w+ runs from 0\.2 to 0\.7 s"):
        jsi.read(path, "u", "y")
    record = jsi.read(path, "u", "y", align=True)
    assert_allclose([record.t, record.u, record.y], [V / 10, V, [nan, nan, 0, 1, 2, 3]])


def write_tdms(path, **channels):
    with nptdms.TdmsWriter(path) as file:
        file.write_segment(
            [nptdms.ChannelObject("g", n, *c) for n, c in channels.items()]
        )
    return path


def test_tdms_channels_that_start_apart(tmp_path):
    start = np.datetime64("2024-03-05T10:00:00.000")
    early, late = (
        {"wf_increment": 0.1, "wf_start_time": start + np.timedelta64(ms, "ms")}
        for ms in (0, 200)
    )
    assert_starts_two_samples_late(
        write_tdms(tmp_path / "rig.tdms", u=(V, early), y=(V, late))
    )
    path = write_tdms(
        tmp_path / "rig.tdms", u=(V, early | {"wf_start_offset": 0.2}), y=(V, late)
    )
    assert list(jsi.read(path).y) == list(V)


def test_a_placeholder_increment_does_not_hide_a_time_channel(tmp_path):
    default = {"wf_increment": 1.0}
    path = write_tdms(tmp_path / "rig.tdms", Time=(V / 100, default), y=(V, default))
    with pytest.raises(ValueError, match=r"steps by 1 s.*time='g/Time'"):
        jsi.read(path)
    assert jsi.read(path, time="g/Time").dt == 0.01


def test_what_is_left_of_a_tdms_file_can_be_read(tmp_path):
    path = write_tdms(tmp_path / "rig.tdms", y=(V, {"wf_increment": 0.1}))
    path.write_bytes(path.read_bytes()[:-16])
    with pytest.raises(ValueError, match=r"cut short.*rows=slice\(0, 4\)"):
        jsi.read(path)
    assert list(jsi.read(path, rows=slice(0, 4)).y) == [0, 1, 2, 3]


def write_lvm(path, *segments):
    text = "LabVIEW Measurement\t\nSeparator\tTab\nX_Columns\tNo\n***End_of_Header***\t\n"
    for seconds, offsets in segments:
        text += (
            "\t\nChannels\t2\t\t\nSamples\t6\t6\t\nDate\t2024/03/05\t2024/03/05\t\n"
            "Time\t10:00:{:022.19f}\t10:00:{:022.19f}\t\n".format(*seconds)
            + "X0\t{}\t{}\t\nDelta_X\t0.1\t0.1\t\n".format(*offsets)
            + "***End_of_Header***\t\nX_Value\tu\ty\tComment\n"
            + "".join(f"\t{value}\t{value}\n" for value in V)
        )
    path.write_text(text)
    return path


@pytest.mark.parametrize(
    "segment", [((1, 1.2), (0, 0)), ((1, 1), (0, 0.2)), ((1, 1.2), (0, 0.2))]
)
def test_lvm_channels_that_start_apart(tmp_path, segment):
    assert_starts_two_samples_late(write_lvm(tmp_path / "rig.lvm", segment))


@pytest.mark.parametrize("offset", [0, 0.6])
def test_lvm_segments_follow_one_another(tmp_path, offset):
    later = (1.601, 1.601), (offset, offset)
    path = write_lvm(tmp_path / "rig.lvm", ((1, 1), (0, 0)), later)
    record = jsi.read(path, "u", "y")
    assert (record.dt, list(record.y)) == (0.1, [*V, *V])
    assert list(jsi.read(path, "1/u", "1/y").y) == list(V)
