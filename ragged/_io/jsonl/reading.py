"""Runs the native scanner over blocks of lines, on several threads."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from threading import Event
from typing import NamedTuple

from ragged import _core
from ragged._backend.cpu import threads
from ragged._errors import RaggedError
from ragged._io.jsonl.text import Lines, LineTooLong
from ragged._io.records.fields import MOST_FIELDS, TOO_MANY_FIELDS
from ragged._types import Integers

# Of lists and objects together, the record itself included.
MOST_NESTING = 256
# More would only wait their turn to read, and hold memory meanwhile.
_MOST_THREADS = 8


class Scan(NamedTuple):
    """`root` has the records, if there are any, and `lines` the line of each, counted from 0.

    `text` and `columns` are what it was made from.
    """

    root: _core.JsonNode | None
    lines: Integers
    line_count: int
    has_too_many_fields: bool
    text: Lines
    columns: list[str] | None


def scan(text: Lines, columns: list[str] | None) -> Scan:
    return Scan(*_core.scan_json_lines(text, columns, MOST_NESTING, MOST_FIELDS), text, columns)


def scan_all(
    texts: Iterable[tuple[Lines, float]], columns: list[str] | None, unit: str, number: int
) -> Iterator[tuple[Scan, Integers, float]]:
    """For each text that has records: its scan, their numbers, and the share read so far.

    The first line has `number`. Messages call a line a `unit`.
    """
    try:
        for each, share in _scans_ahead(iter(texts), columns):
            if each.has_too_many_fields:
                raise RaggedError(f"{unit} {number + each.line_count}: {TOO_MANY_FIELDS}")
            if each.root is not None:
                yield each, each.lines + number, share
            number += each.line_count
    except LineTooLong as error:
        raise RaggedError(f"{unit} {number}: {error}") from None


def _scans_ahead(
    texts: Iterator[tuple[Lines, float]], columns: list[str] | None
) -> Iterator[tuple[Scan, float]]:
    """Threads take turns to read a text, and each then scans its own.

    If the caller stops and closes the file, those still reading fail, and nobody asks why.
    """

    def read_and_scan(own_turn: Event, next_turn: Event) -> tuple[Scan, float] | None:
        own_turn.wait()
        try:
            found = next(texts, None)
        finally:
            next_turn.set()
        return found and (scan(found[0], columns), found[1])

    ahead: deque[Future[tuple[Scan, float] | None]] = deque()
    turn = Event()
    turn.set()
    while True:
        while len(ahead) <= min(_core.thread_count(), _MOST_THREADS):
            next_turn = Event()
            ahead.append(threads.start(partial(read_and_scan, turn, next_turn)))
            turn = next_turn
        if (scanned := ahead.popleft().result()) is None:
            return
        yield scanned
