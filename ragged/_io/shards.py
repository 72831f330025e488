"""Reads the files that a path stands for as one run of blocks."""

import copy
import os
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from itertools import filterfalse
from typing import cast

from ragged._errors import RaggedError
from ragged._io.folders import listing_of
from ragged._io.formats import EXTENSIONS, Format, Reading, Shard, format_of
from ragged._io.partitions import PartitionedBlock, partitions_of
from ragged._io.records.blocks import Block
from ragged._io.records.faults import errors_naming
from ragged._io.records.fields import Choice
from ragged._io.records.schema import Survey
from ragged._types import FilePath

# What a folder may hold beside its data: documents, checksums and the like.
_NOT_DATA = re.compile(
    r"(?i)((readme|licen[cs]e|copying)([-_][a-z]+(-\d\.\d)?)?"
    r"|notice|citation|changelog|authors|credits)(\.(txt|html|pdf|cff))?"
    r"|.*\.(md|rst|crc|lock|md5|sha\d+)|(md5|sha\d+)sums(\.txt)?|thumbs\.db|desktop\.ini"
)
_METADATA = re.compile(r"dataset_infos?\.json")

Progress = Callable[[float], None]  # is told the share of the files that has been read


class Source(ABC):
    """Records that can be read more than once."""

    name: str | None = None  # what messages call it
    files: Sequence[Shard] = ()
    passed_over: Sequence[str] = ()  # the files beside those, which hold no records

    @abstractmethod
    def blocks(
        self, columns: list[str] | None, whole: bool = False, progress: Progress | None = None
    ) -> Generator[Block, None, None]:
        """`whole` allows them to be large."""

    def declared_survey(self, columns: list[str] | None) -> Survey | None:
        """The schema, if it is known without reading all the records."""
        return None

    def survey(self, columns: list[str] | None) -> Survey:
        """The schema, for which all the records are read unless it is declared."""
        return self.declared_survey(columns) or Survey(columns, self.blocks(columns))

    @abstractmethod
    def can_be_copied_to(self, target: Format) -> bool:
        """Whether the `copy` of a format that has one can take these blocks."""


class Shards(Source):
    """Messages call a file by its path, unless it has one of `aliases`."""

    name: str

    def __init__(
        self,
        path: FilePath | Iterable[FilePath],
        reading: Reading,
        aliases: dict[str, str] | None = None,
    ) -> None:
        aliases, self._reading, self.raw = aliases or {}, reading, reading.raw
        is_several = isinstance(path, Iterable) and not isinstance(path, str | bytes | os.PathLike)
        given = list(map(os.fsdecode, cast(Iterable[FilePath], path if is_several else [path])))
        if not given:
            raise RaggedError("the list of files is empty")
        self.name = aliases.get(given[0], given[0])
        self.name += f" and {len(given) - 1} more" if len(given) > 1 else ""
        self.passed_over: list[str] = []
        self.files: list[Shard] = []
        roots = [self._add_files(each, aliases.get(each, each)) for each in given]
        self._partitions = partitions_of([shard.path for shard in self.files], roots)
        self._sizes = [_size_of(shard) for shard in self.files]

    def _add_files(self, path: str, name: str) -> str:
        """Returns the folder that the path names or lies in."""
        if (listing := listing_of(path)) is None:
            self.files.append(_shard(path, name, self._reading, ""))
            return os.path.dirname(path)
        companions = {_companion_of(file) for file in listing.files}
        files = [file for file in listing.files if file not in companions]
        self.passed_over += listing.unlisted + list(filterfalse(_is_data, files))
        if not (files := list(filter(_is_data, files))):
            raise RaggedError(f"{path}: it has no shards, whose names end in {EXTENSIONS}")
        advice = ". If it holds no records, use a glob that omits it"
        self.files += [_shard(file, file, self._reading, advice) for file in files]
        return listing.root

    def blocks(
        self, columns: list[str] | None, whole: bool = False, progress: Progress | None = None
    ) -> Generator[Block, None, None]:
        done, total = 0, max(sum(self._sizes), 1)
        for shard, partition, size in zip(self.files, self._partitions, self._sizes, strict=True):
            with errors_naming(shard.name):
                for block, share in shard.format.read(shard, columns, whole):
                    if partition:
                        block = PartitionedBlock(block, partition, Choice(columns))
                    block.share = (done + share * size) / total
                    if progress:
                        progress(block.share)
                    yield block
            done += size

    def declared_survey(self, columns: list[str] | None) -> Survey | None:
        """If all the files declare one schema, the first block tells as much as all would."""
        if len({tuple((key, type(x)) for key, x in each.items()) for each in self._partitions}) > 1:
            return None
        schemas = set()
        for shard in self.files:
            with errors_naming(shard.name):
                schemas.add(shard.format.schema and shard.format.schema(shard.path, columns))
            if None in schemas or len(schemas) > 1:
                return None
        with closing(self.blocks(columns)) as blocks:
            return Survey(columns, [next(blocks)])

    def with_raw(self, raw: frozenset[str]) -> "Shards":
        other = copy.copy(self)
        other.raw, other.files = raw, [shard._replace(raw=raw) for shard in self.files]
        return other

    def can_be_copied_to(self, target: Format) -> bool:
        are_alike = all(shard.format.copy is target.copy for shard in self.files)
        if not are_alike or any(self._partitions):
            return False
        return target.schema is None or self.declared_survey(None) is not None


def _is_data(path: str) -> bool:
    """A file that may hold records is, even if we cannot read it. An empty one is a marker."""
    name = os.path.basename(path)
    if format_of(name):
        return not _METADATA.fullmatch(name)
    return not _NOT_DATA.fullmatch(name) and os.path.getsize(path) > 0


def _companion_of(path: str) -> str | None:
    found = format_of(path)
    return os.path.splitext(path)[0] + found.companion if found and found.companion else None


def _shard(path: str, name: str, reading: Reading, advice: str) -> Shard:
    if (found := reading.format or format_of(path)) is None:
        if path.lower().endswith((".csv", ".tsv")):
            advice += (
                f". For a table, use ragged.from_arrow(pyarrow.csv.read_csv({path!r}"
                + ", parse_options=pyarrow.csv.ParseOptions(delimiter='\\t')" * (path[-3] in "tT")
                + "))"
            )
        elif path.lower().endswith(".bin"):
            advice += ". For Megatron's tokens, name the .idx"
        raise RaggedError(
            f"{path}: the format is unknown; give it with format=, or end the name in one of "
            f"{EXTENSIONS}, to which text may add .gz or .zst{advice}"
        )
    if reading.key is not None and not found.has_keys:
        raise RaggedError(
            f"{name}: field= names a key of a JSON file; to choose fields, use columns="
        )
    return Shard(path, name, found, reading.raw, reading.key)


def _size_of(shard: Shard) -> int:
    found = os.stat(shard.path)
    if not stat.S_ISREG(found.st_mode):  # a pipe, say, which could not be read twice
        raise RaggedError(f"{shard.name}: it is not a regular file")
    return found.st_size
