"""Runs the native scanner over a JSON Lines file, and settles its doubts with the schema."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple

from ragged import _core
from ragged._backend.cpu import threads
from ragged._io.jsonl.schema import Schema
from ragged._io.records import Fault
from ragged._lod.segments import Levels
from ragged._types import Dtype, Integers

_SAMPLE_LINES, _SAMPLE_BYTES = 25, 1 << 16


class Part(NamedTuple):
    """One field of one block. `items` has the bits of numbers, or where strings end in `text`."""

    levels: Levels
    items: Integers
    text: bytes
    dtype: Dtype


class Block(NamedTuple):
    """The records of one block of text, with the line of each."""

    lines: Integers
    parts: dict[str, Part]
    faults: list[Fault]


class _Scan:
    """A block of text, as it reads under one version of the schema."""

    def __init__(self, text: bytes, assumed: Any, schema: Schema) -> None:
        self.text, self.assumed = text, assumed
        self.columns, self.lines, self.doubts, self.line_count = _core.scan_json_lines(
            text, assumed, schema.ignores_other_fields, schema.nulls_are_empty
        )


def scan(texts: Iterable[bytes], schema: Schema, first_fault_only: bool) -> Iterator[Block]:
    """Reads blocks of whole lines, and widens `schema` to fit them."""
    first_line = 1
    for each in _scans_ahead(texts, schema):
        while (faults := _faults(each, schema, first_line, first_fault_only)) is None:
            each = _Scan(each.text, schema.for_scanner(), schema)
        fields = zip(schema.fields.items(), each.columns, strict=True)
        parts = {name: Part(*column, field.dtype) for (name, field), column in fields}
        yield Block(each.lines + first_line, parts, faults)
        first_line += each.line_count


def _scans_ahead(texts: Iterable[bytes], schema: Schema) -> Iterator[_Scan]:
    """Threads scan the next blocks, in the hope that the schema will not change meanwhile."""
    ahead: deque[Future[_Scan]] = deque()
    for index, text in enumerate(texts):
        if index == 0:
            schema.start_from_the_usual(text[:_SAMPLE_BYTES].split(b"\n")[:_SAMPLE_LINES])
        ahead.append(threads.start(partial(_Scan, text, schema.for_scanner(), schema)))
        if len(ahead) > _core.thread_count() or schema.first_line is None:
            yield ahead.popleft().result()
    while ahead:
        yield ahead.popleft().result()


def _faults(scan: _Scan, schema: Schema, first_line: int, first_only: bool) -> list[Fault] | None:
    """None if the schema has widened since the scan, which then has to be repeated."""
    if scan.assumed != schema.for_scanner():
        return None
    faults: list[Fault] = []
    for line, text in scan.doubts[: 1 if first_only else None]:
        found = list(schema.examine(first_line + line, text))
        if scan.assumed != schema.for_scanner():
            return None
        # Python's parser goes deeper than the scanner does.
        faults += found or [Fault(first_line + line, None, (), "it is nested too deeply")]
    return faults
