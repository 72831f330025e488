"""Finds the files that a path stands for, and reads them as one run of blocks."""

import errno
import glob
import os
import re
import stat
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from fnmatch import fnmatch
from importlib import import_module
from pathlib import PurePath
from typing import Protocol, cast

from ragged._errors import RaggedError
from ragged._io.records.blocks import Block, Shard
from ragged._io.records.faults import errors_naming
from ragged._io.records.survey import Survey
from ragged._types import FilePath

_BINARY = (".arrow", ".parquet", ".arrows", ".feather", ".ipc")
_TEXT = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".conllu": "conllu"}
_MODULES = dict.fromkeys(_BINARY, "arrow.files") | _TEXT
_COMPRESSION = re.compile(r"\.(gz|zstd?)$")
# In a folder these are refused, where other unknown names are passed over.
_OTHER_COMPRESSION = re.compile(r"\.(bz2|lz4|xz|zip)$")
# Spark starts the names of its markers and drafts with an underscore.
_HIDDEN = (".", "_")
# What `datasets` keeps beside its shards.
_NOT_SHARDS = re.compile(r"(dataset_(dict|infos?)|state)\.json|cache-[0-9a-f]{16}.*\.arrow")


class Format(Protocol):
    """A module that reads one kind of file."""

    def blocks(
        self, shard: Shard, columns: list[str] | None, whole: bool
    ) -> Iterator[tuple[Block, float]]:
        """Blocks, each with the share of the file read so far. If `whole`, they may be large."""

    def schema_of(self, path: str) -> bytes | None:
        """What the file declares of its fields, if the format has a way to."""


class Shards:
    """`name` is what messages call them all, and `passed_over` the files of no known format.

    Messages call a file by its path, unless it has one of `aliases`.
    """

    def __init__(
        self, path: FilePath | Iterable[FilePath], aliases: dict[str, str] | None = None
    ) -> None:
        aliases = aliases or {}
        is_several = isinstance(path, Iterable) and not isinstance(path, str | bytes | os.PathLike)
        given = list(map(os.fsdecode, cast(Iterable[FilePath], path if is_several else [path])))
        if not given:
            raise RaggedError("the list of files is empty")
        self.name = aliases.get(given[0], given[0])
        self.name += f" and {len(given) - 1} more" if len(given) > 1 else ""
        self.passed_over: list[str] = []
        files = [file for each in given for file in self._files_in(each)]
        self.files = [_shard(file, aliases.get(file, file)) for file in files]
        self._sizes = [_size_of(shard) for shard in self.files]

    def _files_in(self, path: str) -> list[str]:
        if os.path.isdir(path):
            found = _files_of([path])
        elif not os.path.lexists(path) and re.search(r"[*?[]", path):
            matches = sorted(glob.glob(path, recursive=True))
            if not matches:
                raise FileNotFoundError(errno.ENOENT, "No file matches", path)
            found = _files_of(match for match in matches if not _is_hidden_from(path, match))
        else:
            return [path]
        shards: list[str] = []
        for file in found:
            (shards if _is_data(file) else self.passed_over).append(file)
        if not shards:
            raise RaggedError(f"{path}: it has no shards, whose names end in {', '.join(_MODULES)}")
        return shards

    def blocks(
        self, columns: list[str] | None, whole: bool = False
    ) -> Generator[Block, None, None]:
        done, total = 0, max(sum(self._sizes), 1)
        for shard, size in zip(self.files, self._sizes, strict=True):
            with errors_naming(shard.name):
                for block, share in _format(shard).blocks(shard, columns, whole):
                    block.share = (done + share * size) / total
                    yield block
            done += size

    def declared_survey(self, columns: list[str] | None) -> Survey | None:
        """If all the files declare one schema, the first block tells as much as all would."""
        schemas = set()
        for shard in self.files:
            with errors_naming(shard.name):
                schemas.add(_format(shard).schema_of(shard.path))
            if None in schemas or len(schemas) > 1:
                return None
        with closing(self.blocks(columns)) as blocks:
            return Survey(columns, [next(blocks)])


def _files_of(paths: Iterable[str]) -> list[str]:
    """In sorted order, with those in the folders. Each is taken once, whatever links lead to it."""
    pending = deque(paths)
    found: dict[str, str | None] = {}
    while pending:
        path = pending.popleft()
        is_folder, (parent, name) = os.path.isdir(path), os.path.split(path)
        key = os.path.realpath(path) if is_folder else os.path.join(os.path.realpath(parent), name)
        if key not in found:
            found[key] = None if is_folder else path
            names = sorted(os.listdir(path)) if is_folder else ()
            pending += [os.path.join(path, name) for name in names if not name.startswith(_HIDDEN)]
    # Windows' backslash sorts after digits and capitals, which would give it another order.
    return sorted(filter(None, found.values()), key=lambda file: file.replace(os.sep, "/"))


def _is_hidden_from(pattern: str, match: str) -> bool:
    """A hidden name matches only a part of the pattern that starts as it does."""
    spelt_out = [part for part in PurePath(pattern).parts if part.startswith(_HIDDEN)]
    return any(
        part.startswith(_HIDDEN) and not any(fnmatch(part, given) for given in spelt_out)
        for part in PurePath(match).parts
    )


def _is_data(path: str) -> bool:
    name = os.path.basename(path)
    return not _NOT_SHARDS.fullmatch(name) and bool(_extension(_OTHER_COMPRESSION.sub("", name)))


def _extension(path: str) -> str | None:
    name = path.lower()
    bare = _COMPRESSION.sub("", name)
    return next((e for e in _MODULES if (bare if e in _TEXT else name).endswith(e)), None)


def _shard(path: str, name: str) -> Shard:
    if (extension := _extension(path)) is None:
        known = ".arrow, .parquet, .jsonl, .json or .conllu, and text may add .gz or .zst"
        raise RaggedError(f"{path}: the format is unknown; the name should end in {known}")
    return Shard(path, name, extension)


def _size_of(shard: Shard) -> int:
    found = os.stat(shard.path)
    if not stat.S_ISREG(found.st_mode):  # a pipe, say, which could not be read twice
        raise RaggedError(f"{shard.name}: it is not a regular file")
    return found.st_size


def _format(shard: Shard) -> Format:
    return cast(Format, import_module(f"ragged._io.{_MODULES[shard.extension]}"))
