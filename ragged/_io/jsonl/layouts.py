"""Tells JSON Lines from the other ways in which people lay records out as JSON."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice

from ragged._errors import RaggedError
from ragged._io.jsonl.documents import rows_as_lines
from ragged._io.jsonl.text import Lines, whole_lines

_HEAD_SIZE = 1 << 16
_ARRAY = re.compile(r'\s*\[\s*[]["{]')
_LINES_OF_ARRAYS = re.compile(r"\s*\[.*\][ \t]*\n\s*[\[{]")
# A line that was cut short is followed by a new record, and not by a key or an indent.
_PRETTY_OBJECT = re.compile(r'\s*\{(([^"\n]|"([^"\\\n]|\\.)*")*[{\[,])?[ \t]*\n([ \t]+\S|")')
_NUMBERED_KEY = re.compile(r'\s*\{\s*("[^"]*"\s*:\s*\{\s*)?"\d+"\s*:')


def as_lines(pieces: Iterator[bytes], may_be_array: bool) -> tuple[bool, Iterator[Lines]]:
    """Whether the text is one array, and blocks of it with each record on a line."""
    firsts, size = [], 0
    while size < _HEAD_SIZE and (piece := next(pieces, b"")):
        firsts.append(piece)
        size += len(piece)
    head = b"\n".join(b"".join(firsts)[:_HEAD_SIZE].splitlines()).decode("latin-1")
    pieces = chain(firsts, pieces)
    if _ARRAY.match(head) and not _LINES_OF_ARRAYS.match(head):
        if not may_be_array:
            raise RaggedError("it is one JSON array, and not JSON Lines; end its name in .json")
        return True, rows_as_lines(pieces)
    if _PRETTY_OBJECT.match(head):
        raise RaggedError(
            "it is pretty-printed JSON, with an object spread over many lines; "
            "save each record on a line of its own, or all in one array"
        )
    lines = whole_lines(pieces)
    return False, _unless_data_frame(lines) if _NUMBERED_KEY.match(head) else lines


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
