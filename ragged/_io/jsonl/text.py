"""Reads a text file, however it is encoded or compressed, as blocks of whole lines of UTF-8."""

import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Callable, Generator

from ragged._errors import RaggedError
from ragged._types import FilePath

BLOCK_SIZE = 1 << 20


def blocks_of(
    path: FilePath, progress: Callable[[float], None] = lambda _: None
) -> Generator[bytes, None, None]:
    """Every line ending becomes a newline. `progress` is told what share of the file is read."""
    with open(path, "rb") as file:
        size = max(os.fstat(file.fileno()).st_size, 1)
        data = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        try:
            encoding = json.detect_encoding(data.read(4))
            data.seek(0)
            # A bad byte or a lone surrogate is passed on, to be reported with its line.
            errors = "surrogateescape" if encoding.startswith("utf-8") else "surrogatepass"
            with io.TextIOWrapper(data, encoding, errors) as text:
                if re.match(r"\s*\[\s*\{", text.read(1 << 16)):
                    advice = "put each record on a line of its own instead"
                    raise RaggedError(f"it is one JSON array; {advice}")
                text.seek(0)
                while block := text.read(BLOCK_SIZE) + text.readline():
                    if "\ufeff" in block:  # files that were joined each bring a byte-order mark
                        block = block.removeprefix("\ufeff").replace("\n\ufeff", "\n")
                    yield block.encode("utf-8", "surrogatepass")
                    progress(file.tell() / size)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise RaggedError(f"the gzip data is damaged: {error}") from None
        except UnicodeDecodeError as error:
            raise RaggedError(f"it starts as {encoding}, but is not: {error.reason}") from None
