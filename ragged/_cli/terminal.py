"""Output that is safe to show: no text from a file can act as a control code."""

import json
import sys
import time
from typing import Any, NamedTuple

from ragged._io.records import Fault


class Report(NamedTuple):
    is_clean: bool
    lines: list[str]
    # The same for scripts.
    data: dict[str, Any]


def fault_data(fault: Fault, unit: str) -> dict[str, Any]:
    return {unit: fault.record, "field": fault.field, "path": fault.path, "reason": fault.reason}


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def show(report: Report, as_json: bool) -> None:
    text = json.dumps(report.data) if as_json else "\n".join(map(printable, report.lines))
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def bar(share: float, width: int) -> str:
    can_draw = (sys.stdout.encoding or "").lower().startswith("utf")
    return ("█" if can_draw else "#") * max(round(share * width), share > 0)


class Progress:
    """A line on standard error, if that is a terminal, which is wiped at the end."""

    _WIDTH = 30

    def __enter__(self) -> "Progress":
        self._due = 0.0
        self.update(0)
        return self

    def update(self, share: float) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + 0.1
            self._draw(f"[{'#' * round(share * self._WIDTH):{self._WIDTH}}] {share:4.0%}")

    def __exit__(self, *error: object) -> None:
        self._draw(" " * (self._WIDTH + 8) + "\r")

    def _draw(self, text: str) -> None:
        if sys.stderr.isatty():
            print(f"\r{text}", end="", file=sys.stderr, flush=True)
