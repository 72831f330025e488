"""Reads the command's flags as the options of `check` or `describe`."""

import argparse
import json
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from ragged._checks.listing import USUAL_LIMIT
from ragged._cli.terminal import show_error_as_json
from ragged._version import __version__

# Values such as -inf and -LRB-, which argparse takes for flags unless they have a space in them.
_DASHED = re.compile(r"-(?!h$)[^-].*")


def parse(argv: Sequence[str]) -> dict[str, Any]:
    """The options by name, with `command`, `files` and `json`."""

    class Parser(argparse.ArgumentParser):
        def error(self, message: str) -> NoReturn:
            if "--json" in argv:
                show_error_as_json(message)
            super().error(message)

    parser = Parser(
        prog="ragged",
        description="Checks and describes the records in files.",
        epilog="Exits with 0 if they are clean, 1 if they have faults, and 2 if it cannot run.",
    )
    parser.add_argument("--version", action="version", version=f"ragged {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    checker = commands.add_parser(
        "check",
        help="report the bad records",
        description="Reports the bad records. It checks that every field is present, without "
        "nulls, and of one depth and type. Each flag but --fields adds to that.",
    )
    describer = commands.add_parser("describe", help="show the lengths and values of each field")
    _add_common(checker)
    _add_common(describer)
    _add_checks(checker)

    options = vars(parser.parse_args([f" {x}" if _DASHED.fullmatch(x) else x for x in argv]))
    for flag, read in _BY_FIELD.items() if options["command"] == "check" else ():
        given, options[flag] = options[flag], {}
        for name, *values in given:
            if name in options[flag]:
                checker.error(f"--{flag} is given twice for {name}")
            try:
                options[flag][name] = read(list(map(_as_typed, values)))
            except ValueError as error:
                checker.error(f"--{flag} {name}: {error}")
    return options


def _add_common(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "files",
        nargs="+",
        metavar="FILE",
        help="a file, a folder, a glob, or - for standard input; several are shards of one schema",
    )
    add("--json", action="store_true", help="print one JSON object, for scripts")
    names: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "FIELD"}
    add("--fields", **names, help="only these, and what is beneath them")
    add("--optional", **names, default=[], help="these may be missing or have nulls")
    add("--raw", **names, default=[], help="read these as JSON text, whatever they hold")
    add("--field", metavar="KEY", help="the records are under this key of a JSON object")
    add("--format", help="an extension, such as conll, for names that do not tell")


def _add_checks(parser: argparse.ArgumentParser) -> None:
    def repeatable(flag: str, nargs: int | str, metavar: tuple[str, ...], text: str) -> None:
        add(flag, nargs=nargs, metavar=metavar, action="append", default=[], help=text)

    add = parser.add_argument
    repeatable("--aligned", "+", ("FIELD", "FIELD"), "fields that must align")
    repeatable("--range", 3, ("FIELD", "MIN", "MAX"), "each number must be within these")
    repeatable("--length", 3, ("FIELD", "MIN", "MAX"), "so must the count of items or characters")
    repeatable("--type", 2, ("FIELD", "TYPE"), "int, float, bool or string")
    repeatable("--allow", "+", ("FIELD", "VALUE"), "each item must be one of these")
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    add("--unique", **several, metavar="FIELD", help="in each of these, no record repeats another")
    repeatable("--rules", 1, ("FILE.py",), "each public function there is a rule")
    add("--values", metavar="FIELD", help="flat values, which --offsets or --lengths must fit")
    add("--offsets", metavar="FIELD", help="each record's offsets into --values")
    add("--lengths", metavar="FIELD", help="each record's lengths of --values")
    add("--nulls", choices=("error", "empty"), default="error", help="whether a null list is []")
    repeatable("--fill", 2, ("FIELD", "VALUE"), "read a null item as this: JSON, or a string")
    add("--keep", metavar="PATH", help="also write the good records there")
    add(
        "--limit",
        type=int,
        metavar="N",
        help=f"list up to N faults one by one, in place of {USUAL_LIMIT} with their counts",
    )


def _as_typed(argument: str) -> str:
    return argument[1:] if argument[:1] == " " and _DASHED.fullmatch(argument[1:]) else argument


def _bounds(texts: list[str]) -> list[float]:
    def number(text: str) -> float:
        try:
            return int(text) if re.fullmatch(r"[-+]?[\d_]+", text) else float(text)
        except ValueError:
            raise ValueError(f"{text!r} is not a number") from None

    return list(map(number, texts))


def _allowed(texts: list[str]) -> list[str]:
    if not texts:
        raise ValueError("give the values that it may have")
    return texts


def _fill(texts: list[str]) -> object:
    try:
        return json.loads(texts[0])
    except ValueError:
        return texts[0]


# The flags that name a field first, and how the rest is read.
_BY_FIELD: dict[str, Callable[[list[str]], object]] = {
    "range": _bounds,
    "length": _bounds,
    "type": "".join,
    "allow": _allowed,
    "fill": _fill,
}
