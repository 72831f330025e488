"""Lays out JSON that is not JSON Lines with a record to a line, without holding it all."""

import json
import re
from collections.abc import Iterator

from ragged._errors import RaggedError
from ragged._io.jsonl import text as json_text
from ragged._io.records.fields import list_names

_SPACE = re.compile(r"[ \t\n\r]*")
# It only finds where an item ends. The scanner gets the item's own text, so nothing is rounded.
_DECODER = json.JSONDecoder(parse_int=len, parse_float=len)
# An error this near the end of what has been read may be a word or an escape that was cut in two.
_LONGEST_TOKEN = len("-Infinity")


def array_as_lines(pieces: Iterator[bytes]) -> Iterator[json_text.Lines]:
    source = _Source(pieces)
    yield from _as_lines(_items_of_array(source))
    if source.peek():
        raise RaggedError(f"more text follows the array, which ends after {source.rows} rows")


def objects_as_lines(pieces: Iterator[bytes]) -> Iterator[json_text.Lines]:
    """For objects that follow each other, and may each be spread over many lines."""
    source = _Source(pieces)
    return _as_lines(source.row() for _ in iter(source.peek, ""))


def member_as_lines(pieces: Iterator[bytes], key: str) -> Iterator[json_text.Lines]:
    """For the array under a key of an object, or of each of several."""
    source = _Source(pieces)
    return _as_lines(row for _ in iter(source.peek, "") for row in _items_under(source, key))


def starts_with_a_spread_value(pieces: Iterator[bytes]) -> bool:
    try:
        return bool(re.search(r"[\r\n]", _Source(pieces).item()))
    except RaggedError:
        return False


def _as_lines(rows: Iterator[str]) -> Iterator[json_text.Lines]:
    for group in json_text.in_groups(rows, len):
        lines = (row.replace("\n", " ").replace("\r", " ") + "\n" for row in group)
        yield ["".join(lines).encode("latin-1")]


def _items_of_array(source: "_Source") -> Iterator[str]:
    source.take()  # the opening bracket
    mark = source.take() if source.peek() == "]" else ","
    while mark == ",":
        yield source.row()
        mark = source.take()
    if mark != "]":
        problem = f"{mark!r} stands where a comma should" if mark else "the array is cut short"
        raise RaggedError(f"after row {source.rows - 1}: {problem}")


def _items_under(source: "_Source", key: str) -> Iterator[str]:
    if source.take() != "{":
        raise RaggedError(f"it is not a JSON object, so it has no key {key!r}; leave field= out")
    keys, mark = [], source.take() if source.peek() == "}" else ","
    while mark == "," and source.peek() == '"':
        keys.append(json.loads(source.item().encode("latin-1").decode(errors="replace")))
        if (mark := source.take()) != ":":
            break
        if keys[-1] != key:
            source.item()
        elif source.peek() == "[" and keys.count(key) == 1:
            yield from _items_of_array(source)
        else:
            raise RaggedError(f"the key {key!r} must come once, with an array of records")
        mark = source.take()
    if mark != "}":
        raise RaggedError(
            f"the object is cut short, or is not JSON, after the keys {list_names(keys)}"
        )
    if key not in keys:
        raise RaggedError(f"there is no key {key!r}; the keys are {list_names(keys)}")


class _Source:
    """A place in the text, which is read only as far as it is needed.

    It has a character for each byte, since only the punctuation matters here.
    """

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._text, self._at = pieces, "", 0
        self.rows = 0

    def peek(self) -> str:
        """The next character that is not a space, or "" at the end."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._at = space.end()
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def take(self) -> str:
        mark = self.peek()
        self._at += len(mark)
        return mark

    def row(self) -> str:
        try:
            text = self.item()
        except RaggedError as error:
            raise RaggedError(f"row {self.rows}: {error}") from None
        self.rows += 1
        return text

    def item(self) -> str:
        self.peek()
        while True:
            try:
                end = _DECODER.raw_decode(self._text, self._at)[1]
            except RecursionError:
                raise RaggedError("it is nested too deeply") from None
            except json.JSONDecodeError as error:
                if not self._may_be_cut(error.pos) and "Unterminated" not in error.msg:
                    near = self._text[error.pos :][:20].encode("latin-1").decode(errors="replace")
                    problem = error.msg.removesuffix(" at")
                    raise RaggedError(f"not JSON: {problem} at {near!r}") from None
                if not self._read_more():
                    raise RaggedError("the JSON is cut short, or has a stray comma") from None
            else:
                if not self._may_be_cut(end) or not self._read_more():
                    start, self._at = self._at, end
                    return self._text[start:end]

    def _may_be_cut(self, position: int) -> bool:
        return position + _LONGEST_TOKEN >= len(self._text)

    def _read_more(self) -> bool:
        """Doubles what is left, so that a long item is not parsed again for every piece."""
        left = len(self._text) - self._at
        if left > json_text.LONGEST_LINE:
            raise json_text.LineTooLong
        more, size = [], 0
        while size <= min(left, json_text.LONGEST_LINE - left) and (
            piece := next(self._pieces, b"")
        ):
            more.append(piece.decode("latin-1"))
            size += len(piece)
        if more:
            self._text, self._at = "".join([self._text[self._at :], *more]), 0
        return bool(more)
