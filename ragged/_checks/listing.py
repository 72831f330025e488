"""Counts the faults of many blocks, and keeps enough of them to list."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ragged._io.records.blocks import Block, Column
from ragged._io.records.faults import Fault, Flaw
from ragged._io.records.fields import Field, with_parents
from ragged._types import HostArray

USUAL_LIMIT = 20


def examined(block: Block, field: Field, optional: set[str]) -> tuple[Column, list[Flaw]]:
    """A field, and the flaws that count if the `optional` fields may have gaps."""
    (column,) = block.columns(field)
    is_optional = not optional.isdisjoint(with_parents(field.name))
    if field.items.obstacle is None:
        column.read()  # for the damage that shows only in the items
    return column, field.unsettled(column.flaws, is_optional, is_optional)


def rows_without(flaws: Iterable[Flaw], block: Block) -> HostArray:
    is_free = np.ones(len(block.records), bool)
    for flaw in flaws:
        is_free[flaw.rows] = False
    return is_free


class Entry(NamedTuple):
    """A fault to list, and how many `records` have the same kind of fault.

    `is_first_gap` marks the first null or missing value of a kind, which `optional` would allow.
    """

    fault: Fault
    is_first_gap: bool = False
    records: int = 1


@dataclass
class _Group:
    """The records that have one kind of fault in one field."""

    is_gap: bool
    count: int = 0
    # The first few, by their place among all the records.
    faults: dict[int, Fault] = field(default_factory=dict)


class Listing:
    """Without a `limit` of the user's own, it lists a fault that many records have only once."""

    def __init__(self, limit: int | None) -> None:
        self._folds, self._limit = limit is None, USUAL_LIMIT if limit is None else limit
        self._groups: dict[Hashable, _Group] = {}
        self.records = self.bad_records = 0

    def add(self, block: Block, flaws: Iterable[Flaw]) -> None:
        # The fields within an object each bring its flaws.
        distinct = {(flaw.field, flaw.cause, flaw.depth): flaw for flaw in flaws}
        for key, flaw in distinct.items():
            if key not in self._groups:
                self._groups[key] = _Group(flaw.is_gap)
            group = self._groups[key]
            for row in flaw.rows[: self._limit - len(group.faults)].tolist():
                group.faults[self.records + row] = block.fault(flaw, row)
            group.count += len(flaw.rows)
        self.records += len(block.records)
        self.bad_records += int((~rows_without(distinct.values(), block)).sum())

    def entries(self) -> tuple[list[Entry], str | None]:
        """The faults to list, in order, and how many more there are, in words."""
        shared: list[tuple[int, Entry]] = []
        single: dict[int, Entry] = {}
        is_cut = False
        for group in self._groups.values():
            if self._is_shared(group):
                place, fault = next(iter(group.faults.items()))
                shared.append((place, Entry(fault, group.is_gap, group.count)))
                continue
            is_cut |= group.count > len(group.faults)
            for index, (place, fault) in enumerate(group.faults.items()):
                single.setdefault(place, Entry(fault, group.is_gap and not index))
        # Shared faults are kept first, since each of them says more.
        found = shared + sorted(single.items())
        listed = [entry for _, entry in sorted(found[: self._limit], key=lambda each: each[0])]
        if not is_cut and len(found) <= self._limit:
            return listed, None
        return listed, "more" if shared else f"{self.bad_records - len(listed)} more"

    def _is_shared(self, group: _Group) -> bool:
        is_common_gap = group.is_gap and group.count > USUAL_LIMIT
        return self._folds and (2 * group.count > self.records or is_common_gap)
