import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from shown import harvester

import jaxsysid as jsi
from jaxsysid._presentation.cli import main
from jaxsysid._presentation.commands import demo
from jaxsysid._presentation.commands.identify import script_name, write_script
from jaxsysid._presentation.commands.saving import save


def run(capsys, *arguments):
    try:
        code = main(list(map(str, arguments)))
    except SystemExit as stop:
        code = stop.code
    return code, *capsys.readouterr()


@pytest.mark.parametrize(
    ("arguments", "answer"),
    [
        ("--help", "Exit codes"),
        ("identify rig.csv", "required: --output"),
        ("identify rig.csv --input f --output z --measured jerk", "not 'jerk'"),
    ],
)
def test_help_and_bad_usage_load_nothing_slow(arguments, answer):
    command = [sys.executable, "-X", "importtime", "-m", "jaxsysid", *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert answer in done.stdout + done.stderr
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert not loaded & {"jax", "numpy"}


@pytest.mark.parametrize("modules", ["jaxsysid, jax.numpy", "jax.numpy, jaxsysid"])
def test_floats_have_64_bits_whichever_is_imported_first(modules):
    script = f"import {modules}; print(jax.numpy.ones(1).dtype)"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"float64"


def test_the_demo_finds_the_friction(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, out, err = run(capsys, "demo", "--json")
    assert (code, err) == (0, "")
    report = json.loads(out)
    assert report["models"]["friction"]["probability"] > 0.999
    assert list(report["parameters"]) == ["cm", "Fc", "beta", "sigma"]
    for row in report["parameters"].values():
        assert abs(row["mean"] - row["truth"]) < 4 * row["sd"] < row["truth"] / 3
    assert report["unseen"]["coverage"] > 0.98
    picture, page = (tmp_path / name for name in report["files"])
    assert picture.parent.name == "jaxsysid-demo"
    assert picture.read_bytes().startswith(b"\x89PNG")
    assert "synthetic" in page.read_text("utf-8")


@pytest.mark.filterwarnings("always::jaxsysid.ConvergenceWarning")
def test_an_unconverged_run_exits_with_1(capsys, tmp_path, monkeypatch):
    starved = partial(jsi.select, method=jsi.TMCMC(max_simulations=500, draws=50))
    monkeypatch.setattr(demo, "select", starved)
    code, out, err = run(capsys, "demo", "--out", tmp_path)
    assert code == 1
    assert "max_simulations" in err
    assert "truth" in out
    assert "No verdict" in (tmp_path / "dashboard.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required: COMMAND"),
        ("demo --seed -1", "whole number"),
        ("demo --out rig.csv/results", "Cannot write to rig.csv/results"),
        ("identify absent.csv --input f --dt 1", "absent.csv"),
        ("identify rig.csv --input force --dt 1", "no channel 'force'"),
        ("identify rig.csv --input f", "Pass --dt in seconds"),
        ("identify rig.csv --input f --dt -1", "positive"),
        ("identify rig.csv --dt 1", "--excitation none"),
        ("identify rig.csv --input f --dt 1 --samples 5", "100:5000"),
        ("identify rig.csv --input f --dt 1 --samples 5:999", "200 samples"),
        ("identify rig.csv --input f --dt 1 --hold cubic", "smooth"),
        ("identify rig.csv --input f --dt 1 --encoding klingon", "klingon"),
        ("identify rig.csv --input f --dt 1 --excitation wind", "base_acceleration"),
        ("identify rig.csv --input f --dt 1 --mass -1", "mass"),
    ],
)
def test_bad_input_gets_one_line(capsys, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    table = np.random.default_rng(0).normal(size=(200, 2))
    np.savetxt("rig.csv", table, delimiter=",", header="f,z", comments="")
    rest = " --output z --measured displacement" if "identify" in arguments else ""
    code, out, err = run(capsys, *(arguments + rest).split())
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert [path.name for path in tmp_path.iterdir()] == ["rig.csv"]


def test_identify_reads_the_file_and_writes_its_results(capsys, tmp_path, monkeypatch):
    choice, unseen = harvester()
    calls, name = [], 'z\'); print("x") # <b>'

    def identify(record, **options):
        """Stands in for the search, so that only the command is under test."""
        calls.append((record, options))
        return jsi.Identification(
            **{field: getattr(choice, field) for field in choice.__dataclass_fields__},
            equation="z'' + 14 z + 0.22 tanh(40 z') = <u>",
            terms=pd.Series({"coulomb": 1.0, "cubic": np.nan}),
            parameters=pd.DataFrame({"unit": {"Fc": "N"}}),
            warnings=("A second mode is left over.",),
            notes=("Samples 0 to 199 were used.",),
            priors={"Fc": "Uniform(0, 20)"},
            validation=unseen,
            given=0,
            listing="",
        )

    monkeypatch.setattr("jaxsysid._presentation.commands.identify.identify", identify)
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"f": unseen.u, name: unseen.y}).to_csv("rig's.csv", index=False)
    options = "--measured velocity --dt 0.5 --samples 20: --mass 2 --seed 3 --json"
    code, out, _ = run(
        capsys, "identify", "rig's.csv", "--input", 0, "--output", name, *options.split()
    )
    ((record, passed),) = calls
    assert (code, json.loads(out)["terms"]["cubic"], record.t[0]) == (0, None, 10)
    assert (passed["measured"], passed["mass"], passed["seed"]) == ("velocity", 2, 3)

    monkeypatch.chdir("jaxsysid-results")
    exec(Path("model.py").read_text("utf-8").partition("fit = ")[0], script := {})
    reread = script["record"]
    assert reread.output_names == (name,)
    np.testing.assert_allclose(reread.y, unseen.y[20:])
    with az.from_netcdf("fit.nc") as best, az.from_netcdf("other-fits.nc") as others:
        table = jsi.compare({"friction": best, **others.children})
    assert list(table.index) == ["friction", "viscous"]
    page = Path("dashboard.html").read_text("utf-8")
    said = "second mode", "most probable", "&lt;u&gt;", "coulomb", "0 to 199"
    places = [
        page.index(text) for text in (*said, "Uniform(0, 20)", "Fc (N)", "Unseen data")
    ]
    assert places == sorted(places)


def test_an_edited_script_is_never_overwritten(tmp_path):
    def write(text):
        write_script(path := tmp_path / script_name(tmp_path), text)
        return path

    path = write("k = 1")
    assert write("k = 2") == path == tmp_path / "model.py"
    path.write_text(edited := path.read_text().replace("k = 2", "k = 3"))
    second = write("k = 4")
    assert (second.name, path.read_text()) == ("model-2.py", edited)
    second.write_text(second.read_text() + "print(k)\n")
    assert write("k = 5").name == "model-3.py"


def test_a_rerun_keeps_the_earlier_results_even_while_they_are_open(tmp_path):
    fits = harvester()[0].fits
    save(tmp_path, {"fit.nc": fits["friction"].to_netcdf, "other.nc": Path.touch})
    with az.from_netcdf(tmp_path / "fit.nc") as held:
        found = save(tmp_path, {"fit.nc": fits["viscous"].to_netcdf}, ["other.nc"])
        xr.testing.assert_identical(held, fits["friction"])
    assert found == ([tmp_path / "fit.nc"], [])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["earlier", "fit.nc"]
    for path, name in (("fit.nc", "viscous"), ("earlier/1/fit.nc", "friction")):
        xr.testing.assert_identical(xr.load_datatree(tmp_path / path), fits[name])


def test_a_file_that_fails_leaves_no_part_and_costs_nothing_else(
    capsys, tmp_path, monkeypatch
):
    def broken(choice, path, **_):
        path.write_text("half a page")
        raise RuntimeError("no ink")

    monkeypatch.setattr(demo, "dashboard", broken)
    monkeypatch.setattr(demo, "select", lambda *_, **__: harvester()[0])
    code, out, err = run(capsys, "demo", "--out", tmp_path)
    assert (code, "truth" in out) == (2, True)
    assert "dashboard.html was not written: no ink" in err
    assert [path.name for path in tmp_path.iterdir()] == ["prediction.png"]
