"""Tables as instruments write them."""

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_allclose

import jaxsysid as jsi

T = 0.005 * np.arange(24)
U, Y = np.sin(60 * T).round(4), np.cos(45 * T).round(4)


@pytest.fixture
def read(tmp_path):
    def read(text, *roles, name="rig.txt", **options):
        (tmp_path / name).write_text(text, "utf-8")
        return jsi.read(tmp_path / name, *roles, **options)

    return read


def rows(pattern, part=slice(None)):
    samples = zip(range(24), T, U, Y, strict=True)
    lines = [pattern.format(i=i, t=t, ms=1e3 * t, u=u, y=y) for i, t, u, y in samples]
    return "\n".join(lines[part]) + "\n"


def blocks(header, pattern):
    return "".join(
        header.format(n=n) + rows(pattern, slice(n, n + 8)) for n in (0, 8, 16)
    )


def beside(settings, pattern, blank):
    margin = settings + [blank] * 24
    return "".join(map("{}{}\n".format, margin, rows(pattern).split()))


SCOPE = ["Record Length,24,,", "Sample Interval,5e-3,,", ",,,", "Source,CH1,,"]
SCOPE += ["Vertical Units,V,,", "Vertical Scale,2,,", "Horizontal Units,s,,"]

# The text, the output and its unit.
SAVED = {
    "empty column": ("Time,,u,y\n" + rows("{t},,{u},{y}"), 3, ""),
    "empty first column": (",time,u,y\n" + rows(",{t},{u},{y}"), 3, ""),
    "empty column, no names": (rows("{t},,{u},{y},"), -1, ""),
    "constant column": ("u,dt,y\n0,0.005,1\n" + rows("{u},,{y}", slice(1, 24)), 2, ""),
    "blocks": (
        "MTS793|MPT|ENU\n"
        + blocks(
            "\nData Acquisition\t\t\t\tTime:\t1.{n}\ts\nRunning Time\tu\ty\ns\tmm\tkN\n",
            "{t}\t{u}\t{y}",
        ),
        "y",
        "kN",
    ),
    "pages": (blocks("fs = 200 Hz\nu y\nN mm\n", "{u} {y}"), "y", "mm"),
    "key and value": (
        "EVENT_ID: X-1\nSAMPLING_INTERVAL_S: 0.005\nUNITS: cm/s^2\nLOW_CUT_HZ: 0.2\n"
        "USER5: \n" + rows("{y}"),
        "0",
        "cm/s^2",
    ),
    "notes on each channel": (
        "CHANNELS: 3\n\nTime  1 - default sample rate\tu\ty\ns\tkN\tmm\n"
        "dt =5 ms\tdt =5 ms\tdt =5 ms\n-\tfg = 20 Hz ID=1\tfg = 20 Hz ID=1\n\n"
        + rows("{t:.2f}\t{u}\t{y}").replace(".", ","),
        "y",
        "mm",
    ),
    "processing row": (
        '"TOA5","Site","CR1000"\n"TIMESTAMP","RECORD","u","y"\n"TS","RN","mV","mm"\n'
        '"","","Smp","Smp"\n' + rows('"2024-03-05 10:00:{t:06.3f}",{i},{u},{y}'),
        "y",
        "mm",
    ),
    "settings at the side": (beside(SCOPE, "{t:.3f},{y},", ",,,"), 4, "V"),
    "settings at the side, with units": (
        beside(['"Record Length",24,"Points",', '"Sample Interval",5,ms,'], "{y}", ",,,"),
        3,
        "",
    ),
    "settings above the names": (
        "Horizontal Units,ms\nVertical Units,A,V\nGain,1,10\nTIME,CH1,CH2\n"
        + rows("{ms},{u},{y}"),
        "CH2",
        "V",
    ),
    "labelled rows": (
        '"Model","DL850"\n"BlockSize",24,24\n"VUnit","A","V"\n"SampleRate",200,200\n'
        '"HOffset",0,0\n"Time",10:00:00.5,10:00:00.5\n' + rows(",{u},{y}"),
        2,
        "V",
    ),
    "rates under the names": ("note,u,y\nfs,200,200\n" + rows("a,{u},{y}"), "y", ""),
    "one unit for three axes": (
        "# Sampling rate: 0.2 KHz; Units: g\nax,ay,az\n" + rows("{u},{y},0"),
        "ay",
        "g",
    ),
    "one unit for unlike signals": (
        "Units: N\ntime,u,y\n" + rows("{t},{u},{y}"),
        "y",
        "",
    ),
    "interval called a rate": ("Sample rate: 5 ms\nu,y\n" + rows("{u},{y}"), "y", ""),
    "count and step": ("NPTS= 24, DT= .0050 SEC\n" + rows("{y}"), 0, ""),
    "title like a name": ("Y 100\ntime,u,Y\n" + rows("{t},{u},{y}"), "Y", ""),
    "unknown units": ("time,u,y\ns,EU,turns\n" + rows("{t},{u},{y}"), "y", "turns"),
    "slash in the name": (
        "Date/Time,y\n" + rows("2024-03-05 10:00:{t:06.3f},{y}"),
        1,
        "",
    ),
    "worded time": ("Host time in ms,y\n" + rows("{ms:.0f},{y}"), "y", ""),
    "millis": ("millis,y\n" + rows("{ms:.0f},{y}"), None, ""),
}


@pytest.mark.parametrize(("text", "output", "unit"), SAVED.values(), ids=SAVED)
def test_the_signal_its_step_and_its_unit(read, text, output, unit):
    record = read(text, None, output)
    assert (record.dt, record.output_units) == (pytest.approx(0.005, 1e-9), (unit,))
    assert_allclose(record.y, Y)


def test_a_workbook_has_the_same_layouts(tmp_path):
    book = openpyxl.Workbook()
    for row in range(24):
        if row % 12 == 0:
            book.active.append([None, "u", "y"])
        setting = [None, "Sample rate", 200, "Hz"] if row == 1 else []
        book.active.append([None, U[row], Y[row], *setting])
    book.save(tmp_path / "rig.xlsx")
    record = jsi.read(tmp_path / "rig.xlsx", 1, 2)
    assert record.dt == 0.005
    assert_allclose([record.u, record.y], [U, Y])


def test_an_empty_column_is_refused_by_its_position(read):
    with pytest.raises(ValueError, match=r"'1' in rig\.txt is empty"):
        read(SAVED["empty column"][0], 1, 2)


@pytest.mark.parametrize("rate", [": 1,000 Hz", ": 12,5 Hz", ",1,000", ": 10 V"])
def test_a_rate_that_is_unclear_is_not_used(read, rate):
    with pytest.raises(ValueError, match="gives no time step"):
        read(f"Sample rate{rate}\nu,y\n" + rows("{u},{y}"))


@pytest.mark.parametrize("pattern", ["{i},{u},{y}", ",{u},{y}"])
def test_settings_are_not_taken_for_samples(read, pattern):
    text = "Channel,u,y\nRange,10,10\nGain,1,1\n" + rows(pattern)
    with pytest.raises(ValueError, match=r"may be the label of a setting.*pandas="):
        read(text, "u", "y", dt=1)
    assert list(read(text, "u", "y", dt=1, pandas={"skiprows": [1, 2]}).y) == list(Y)


def test_blocks_that_differ_are_not_joined(read):
    text = blocks("time,y\ns,N\n", "{t},{y}").replace("N\n0.08", "kN\n0.08")
    with pytest.raises(ValueError, match=r"units change at line 22.*pandas="):
        read(text)
    last = read(text, pandas={"skiprows": 20, "header": [0, 1]})
    assert (last.t[0], last.output_units, list(last.y)) == (0.08, ("kN",), list(Y[16:]))
    runs = blocks("Run {n}\nu,y\n", "{u},{y}")
    with pytest.raises(ValueError, match=r"another title.*rows=slice\(0, 8\)"):
        read(runs, dt=1)
    assert list(read(runs, dt=1, rows=slice(8, 16)).y) == list(Y[8:16])
    assert list(read(runs, dt=1, time=False).y) == list(Y)


def wrap(values, width, style="{:12.4E}"):
    cells = list(map(style.format, values))
    return "".join(
        "".join(cells[i : i + width]) + "\n" for i in range(0, len(cells), width)
    )


SERIES = np.sin(0.3 * np.arange(200)).round(4)
NOISE = np.random.default_rng(0).normal(size=200).round(3)
WRAPPED = {
    "whole rows": (wrap(SERIES, 8), SERIES),
    "commas": (wrap(SERIES, 5, "{},"), SERIES),
    "a short last row": (wrap(NOISE, 6), NOISE),
    "a count": ("200 points of acceleration\n" + wrap(NOISE, 8), NOISE),
    "a title like names": (
        "Corrected acceleration of station A\n" + wrap(SERIES, 5),
        SERIES,
    ),
    "fields that touch": (wrap(SERIES, 8, "{:7.4f}"), SERIES),
    "a time on each row": (
        "".join(
            f"{0.05 * i:.2f}{x}\n" for i, x in enumerate(wrap(SERIES, 5).splitlines())
        ),
        SERIES,
    ),
    "two columns": (wrap(SERIES, 2), SERIES),
    "pairs of time and value": (
        wrap(np.c_[np.arange(200) / 100, NOISE].ravel(), 8),
        NOISE,
    ),
    "one row": (wrap(NOISE, 200), NOISE),
}


@pytest.mark.parametrize(("text", "series"), WRAPPED.values(), ids=WRAPPED)
def test_a_wrapped_series_is_not_a_table(read, text, series):
    text = "dt = 0.01\n" + text
    with pytest.raises(ValueError, match="wrapped=True"):
        read(text, None, 1)
    record = read(text, wrapped=True)
    assert (record.dt, list(record.y)) == (0.01, list(series))


def test_a_table_is_not_taken_for_a_series(read):
    rng = np.random.default_rng(1)
    walk = rng.normal(size=(300, 1)).cumsum(0)
    for table in (rng.normal(size=(300, 6)), walk + rng.normal(0, 0.01, (300, 6))):
        assert_allclose(read(wrap(table.ravel(), 6), 0, 5, dt=1).y, table[:, 5], 1e-4)
    sparse = read("a,b,c\n" + "1,,2\n,3,4\n" * 20, "c", "a", dt=1)
    assert list(sparse.u) == [2, 4] * 20
    assert len(read(wrap(SERIES, 8), 0, 1, dt=1, wrapped=False)) == 25


@pytest.mark.parametrize(
    "cell", ["inf", "-∞", "9.9E37", "OVER", "+OVER", "+++++++", "OL"]
)
def test_an_over_range_sample_is_left_out(read, cell):
    text = "time,u,y\n" + rows("{t},{u},{y}").replace(f",{Y[7]}\n", f",{cell}\n")
    with pytest.warns(UserWarning, match="'y' .* over range at line 9") as caught:
        assert_allclose(read(text).y, np.where(T[7] == T, np.nan, Y))
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match=r"over range at line 9.*rows=.*align=True"):
        read(text, "y", "u")
    assert list(read(text, "y", "u", rows=slice(8, None)).u) == list(Y[8:])
    assert_allclose(read(text, "y", "u", align=True).u, Y, atol=1e-3)


@pytest.mark.parametrize("marker", [-9999, "-9999", "ERR"])
def test_the_user_names_what_marks_a_missing_sample(read, marker):
    text = "y,time\n" + rows("{y},{t}").replace("1.0,", f"{marker},", 1)
    assert_allclose(read(text, missing=marker).y, [np.nan, *Y[1:]])


def test_pandas_lays_out_what_is_unclear(read):
    text = "rig 2\ntime~u~y~\n" + rows("{t}~{u}~{y}~") + "summary~1\n"
    options = {"sep": "~", "skiprows": 1, "nrows": 24}
    with pytest.raises(ValueError, match="pandas="):
        read(text, name="rig.log2")
    record = read(text, "u", "y", name="rig.log2", pandas=options)
    assert (record.dt, list(record.u), list(record.y)) == (0.005, list(U), list(Y))
    with pytest.raises(ValueError, match=r"read_csv fails.*skip_rows"):
        read(text, pandas={"skip_rows": 1})


def test_text_that_is_called_a_workbook(read):
    assert list(read("time\ty\n" + rows("{t}\t{y}"), name="rig.xls").y) == list(Y)
