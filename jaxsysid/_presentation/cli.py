"""The command line. Anything slow to import waits until a command runs."""

import argparse
import ast
import importlib
import io
import re
import sys
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from .._models.structures.kinds import as_excitation, as_quantity
from .._runtime.files import own_version

UNCONVERGED, BAD_INPUT, INTERRUPTED = 1, 2, 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: error: {message} (see --help)\n")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    options = _parser().parse_args(arguments)
    options.progress = False if options.quiet else None
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A console that lacks a character of a unit must not cost the user the report.
        sys.stdout.reconfigure(errors="replace")
    try:
        _check_writable(options.out)
        if options.command == "identify":
            _check_experiment(options)
        command = importlib.import_module(f".commands.{options.command}", __package__)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say("warning", message)
            report = command.run(options, options.out)
    except (ValueError, OSError) as error:
        _say("error", error)
        return BAD_INPUT
    except KeyboardInterrupt:
        _say("error", "interrupted")
        return INTERRUPTED
    if options.json:
        print(report.as_json())
    elif not options.quiet:
        print(report.as_text())
    if not report.converged:
        _say("error", "the run has not converged, so its results cannot be trusted")
    for error in report.errors:
        _say("error", error)
    return BAD_INPUT if report.errors else 0 if report.converged else UNCONVERGED


def _say(kind: str, message: object) -> None:
    line = re.sub(r"(?<=[^:.])\n", ";\n", str(message))
    print(f"jaxsysid: {kind}:", *line.split(), file=sys.stderr)


def _check_experiment(options: argparse.Namespace) -> None:
    as_quantity(options.measured)
    if as_excitation(options.excitation) != "none" and not options.input:
        raise ValueError("Name the --input, or for a free decay --excitation none.")


def _check_writable(folder: Path) -> None:
    """Find out now, not after a long run, without leaving an empty folder behind."""
    whole = folder.absolute()
    nearest = next(path for path in (whole, *whole.parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise OSError(
            f"Cannot write to {folder}: {error.strerror}. Choose another --out."
        ) from None


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"needs a whole number from 0 up, not {text!r}")
    return int(text)


def _stretch(text: str) -> tuple[int, int | None]:
    if not (ends := re.fullmatch(r"(\d*):(\d*)", text)):
        raise argparse.ArgumentTypeError(f"needs a form such as 100:5000, not {text!r}")
    return int(ends[1] or 0), int(ends[2]) if ends[2] else None


def _unit(text: str) -> str | tuple[str, str | tuple[str, ...]]:
    if text == "SI":
        return text
    if not (parts := re.fullmatch(r"(.+)=(?:([^:=]+):)?([^:=]+)", text)):
        raise argparse.ArgumentTypeError(f"needs SI or such as disp=mm:m, not {text!r}")
    return parts[1], (parts[2], parts[3]) if parts[2] else parts[3]


def _pandas_option(text: str) -> tuple[str, object]:
    key, equals, value = text.partition("=")
    if not (equals and key.isidentifier()):
        raise argparse.ArgumentTypeError(f"needs such as skiprows=3, not {text!r}")
    try:
        # Python warns of the \s in a separator.
        with warnings.catch_warnings(action="ignore"):
            return key, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return key, value


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="jaxsysid",
        description="Bayesian identification of nonlinear dynamical systems.",
        epilog="Exit codes: 0 done, 1 not converged, 2 bad usage, input or output.",
    )
    parser.add_argument("--version", action="version", version=own_version())
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    about = "weigh viscous against friction damping on a synthetic energy harvester"
    demo = commands.add_parser("demo", help=about, description=about)
    _add_common(demo, "jaxsysid-demo")
    about = "find the equation of motion of one mass from measurement files"
    identify = commands.add_parser("identify", help=about, description=about)
    _add_experiment(identify)
    _add_reading(identify)
    _add_common(identify, "jaxsysid-results")
    return parser


def _add_experiment(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("the experiment").add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="CSV, Excel, MATLAB, ...")
    add("--input", metavar="NAME", help="the excitation's channel, or position from 0")
    add("--output", metavar="NAME", required=True, help="the response's channel")
    add(
        "--measured",
        metavar="KIND",
        required=True,
        help="displacement, velocity or acceleration",
    )
    add(
        "--excitation",
        metavar="KIND",
        default="force",
        help="force (the default), base_displacement, base_acceleration or none",
    )
    add("--mass", type=float, metavar="KG", help="the moving mass, if it is known")
    add("--samples", type=_stretch, metavar="A:B", help="use samples A to B - 1, from 0")
    add("--checkpoint", type=Path, metavar="DIR", help="save progress, and resume")


def _add_reading(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("reading the files").add_argument
    add("--dt", type=float, metavar="S", help="the time step, if the file has no times")
    add("--time", metavar="NAME", help="the time channel; none ignores the file's times")
    add("--hold", choices=["smooth", "linear", "zero"], help="the input between samples")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add(
        "--units",
        type=_unit,
        action="append",
        metavar="SI|NAME=[FROM:]TO",
        help="convert all channels to SI, or one to a unit; may be repeated",
    )
    add("--time-unit", metavar="UNIT", help="of the file's times, such as ms")
    add("--rows", type=_stretch, metavar="A:B", help="read and check only these samples")
    add("--repeats", choices=["last", "replicates"], help="for rows that share a time")
    add("--align", action="store_true", help="accept different starts, and input gaps")
    add("--missing", action="append", metavar="MARK", help="marks a missing sample")
    add(
        "--wrapped",
        action=argparse.BooleanOptionalAction,
        help="whether one series runs on from row to row",
    )
    add(
        "--pandas",
        type=_pandas_option,
        action="append",
        metavar="KEY=VALUE",
        help="lay out a table with pandas, as in skiprows=3; may be repeated",
    )
    add("--encoding", metavar="NAME", help="of a text file; default: utf-8")


def _add_common(command: argparse.ArgumentParser, folder: str) -> None:
    add = command.add_argument_group("results").add_argument
    add("--out", type=Path, default=folder, metavar="DIR", help=f"default: {folder}")
    add("--seed", type=_seed, default=0, metavar="N", help="default: 0")
    add("--json", action="store_true", help="print the report as JSON")
    add("--quiet", action="store_true", help="show no progress and no text report")
