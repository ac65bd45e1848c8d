"""Files from real instruments and benchmarks, against their published descriptions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxsysid as jsi

SILVERBOX_DT = 2**14 / 1e7

# Files, input, output, the dt to pass; then the samples and the dt to expect.
READ = [
    ("silverbox/SNLS80mV.*", "V1", "V2", SILVERBOX_DT, 131072, SILVERBOX_DT),
    ("emps/*.mat", "vir", "qm", None, 24841, 1e-3),
    ("bouc_wen/*.h5", "multisine/u", "multisine/y", None, 40960, 1 / 750),
    ("bouc_wen/*_multisine.mat", None, None, 1 / 750, 8192, 1 / 750),
    ("bouc_wen/*_sinesweep.mat", None, None, 1 / 750, 153000, 1 / 750),
    ("cascaded_tanks/dataBenchmark.*", "uEst", "yEst", None, 1024, 4),
    ("pendulum/*Estimation.mat", None, "Y_id/0/0", None, 9167, 1e-3),
    ("pendulum/*RawData_1.mat", None, "Add2:1", None, 97265, 1e-3),
    ("friction_frame/*.mat", None, None, None, 2501, 1 / 250),
    ("mr_damper/*.mat", "dist", "forc", None, 1501, 0.01),
    ("formats/DS1102E-D.csv", "CH1", "CH2", None, 600, 2e-6),
    ("formats/DS1054Z-A.csv", "CH1", "CH4", None, 1200, 5e-10),
    ("formats/scope_0.csv", "1", "2", None, 2000, 1e-9),
    ("formats/Sample_UFF58b_bin.uff", None, None, None, 79292, 1.52588e-5),
    ("formats/time-history*.uff", None, None, None, 13, 5e-5),
    ("formats/short.lvm", "excitation", "response", None, 10, 3.90625e-5),
    ("formats/with_comments.lvm", None, "Volume", None, 9, None),
    ("formats/long_single*.lvm", "F", ["m_1", "m_2"], None, 16384, 0.000977),
    ("formats/raw1.tdms", "first channel", [1, 2, 3, 4, 5, 6], None, 2000, 2e-5),
    ("formats/Digital_Input.tdms", None, 1, None, 400, 0.025),
    ("formats/case1.mat", "Time_chan_1", "Time_chan_2", None, 4096, 1 / 1280),
    ("formats/*.AT2", None, None, None, 5372, 0.01),
    ("formats/elcentro_chopra.csv", "acc", None, None, 1560, 0.02),
]


@pytest.mark.parametrize("case", READ, ids=[case[0] for case in READ])
def test_reads(published, case):
    pattern, inputs, outputs, dt, length, step = case
    paths = list(published.glob(pattern))
    assert paths
    for path in paths:
        record = jsi.read(path, inputs, outputs, dt=dt)
        assert len(record) == length
        assert record.dt == (step and pytest.approx(step, rel=1e-9, abs=0))
        assert np.isfinite(record.u if record.y is None else record.y).all()


@pytest.mark.parametrize(
    ("name", "outputs", "message"),
    [
        ("formats/sample_dataset58_psd.uff", None, "power spectral density"),
        ("formats/testfile1.mat", None, r"(?s)Choose channels.*'data/struct_/test'"),
        ("formats/case1.mat", "Hf_chan_2", "is complex"),
        ("posteriordb/reference_summary.json", None, "not a known format"),
        ("silverbox/SNLS80mV.csv", "V2", "Pass dt="),
    ],
)
def test_refusals(published, name, outputs, message):
    with pytest.raises(ValueError, match=message):
        jsi.read(published / name, outputs=outputs)


def test_values_and_units(published):
    sound = jsi.read(published / "formats/Sample_UFF58b_bin.uff")
    assert (sound.y[0], sound.output_units) == (pytest.approx(-0.0147553, 1e-5), ("Pa",))
    quake = jsi.read(next(published.glob("formats/*.AT2")))
    assert (round(abs(quake.y).max(), 4), quake.output_units) == (0.2808, ("g",))
    hammer = jsi.read(published / "formats/short.lvm")
    assert (hammer.u[0], hammer.input_units) == (0.914018, ("Newtons",))
    scope = jsi.read(published / "formats/DS1102E-D.csv", "CH1")
    assert (scope.u[0], scope.input_units) == (-1.28, ("Volt",))


def test_outputs_at_two_rates_share_the_faster_times(published):
    path = published / "formats/Digital_Input.tdms"
    both, slow = jsi.read(path, outputs=[0, 1]), jsi.read(path, outputs=1)
    measured = ~np.isnan(both.y[:, 1])
    assert (len(both), both.dt) == (20000, pytest.approx(5e-4))
    assert_allclose([both.t[measured], both.y[measured, 1]], [slow.t, slow.y])


def test_csv_and_matlab_copies_agree(published):
    text, binary = (
        jsi.read(published / f"cascaded_tanks/dataBenchmark.{kind}", "uVal", "yVal")
        for kind in ("csv", "mat")
    )
    assert_allclose([text.u, text.y], [binary.u, binary.y], rtol=1e-4)


def test_input_and_output_in_two_files(published):
    frame = jsi.read(sorted(published.glob("friction_frame/*450g*")), "y", "x")
    assert (len(frame), frame.t[0], frame.dt) == (2501, 17, 0.004)
    period = jsi.read(sorted(published.glob("bouc_wen/*_multisine.mat")), dt=1 / 750)
    assert period.input_names + period.output_names == (
        "uval_multisine",
        "yval_multisine",
    )
