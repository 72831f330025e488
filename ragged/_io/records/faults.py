"""Faults in records, and their messages."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ragged._errors import RaggedError, brackets
from ragged._io.records.kinds import CONTAINER_NOUNS, Kind
from ragged._lod import trusted_lod
from ragged._lod.segments import Levels, path_of
from ragged._types import HostArray, Integers, Path


@dataclass(frozen=True)
class Fault:
    """What is wrong with one record, which is a `line`, counted from 1, or a `row`, from 0.

    `path` has an index for each list on the way to the value. A `count` above 1 means that the
    fault stands for that many records.

    >>> rg.check({"ids": [[1], [2, None], [3]]}).faults
    [Fault(file=None, line=None, row=1, field='ids', path=(1,), reason='null in ...', count=1)]
    """

    file: str | None
    line: int | None
    row: int | None
    field: str | None
    path: Path
    reason: str
    count: int = 1

    def __str__(self) -> str:
        record = f"row {self.row}" if self.line is None else f"line {self.line}"
        within = (self.field or "") + brackets(self.path)
        others = f" ({self.count} records in all)" if self.count > 1 else ""
        return f"{record}{', ' if within else ''}{within}: {self.reason}{others}"


class Flaw(NamedTuple):
    """A fault that some `rows` of a block have in common. Words are found only for those shown."""

    field: str | None
    cause: Hashable
    # How many lists deep it is.
    depth: int
    rows: Integers
    # Where in one of the rows it first occurs, and the reason.
    detail: Callable[[int], tuple[Path, str]]
    # Every place where it occurs, among the children of the column's first `depth` levels.
    indices: Integers

    @property
    def is_gap(self) -> bool:
        return self.cause in (Kind.NULL, Kind.MISSING)


def flaw_at(
    field: str | None,
    cause: Hashable,
    levels: Levels,
    indices: Integers,
    reason: str | Callable[[int], str],
    first_row: int = 0,
) -> Flaw:
    """For the children of the last of `levels` that have these flat indices, in rising order."""
    rows = firsts = indices
    if levels:
        starts = trusted_lod(levels, (None,) * len(levels)).item_offsets(0)
        bounds = indices.searchsorted(starts)
        rows = np.flatnonzero(bounds[1:] > bounds[:-1])
        firsts = indices[bounds[rows]]

    def detail(row: int) -> tuple[Path, str]:
        index = int(firsts[rows.searchsorted(row - first_row)])
        return path_of(index, levels)[1:], reason if isinstance(reason, str) else reason(index)

    return Flaw(field, cause, len(levels), rows + first_row, detail, indices)


def places_of(flaws: list[Flaw], depth: int, count: int) -> HostArray:
    """Which of the `count` children of a column's first `depth` levels have one of its flaws."""
    is_flawed = np.zeros(count, bool)
    for flaw in flaws:
        if flaw.depth == depth:
            is_flawed[flaw.indices] = True
    return is_flawed


def null_reason(family: str) -> str:
    return "null in place of " + CONTAINER_NOUNS.get(family, "a value")


class Witness(NamedTuple):
    """What a field holds and where that was first seen, to set against a value that differs."""

    noun: str
    file: str | None = None
    record: str | None = None
    # The user asked for this type, whatever the records hold.
    is_declared: bool = False

    def has(self, seen_from: str | None) -> str:
        """Such as "line 1 has", with the file if that is another."""
        if self.is_declared:
            return "the rules require"
        parts = [self.record, self.file if self.file != seen_from else None]
        return f"{' of '.join(filter(None, parts))} has" if any(parts) else "others have"


def missing_reason(witness: Witness, file: str | None) -> str:
    return f"the field is missing, though {witness.has(file)} it"


def unlike_reason(noun: str, witness: Witness, file: str | None) -> str:
    return f"it holds {noun}, but {witness.has(file)} {witness.noun} there"


@contextmanager
def errors_naming(file: str | None) -> Iterator[None]:
    try:
        yield
    except RaggedError as error:
        if file is not None:
            error.args = (f"{file}: {error}",)
        raise
