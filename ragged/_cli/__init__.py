"""The `ragged` command."""

import argparse
import os
import sys
from collections.abc import Sequence

from ragged._cli import check, describe
from ragged._cli.terminal import Progress, show, warn
from ragged._errors import RaggedError
from ragged._version import __version__

_CLEAN, _FAULTY, _CANNOT_RUN, _INTERRUPTED = 0, 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(argv)
    try:
        with Progress() as progress:
            report = arguments.run(arguments, progress.update)
        show(report, arguments.json)
    except BrokenPipeError:  # as under `head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (RaggedError, OSError, MemoryError) as error:
        reason = getattr(error, "strerror", None) or str(error) or "out of memory"
        warn(f"{arguments.file}: {reason}")
        return _CANNOT_RUN
    except KeyboardInterrupt:
        return _INTERRUPTED
    return _CLEAN if report.is_clean else _FAULTY


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="ragged",
        description="Checks and describes nested sequences in Arrow, Parquet and JSON Lines files.",
        epilog="Exits with 0 if the file is clean, 1 if it has faults, and 2 if it cannot be read.",
    )
    parser.add_argument("--version", action="version", version=f"ragged {__version__}")
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("file", metavar="FILE", help=".arrow, .parquet, .jsonl or .jsonl.gz")
    common.add_argument("--json", action="store_true", help="print one JSON object, for scripts")
    commands = parser.add_subparsers(dest="command", required=True)

    checker = commands.add_parser(
        "check",
        parents=[common],
        help="report the bad records",
        description="Reports the bad records. With no fields named, it checks that every field "
        "is present, without nulls, and of one depth and type.",
    )
    checker.set_defaults(run=check.run)
    checker.add_argument(
        "--aligned", nargs="+", action="append", metavar="FIELD", help="fields that must align"
    )
    raw = checker.add_mutually_exclusive_group()
    raw.add_argument("--offsets", metavar="FIELD", help="offsets that must describe --values")
    raw.add_argument("--lengths", metavar="FIELD", help="lengths that must describe --values")
    checker.add_argument("--values", metavar="FIELD", help="the flat values of a raw LoD record")
    checker.add_argument(
        "--limit", type=int, default=20, metavar="N", help="list at most N records (default: 20)"
    )

    describer = commands.add_parser(
        "describe", parents=[common], help="show the levels and lengths of each field"
    )
    describer.set_defaults(run=describe.run)
    describer.add_argument(
        "--fields", nargs="+", action="extend", metavar="FIELD", help="only these"
    )

    arguments = parser.parse_args(argv)
    if arguments.command == "check":
        if (arguments.values is None) != (arguments.offsets is None and arguments.lengths is None):
            checker.error("--values goes with --offsets or --lengths")
        if arguments.aligned and arguments.values is not None:
            checker.error("check --aligned and --values in separate runs")
        if any(len(set(group)) < 2 for group in arguments.aligned or ()):
            checker.error("--aligned needs at least two fields")
        if arguments.limit < 0:
            checker.error("--limit cannot be negative")
    return arguments
