"""The `ragged` command."""

import argparse
import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from ragged._checks.description import describe
from ragged._checks.inputs import opened
from ragged._checks.listing import USUAL_LIMIT
from ragged._checks.structure import Options, check
from ragged._cli import reports
from ragged._cli.terminal import Progress, replace_closed_streams, show, warn
from ragged._errors import RaggedError
from ragged._version import __version__

_CLEAN, _FAULTY, _CANNOT_RUN, _INTERRUPTED = 0, 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    replace_closed_streams()
    arguments = _parse(sys.argv[1:] if argv is None else argv)
    try:
        with Progress() as progress, opened(arguments.files) as shards:
            if arguments.command == "check":
                options = Options(*map(vars(arguments).__getitem__, Options._fields))
                report = check(shards, options, progress.update)
                output = reports.of_check(report, len(shards.files) > 1)
            else:
                found = describe(shards, arguments.fields, arguments.optional, progress.update)
                output = reports.of_description(found, len(shards.files) > 1)
        show(output, arguments.json)
    except (RaggedError, OSError, MemoryError) as error:
        message = str(error) or "out of memory"
        if isinstance(error, OSError) and error.strerror:
            message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
        warn(message)
        if arguments.json:
            _show_error_as_json(message)
        return _CANNOT_RUN
    except KeyboardInterrupt:
        return _INTERRUPTED
    return _CLEAN if output.is_clean else _FAULTY


def _show_error_as_json(message: str) -> None:
    with suppress(OSError):  # which may be what the message is about
        print(json.dumps({"ok": False, "error": message}), flush=True)


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    class Parser(argparse.ArgumentParser):
        def error(self, message: str) -> NoReturn:
            if "--json" in argv:
                _show_error_as_json(message)
            super().error(message)

    parser = Parser(
        prog="ragged",
        description="Checks and describes records in Arrow, Parquet, JSON and CoNLL-U files.",
        epilog="Exits with 0 if they are clean, 1 if they have faults, and 2 if it cannot run.",
    )
    parser.add_argument("--version", action="version", version=f"ragged {__version__}")
    common = Parser(add_help=False)
    common.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="a file, a folder, a glob, or - for standard input; several are shards of one schema",
    )
    common.add_argument("--json", action="store_true", help="print one JSON object, for scripts")
    for flag, text in (
        ("--fields", "only these, and what is beneath them"),
        ("--optional", "these may be missing or have nulls"),
    ):
        common.add_argument(
            flag, nargs="+", action="extend", default=[], metavar="FIELD", help=text
        )
    commands = parser.add_subparsers(dest="command", required=True)

    checker = commands.add_parser(
        "check",
        parents=[common],
        help="report the bad records",
        description="Reports the bad records. With no fields named, it checks that every field "
        "is present, without nulls, and of one depth and type.",
    )
    checker.add_argument(
        "--aligned",
        nargs="+",
        action="append",
        default=[],
        metavar="FIELD",
        help="fields that must align",
    )
    raw = checker.add_mutually_exclusive_group()
    raw.add_argument("--offsets", metavar="FIELD", help="offsets that must describe --values")
    raw.add_argument("--lengths", metavar="FIELD", help="lengths that must describe --values")
    checker.add_argument(
        "--values", metavar="FIELD", help="the flat values that those offsets or lengths cut up"
    )
    checker.add_argument(
        "--limit",
        type=int,
        metavar="N",
        help=f"list up to N records one by one, in place of {USUAL_LIMIT} faults with their counts",
    )

    commands.add_parser(
        "describe", parents=[common], help="show the levels and lengths of each field"
    )

    arguments = parser.parse_args(argv)
    if arguments.command == "check":
        if (arguments.values is None) != (arguments.offsets is None and arguments.lengths is None):
            checker.error("--values goes with --offsets or --lengths")
        for flag in ("aligned", "fields", "optional"):
            if getattr(arguments, flag) and arguments.values is not None:
                checker.error(f"check --{flag} and --values in separate runs")
        if any(len(set(group)) < 2 for group in arguments.aligned):
            checker.error("--aligned needs at least two fields")
        if arguments.limit is not None and arguments.limit < 0:
            checker.error("--limit cannot be negative")
    return arguments
