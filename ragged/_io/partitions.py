"""Fields that are stored in the names of folders, such as `lang=en`, as Spark and pyarrow do."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import takewhile
from pathlib import PurePath
from typing import TypeAlias
from urllib.parse import unquote

import numpy as np

from ragged._io.records.blocks import Block, Column, Elements, Strings, null_column
from ragged._io.records.faults import flaw_at, null_reason
from ragged._io.records.fields import Choice, Field
from ragged._io.records.kinds import NOUNS, Kind, kinds_in
from ragged._io.records.schema import Findings

Partition: TypeAlias = dict[str, str | int | None]

_NULL = "__HIVE_DEFAULT_PARTITION__"
# Only as a program writes one, so that a code such as "007" stays text.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def partitions_of(files: list[str], roots: Iterable[str]) -> list[Partition]:
    """What the folders say of each file, below the deepest one that holds all the `roots`.

    A key whose values are all integers gets them as such.
    """
    steps = zip(*map(_parts_of, roots), strict=False)
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, steps)))
    partitions = [_read(_parts_of(file)[depth:-1]) for file in files]
    texts = {
        k
        for each in partitions
        for k, v in each.items()
        if v is not None and not _INTEGER.fullmatch(v)
    }
    return [
        {key: text if text is None or key in texts else int(text) for key, text in each.items()}
        for each in partitions
    ]


def _parts_of(path: str) -> list[str]:
    return list(PurePath(os.path.abspath(path)).parts)


def _read(folders: list[str]) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    return {unquote(key): None if text == _NULL else unquote(text) for key, text in pairs}


class PartitionedBlock(Block):
    """A block whose records also have the fields of a partition, unless they have their own."""

    def __init__(self, block: Block, partition: Partition, choice: Choice) -> None:
        self.file, self.unit, self.records = block.file, block.unit, block.records
        self.flaws, self.is_writable, self.raw = block.flaws, block.is_writable, block.raw
        self._block, self._choice = block, choice
        added = {key: value for key, value in partition.items() if not block.has_key(key)}
        self._values = {key: value for key, value in added.items() if choice.may_want((key,))}
        self._skipped = [key for key in added if key not in self._values]

    def has_key(self, key: str) -> bool:
        return key in self._values or self._block.has_key(key)

    def add_to(self, root: Findings) -> None:
        self._block.add_to(root)
        for key, value in self._values.items():
            root.member(key).vote(_kind_of(value), len(self.records), self.file)

    def skipped(self) -> list[str]:
        return self._block.skipped() + self._skipped

    def parts(self, fields: list[Field]) -> Iterator[Block]:
        for part in self._block.parts(fields):
            yield PartitionedBlock(part, self._values, self._choice)

    def columns(self, field: Field) -> list[Column]:
        if not field.route or field.route[0] not in self._values:
            return self._block.columns(field)
        key, count = str(field.route[0]), len(self.records)
        kind = _kind_of(value := self._values[key])
        if len(field.route) == 1 and kind in kinds_in(field.items):
            return [Column((), [], partial(_repeated, value, count, field))]
        if kind is Kind.NULL:
            reason = null_reason("list" if field.depth else field.items.family)
        else:
            witness = field.witness(1)
            reason = f"its folder gives {NOUNS[kind]}, but {witness.has(self.file)} {witness.noun}"
        flaws = [flaw_at(key, kind, (), np.arange(count), reason)] if count else []
        return [null_column(field, (), count, flaws)]


def _kind_of(value: str | int | None) -> Kind:
    if isinstance(value, int):
        is_exact = float(value) == value
        if value < 0:
            return Kind.NEGATIVE if is_exact else Kind.INEXACT_NEGATIVE
        return Kind.INTEGER if is_exact else Kind.INEXACT
    return Kind.NULL if value is None else Kind.STRING


def _repeated(value: str | int | None, count: int, field: Field) -> Elements:
    if not isinstance(value, str):
        return Elements(np.full(count, value, field.items.dtype))
    text = np.frombuffer(value.encode(errors="replace"), np.uint8)
    return Elements(Strings(np.zeros(count, np.int64), np.full(count, len(text), np.int64), text))
