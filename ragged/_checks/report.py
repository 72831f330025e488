"""`Report`: what `check` found, and its text."""

import shlex
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ragged._io.records.faults import Fault


@dataclass(frozen=True, repr=False)
class Report:
    """What `check` returns. It prints as the command does, and is true if it is `ok`.

    `records` and `bad_records` count them all. `faults` has those that are printed, which `limit`
    decides. `files` were read, and `unexamined` names the fields and files that were not.

    >>> report = rg.check({"ids": [[1], [2, 99]]}, range={"ids": (0, 9)})
    >>> report.records, report.bad_records, [(f.row, f.field, f.path) for f in report.faults]
    (2, 1, [(1, 'ids', (1,))])
    """

    records: int
    bad_records: int
    faults: list[Fault]
    files: list[str]
    unexamined: list[str]
    _lines: list[str] = field(compare=False)

    @property
    def ok(self) -> bool:
        """Whether no record has a fault.

        >>> rg.check({"ids": [[1], [2, 99]]}).ok
        True
        """
        return not self.bad_records

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return as_text(self._lines)


class Entry(NamedTuple):
    """A fault to list. `is_first_gap` marks the first null or missing value of a kind."""

    fault: Fault
    is_first_gap: bool = False

    def line(self, with_file: bool) -> str:
        line = f"{self.fault.file}: {self.fault}" if with_file else str(self.fault)
        advice = f"; --optional {_for_the_shell(self.fault.field or '')} allows it"
        return line + advice if self.is_first_gap else line


def as_text(lines: Iterable[str]) -> str:
    """Safe to show: no text from a file can act as a control code."""
    return "\n".join("".join(c if c.isprintable() else ascii(c)[1:-1] for c in x) for x in lines)


def _for_the_shell(argument: str) -> str:
    if sys.platform != "win32":
        return shlex.quote(argument)
    from subprocess import list2cmdline  # only now, since it takes milliseconds to import

    return list2cmdline([argument])  # to cmd.exe, single quotes are letters like any other
