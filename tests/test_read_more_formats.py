"""Seismic records, WAV, Parquet, MDF, old workbooks and MATLAB's objects."""

import gc
import sys
import warnings
import wave

import asammdf
import numpy as np
import obspy
import pandas as pd
import pytest
import xlwt
from numpy import nan
from numpy.testing import assert_allclose
from scipy.io import savemat, wavfile

import jaxsysid as jsi
from jaxsysid._records.formats.matlab_objects import MatlabOpaque, matio

T = 0.01 * np.arange(40)
U, Y = np.sin(30 * T), np.cos(20 * T)
COUNTS = np.int32(1000 * Y)

KNET = """Origin Time       2001/02/03 04:05:00
Lat.              35.100
Long.             139.200
Depth. (km)       12
Mag.              5.1
Station Code      XYZ001
Station Lat.      35.3000
Station Long.     139.4000
Station Height(m) 20
Record Time       2001/02/03 04:05:20
Sampling Freq(Hz) 100Hz
Duration Time(s)  0.4
Dir.              N-S
Scale Factor      3920(gal)/6182761
Max. Acc. (gal)   0.634
Last Correction   2001/02/03 04:00:00
Memo.
""" + "".join("".join(f"{c:9d}" for c in row) + "\n" for row in COUNTS.reshape(-1, 8))


@pytest.mark.parametrize("name", ["XYZ0010102030405.NS", "quake[1].NS2", "quake.txt"])
def test_knet_is_in_gal(tmp_path, name):
    (path := tmp_path / name).write_text(KNET)
    record = jsi.read(path)
    assert (record.dt, record.output_names + record.output_units) == (
        0.01,
        ("XYZ001/NS", "gal"),
    )
    assert_allclose(record.y, COUNTS * 3920 / 6182761)
    path.write_text(KNET[:-73])
    with pytest.raises(ValueError, match="cut short"):
        jsi.read(path)


def trace(channel, values, start=0.0):
    header = {"station": "ROOF", "channel": channel, "delta": 0.01}
    return obspy.Trace(values, header | {"starttime": obspy.UTCDateTime(1.7e9 + start)})


def test_miniseed_with_a_gap(tmp_path):
    pieces = [
        trace("HNE", COUNTS),
        trace("HNZ", COUNTS[:10]),
        trace("HNZ", COUNTS[15:], 0.15),
    ]
    obspy.Stream(pieces).write(path := str(tmp_path / "roof.mseed"))
    record = jsi.read(path, "HNE", "HNZ")
    assert (record.dt, record.output_units) == (pytest.approx(0.01), ("counts",))
    assert_allclose(record.y, [*COUNTS[:10], *[nan] * 5, *COUNTS[15:]])


def test_sac_files_that_start_apart(tmp_path):
    paths = [str(tmp_path / "a.sac"), str(tmp_path / "b.sac")]
    trace("HNE", U).write(paths[0])
    trace("HNN", Y, 0.05).write(paths[1])
    with pytest.raises(ValueError, match="not sampled together"):
        jsi.read(paths, "HNE", "HNN")
    assert_allclose(jsi.read(paths, "HNE", "HNN", align=True).y[5:], Y[:-5], atol=1e-7)


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_wav_is_a_share_of_full_scale(tmp_path, width):
    levels = np.int64(np.c_[U, Y] * 0.9 * 2 ** (8 * width - 1)) + 128 * (width == 1)
    with wave.open(str(path := tmp_path / "rig.wav"), "wb") as file:
        file.setparams((2, width, 44100, 0, "NONE", ""))
        file.writeframes(
            levels.astype("<i8").view("u1").reshape(-1, 8)[:, :width].tobytes()
        )
    record = jsi.read(path, 0, 1)
    assert record.dt == 1 / 44100
    assert_allclose([record.u, record.y], [0.9 * U, 0.9 * Y], atol=2 ** (1 - 8 * width))


def test_wav_of_floats_and_one_cut_short(tmp_path):
    wavfile.write(path := tmp_path / "rig.wav", 100, 5 * Y)
    assert_allclose(jsi.read(path).y, 5 * Y)
    path.write_bytes(path.read_bytes()[:-80])
    with pytest.raises(ValueError, match="cut short"):
        jsi.read(path)


def write_parquet(path):
    stamps = pd.Timestamp("2024-03-05", tz="UTC") + pd.to_timedelta(
        10 * np.arange(40), "ms"
    )
    pd.DataFrame({"u": U, "y (mm)": Y}, stamps).to_parquet(path)


def write_xls(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Run")
    lines = [["Shaker test"], ["time", "u", "y (mm)"], *np.c_[T, U, Y].tolist()]
    for row, cells in enumerate(lines):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(path)


def write_mdf(path, version="4.10", groups=None):
    packed = {"conversion": {"a": 0.5, "b": 0.0}, "unit": "mm"}
    rig = [asammdf.Signal(U, T, name="u"), asammdf.Signal(2 * Y, T, name="y", **packed)]
    with asammdf.MDF(version=version) as file:
        for signals in groups or [rig]:
            file.append(signals)
        file.save(path).rename(path)


def write_table(path, version):
    from matio.utils.converters.mattables import table_to_mat

    table = table_to_mat(pd.DataFrame({"time": T, "u": U, "y": Y}))
    units = np.empty((1, 3), object)
    units[0] = [np.array([unit]) for unit in ("s", "N", "mm")]
    table["props"]["VariableUnits"][0, 0] = units
    variables = {"run": MatlabOpaque(table, "table"), "gain": np.ones(1)}
    matio.save_to_mat(str(path), variables, version=version)


def write_timetable(path):
    table = pd.DataFrame({"u": U, "y (mm)": Y}, np.arange(0, 400, 10).astype("m8[ms]"))
    with warnings.catch_warnings(action="ignore"):
        matio.save_to_mat(str(path), {"run": table}, version="v7")


def timeseries(data, unit, times=None):
    none = np.zeros((0, 0))
    even = {
        "Start_": np.zeros(1),
        "Increment_": np.full(1, 10.0),
        "Length": np.full(1, 40.0),
    }
    timing = even | {"Units": "milliseconds", "Time_": none if times is None else times}
    properties = {
        "Data_": data,
        "Time_": none,
        "TimeInfo": MatlabOpaque(timing, "tsdata.timemetadata"),
        "DataInfo": MatlabOpaque({"Units": unit}, "tsdata.datametadata"),
    }
    return MatlabOpaque(properties, "timeseries")


def write_timeseries(path):
    logs = {"u": timeseries(U.reshape(1, 1, -1), "N", 1e3 * T), "y": timeseries(Y, "mm")}
    matio.save_to_mat(str(path), logs | {"fs": np.full(1, 5e3)}, version="v7")


WRITERS = {
    "rig.parquet": write_parquet,
    "rig.xls": write_xls,
    "rig.mf4": write_mdf,
    "rig.dat": lambda path: write_mdf(path, "3.30"),
    "table.mat": lambda path: write_table(path, version="v7"),
    "table73.mat": lambda path: write_table(path, "v7.3"),
    "timetable.mat": write_timetable,
    "timeseries.mat": write_timeseries,
}


@pytest.mark.parametrize("name", WRITERS)
def test_round_trip(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    record = jsi.read(path, "u", "y")
    assert (record.dt, record.output_units) == (0.01, ("mm",))
    assert_allclose([record.t, record.u, record.y], [T, U, Y], atol=1e-12)
    assert list(tmp_path.iterdir()) == [path]


# asammdf's half-made reader fails again as it is collected.
@pytest.mark.filterwarnings("ignore:.*MDF..__del__")
@pytest.mark.parametrize("name", WRITERS)
def test_a_file_cut_short_is_refused(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    with pytest.raises(ValueError, match=name):
        jsi.read(path, "u", "y")
    if name in ("rig.mf4", "rig.dat"):
        gc.collect()


def test_pandas_options_reach_a_workbook(tmp_path):
    write_xls(path := tmp_path / "rig.xls")
    assert_allclose(jsi.read(path, pandas={"skiprows": 1, "nrows": 5}).y, Y[:5])


def test_mdf_groups_invalid_samples_and_other_axes(tmp_path):
    slow = asammdf.Signal(Y[::2], T[::2], name="y", invalidation_bits=T[::2] == 0.02)
    crank = asammdf.Signal(Y, T, name="pressure", master_metadata=("crank", 2))
    groups = [[asammdf.Signal(U, T, name="u")], [slow], [crank]]
    write_mdf(path := tmp_path / "rig.mf4", groups=groups)
    measured = (np.arange(40) % 2 == 0) & (T != 0.02)
    assert_allclose(jsi.read(path, "u", "y").y, np.where(measured, Y, nan))
    with pytest.raises(ValueError, match="runs over 'angle'"):
        jsi.read(path, outputs="pressure")


def test_an_unknown_matlab_object_costs_only_itself(tmp_path):
    model = MatlabOpaque({"order": np.ones(1)}, "ss")
    matio.save_to_mat(
        str(path := tmp_path / "rig.mat"), {"model": model, "y": Y}, version="v7"
    )
    assert_allclose(jsi.read(path, outputs="y", dt=1).y, Y)
    with pytest.raises(ValueError, match=r"MATLAB object \(ss\)"):
        jsi.read(path, outputs="model", dt=1)


@pytest.mark.parametrize("version", ["v7", "v7.3"])
def test_objects_inside_structs_and_cells(tmp_path, version):
    runs = np.empty((1, 2), object)
    runs[0] = [U, timeseries(np.c_[U, Y], "mm")]
    variables = {"test": {"runs": runs, "log": timeseries(Y, "g")}}
    matio.save_to_mat(str(path := tmp_path / "rig.mat"), variables, version=version)
    record = jsi.read(path, "test/runs/0", ["test/runs/1/1", "log"])
    assert (record.dt, record.output_units) == (0.01, ("mm", "g"))
    assert_allclose([record.u, *record.y.T], [U, Y, Y])


def test_an_oscilloscopes_matlab_export(tmp_path):
    variables = {"Tstart": -0.001, "Tinterval": 1e-4, "Length": 40, "A": U, "B": Y}
    savemat(path := tmp_path / "scope.mat", variables, format="4")
    assert jsi.read(path, "A", "B").dt == 1e-4


@pytest.mark.parametrize(
    ("name", "library", "extra"),
    [
        ("a.sac", "obspy", "seismic"),
        ("a.mf4", "asammdf", "mdf"),
        ("a.pq", "pyarrow", "parquet"),
    ],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, name, library, extra):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"jaxsysid._records.formats.{extra}", raising=False)
    (tmp_path / name).touch()
    with pytest.raises(ValueError, match=rf'{library}.*pip install "\.\[{extra}\]"'):
        jsi.read(tmp_path / name)
