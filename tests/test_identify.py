import json

import numpy as np
import pytest
from scipy import signal
from systems import KINDS, system, terms_of

import jaxsysid as jsi
from jaxsysid._methods.warm_start import WarmStart


@pytest.mark.parametrize(
    ("kind", "measured", "excitation"),
    [
        ("linear", "velocity", "force"),
        ("hysteresis", "acceleration", "base_acceleration"),
        ("cubic", "displacement", "base_displacement"),
        ("quadratic damping", "displacement", "none"),
    ],
)
@pytest.mark.slow
def test_each_kind_of_experiment(kind, measured, excitation):
    record, truth = system(kind, 1, 1200, measured, excitation)
    found = jsi.identify(record, measured, excitation)
    assert terms_of(found) == set(KINDS[kind])
    assert found.terms.drop(list(KINDS[kind])).max() < 0.5
    assert not found.warnings
    stiffness = found.parameters.loc["k"]
    assert abs(stiffness["mean"] - truth["k"]) < 4 * stiffness["sd"]
    assert ("m" in found.parameters.index) == (excitation == "force")


@pytest.fixture(scope="module")
def faulty():
    """A reversed sensor with an offset, coloured noise and gaps, and a known mass."""
    record, truth = system("cubic", 2, 1200, noise=0.0)
    errors = signal.lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=1200))
    y = record.y.std() * (5 + 0.01 * errors) - record.y
    y[300:320] = np.nan
    record = record.replace(y=y, input_units="N", output_units="mm")
    return record, truth, jsi.identify(record, mass=truth["m"])


def test_faults_of_the_measurement_are_found(faulty):
    _, truth, found = faulty
    assert found.best == "cubic (offset)"
    assert found.parameters.loc["k", "mean"] == pytest.approx(truth["k"], rel=0.01)
    assert found.parameters.loc["k3", "unit"] == "N/mm^3"
    notes = " ".join(found.notes)
    assert all(text in notes for text in ("reversed", "AR(1)", "kept back", "Tenfold"))
    assert (
        json.loads(json.dumps(found.summary(), allow_nan=False))["terms"]["cubic"] > 0.99
    )


def test_the_script_builds_the_winning_model(faulty, monkeypatch):
    record, _, found = faulty
    fit = found.fits[found.best]
    # Carrying the posterior over to the script's model is far quicker than a new fit.
    monkeypatch.setattr(jsi, "fit", lambda model, record: jsi.update(model, fit, record))
    names = {"given": record}
    exec(found.script("given"), names)
    assert names["fit"].attrs["log_evidence_increment"] == pytest.approx(0, abs=0.1)


@pytest.mark.slow
def test_a_held_input_is_recognised():
    rng = np.random.default_rng(0)
    u, t = rng.normal(size=800), 0.6 * np.arange(800)
    y = signal.lsim(([1], [1, 0.1, 1]), u, t, interp=False)[1]
    found = jsi.identify(jsi.Record(u=u, y=y + rng.normal(0, 0.002 * y.std(), 800), t=t))
    assert (found.best, found.args[0].hold) == ("linear", "zero")


@pytest.mark.filterwarnings("ignore::jaxsysid.ConvergenceWarning")
@pytest.mark.slow
def test_a_second_mode_is_said_first():
    rng = np.random.default_rng(0)
    u, t = rng.normal(size=600), 0.25 * np.arange(600)
    y = sum(signal.lsim(([w], [1, 0.1 * w, w**2]), u, t)[1] for w in (1.0, 2.7))
    with pytest.warns(jsi.MisfitWarning):
        found = jsi.identify(
            jsi.Record(u=u, y=y + rng.normal(0, 0.02 * y.std(), 600), t=t)
        )
    assert repr(found).startswith("WARNING: Nothing in the library explains")


WAVE = np.sin(np.arange(200.0))


@pytest.mark.parametrize(
    ("record", "options", "message"),
    [
        (jsi.Record(u=WAVE, y=WAVE, dt=1), {"measured": "strain"}, "measured must be"),
        (jsi.Record(u=WAVE, y=WAVE, dt=1), {"mass": -1}, "mass"),
        (jsi.Record(u=WAVE, dt=1), {}, "one output"),
        (jsi.Record(u=WAVE, y=0 * WAVE, dt=1), {}, "constant"),
        (jsi.Record(u=WAVE, y=WAVE, dt=1)[:50], {}, "at least 100"),
        (jsi.Record(y=WAVE, dt=1), {"excitation": "base_acceleration"}, "base's motion"),
        (
            jsi.Record(u=WAVE, y=WAVE, dt=1, input_units="g", output_units="m"),
            {"excitation": "base_acceleration"},
            "in g and the output in m",
        ),
    ],
)
def test_bad_input_is_explained(record, options, message):
    with pytest.raises(ValueError, match=message):
        jsi.identify(record, **options)


@pytest.mark.slow
def test_a_hammer_blow_gives_the_mass():
    rng, t = np.random.default_rng(0), np.arange(0, 150, 0.01)
    force = np.exp(-(((t - 20) / 0.4) ** 2) / 2)
    y = signal.lsim(([1], [2, 0.02, 2]), force, t)[1][::20]
    record = jsi.Record(u=force[::20], y=y + rng.normal(0, 0.002, 750), dt=0.2)
    found = jsi.identify(record)
    assert (found.best, found.warnings) == ("linear", ())
    assert found.parameters.loc["m", "mean"] == pytest.approx(2, rel=0.01)


def test_a_checkpoint_resumes_the_posteriors(faulty, tmp_path, monkeypatch):
    record, truth, unbroken = faulty
    jsi.identify(record, mass=truth["m"], checkpoint=tmp_path)
    monkeypatch.setattr(WarmStart, "step", lambda *_: pytest.fail("It sampled again."))
    resumed = jsi.identify(record, mass=truth["m"], checkpoint=tmp_path)
    assert resumed.summary() == unbroken.summary()
