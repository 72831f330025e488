"""Counts the faults of many blocks, and keeps enough of them to list."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ragged._cli.reading import flag_for, rows_without
from ragged._io.records.blocks import Block
from ragged._io.records.faults import Fault, Flaw

USUAL_LIMIT = 20


class Entry(NamedTuple):
    """A fault to list, and how many `records` have the same kind of fault."""

    fault: Fault
    advice: str = ""
    records: int = 1


@dataclass
class _Group:
    """The records that have one kind of fault in one field."""

    advice: str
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
                self._groups[key] = _Group(flag_for(flaw))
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
                shared.append((place, Entry(fault, group.advice, group.count)))
                continue
            is_cut |= group.count > len(group.faults)
            for index, (place, fault) in enumerate(group.faults.items()):
                single.setdefault(place, Entry(fault, "" if index else group.advice))
        # Shared faults are kept first, since each of them says more.
        found = shared + sorted(single.items())
        listed = [entry for _, entry in sorted(found[: self._limit], key=lambda each: each[0])]
        if not is_cut and len(found) <= self._limit:
            return listed, None
        return listed, "more" if shared else f"{self.bad_records - len(listed)} more"

    def _is_shared(self, group: _Group) -> bool:
        is_common_gap = bool(group.advice) and group.count > USUAL_LIMIT
        return self._folds and (2 * group.count > self.records or is_common_gap)
