"""Reads a text file, however it is encoded or compressed, as blocks of whole lines of UTF-8."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from ragged._errors import RaggedError

BLOCK_SIZE = 1 << 20


def blocks_of(file: BinaryIO) -> Iterator[bytes]:
    try:
        is_gzip = _start_of(file).startswith(b"\x1f\x8b")
        yield from _decoded(gzip.GzipFile(fileobj=file) if is_gzip else file)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise RaggedError(f"the gzip data is damaged: {error}") from None


def _start_of(file: Any) -> bytes:
    start: bytes = file.read(1 << 16)
    file.seek(0)
    return start


def _decoded(file: Any) -> Iterator[bytes]:
    start = _start_of(file)
    encoding = json.detect_encoding(start)
    if re.match(r"\s*\[\s*\{", start.decode(encoding, "ignore")):
        raise RaggedError("it is one JSON array; put each record on a line of its own instead")
    ends_lines_with_cr = b"\r" in start.rstrip(b"\r") and b"\n" not in start
    if encoding.startswith("utf-8") and not ends_lines_with_cr:
        while block := file.read(BLOCK_SIZE):
            yield block + file.readline()
        return
    # What cannot be decoded is passed on as it is, to be reported with its line.
    errors = "surrogateescape" if encoding.startswith("utf-8") else "surrogatepass"
    with io.TextIOWrapper(file, encoding, errors) as text:
        try:
            while part := text.read(BLOCK_SIZE):
                yield (part + text.readline()).encode("utf-8", errors)
        except UnicodeDecodeError as error:
            raise RaggedError(f"it starts as {encoding}, but is not: {error.reason}") from None
