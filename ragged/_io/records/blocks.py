"""The `Block`: consecutive records, in the form in which every reader gives them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ragged._io.records.faults import Fault, Flaw, flaw_at
from ragged._io.records.fields import Field
from ragged._lod.segments import Levels, level_from_lengths, uniform
from ragged._types import HostArray, Integers, Path

if TYPE_CHECKING:
    from ragged._io.records.schema import Findings


class Strings(NamedTuple):
    """Strings, by where each starts and ends among the bytes of some UTF-8 `text`."""

    starts: HostArray
    ends: HostArray
    text: HostArray


class Elements(NamedTuple):
    """The elements of a field's items, flat. `is_null` is None if none of them is."""

    values: HostArray | Strings
    is_null: HostArray | None = None

    def select(self, is_kept: HostArray) -> Elements:
        values, is_null = self
        if isinstance(values, Strings):
            values = Strings(values.starts[is_kept], values.ends[is_kept], values.text)
        else:
            values = values[is_kept]
        is_null = None if is_null is None else is_null[is_kept]
        return Elements(values, is_null if is_null is not None and is_null.any() else None)


class Column(NamedTuple):
    """One field of some records. A list that is null or at fault counts as empty."""

    levels: Levels
    flaws: list[Flaw]
    read: Callable[[], Elements]

    def select(self, field: Field, is_kept: HostArray) -> Column:
        """For the records that a mask keeps. Its flaws go on giving the rows of the whole block."""
        if is_kept.all():
            return self
        masks, levels = [is_kept], []
        for level in self.levels:
            levels.append(level_from_lengths(level.lengths[masks[-1]]))
            masks.append(masks[-1].repeat(level.lengths))
        flaws = []
        for flaw in self.flaws:
            if len(rows := flaw.rows[is_kept[flaw.rows]]):
                mask = masks[flaw.depth]
                indices = (np.cumsum(mask) - 1)[flaw.indices[mask[flaw.indices]]]
                flaws.append(flaw._replace(rows=rows, indices=indices))
        width = prod(field.items.shape)
        return Column(tuple(levels), flaws, lambda: self.read().select(masks[-1].repeat(width)))


def null_column(field: Field, levels: Levels, count: int, flaws: list[Flaw]) -> Column:
    """For a field that these records lack, from the `count` children of `levels` on."""
    while len(levels) < field.depth:
        levels, count = (*levels, uniform(count, 0)), 0
    return Column(levels, flaws, partial(_nulls, field, count * prod(field.items.shape)))


def floats_among_integers(
    field: Field, levels: Levels, floats: Elements, file: str | None, first_row: int = 0
) -> Iterator[Flaw]:
    """Each is at fault, but a fraction is told apart, since it is why the others are floats."""
    values, width, witness = np.asarray(floats.values), prod(field.items.shape), field.witnesses[-1]
    is_present = np.True_ if floats.is_null is None else ~floats.is_null
    is_whole = np.isfinite(values) & (np.floor(values) == values)

    def reason(found: Integers, item: int) -> str:
        value = values[found[found.searchsorted(item * width)]]
        return f"{value} is a float, but {witness.has(file)} {witness.noun}"

    for cause, is_found in (("fraction", ~is_whole), ("whole", is_whole)):
        if len(found := np.flatnonzero(is_found & is_present)):
            items = found // width
            yield flaw_at(field.name, cause, levels, items, partial(reason, found), first_row)


def _nulls(field: Field, count: int) -> Elements:
    is_null = np.ones(count, bool) if count else None
    if field.items.family == "string":
        zeros = np.zeros(count, np.int64)
        return Elements(Strings(zeros, zeros, np.empty(0, np.uint8)), is_null)
    return Elements(np.zeros(count, field.items.dtype), is_null)


class Block(ABC):
    """Consecutive records. `records` has the number of each, as a `unit` of its `file`."""

    file: str | None
    unit: str
    records: Integers | range
    # What is wrong with whole records, such as a line that is not JSON, whichever fields are read.
    flaws: Sequence[Flaw] = ()
    # Whether the arrays that are made of it may be written to.
    is_writable = True
    # The fields that it gives as JSON text.
    raw: frozenset[str] = frozenset()
    # How much of the source has been read, to the end of this block.
    share = 1.0

    @abstractmethod
    def has_key(self, key: str) -> bool:
        """Whether any record has it, if it was chosen."""

    @abstractmethod
    def add_to(self, root: Findings) -> None:
        """Notes what the records hold, at each route."""

    @abstractmethod
    def skipped(self) -> list[str]:
        """The names of what was not read, because it was not chosen."""

    @abstractmethod
    def columns(self, field: Field) -> list[Column]:
        """A field, in consecutive parts. Only a table with chunks has more than one."""

    def parts(self, fields: list[Field]) -> Iterator[Block]:
        """The same records, in blocks whose columns of these fields take bounded memory."""
        yield self

    def fault(self, flaw: Flaw, row: int) -> Fault:
        return self.fault_at(row, flaw.field, *flaw.detail(row))

    def fault_at(self, row: int, field: str | None, path: Path, reason: str) -> Fault:
        number = int(self.records[row])
        line, its_row = (number, None) if self.unit == "line" else (None, number)
        return Fault(self.file, line, its_row, field, path, reason)
