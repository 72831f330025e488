"""Opens what is to be checked: files, standard input, or records in memory."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from ragged._errors import RaggedError
from ragged._io import memory
from ragged._io.formats import Reading
from ragged._io.shards import Shards, Source

_STDIN, _STDIN_NAME = "-", "<stdin>"
# Parquet, an Arrow file and an Arrow stream.
_BINARY_STARTS = (b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")


@contextmanager
def opened(data: object, reading: Reading) -> Iterator[Source]:
    if isinstance(data, Mapping):
        source = memory.of_fields(data, reading.raw)
    elif hasattr(data, "__arrow_c_stream__") or hasattr(data, "with_format"):  # or a dataset
        source = memory.of_arrow(data, reading.raw)
    else:
        is_several = isinstance(data, Iterable) and not isinstance(data, str | bytes)
        given: list[Any] = list(data) if isinstance(data, Iterable) and is_several else [data]
        if not any(isinstance(each, Mapping) for each in given):
            with _files(list(map(os.fsdecode, given)), reading) as shards:
                yield shards
            return
        source = memory.of_dicts(given, reading.raw)
    if reading.key is not None or reading.format is not None:
        raise RaggedError("field and format are for files, and not for records in memory")
    yield source


def is_read_from(path: str, source: Source) -> bool:
    """Whether it is one of the source's files under any name, or is its standard input."""
    if not os.path.exists(path):
        return False
    inputs = [os.stat(shard.path) for shard in source.files]
    if any(shard.name == _STDIN_NAME for shard in source.files):
        with suppress(OSError):  # a stand-in for the stream has no file
            inputs.append(os.fstat(sys.stdin.fileno()))
    return any(os.path.samestat(os.stat(path), each) for each in inputs)


@contextmanager
def _files(paths: list[str], reading: Reading) -> Iterator[Shards]:
    """Standard input is copied to a file, since it may have to be read twice, or from its end."""
    if _STDIN not in paths:
        yield Shards(paths, reading)
        return
    if sys.stdin is None:
        raise RaggedError("standard input is closed")
    # Windows cannot delete the copy while it is mapped, as it may be when an error passes by.
    with tempfile.TemporaryDirectory(prefix="ragged-", ignore_cleanup_errors=True) as folder:
        start = sys.stdin.buffer.read(6)
        copy = os.path.join(folder, "x.arrow" if start.startswith(_BINARY_STARTS) else "x.json")
        with open(copy, "wb") as file:
            file.write(start)
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield Shards(
            [copy if path == _STDIN else path for path in paths], reading, {copy: _STDIN_NAME}
        )
