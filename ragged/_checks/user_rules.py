"""Gathers the user's rules: from dicts, modules and Python files."""

import inspect
import os
import runpy
import sys
from collections.abc import Iterable, Iterator, Mapping
from types import ModuleType
from typing import cast

from ragged._checks.checking import RuleFunction, RulesLike
from ragged._checks.rules import Rule
from ragged._errors import RaggedError

_MODULE_NAME = "ragged_rules"


def user_rules(given: RulesLike) -> Iterator[Rule]:
    if isinstance(given, Mapping):
        for name, function in given.items():
            if not callable(function):
                raise TypeError(f"the rule {name!r} must be a function, not {function!r}")
            yield Rule(str(name), function, str(name))
    elif isinstance(given, str | os.PathLike):
        path = os.fsdecode(given)
        yield from _defined_in(_run_file(path), _MODULE_NAME, path)
    elif isinstance(given, ModuleType):
        yield from _defined_in(vars(given), given.__name__, given.__name__)
    elif callable(given):
        yield _described(getattr(given, "__name__", repr(given)), given)
    elif isinstance(given, Iterable):
        for each in cast(Iterable[RulesLike], given):
            yield from user_rules(each)
    else:
        raise TypeError(f"rules must be a dict of functions, a module or a file, not {given!r}")


def _run_file(path: str) -> Mapping[str, object]:
    """As `python FILE` would, it can import the modules beside it."""
    os.stat(path)  # so that a missing file is reported in the system's words
    sys.path.insert(0, folder := os.path.dirname(os.path.abspath(path)))
    try:
        return runpy.run_path(path, run_name=_MODULE_NAME)
    except (Exception, SystemExit) as error:
        raise RaggedError(f"{path}: it raised {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)


def _defined_in(names: Mapping[str, object], module: str, source: str) -> list[Rule]:
    rules = [
        _described(name, value)
        for name, value in names.items()
        if callable(value)
        and inspect.isfunction(function := inspect.unwrap(value))
        and function.__module__ == module
        and not name.startswith("_")
    ]
    if not rules:
        raise RaggedError(f"{source}: it defines no public function, so there is no rule to check")
    return rules


def _described(name: str, function: RuleFunction) -> Rule:
    summary = (inspect.getdoc(function) or name).partition("\n\n")[0]
    return Rule(name, function, " ".join(summary.split()))
