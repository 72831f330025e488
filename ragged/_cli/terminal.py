"""Writes to standard output and error, whatever they are connected to."""

import errno
import io
import json
import os
import sys
import time
from contextlib import suppress
from typing import Any, NamedTuple

from ragged._checks.report import as_text

_BAR_WIDTH, _LINE_WIDTH = 30, 40


class Output(NamedTuple):
    is_clean: bool
    text: str
    data: dict[str, Any]  # the same, for scripts


def replace_closed_streams() -> None:
    """Python has None for one that the shell closed, as with `>&-`."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, io.StringIO())


def warn(message: str) -> None:
    wipe = "\r" + " " * _LINE_WIDTH + "\r" if sys.stderr.isatty() else ""
    print(wipe + as_text([f"ragged: {message}"]), file=sys.stderr)


def show(output: Output, as_json: bool) -> None:
    text = json.dumps(output.data) if as_json else output.text
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        print(text, flush=True)
    except OSError as error:
        if not _is_closed_pipe(error):
            raise
        # The reader has left, as `head` does. Python would complain again when it exits.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())


def show_error_as_json(message: str) -> None:
    with suppress(OSError):  # which may be what the message is about
        print(json.dumps({"ok": False, "error": message}), flush=True)


def _is_closed_pipe(error: OSError) -> bool:
    is_windows = sys.platform == "win32"
    return isinstance(error, BrokenPipeError) or (is_windows and error.errno == errno.EINVAL)


def bar(share: float, width: int) -> str:
    can_draw = (sys.stdout.encoding or "").lower().startswith("utf")
    return ("█" if can_draw else "#") * max(round(share * width), share > 0)


class Progress:
    """A line on standard error, if that is a terminal, which is wiped at the end."""

    def __enter__(self) -> "Progress":
        self._due = 0.0
        self.update(0)
        return self

    def update(self, share: float) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + 0.1
            self._draw(f"[{'#' * round(share * _BAR_WIDTH):{_BAR_WIDTH}}] {share:4.0%}")

    def __exit__(self, *error: object) -> None:
        self._draw(" " * _LINE_WIDTH + "\r")

    def _draw(self, text: str) -> None:
        if sys.stderr.isatty():
            print(f"\r{text}", end="", file=sys.stderr, flush=True)
