"""Each way out of a refusal is an option, and the refusal names it as one."""

import shlex

import pytest
from numpy.testing import assert_allclose

import jaxsysid as jsi
from jaxsysid._presentation.cli import _parser
from jaxsysid._presentation.commands.reading import read_record

# The file, the advice, the options that follow it, and the output that they give.
CASES = [
    ("t,z\n0,1\n5000,2\n10000,4\n", "--time-unit 'ms'", "--time-unit us", [1, 2, 4]),
    ("t,z\n0,1\n1,2\n0,4\n", "--rows 0:2", "--rows 0:2", [1, 2]),
    ("t,z\n1,1\n0,2\n", "--repeats 'last'", "--repeats last", [2, 1]),
    ("t,z\n0,1\n1,2\n2,x\n3,4\n", "--missing=x", "--missing=x --rows :2", [1, 2]),
    ("t,z\n0,1\n1,2\n2,4,5\n", "--pandas skiprows=3", "--pandas skiprows=[3]", [1, 2]),
    ("t  z\n0 1\n1 2\n2\n", "--wrapped", r"--pandas 'sep=\s+' --pandas nrows=2", [1, 2]),
]


def record_of(path, options):
    line = f"identify {path.name} --output z --measured velocity {options}"
    return read_record(_parser().parse_args(shlex.split(line)))


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "rig.csv"


@pytest.mark.parametrize(("text", "advice", "options", "expected"), CASES)
def test_the_way_out_is_an_option(path, text, advice, options, expected):
    path.write_text(text)
    with pytest.raises(ValueError, match=advice):
        record_of(path, "")
    record, source = record_of(path, options)
    assert list(record.y) == list(eval(source, {"jsi": jsi}).y) == expected


def test_units_and_gaps(path):
    path.write_text("t,f (kN),z\n0,1,1\n1,,2\n2,3,4\n")
    with pytest.raises(ValueError, match="--units z=mm:m"):
        record_of(path, "--units SI")
    with pytest.raises(ValueError, match="--align"):
        record_of(path, "--input f")
    record, _ = record_of(path, "--input f --align --units f=SI --units z=mm:m")
    assert_allclose([record.u / 1e3, record.y * 1e3], [[1, 2, 3], [1, 2, 4]])


@pytest.mark.filterwarnings("always")
def test_a_warning_names_options_too(path):
    path.write_text("t,z\n0,1\n0,1.01\n0.5,2\n1,3\n1.5,4\n")
    with pytest.warns(UserWarning, match="--repeats 'replicates'"):
        record_of(path, "")
