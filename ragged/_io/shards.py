"""Reads the files that a path stands for as one run of blocks."""

import os
import re
import stat
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from importlib import import_module
from typing import Protocol, cast

from ragged._errors import RaggedError
from ragged._io.folders import listing_of
from ragged._io.partitions import PartitionedBlock, partitions_of
from ragged._io.records.blocks import Block, Shard
from ragged._io.records.faults import errors_naming
from ragged._io.records.fields import Choice
from ragged._io.records.schema import Survey
from ragged._types import FilePath

_BINARY = (".arrow", ".parquet", ".arrows", ".feather", ".ipc")
_TEXT = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".conllu": "conllu"}
_MODULES = dict.fromkeys(_BINARY, "arrow.files") | _TEXT
_COMPRESSION = re.compile(r"\.(gz|zstd?)$")
# What a folder may hold beside its data: documents, checksums and the like.
_NOT_DATA = re.compile(
    r"(?i)((readme|licen[cs]e|copying)([-_][a-z]+(-\d\.\d)?)?"
    r"|notice|citation|changelog|authors|credits)(\.(txt|html|pdf|cff))?"
    r"|.*\.(md|rst|crc|lock|md5|sha\d+)|(md5|sha\d+)sums(\.txt)?|thumbs\.db|desktop\.ini"
)
_METADATA = re.compile(r"dataset_infos?\.json")


class Format(Protocol):
    """A module that reads one kind of file."""

    def blocks(
        self, shard: Shard, columns: list[str] | None, whole: bool
    ) -> Iterator[tuple[Block, float]]:
        """Blocks, each with the share of the file read so far. If `whole`, they may be large."""

    def schema_of(self, path: str, columns: list[str] | None) -> bytes | None:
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
        roots, found = zip(*map(self._files_in, given), strict=True)
        files = [file for each in found for file in each]
        self.files = [_shard(file, aliases.get(file, file)) for file in files]
        self._partitions = partitions_of(files, roots)
        self._sizes = [_size_of(shard) for shard in self.files]

    def _files_in(self, path: str) -> tuple[str, list[str]]:
        """The folder that the path names or lies in, and its files."""
        if (listing := listing_of(path)) is None:
            return os.path.dirname(path), [path]
        shards: list[str] = []
        self.passed_over += listing.unlisted
        for file in listing.files:
            (shards if _is_data(file) else self.passed_over).append(file)
        if not shards:
            raise RaggedError(f"{path}: it has no shards, whose names end in {', '.join(_MODULES)}")
        if unknown := [file for file in shards if _extension(file) is None]:
            raise _unknown_format(unknown[0], ". If it holds no records, use a glob that omits it")
        return listing.root, shards

    def blocks(
        self, columns: list[str] | None, whole: bool = False
    ) -> Generator[Block, None, None]:
        done, total = 0, max(sum(self._sizes), 1)
        for shard, partition, size in zip(self.files, self._partitions, self._sizes, strict=True):
            with errors_naming(shard.name):
                for block, share in _format(shard).blocks(shard, columns, whole):
                    if partition:
                        block = PartitionedBlock(block, partition, Choice(columns))
                    block.share = (done + share * size) / total
                    yield block
            done += size

    def declared_survey(self, columns: list[str] | None) -> Survey | None:
        """If all the files declare one schema, the first block tells as much as all would."""
        if len({tuple((key, type(x)) for key, x in each.items()) for each in self._partitions}) > 1:
            return None
        schemas = set()
        for shard in self.files:
            with errors_naming(shard.name):
                schemas.add(_format(shard).schema_of(shard.path, columns))
            if None in schemas or len(schemas) > 1:
                return None
        with closing(self.blocks(columns)) as blocks:
            return Survey(columns, [next(blocks)])


def _is_data(path: str) -> bool:
    """A file that may hold records is, even if we cannot read it. An empty one is a marker."""
    name = os.path.basename(path)
    if _extension(name):
        return not _METADATA.fullmatch(name)
    return not _NOT_DATA.fullmatch(name) and os.path.getsize(path) > 0


def _extension(path: str) -> str | None:
    name = path.lower()
    bare = _COMPRESSION.sub("", name)
    return next((e for e in _MODULES if (bare if e in _TEXT else name).endswith(e)), None)


def _shard(path: str, name: str) -> Shard:
    if (extension := _extension(path)) is None:
        raise _unknown_format(path)
    return Shard(path, name, extension)


def _unknown_format(path: str, advice: str = "") -> RaggedError:
    known = ".arrow, .parquet, .jsonl, .json or .conllu, and text may add .gz or .zst"
    return RaggedError(f"{path}: the format is unknown; the name should end in {known}{advice}")


def _size_of(shard: Shard) -> int:
    found = os.stat(shard.path)
    if not stat.S_ISREG(found.st_mode):  # a pipe, say, which could not be read twice
        raise RaggedError(f"{shard.name}: it is not a regular file")
    return found.st_size


def _format(shard: Shard) -> Format:
    return cast(Format, import_module(f"ragged._io.{_MODULES[shard.extension]}"))
