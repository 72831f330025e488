"""Tells JSON Lines from the other ways in which people lay records out as JSON."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice

from ragged._errors import RaggedError
from ragged._io.jsonl import documents
from ragged._io.jsonl.text import Lines, whole_lines
from ragged._io.jsonl.values import scan
from ragged._io.records.kinds import Kind

_HEAD_SIZE = 1 << 16
_LINE_END = re.compile(rb"[\r\n]")
_ARRAY = re.compile(r'\s*\[\s*[]["{]')
_LINES_OF_ARRAYS = re.compile(r"\s*\[.*\][ \t]*\n\s*[\[{]")
# A line that was cut short is followed by a new record, and not by a key or an indent.
_PRETTY_OBJECT = re.compile(r'\s*\{(([^"\n]|"([^"\\\n]|\\.)*")*[{\[,])?[ \t]*\n([ \t]+\S|")')
_NUMBERED_KEY = re.compile(r'\s*\{\s*("[^"]*"\s*:\s*\{\s*)?"\d+"\s*:')


def as_lines(
    pieces: Iterator[bytes], may_be_array: bool, key: str | None
) -> tuple[bool, Iterator[Lines]]:
    """Whether the records are rows rather than lines, and blocks with each record on a line."""
    if key is not None:
        return True, documents.member_as_lines(pieces, key)
    seen: list[bytes] = []

    def from_the_start() -> Iterator[bytes]:
        yield from seen[:]
        for piece in pieces:
            seen.append(piece)
            yield piece

    start = b""
    for piece in from_the_start():
        if len(start := (start + piece).lstrip()) >= _HEAD_SIZE:
            break
    head = b"\n".join(start[:_HEAD_SIZE].splitlines()).decode("latin-1")
    if _ARRAY.match(head) and not _LINES_OF_ARRAYS.match(head):
        if not may_be_array:
            advice = 'end its name in .json, or give format="json"'
            raise RaggedError(f"it is one JSON array, and not JSON Lines; {advice}")
        return True, documents.array_as_lines(chain(seen, pieces))
    is_spread = (
        head.startswith("{")
        and _first_line_is_broken(from_the_start())
        and bool(
            _PRETTY_OBJECT.match(head) or documents.starts_with_a_spread_value(from_the_start())
        )
    )
    lines = (documents.objects_as_lines if is_spread else whole_lines)(chain(seen, pieces))
    return is_spread, _unless_data_frame(lines) if _NUMBERED_KEY.match(head) else lines


def _first_line_is_broken(pieces: Iterator[bytes]) -> bool:
    text = next(filter(None, (b"".join(each).lstrip() for each in whole_lines(pieces))))
    root = scan([_LINE_END.split(text, 1)[0]], columns=[]).root
    return root is not None and Kind.BROKEN in root.tallies


def _unless_data_frame(lines: Iterator[Lines]) -> Iterator[Lines]:
    firsts = list(islice(lines, 2))
    if _is_data_frame(b"".join(chain(*firsts))):
        raise RaggedError(
            "it is one object with a key for each row, as pandas' to_json writes by default; "
            'save it with orient="records", lines=True'
        )
    yield from chain(firsts, lines)


def _is_data_frame(text: bytes) -> bool:
    """Whether it is just one object of objects, and either it or all those have numbers as keys."""
    try:
        outer = json.loads(text)
    except (ValueError, RecursionError):
        return False
    if not all(isinstance(inner, dict) for inner in outer.values()):
        return False
    return _are_row_numbers(set(outer)) or _are_row_numbers(set(chain(*outer.values())))


def _are_row_numbers(keys: set[str]) -> bool:
    return all(map(str.isdigit, keys)) and (len(keys) > 1 or "0" in keys)
