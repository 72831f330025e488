"""Checks records that each have flat values, and offsets or lengths of their own."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from ragged._checks.listing import Listing
from ragged._errors import LoDError, RaggedError
from ragged._io.records.blocks import Block, ListOrReason
from ragged._io.records.faults import Flaw
from ragged._io.records.fields import EACH, Field, Route, fields_beneath, route_to
from ragged._lod.parsing import Kind, are_valid_lists, parse_levels
from ragged._types import Path


class RawLoDs:
    """Checks each record's LoD by itself, so that one may have more levels than another."""

    def __init__(
        self, names: list[str], kind: Kind, limit: int | None, fields: list[Field]
    ) -> None:
        """`names` are those of the values, and of the offsets or lengths."""
        self.listing, self._names, self._kind = Listing(limit), names, kind
        found = fields_beneath(fields, self._names)
        self._keys = [_keys_to(name, found[name]) for name in self._names]

    def add(self, block: Block) -> None:
        broken = {row for flaw in block.flaws for row in flaw.rows.tolist()}
        values, levels = block.lists(self._keys[0], False), block.lists(self._keys[1], True)
        records = list(zip(values, levels, strict=True))
        rows: dict[tuple[str, Hashable], list[int]] = defaultdict(list)
        for row, record in enumerate(records):
            if row not in broken and (cause := self._cause(*record)):
                rows[cause].append(row)
        flaws = [
            Flaw(name, cause, 0, np.array(found), lambda row: self._detail(*records[row]))
            for (name, cause), found in rows.items()
        ]
        self.listing.add(block, [*block.flaws, *flaws])

    def _cause(self, values: ListOrReason, levels: ListOrReason) -> tuple[str, Hashable] | None:
        """The field at fault, and roughly how. It spends no time on words."""
        if isinstance(values, str):
            return self._names[0], values
        if isinstance(levels, str):
            return self._names[1], levels
        if are_valid_lists(_as_levels(levels), self._kind, len(values)):
            return None
        return self._names[1], frozenset(map(type, levels))

    def _detail(self, values: ListOrReason, levels: ListOrReason) -> tuple[Path, str]:
        reason = values if isinstance(values, str) else levels
        if not isinstance(reason, str):
            try:
                parse_levels(levels, self._kind, None, len(values), mentions_problems=False)
            except LoDError as error:
                level, index, _ = error.problems[0]
                return (level, index) if _as_levels(reason) is levels else (index,), str(error)
        return (), str(reason)

    def unexamined(self) -> dict[str, str]:
        values, levels = self._names
        return {values: "but for its length", levels: "but as each record's own LoD"}


def _keys_to(name: str, fields: list[Field]) -> Route:
    route = route_to(name, fields[0]) if fields else (name,)
    while route[-1] is EACH:
        route = route[:-1]
    if not all(isinstance(step, str) for step in route):
        raise RaggedError(f"{name} is within a list, but --values takes one LoD for each record")
    return route


def _as_levels(given: Sequence[object]) -> Sequence[object]:
    return given if given and isinstance(given[0], list) else [given]
