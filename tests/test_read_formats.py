"""Each format, written here by its own library and read back."""

import subprocess
import sys

import h5py
import nptdms
import numpy as np
import pandas as pd
import pytest
import pyuff
from numpy.testing import assert_allclose
from scipy.io import savemat

import jaxsysid as jsi

T = 0.01 * np.arange(40)
U, Y = np.sin(30 * T), np.cos(20 * T)
FRAME = pd.DataFrame({"time": T, "u (N)": U, "y (mm)": Y})


def write_excel(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"notes": ["shaker run"]}).to_excel(book, sheet_name="About")
        FRAME.to_excel(book, sheet_name="Run", index=False, startrow=2, startcol=1)


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["run/u"], file["run/y"] = U[:, None], Y
        file["run/y"].attrs["units"] = "mm"
        file["run"].attrs["sample_rate"] = 100
        file.attrs["fs"] = 5


def write_matlab_73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["#refs#/a"], file["run/u"], file["Ts"] = Y[None], U[None], [[0.01]]
        file["run/y"] = np.array([[file["#refs#/a"].ref]], h5py.ref_dtype)
        file["run/label"] = np.array([[97], [98]], "uint16")
        file["run/label"].attrs["MATLAB_class"] = np.bytes_("char")


def write_uff(path, binary=False):
    for node, (name, values) in enumerate({"u": U, "y": Y}.items()):
        dataset = pyuff.prepare_58(
            id1=name, func_type=1, data=values, x=T, abscissa_spacing=1,
            rsp_node=node, rsp_dir=1, ref_node=0, ref_dir=0, rsp_ent_name="NONE",
            ref_ent_name="NONE", abscissa_spec_data_type=17, ordinate_spec_data_type=8,
            orddenom_spec_data_type=0,
        )  # fmt: skip
        part = path.with_name(name)
        pyuff.UFF(str(part)).write_sets(dataset, "add")
        lines = part.read_bytes().splitlines(keepends=True)
        if binary:
            lines[1] = b"    58b%6d%6d%12d%12d\n" % (1, 2, 11, values.nbytes)
            lines[13:] = [values.astype("<f8").tobytes(), b"    -1\n"]
        with path.open("ab") as file:
            file.writelines(lines)


def write_tdms(path):
    timing = {"wf_increment": 0.01}
    with nptdms.TdmsWriter(path) as file:
        pairs = (("u", U), ("y", Y))
        file.write_segment([nptdms.ChannelObject("run", *p, timing) for p in pairs])


def write_lvm(path):
    rows = "".join(f"\t{u}\t{y}\n" for u, y in zip(U, Y, strict=True))
    path.write_text(
        "LabVIEW Measurement\t\nSeparator\tTab\nDecimal_Separator\t,\nX_Columns\tNo\n"
        "***End_of_Header***\t\n\t\nChannels\t2\t\t\nSamples\t40\t40\t\n"
        "Delta_X\t0,01\t0,01\t\n***End_of_Header***\t\nX_Value\tu\ty\tComment\n"
        + rows.replace(".", ",")
    )


WRITERS = {
    "rig.xlsx": write_excel,
    "rig.h5": write_hdf5,
    "rig.mat": lambda path: savemat(path, {"run": {"u": U, "y": Y}, "Ts": 0.01}),
    "v73.MAT": write_matlab_73,
    "rig.npz": lambda path: np.savez(path, u=U, y=Y, fs=100),
    "rig.npy": lambda path: np.save(path, np.rec.fromarrays([T, U, Y], names="t,u,y")),
    "rig.uff": write_uff,
    "binary.uff": lambda path: write_uff(path, binary=True),
    "rig.tdms": write_tdms,
    "rig.lvm": write_lvm,
}


def assert_is_the_rig(record):
    assert record.dt == 0.01
    assert_allclose([record.t, record.u, record.y], [T, U, Y], atol=1e-10)


@pytest.mark.parametrize("name", WRITERS)
def test_round_trip(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    before = set(tmp_path.iterdir())
    assert_is_the_rig(jsi.read(path, "u", "run/y/0" if name == "v73.MAT" else "Y"))
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize("kept", [0, 0.1, 0.8])
@pytest.mark.parametrize("name", WRITERS)
def test_a_file_cut_short_is_refused(tmp_path, name, kept):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ValueError, match=name):
        jsi.read(path, "u", "y")


def test_at2_is_in_g(tmp_path):
    path = tmp_path / "quake.AT2"
    head = (
        "PEER\nSomewhere\nACCELERATION TIME SERIES IN UNITS OF G\nNPTS= 3, DT= .02 SEC\n"
    )
    path.write_text(head + " .1E-01-.2E-01\n .3E+00\n")
    record = jsi.read(path, inputs="acceleration")
    assert (record.dt, record.input_units) == (0.02, ("g",))
    assert_allclose(jsi.read(path, units="SI").y / 9.80665, [0.01, -0.02, 0.3])
    path.write_text(head + " .1E-01-.2E-01\n")
    with pytest.raises(ValueError, match="NPTS = 3, but 2 values"):
        jsi.read(path)


def test_cells_and_matrices_have_paths(tmp_path):
    cells = np.empty(2, object)
    cells[:] = [{"x": np.array([U, Y])}, "a note"]
    savemat(path := tmp_path / "rig.mat", {"runs": cells, "t": T})
    assert_is_the_rig(jsi.read(path, "runs/0/x/0", "runs/0/x/1"))
    assert_allclose(jsi.read(path, outputs="runs/0/x").y, np.c_[U, Y])
    np.save(path := tmp_path / "rig.npy", np.c_[T, U, Y])
    assert_is_the_rig(jsi.read(path, 1, 2))


def test_sheets_are_told_apart(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "rig.xlsx") as book:
        (2 * FRAME).to_excel(book, sheet_name="Slow", index=False)
        FRAME.to_excel(book, sheet_name="Fast", index=False)
    assert_is_the_rig(jsi.read(path, "Fast/u", "fast/y"))
    with pytest.raises(ValueError, match=r"(?s)more than one.*'Slow/u'.*'Fast/u'"):
        jsi.read(path, "u")
    with pytest.raises(ValueError, match="not sampled together"):
        jsi.read(path, "Slow/u", "Fast/y")


def test_two_files_must_be_sampled_together(tmp_path):
    paths = [tmp_path / "base.npz", tmp_path / "top.npz"]
    np.savez(paths[0], t=T, x=U)
    for same in ({"t": T}, {"dt": 0.01}, {}):
        np.savez(paths[1], x=Y, **same)
        assert_is_the_rig(jsi.read(paths, "base/x", "top.npz/x"))
    np.savez(paths[1], t=T + 1, x=Y)
    with pytest.raises(ValueError, match="not sampled together"):
        jsi.read(paths, "base/x", "top/x")
    np.savez(paths[1], x=Y[1:])
    with pytest.raises(ValueError, match=r"has 40, 'x' in top\.npz has 39"):
        jsi.read(paths, "base/x", "top/x")


def test_two_files_may_share_the_name_of_their_time(tmp_path):
    paths = [tmp_path / "a.npz", tmp_path / "b.npz"]
    np.savez(paths[0], when=T, u=U)
    np.savez(paths[1], when=T, y=Y)
    assert_is_the_rig(jsi.read(paths, time="when"))


def test_data_frames():
    elapsed = pd.to_timedelta(10 * np.arange(40), "ms")
    signals = FRAME.drop(columns="time")
    for frame in (
        FRAME,
        FRAME.astype(str),
        FRAME.set_index("time"),
        signals.set_index(T),
        signals.set_index(elapsed),
        signals.set_index(pd.Timestamp("2024-03-05", tz="UTC") + elapsed),
    ):
        record = jsi.read(frame)
        assert_is_the_rig(record)
        assert record.output_names + record.output_units == ("y", "mm")
    assert_is_the_rig(jsi.read(signals, 0, 1, dt=0.01))
    with pytest.raises(ValueError, match="jumps from 6 to 8"):
        jsi.read(signals.drop(7), dt=0.01)


def test_pickles_are_never_loaded(tmp_path):
    np.save(path := tmp_path / "rig.npy", np.array([{"u": U}]))
    with pytest.raises(ValueError, match="never loaded"):
        jsi.read(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": 9}, "no channel at position 9"),
        ({"outputs": 1.5}, "name or position"),
        ({"dt": -1}, "dt must be a positive"),
        ({"units": "metric"}, "units must be"),
        ({"units": {"y": "blips"}}, "'blips' is not a known unit"),
        ({"units": {"time": "ms"}}, "no input or output"),
        ({"decimal": ";"}, "decimal must be"),
        ({"encoding": "runes"}, "is not known"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        jsi.read(FRAME, **options)


def test_bad_paths(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"rig\.csv"):
        jsi.read(tmp_path / "rig.csv")
    (tmp_path / "rig.pkl").touch()
    for source, message in [
        (tmp_path, "is a folder"),
        (tmp_path / "rig.pkl", "not a known format"),
        (U, "not ndarray"),
        ([], "at least one file"),
    ]:
        with pytest.raises(ValueError, match=message):
            jsi.read(source)


def test_a_csv_loads_no_other_format_library(tmp_path):
    FRAME.to_csv(path := tmp_path / "rig.csv")
    script = (
        "import sys, jaxsysid; jaxsysid.read(sys.argv[1]);"
        "print({'h5py', 'pyuff', 'nptdms', 'openpyxl', 'pint'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script, path]).strip() == b"set()"
    )


def test_a_constant_is_refused_with_its_value(tmp_path):
    savemat(path := tmp_path / "rig.mat", {"y": Y, "t": T, "gain": 35.25})
    with pytest.raises(ValueError, match=r"a single number, 35\.25, not a signal"):
        jsi.read(path, "gain", "y")
