"""Reads a text file, however it is encoded or compressed, as pieces of UTF-8."""

import codecs
import gzip
import io
import json
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeAlias, TypeVar

from ragged._errors import RaggedError

# Texts that each end where a line does.
Lines: TypeAlias = list[bytes | memoryview]
_Record = TypeVar("_Record")

BLOCK_SIZE = 1 << 20
LONGEST_LINE = 1 << 30
# A frame, or one of the sixteen kinds of skippable frame, such as pzstd puts first.
_ZSTD_STARTS = (
    b"\x28\xb5\x2f\xfd",
    *(bytes([0x50 + kind]) + b"\x2a\x4d\x18" for kind in range(16)),
)


class LineTooLong(RaggedError):
    """Raised with no line number. The caller that counts the lines adds one."""

    def __init__(self) -> None:
        super().__init__(f"it is longer than {LONGEST_LINE:,} bytes")


def pieces_of(file: io.BufferedReader, whole: bool) -> Iterator[bytes]:
    """Bytes that are not UTF-8 are passed on, to be reported with their line."""
    packing, data = _unpacked(file)
    try:
        encoding = json.detect_encoding(data.peek(4)[:4])
        if encoding == "utf-8-sig":
            data.read(len(codecs.BOM_UTF8))
        # Larger pieces are quicker, and their size is no matter if all is to be kept.
        pieces = iter(partial(data.read, BLOCK_SIZE * (4 if whole else 1)), b"")
        if encoding.startswith("utf-8"):
            yield from pieces
        else:
            for text in codecs.iterdecode(pieces, encoding, "surrogatepass"):
                yield text.encode("utf-8", "surrogatepass")
    except (EOFError, OSError, zlib.error) as error:
        if getattr(error, "errno", None):  # the system's complaint, and not the codec's
            raise
        if "too much memory" in str(error):
            raise RaggedError(
                "it was compressed with zstd --long, whose window is larger than pyarrow allows; "
                "unpack it with zstd -d --long=31"
            ) from None
        raise RaggedError(f"the {packing} data is damaged: {error}") from None
    except UnicodeDecodeError as error:
        raise RaggedError(f"it starts as {encoding}, but is not: {error.reason}") from None


def share_read(file: io.BufferedReader) -> float:
    if file.closed:  # as the zstd stream leaves it at its end
        return 1
    return file.tell() / max(os.fstat(file.fileno()).st_size, 1)


def _unpacked(file: io.BufferedReader) -> tuple[str, io.BufferedReader | gzip.GzipFile]:
    if file.peek(2).startswith(b"\x1f\x8b"):
        return "gzip", gzip.GzipFile(fileobj=file)
    if file.peek(4).startswith(_ZSTD_STARTS):
        from ragged._io.arrow.library import pa

        return "zstd", io.BufferedReader(pa.CompressedInputStream(file, "zstd"))
    return "plain", file


def whole_lines(pieces: Iterable[bytes]) -> Iterator[Lines]:
    """The same bytes, cut only where a line ends. Only a line that was in pieces is copied."""
    begun: list[bytes] = []
    size = 0
    for piece in pieces:
        # A return at the very end may have its newline in the next piece.
        if cut := piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1:
            first = piece.find(b"\n") + 1 or cut
            yield [b"".join([*begun, piece[:first]]), memoryview(piece)[first:cut]]
            begun, size = [], 0
        begun.append(piece[cut:])
        size += len(piece) - cut
        if size > LONGEST_LINE:
            raise LineTooLong
    if size:
        yield [b"".join(begun)]


def in_groups(
    records: Iterable[_Record], size_of: Callable[[_Record], int]
) -> Iterator[list[_Record]]:
    """Enough records for a block at a time, by the size of their text."""
    group, size = [], 0
    for record in records:
        group.append(record)
        size += size_of(record)
        if size >= BLOCK_SIZE:
            yield group
            group, size = [], 0
    if group:
        yield group
