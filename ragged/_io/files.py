"""Saves and loads fields, in the format that a file's extension names."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, BinaryIO, Protocol

from ragged._errors import RaggedError
from ragged._io.atomic import replacing
from ragged._io.interchange import host_fields
from ragged._io.records import Chunk, Fault, Nulls, as_columns, check_nulls
from ragged._types import FilePath

_SAVED = (".arrow", ".parquet", ".jsonl", ".jsonl.gz")
_BINARY = (".arrow", ".parquet", ".arrows", ".feather", ".ipc")
_TEXT = (".jsonl", ".ndjson", ".json")


class Format(Protocol):
    """A module that reads and writes one kind of file. `UNIT` is what it calls a record."""

    UNIT: str

    def save(self, file: BinaryIO, name: str, fields: dict[str, Any]) -> None: ...

    def load(self, path: FilePath, columns: list[str] | None, nulls: Nulls) -> dict[str, Any]: ...

    def chunks(
        self, path: FilePath, columns: list[str] | None, progress: Callable[[float], None]
    ) -> Iterator[Chunk]: ...

    def raw_records(
        self, path: FilePath, columns: list[str], progress: Callable[[float], None]
    ) -> Iterator[tuple[int, list[Any]] | Fault]:
        """Each record's values and offsets, which need not be alike from record to record."""


def save(path: FilePath, fields: Mapping[str, Any]) -> None:
    """Writes a dict of tensors and plain arrays, with one record per outermost sequence.

    `.arrow` and `.parquet` keep dtypes, item shapes and level names. `.jsonl` and `.jsonl.gz` keep
    only nesting and values. If saving fails or is killed, an old file is left as it was.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     rg.save(f"{folder}/x.jsonl", {"ids": [[1, 2], []], "topic": ["a", "b"]})
    ...     with open(f"{folder}/x.jsonl") as file:
    ...         print(file.read())
    {"ids":[1,2],"topic":"a"}
    {"ids":[],"topic":"b"}
    """
    name = os.fsdecode(path).lower()
    if not name.endswith(_SAVED):
        raise RaggedError(f"cannot save {os.fsdecode(path)}: end it in one of {', '.join(_SAVED)}")
    writer, fields = format_of(path), host_fields(fields, "fields")
    with replacing(os.fsdecode(path)) as file:
        writer.save(file, name, fields)


def load(
    path: FilePath, columns: Iterable[str] | None = None, *, nulls: Nulls = "error"
) -> dict[str, Any]:
    """Reads an Arrow, Parquet or JSON Lines file, as a dict of tensors and plain arrays.

    `columns` chooses the fields, and `nulls` is as for `from_arrow`. An Arrow file is
    memory-mapped, so its numbers are read from disk only when they are used.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     rg.save(f"{folder}/x.parquet", {"ids": rg.tensor([[1, 2], []], "int8", names="sent")})
    ...     rg.load(f"{folder}/x.parquet")
    {'ids': RaggedTensor([[1, 2], []], dtype=int8, names=('sent',))}
    """
    check_nulls(nulls)
    columns = as_columns(columns)
    try:
        return format_of(path).load(path, columns, nulls)
    except RaggedError as error:
        error.args = (f"{os.fsdecode(path)}: {error}",)
        raise


def format_of(path: FilePath) -> Format:
    name = os.fsdecode(path).lower()
    if name.endswith(_BINARY):
        from ragged._io.arrow import files

        return files
    if name.removesuffix(".gz").endswith(_TEXT):
        from ragged._io import jsonl

        return jsonl
    raise RaggedError(f"the format is unknown; the name should end in one of {', '.join(_SAVED)}")
