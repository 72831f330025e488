"""Lays out a JSON array with an item to a line, without holding it all."""

import json
import re
from collections.abc import Iterator

from ragged._errors import RaggedError
from ragged._io.jsonl import text as json_text

_SPACE = re.compile(r"[ \t\n\r]*")
# It only finds where an item ends. The scanner gets the item's own text, so nothing is rounded.
_DECODER = json.JSONDecoder(parse_int=len, parse_float=len)
# An error this near the end of what has been read may be a word or an escape that was cut in two.
_LONGEST_TOKEN = len("-Infinity")


def rows_as_lines(pieces: Iterator[bytes]) -> Iterator[json_text.Lines]:
    source, lines, size, row = _Source(pieces), [], 0, 0
    source.take()  # the opening bracket
    mark = source.take() if source.peek() == "]" else ","
    while mark == ",":
        try:
            lines.append(source.item().replace("\n", " ").replace("\r", " "))
        except RaggedError as error:
            raise RaggedError(f"row {row}: {error}") from None
        size, row, mark = size + len(lines[-1]), row + 1, source.take()
        if size >= json_text.BLOCK_SIZE or mark != ",":
            yield [("\n".join(lines) + "\n").encode("latin-1")]
            lines, size = [], 0
    if mark != "]":
        problem = f"{mark!r} stands where a comma should" if mark else "the array is cut short"
        raise RaggedError(f"after row {row - 1}: {problem}")
    if source.peek():
        raise RaggedError(f"more text follows the array, which ends after {row} rows")


class _Source:
    """A place in the text, which is read only as far as it is needed.

    It has a character for each byte, since only the punctuation matters here.
    """

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._text, self._at = pieces, "", 0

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
                    raise RaggedError("the array is cut short, or has a stray comma") from None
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
