"""Tables as people save them give the clean record, or a message with the cause."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxsysid as jsi

CLEAN = "time,force,disp\n0,1.5,-0.25\n0.1,2.5,0.5\n0.2,-3,0.75\n0.3,1400.5,1\n"
HEADER, ROWS = CLEAN.split("\n", 1)
FORCE, DISP = [1.5, 2.5, -3, 1400.5], [-0.25, 0.5, 0.75, 1]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "rig.csv"

    def read(text, inputs="force", outputs="disp", **options):
        path.write_bytes(text.encode(options.get("encoding", "utf-8")))
        return jsi.read(path, inputs, outputs, **options)

    return read


def timed(times, name="time"):
    return f"{name},force,disp\n" + "".join(f"{t},{i},1.5\n" for i, t in enumerate(times))


SAVED = {
    "clean": CLEAN,
    "decimal commas": EUROPEAN,
    "tabs": EUROPEAN.replace(";", "\t"),
    "spaces": CLEAN.replace(",", "   ").replace("\n", "\n  "),
    "spaces and decimal commas": EUROPEAN.replace(";", " "),
    "spaced units": "# time [s] force (N) disp (mm)\n" + ROWS.replace(",", " "),
    "quoted decimal commas": '"'
    + EUROPEAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands": EUROPEAN.replace("1400", "1.400"),
    "titles": 'Run 4, 5" shaker\nGain,2\n2024\n\n' + CLEAN,
    "units row": f"{HEADER}\ns,N,mm\n{ROWS}",
    "no units": f"{HEADER}\n-,-,-\n{ROWS}",
    "thin spaces": EUROPEAN.replace("1400", "1\u202f400"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "units after a slash": "time/s,force / N,disp/mm\n" + ROWS,
    "aligned names": "time (s)  force  disp  top plate\n"
    + ROWS.replace(",", " ").replace("\n", " 1\n"),
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "blank rows": CLEAN.replace("\n0.2", "\n\n,,\n# paused\n0.2") + ",,\n\n",
    "footer": CLEAN + "Total,1401.5,2\nEnd of data\n",
    "names again": CLEAN.replace("\n0.1", f"\n{HEADER}\n0.1"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "case": " TIME , Force ,DISP\n" + ROWS.replace(",", " , "),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "notes": CLEAN.replace("\n", ",all well\n"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_saved_forms_give_the_clean_record(read, text):
    record = read(text)
    assert (record.dt, list(record.u), list(record.y)) == (0.1, FORCE, DISP)


REFUSED = {
    r"'2.5x' at line 3, which is not a number": CLEAN.replace("2.5", "2.5x"),
    r"'O' at line 2": CLEAN.replace("\n0,", "\nO,"),
    r"input 'force' in rig.csv is missing at line 3": CLEAN.replace("2.5", ""),
    r"time 'time' in rig.csv is missing at line 4": CLEAN.replace("0.2,", ","),
    r"input 'force' in rig.csv is over range at line 3": CLEAN.replace("2.5", "inf"),
    r"line 3 has more than the table's 3": CLEAN.replace("2.5", "2,5"),
    r"line 102 has 6 cells": timed(range(100)) + "100,1,2,3,4,5\n",
    r"line 1 has 3 names, but line 2 has 6": HEADER + "\n0,0,1,5,2,5\n0,1,1,5,2,5\n",
    r"line 3 has 2 of 3 cells": CLEAN.replace("2.5", "").replace(",", " "),
    r"line 4 has 0.1 s after 0.1 s": CLEAN.replace("0.2,", "0.1,"),
    r"'1,500' at line 2.*decimal=": "time;force;disp\n0;1,500;1\n1;2,250;2\n",
    r"hours and minutes or": timed(["10:00", "10:01"]),
    r"seconds or a spreadsheet's days": timed([45356.5, 45356.6], "timestamp"),
    r"'load' at line 4": CLEAN.replace("\n0.2", "\ntime,load,disp\n0.2"),
    r"line 3 opens a quote": CLEAN.replace("2.5", '"2.5'),
    r"jumps from 1 to 3 at line 4": "Ts: 1\n,force,disp\n1,1,1\n3,2,2\n4,3,3\n5,4,4\n",
    r"not a unit of time": timed([0, 0.5], "time (Hz)"),
    r"no time step. Pass dt=": "force,disp\n1,2\n3,4\n",
    r"no channel 'force'.*\n  0: 'time'.*\n  1: 'load'": CLEAN.replace("force", "load"),
    r"more than one channel": "force,force,disp\n" + ROWS,
    r"no two rows of numbers": HEADER,
    r"zero byte.*utf-16": CLEAN.encode("utf-16-le").decode(),
}


@pytest.mark.parametrize(("message", "text"), REFUSED.items(), ids=REFUSED)
def test_a_doubtful_table_is_refused_with_its_cause(read, message, text):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_options_settle_what_the_table_leaves_open(read):
    text = "time;force;disp\n0;1,500;1\n1;2,250;2\n"
    assert list(read(text, decimal=",").u) == [1.5, 2.25]
    assert list(read(text, decimal=".").u) == [1500, 2250]
    assert list(read(CLEAN, encoding="utf-16").u) == FORCE
    with pytest.raises(ValueError, match="one number or two"):
        read("disp\n0,5\n1,25\n", None, dt=1)
    assert list(read("disp\n0,5\n1,25\n", None, dt=1, decimal=",").y) == [0.5, 1.25]


@pytest.mark.parametrize("cell", ["", "NaN", "n/a", "#N/A", "-"])
def test_a_missing_output_is_nan(read, cell):
    assert_allclose(read(CLEAN.replace("0.75", cell)).y, [-0.25, 0.5, np.nan, 1])


def test_without_times_a_blank_row_is_not_closed_up(read):
    for text in ("disp\n1\n2\n\n4\n", "force,disp\n1,1\n2,2\n,\n4,4\n"):
        with pytest.raises(ValueError, match=r"Line 4 of rig\.csv is blank"):
            read(text, None, dt=1)
    assert_allclose(read("disp\n1\n2\nnan\n4\n", None, dt=1).y, [1, 2, np.nan, 4])


def test_without_a_header_channels_have_positions(read):
    record = read(ROWS, 1, [2, "1"])
    assert record.dt == 0.1
    assert_allclose(record.y, np.c_[DISP, FORCE])


def test_units_are_kept_and_converted_only_on_request(read):
    text = "Time [ms],Force (kN),disp (mm)\n" + ROWS
    record = read(text, "force [kN]", periodic=True, hold="zero")
    assert (record.input_names, record.input_units) == (("Force",), ("kN",))
    assert (record.dt, record.periodic, record.hold) == (1e-4, True, "zero")
    assert list(record.y) == DISP
    si = read(text, units="SI")
    assert si.input_units + si.output_units == ("N", "m")
    assert_allclose([si.u / 1e3, si.y * 1e3], [FORCE, DISP])
    assert_allclose(read(CLEAN, units={"disp": ("in", "mm")}).y / 25.4, DISP)
    with pytest.raises(ValueError, match="measure different things"):
        read(text, units={"disp": "N"})
    with pytest.raises(ValueError, match="gives no unit"):
        read(CLEAN, units="SI")


@pytest.mark.parametrize(
    ("unit", "target", "factor"),
    [
        ("g", "SI", 9.80665),
        ("g", "kg", 1e-3),
        ("mm/s2", "SI", 1e-3),
        ("m/s²", "g", 1 / 9.80665),
        ("Volts", "mV", 1e3),
        ("kNm", "SI", 1e3),
        ("deg", "SI", np.pi / 180),
        ("mils", "SI", 25.4e-6),
        ("MM/S2", "SI", 1e-3),
        ("ips", "SI", 0.0254),
        ("gal", "SI", 0.01),
        ("lbs", "SI", 0.45359237 * 9.80665),
        ("lb", "kg", 0.45359237),
        ("lb/in", "N/m", 0.45359237 * 9.80665 / 0.0254),
        ("g's", "SI", 9.80665),
        ("Nmm", "SI", 1e-3),
        ("ue", "SI", 1e-6),
    ],
)
def test_units_as_rigs_spell_them(read, unit, target, factor):
    record = read(f"time,force,disp [{unit}]\n{ROWS}", units={"disp": target})
    assert_allclose(record.y, factor * np.array(DISP))


TIMES = {
    "name in ms": (timed([0, 2, 4], "time_ms"), 0.002),
    "since 1970": (timed([1700000000.01, 1700000000.02, 1700000000.03]), 0.01),
    "ms since 1970": (timed(1700000000000 + np.arange(5), "timestamp"), 0.001),
    "midnight": (timed(["23:59:59.5", "00:00:00.0", "00:00:00.5"], "clock"), 0.5),
    "noon": (timed(["11:59:59 AM", "12:00:00 PM", "12:00:01 PM"]), 1),
    "minutes": (timed(["59:59.8", "59:59.9", "00:00.0"]), 0.1),
    "day first": (timed(["01.02.2024 23:59:58", "02.02.2024 00:00:00"]), 2),
    "month first": (timed(["2/1/2024 23:59:58", "2/2/2024 0:00:00"]), 2),
    "summer time": (timed(["2024-03-31T01:59:59+01:00", "2024-03-31T03:00:00+02:00"]), 1),
    "title": ("Sample rate: 2 kHz\nforce,disp\n1,2\n3,4\n", 5e-4),
    "first cell": ("force,disp,Ts\n1,2,4\n3,4,\n5,6,\n", 4),
    "temperature": ("dt = 0.5\nT,force,disp\n20,1,2\n19,3,4\n", 0.5),
}


@pytest.mark.parametrize(("text", "dt"), TIMES.values(), ids=TIMES)
def test_the_step_comes_from_the_table(read, text, dt):
    record = read(text)
    assert (record.t[0], record.dt) == (0, pytest.approx(dt, rel=1e-12))


def test_uneven_times_are_kept(read):
    record = read(timed([1, 1.1, 1.35, 1.4, 2]))
    assert (record.dt, list(record.t)) == (None, [1, 1.1, 1.35, 1.4, 2])


def test_times_coarser_than_the_step_need_dt(read):
    text = timed(f"{i / 1024:.3f}" for i in range(200))
    with pytest.raises(ValueError, match="pass the step as dt="):
        read(text)
    assert read(text, dt=1 / 1024).dt == 1 / 1024


def test_dt_must_agree_with_the_times(read):
    with pytest.raises(ValueError, match=r"dt=0.2, but .* steps by 0.1 s"):
        read(CLEAN, dt=0.2)
    assert read(CLEAN, dt=0.2, time=False).dt == 0.2
    with pytest.raises(ValueError, match="jumps from 1 to 3 at line 4"):
        read(timed([0, 1, 3, 4, 5], "sample"), dt=0.5)


quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)
rates = st.sampled_from([3, 50, 128, 300, 512, 750, 1000])
formats = st.sampled_from([".3f", ".4f", ".6f", ".6g", ".5e"])


@quick
@given(rates, formats, st.integers(60, 400), st.sampled_from([0, 17]))
def test_rounded_times_give_an_even_step(read, rate, style, count, start):
    times = start + np.arange(count) / rate
    record = read(timed(format(t, style) for t in times))
    assert record.dt is not None
    assert_allclose(record.t, times, atol=min(1e-3, 0.5 / rate), rtol=0)


@quick
@given(st.sampled_from([3, 50, 128, 300, 1000]), formats, st.integers(1, 198))
def test_a_lost_row_is_never_closed_up(read, rate, style, lost):
    times = np.delete(np.arange(200) / rate, lost)
    text = timed(format(t, style) for t in times)
    with pytest.warns(UserWarning, match=f"missing before line {lost + 2} "):
        record = read(text)
    assert record.dt is None
    assert_allclose(record.t, times, atol=5.1e-4, rtol=0)
    with pytest.raises(ValueError, match="steps by"):
        read(text, dt=1 / rate)


@quick
@given(
    values=st.lists(st.tuples(*[st.floats(-1e6, 1e6)] * 2), min_size=2, max_size=12),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|."]),
    title=st.sampled_from(["", "Shaker test 3\n", "# rig 2; gain 1,5\n\n"]),
    units=st.booleans(),
    trailing=st.booleans(),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    style=st.sampled_from([".17g", ".4f", "+.6E"]),
)
def test_any_dialect_round_trips(
    read, values, marks, title, units, trailing, newline, style
):
    separator, decimal = marks
    rows = [[format(x, style) for x in (i / 4, *pair)] for i, pair in enumerate(values)]
    head = [["time", "force", "disp"]] + units * [["s", "N", "mm"]]
    lines = [separator.join(row) + trailing * separator for row in head + rows]
    record = read(title + newline.join(lines).replace(".", decimal))
    assert (record.dt, record.output_units) == (0.25, ("mm" * units,))
    assert_allclose(np.c_[record.u, record.y], np.array(rows, float)[:, 1:], 1e-14, 1e-15)


@quick
@given(
    st.integers(0, len(CLEAN)), st.text('0.,;\t\n "#-e:x', max_size=4), st.integers(0, 6)
)
def test_damage_gives_a_record_or_a_message_about_the_file(read, at, inserted, removed):
    try:
        outcome = read(CLEAN[:at] + inserted + CLEAN[at + removed :]).input_names[0]
    except ValueError as error:
        outcome = str(error)
    assert outcome == "force" or "rig.csv" in outcome
