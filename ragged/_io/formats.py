"""The file formats: for each, its extensions, its reader and its writer."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeAlias

from ragged._errors import RaggedError
from ragged._types import HostArray

if TYPE_CHECKING:
    from ragged._io.records.blocks import Block
    from ragged._io.records.container import Records

_COMPRESSION = re.compile(r"\.(gz|zstd?)$")


# Opens a file. The old one is replaced once the context ends with no error.
Opener: TypeAlias = Callable[[str], AbstractContextManager[Callable[["Records"], None]]]


def _cannot_write(path: str) -> NoReturn:
    endings = ", ".join(ending for each in FORMATS for ending in each.saved)
    raise RaggedError(f"cannot save {path}: end it in one of {endings}")


class Format(NamedTuple):
    extensions: tuple[str, ...]
    # Blocks, each with the share of the file read so far. The bool allows them to be large.
    read: Callable[["Shard", list[str] | None, bool], Iterator[tuple["Block", float]]]
    # What a file declares of some columns. A text format declares nothing, and may be compressed.
    schema: Callable[[str, list[str] | None], bytes] | None = None
    # It is given a path that ends in one of `saved`.
    write: Opener = _cannot_write
    saved: tuple[str, ...] = ()
    # Writes the records that a mask keeps of each block, as they are. The blocks must be those of
    # a format that has the same `copy`.
    copy: Callable[[str, Iterator[tuple["Block", HostArray]]], None] | None = None
    # Whether the records may lie under a key.
    has_keys: bool = False
    # The extension of a second file, which is read with the first.
    companion: str | None = None


class Reading(NamedTuple):
    """The options of `load` that say how to read a file: `raw`, `field` and `format`."""

    raw: frozenset[str] = frozenset()
    key: str | None = None
    format: Format | None = None


class Shard(NamedTuple):
    """A file, what messages call it, and how to read it."""

    path: str
    name: str
    format: Format
    raw: frozenset[str]
    key: str | None


@cache
def _imported_when_called(name: str) -> Callable[..., Any]:
    function = cache(lambda: resolve_name(f"ragged._io.{name}"))
    return lambda *arguments: function()(*arguments)


_JSON = Format(
    (".json",),
    read=_imported_when_called("jsonl.reading:blocks_of_lines_or_array"),
    copy=_imported_when_called("jsonl.writing:copy"),
    has_keys=True,
)
FORMATS = (
    Format(
        (".arrow", ".parquet", ".arrows", ".feather", ".ipc"),
        read=_imported_when_called("arrow.files:blocks"),
        schema=_imported_when_called("arrow.files:schema_of"),
        write=_imported_when_called("arrow.saving:writer"),
        saved=(".arrow", ".parquet"),
        copy=_imported_when_called("arrow.saving:copy"),
    ),
    _JSON._replace(
        extensions=(".jsonl", ".ndjson"),
        read=_imported_when_called("jsonl.reading:blocks"),
        write=_imported_when_called("jsonl.writing:writer"),
        saved=(".jsonl", ".jsonl.gz"),
    ),
    _JSON,
    Format((".conllu", ".conllup"), read=_imported_when_called("conll.reading:treebank_blocks")),
    Format(
        (".conll", ".iob2", ".bio"),
        read=_imported_when_called("conll.reading:blocks"),
        write=_imported_when_called("conll.writing:writer"),
        saved=(".conll",),
    ),
    Format(
        (".idx",),
        read=_imported_when_called("megatron.reading:blocks"),
        schema=_imported_when_called("megatron.reading:schema_of"),
        write=_imported_when_called("megatron.writing:writer"),
        saved=(".idx",),
        companion=".bin",
    ),
)
EXTENSIONS = ", ".join(extension for each in FORMATS for extension in each.extensions)


def as_reading(raw: Iterable[str], field: str | None, format: str | None) -> Reading:
    names = [raw] if isinstance(raw, str) else list(raw)
    if not all(isinstance(x, str) for x in (*names, field or "", format or "")):
        raise TypeError("raw takes names of fields, and field and format each take a string")
    found = None if format is None else format_of(f".{format}")
    if format is not None and found is None:
        raise RaggedError(f"format must be one of {EXTENSIONS.replace('.', '')}, not {format!r}")
    return Reading(frozenset(names), field, found)


def format_of(path: str) -> Format | None:
    name = path.lower()
    bare = _COMPRESSION.sub("", name)
    return next((f for f in FORMATS if (name if f.schema else bare).endswith(f.extensions)), None)


def format_to_save(path: str) -> Format:
    return next((f for f in FORMATS if path.lower().endswith(f.saved)), None) or _cannot_write(path)
