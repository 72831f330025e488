"""Counts the faults of many blocks, and keeps enough of them to list."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from ragged._checks.report import Entry
from ragged._io.records.blocks import Block
from ragged._io.records.faults import Fault, Flaw
from ragged._types import HostArray, Integers

USUAL_LIMIT = 20
# Of the faults that one rule finds in one record, so that a long record leaves room for others.
_USUAL_PER_RECORD = 3

# An entry, with its record's place, its group's number and its own number there to sort it by.
_Ranked: TypeAlias = tuple[tuple[int, int, int], Entry]


class Breaches(NamedTuple):
    """Where a block breaks a rule: the row of each False, in order, and the fault for the nth."""

    rows: Integers
    fault: Callable[[int], Fault]


@dataclass
class _Group:
    """The records that have one kind of flaw in one field, or that break one rule."""

    is_gap: bool = False
    is_rule: bool = False
    records: int = 0
    count: int = 0  # of faults, of which a rule may find several in a record
    # The first few, each with its record's place among them all.
    faults: list[tuple[int, Fault]] = field(default_factory=list)


class Listing:
    """Without a `limit` of the user's own, it lists a fault that many records have only once."""

    def __init__(self, limit: int | None) -> None:
        self._folds, self._limit = limit is None, USUAL_LIMIT if limit is None else limit
        self._flawed: dict[Hashable, _Group] = {}
        self._broken: dict[int, _Group] = defaultdict(lambda: _Group(is_rule=True))
        # A record with flaws counts as one fault, and so does each False of a rule.
        self.records = self.bad_records = self._faults = 0

    def add(self, block: Block, flaws: Iterable[Flaw], by_rule: list[Breaches]) -> HostArray:
        """Returns which of the records are good."""
        # The fields within an object each bring its flaws.
        distinct = {(flaw.field, flaw.cause, flaw.depth): flaw for flaw in flaws}
        for key, flaw in distinct.items():
            group = self._flawed.setdefault(key, _Group(flaw.is_gap))
            for row in flaw.rows[: self._limit - len(group.faults)].tolist():
                group.faults.append((self.records + row, block.fault(flaw, row)))
            group.records = group.count = group.count + len(flaw.rows)
        is_good = rows_without(distinct.values(), block)
        self._faults += int((~is_good).sum())
        for number, breaches in enumerate(by_rule):
            self._add_breaches(self._broken[number], breaches)
            is_good[breaches.rows] = False
        self.records += len(block.records)
        self.bad_records += int((~is_good).sum())
        return is_good

    def _add_breaches(self, group: _Group, breaches: Breaches) -> None:
        rows = breaches.rows
        if not len(rows):
            return
        is_listed, most = np.ones(len(rows), bool), _USUAL_PER_RECORD
        if self._folds:
            is_listed[most:] = rows[most:] != rows[:-most]
        for index in np.flatnonzero(is_listed)[: self._limit - len(group.faults)].tolist():
            group.faults.append((self.records + int(rows[index]), breaches.fault(index)))
        group.records += int(np.count_nonzero(np.diff(rows))) + 1
        group.count += len(rows)
        self._faults += len(rows)

    def entries(self) -> tuple[list[Entry], str | None]:
        """The faults to list, in order, and how many more there are, in words."""
        # These are kept first, since each says more than a further fault of a kind does.
        leading: list[_Ranked] = []
        flawed: dict[int, _Ranked] = {}  # one for each record
        others: list[_Ranked] = []
        is_cut = has_shared = False
        for number, group in enumerate((*self._flawed.values(), *self._broken.values())):
            found = [
                ((place, number, index), Entry(fault, group.is_gap and not index))
                for index, (place, fault) in enumerate(group.faults)
            ]
            if self._is_shared(group):
                (rank, (first, is_gap)), has_shared = found[0], True
                leading.append((rank, Entry(replace(first, count=group.records), is_gap)))
                continue
            is_cut |= group.count > len(found)
            if not group.is_rule:
                flawed = {rank[0]: (rank, entry) for rank, entry in found} | flawed
            elif self._folds:
                leading, others = leading + found[:1], others + found[1:]
            else:
                others += found
        candidates = leading + sorted([*flawed.values(), *others])
        listed = [entry for _, entry in sorted(candidates[: self._limit])]
        if has_shared:
            return listed, "more" if is_cut or len(candidates) > self._limit else None
        return listed, f"{self._faults - len(listed)} more" if self._faults > len(listed) else None

    def _is_shared(self, group: _Group) -> bool:
        is_common = group.records > USUAL_LIMIT and (group.is_gap or group.is_rule)
        is_usual = 2 * group.records > self.records and not group.is_rule
        return self._folds and (is_common or is_usual)


def rows_without(flaws: Iterable[Flaw], block: Block) -> HostArray:
    is_free = np.ones(len(block.records), bool)
    for flaw in flaws:
        is_free[flaw.rows] = False
    return is_free
