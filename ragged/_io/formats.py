"""The file formats: for each, its extensions, its reader and its writer."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

if TYPE_CHECKING:
    from ragged._io.records.blocks import Block

_COMPRESSION = re.compile(r"\.(gz|zstd?)$")


class Format(NamedTuple):
    extensions: tuple[str, ...]
    # Blocks, each with the share of the file read so far. The bool allows them to be large.
    read: Callable[["Shard", list[str] | None, bool], Iterator[tuple["Block", float]]]
    # What a file declares of some columns. A text format declares nothing, and may be compressed.
    schema: Callable[[str, list[str] | None], bytes] | None = None
    # It is given the file's name, which ends in one of `saved`.
    write: Callable[[BinaryIO, str, dict[str, Any]], None] | None = None
    saved: tuple[str, ...] = ()


class Shard(NamedTuple):
    """A file, what messages call it, and its format."""

    path: str
    name: str
    format: Format


def _imported_when_called(name: str) -> Callable[..., Any]:
    function = cache(lambda: resolve_name(f"ragged._io.{name}"))
    return lambda *arguments: function()(*arguments)


FORMATS = (
    Format(
        (".arrow", ".parquet", ".arrows", ".feather", ".ipc"),
        read=_imported_when_called("arrow.files:blocks"),
        schema=_imported_when_called("arrow.files:schema_of"),
        write=_imported_when_called("arrow.files:save"),
        saved=(".arrow", ".parquet"),
    ),
    Format(
        (".jsonl", ".ndjson"),
        read=_imported_when_called("jsonl.reading:blocks"),
        write=_imported_when_called("jsonl.writing:save"),
        saved=(".jsonl", ".jsonl.gz"),
    ),
    Format((".json",), read=_imported_when_called("jsonl.reading:blocks_of_lines_or_array")),
    Format((".conllu",), read=_imported_when_called("conllu:blocks")),
)


def format_of(path: str) -> Format | None:
    name = path.lower()
    bare = _COMPRESSION.sub("", name)
    return next((f for f in FORMATS if (name if f.schema else bare).endswith(f.extensions)), None)
