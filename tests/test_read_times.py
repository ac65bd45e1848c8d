"""Times that repeat, conflict, lack a unit, or differ from one channel to the next."""

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose

import jaxsysid as jsi

N = np.arange(40)
U, Y = np.sin(0.3 * N), np.cos(0.2 * N)


def table(**columns):
    return pd.DataFrame(columns)


@pytest.fixture
def arrays(tmp_path):
    def arrays(**variables):
        np.savez(tmp_path / "rig.npz", **variables)
        return tmp_path / "rig.npz"

    return arrays


@pytest.mark.parametrize("name", ["t_acc", "acc_time", "accTime", "tacc", "time_acc_s"])
def test_a_channels_own_times_outrank_the_files(arrays, name):
    path = arrays(fs=1000, t=N / 1000, force=U, acc=Y, **{name: N / 100})
    assert jsi.read(path, outputs="acc").dt == 0.01
    assert jsi.read(path, outputs="force").dt == 0.001


def test_times_outrank_a_rate_that_is_for_other_channels(arrays):
    path = arrays(fs=1000, u=np.ones(400), t=N / 100, y=Y)
    assert jsi.read(path, outputs="y").dt == 0.01
    assert jsi.read(arrays(fs=1000, **{"slow/t": N / 100, "slow/y": Y})).dt == 0.01
    path = arrays(fs=1000, **{"time/y": N / 100, "data/y": Y})
    assert jsi.read(path, outputs="data/y").dt == 0.01


@pytest.mark.parametrize("times", [N / 100, N, 10 * N, np.cumsum(10 + U)])
def test_times_at_odds_with_a_stated_rate_stop_the_read(arrays, times):
    path = arrays(fs=1000, t=times, y=Y)
    with pytest.raises(ValueError, match=r"'fs' gives 0\.001 s.*time='t'.*time=False"):
        jsi.read(path)
    assert_allclose(jsi.read(path, time="t").t, times)
    assert jsi.read(path, time=False).dt == 0.001


def test_a_nominal_rate_gives_way_to_the_times(arrays):
    assert jsi.read(arrays(fs=100, t=N / 104, y=Y)).dt == 1 / 104


def test_times_at_odds_with_a_clock_stop_the_read():
    frame = table(clock=pd.to_datetime(10 * N, unit="ms"), time=10 * N, y=Y)
    with pytest.raises(ValueError, match=r"steps by 10 s, but 'clock' gives 0\.01 s"):
        jsi.read(frame)
    assert jsi.read(frame, time="clock").dt == jsi.read(frame, time_unit="ms").dt == 0.01


def test_dt_overrules_a_stated_rate_aloud(arrays):
    with pytest.warns(UserWarning, match=r"dt=0\.5 is used, though 'fs'"):
        assert jsi.read(arrays(fs=100, y=Y), dt=0.5).dt == 0.5
    assert jsi.read(arrays(fs=100, y=Y), dt=0.5, time=False).dt == 0.5


@pytest.mark.parametrize(
    ("start", "step", "unit", "dt"),
    [
        (412345678901234, 5_000_000, "ns", 0.005),
        (2345678901234, 5_000_000, "ns", 0.005),
        (0, 6000, "us", 0.006),
        (1023, 5, "ms", 0.005),
        (41234567, 5, "ms", 0.005),
        (41234567, 1, "ms", 0.001),
        (739000.5, 1 / 1024, "days", 84.375),
    ],
)
def test_bare_ticks_are_asked_about(start, step, unit, dt):
    frame = table(timestamp=start + step * N, y=Y)
    with pytest.raises(ValueError, match="time_unit="):
        jsi.read(frame)
    assert jsi.read(frame, time_unit=unit).dt == pytest.approx(dt, 1e-6)
    labelled = frame.rename(columns={"timestamp": f"timestamp [{unit}]"})
    assert jsi.read(labelled).dt == pytest.approx(dt, 1e-6)


@pytest.mark.parametrize(
    ("label", "step", "dt"),
    [
        ("time", 3600, 3600),
        ("time (d)", 30, 30 * 86400),
        ("Timestamp[nanosec]", 5_000_000, 0.005),
        ("time (\u00b5secs)", 5000, 0.005),
        ("TimeUS", 5000, 0.005),
    ],
)
def test_long_steps_that_are_believable(label, step, dt):
    assert jsi.read(table(**{label: step * N}, y=Y)).dt == pytest.approx(dt)


def test_a_time_unit_makes_no_times_of_row_numbers():
    record = jsi.read([table(t=5 * N, u=U), table(y=Y)], time_unit="ms")
    assert (record.dt, list(record.y)) == (0.005, list(Y))


def test_a_few_whole_times_are_not_evened_out():
    for times in ([0, 2, 5], [0, 10, 21, 30], [0, 0.5, 1.1, 1.5]):
        assert list(jsi.read(table(t=times, y=Y[: len(times)])).t) == times


def test_a_row_written_twice_is_read_once():
    record = jsi.read(table(t=N / 10, u=U, y=Y).iloc[[0, 1, 2, 2, *range(3, 40)]])
    assert (record.dt, list(record.y)) == (0.1, list(Y))


@pytest.mark.parametrize("row", [0, 17, 39])
def test_of_a_repeated_time_the_last_row_is_kept(row):
    frame = table(
        t=np.insert(N, row, row) / 2, u=np.insert(U, row, 9), y=np.insert(Y, row, 9)
    )
    with pytest.warns(UserWarning, match=f"Sample {row + 1} .* repeats the time"):
        record = jsi.read(frame)
    assert (record.dt, list(record.u), list(record.y)) == (0.5, list(U), list(Y))
    assert jsi.read(frame, repeats="replicates").y[row].tolist() == [9, Y[row]]


def test_replicates_become_further_outputs():
    wells = table(t=[0, 0, 2, 2, 2, 5], od=[1.0, 1.1, 0.7, 0.6, 0.65, 0.3])
    expected = [[1.0, 1.1, nan], [0.7, 0.6, 0.65], [0.3, nan, nan]]
    record = jsi.read(wells)
    assert (list(record.t), record.output_names) == ([0, 2, 5], ("od", "od #2", "od #3"))
    assert_allclose(record.y, expected)
    by_well = wells.iloc[[0, 2, 5, 1, 3, 4]]
    with pytest.raises(ValueError, match=r"rows=slice\(0, 3\).*repeats='replicates'"):
        jsi.read(by_well)
    assert_allclose(jsi.read(by_well, repeats="replicates").y, expected)


@pytest.mark.parametrize("times", [N // 5, N // 4 * 0.05, np.floor(N / 1.56) / 64])
def test_a_coarse_clock_is_not_taken_for_replicates(times):
    with pytest.raises(ValueError, match="pass the step as dt="):
        jsi.read(table(t=times, y=Y))


A, B = table(t=[0, 3, 5], A=[1, 0.5, 0.3]), table(t=[0, 2, 4, 6], B=[0, 0.3, 0.5, 0.7])


@pytest.mark.parametrize(
    "source", [[A, B], pd.concat([A, B], axis=1)], ids=["two", "one"]
)
def test_outputs_on_different_grids(source):
    record = jsi.read(source, outputs=["B", "A"])
    assert list(record.t) == [0, 2, 3, 4, 5, 6]
    expected = [[0, 0.3, nan, 0.5, nan, 0.7], [1, nan, 0.5, nan, 0.3, nan]]
    assert_allclose(record.y.T, expected)


def test_an_output_that_is_sampled_more_slowly_than_its_input():
    record = jsi.read([table(t=N / 10, u=U), table(t=N[8::4] / 10, y=Y[8::4])])
    assert (record.dt, list(record.u)) == (pytest.approx(0.1), list(U))
    assert_allclose(record.y, np.where((N % 4 == 0) & (N >= 8), Y, nan))


@pytest.mark.parametrize(
    ("hold", "expected"),
    [
        ("zero", (N - N % 2) ** 3),
        ("linear", np.interp(N, N[::2], N[::2] ** 3)),
        ("smooth", N**3),
    ],
)
def test_a_slower_input_follows_its_hold(hold, expected):
    slow = table(t=N[::2] / 10, u=N[::2] ** 3)
    record = jsi.read([slow, table(t=N / 10, y=Y)], hold=hold)
    assert_allclose([record.u, record.y], [expected[:-1], Y[:-1]], atol=1e-9)


STARTS = {
    "dates": lambda lag: pd.to_datetime(1.7e12 + 10 * (N + lag), unit="ms"),
    "text": lambda lag: [f"05.03.2024 10:00:00,{i + lag:02d}" for i in N],
    "no date": lambda lag: [f"10:00:00.{i + lag:02d}" for i in N],
    "since 1970": lambda lag: 1.7e9 + (N + lag) / 100,
    "seconds": lambda lag: (N + lag) / 100,
}


@pytest.mark.parametrize("times", STARTS.values(), ids=STARTS)
def test_files_that_start_at_different_times(times):
    base = table(time=times(0), u=U)
    assert list(jsi.read([base, table(time=times(0), y=Y)]).y) == list(Y)
    with pytest.raises(ValueError, match=r"not sampled together.*align=True"):
        jsi.read(late := [base, table(time=times(3), y=Y)])
    record = jsi.read(late, align=True)
    assert_allclose([record.t, record.u, record.y], [N / 100, U, [nan] * 3 + [*Y[:-3]]])
    assert list(jsi.read(late, time=False, dt=0.01).y) == list(Y)
    with pytest.raises(ValueError, match="do not overlap"):
        jsi.read([base, table(time=times(50), y=Y)], align=True)


def test_start_times_in_a_header(tmp_path):
    head = "time\tu\ty\ns\tN\tm\n-\tT0 =05.03.2024 10:00:00\tT0 =05.03.2024 10:00:02\n"
    (path := tmp_path / "rig.asc").write_text(head + "0\t1\t5\n1\t2\t6\n2\t4\t7\n")
    with pytest.raises(ValueError, match=r"'y' in rig\.asc runs from 2 to 4 s"):
        jsi.read(path)


def test_rows_keep_their_times():
    for frame, dt in ((table(t=N / 10, y=Y), None), (table(y=Y), 0.1)):
        record = jsi.read(frame, dt=dt, rows=slice(10, -5))
        assert_allclose([record.t, record.y], [N[10:-5] / 10, Y[10:-5]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": 5}, "rows must be"),
        ({"rows": slice(50, 60)}, "leaves 0 of the 40"),
        ({"repeats": "mean"}, "repeats must be"),
        ({"time_unit": "Hz"}, "time_unit must be"),
        ({"missing": {}}, "missing must be"),
        ({"pandas": "sep=;"}, "pandas must be"),
        ({"pandas": {"nrows": 5}}, "pandas= is for text"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        jsi.read(table(t=N / 10, y=Y), **options)
