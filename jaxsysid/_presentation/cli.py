"""The command line. Anything slow to import waits until a command runs."""

import argparse
import importlib
import io
import sys
import tempfile
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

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
    return 0 if report.converged else UNCONVERGED


def _say(kind: str, message: object) -> None:
    print(f"jaxsysid: {kind}:", *str(message).split(), file=sys.stderr)


def _check_writable(folder: Path) -> None:
    """Find out now, not after a long run, without leaving an empty folder behind."""
    nearest = next(
        p for p in (folder.absolute(), *folder.absolute().parents) if p.exists()
    )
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


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="jaxsysid",
        description="Bayesian identification of nonlinear dynamical systems.",
        epilog="Exit codes: 0 done, 1 not converged, 2 bad usage or input.",
    )
    parser.add_argument("--version", action="version", version=version("jaxsysid"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    about = "weigh viscous against friction damping on a synthetic energy harvester"
    demo = commands.add_parser("demo", help=about, description=about)
    _add_common(demo, "jaxsysid-demo")
    return parser


def _add_common(command: argparse.ArgumentParser, folder: str) -> None:
    add = command.add_argument_group("results").add_argument
    add("--out", type=Path, default=folder, metavar="DIR", help=f"default: {folder}")
    add("--seed", type=_seed, default=0, metavar="N", help="default: 0")
    add("--json", action="store_true", help="print the report as JSON")
    add("--quiet", action="store_true", help="show no progress and no text report")
