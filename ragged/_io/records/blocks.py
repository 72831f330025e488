"""The `Block`: consecutive records, in the form in which every reader gives them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from ragged._io.records.faults import Fault, Flaw
from ragged._io.records.fields import Field, Route
from ragged._lod.segments import Levels, uniform
from ragged._types import HostArray, Integers

if TYPE_CHECKING:
    from ragged._io.records.schema import Findings

# One record's value: a list, or else why it is not one.
ListOrReason: TypeAlias = list[object] | range | str


class Strings(NamedTuple):
    """Strings, by where each starts and ends among the bytes of some UTF-8 `text`."""

    starts: HostArray
    ends: HostArray
    text: HostArray


class Elements(NamedTuple):
    """The elements of a field's items, flat. `is_null` is None if none of them is."""

    values: HostArray | Strings
    is_null: HostArray | None = None


class Column(NamedTuple):
    """One field of some records. A list that is null or at fault counts as empty."""

    levels: Levels
    flaws: list[Flaw]
    read: Callable[[], Elements]


def null_column(field: Field, levels: Levels, count: int, flaws: list[Flaw]) -> Column:
    """For a field that these records lack, from the `count` children of `levels` on."""
    while len(levels) < field.depth:
        levels, count = (*levels, uniform(count, 0)), 0
    return Column(levels, flaws, partial(_nulls, field, count * prod(field.items.shape)))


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

    @abstractmethod
    def lists(self, keys: Route, with_items: bool) -> list[ListOrReason]:
        """What each record has under these keys, even if that is unlike what the others have.

        Unless `with_items`, a list may be only a range of the same length.
        """

    def parts(self, fields: list[Field]) -> Iterator[Block]:
        """The same records, in blocks whose columns of these fields take bounded memory."""
        yield self

    def fault(self, flaw: Flaw, row: int) -> Fault:
        return Fault(self.file, self.unit, int(self.records[row]), flaw.field, *flaw.detail(row))
