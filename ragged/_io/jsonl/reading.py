"""Reads a JSON file as blocks, with the native scanner running ahead on several threads."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from functools import partial
from threading import Event

from ragged import _core
from ragged._backend.cpu import threads
from ragged._errors import RaggedError
from ragged._io.formats import Shard
from ragged._io.jsonl.block import JsonBlock
from ragged._io.jsonl.layouts import as_lines
from ragged._io.jsonl.text import Lines, LineTooLong, pieces_of, share_read
from ragged._io.jsonl.values import Scan, scan
from ragged._io.records.fields import TOO_MANY_FIELDS

# More would only wait their turn to read, and hold memory meanwhile.
_MOST_THREADS = 8


def blocks(
    shard: Shard, columns: list[str] | None, whole: bool, may_be_array: bool = False
) -> Iterator[tuple[JsonBlock, float]]:
    with open(shard.path, "rb") as file:
        unit, number = "line", 1
        try:
            has_rows, texts = as_lines(pieces_of(file, whole), may_be_array, shard.key)
            unit, number = ("row", 0) if has_rows else (unit, number)
            read = ((text, share_read(file)) for text in texts)
            for each, share in _scans_ahead(read, columns, shard.raw):
                if each.has_too_many_fields:
                    raise RaggedError(f"{unit} {number + each.line_count}: {TOO_MANY_FIELDS}")
                if each.root is not None:
                    kept = each._replace(text=[]) if whole else each
                    yield JsonBlock(kept, shard.name, unit, each.lines + number), share
                number += each.line_count
        except LineTooLong as error:
            raise RaggedError(f"{unit} {number}: {error}") from None


blocks_of_lines_or_array = partial(blocks, may_be_array=True)


def _scans_ahead(
    texts: Iterator[tuple[Lines, float]], columns: list[str] | None, raw: frozenset[str]
) -> Iterator[tuple[Scan, float]]:
    """Threads take turns to read a text, and each then scans its own.

    If the caller stops early and closes the file, the errors of those still reading are dropped.
    """

    def read_and_scan(own_turn: Event, next_turn: Event) -> tuple[Scan, float] | None:
        own_turn.wait()
        try:
            found = next(texts, None)
        finally:
            next_turn.set()
        return found and (scan(found[0], columns, raw), found[1])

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
