"""`ragged check --values`: each record has flat values, and offsets or lengths of its own."""

import re
from argparse import Namespace
from collections import defaultdict

import numpy as np

from ragged._cli.listing import Listing
from ragged._errors import LoDError, RaggedError
from ragged._io.records.blocks import Block, ListOrReason
from ragged._io.records.faults import Flaw
from ragged._io.records.fields import EACH, Field, Route, fields_beneath, route_to
from ragged._lod.parsing import Kind, parse_levels
from ragged._types import Path


class RawLoDs:
    """It judges each record alone, so that one may have more levels than another."""

    def __init__(self, arguments: Namespace, fields: list[Field]) -> None:
        self.listing = Listing(arguments.limit)
        self._kind: Kind = "lengths" if arguments.offsets is None else "offsets"
        self._names: list[str] = [arguments.values, getattr(arguments, self._kind)]
        found = fields_beneath(fields, self._names)
        self._keys = [_keys_to(name, found[name]) for name in self._names]

    def add(self, block: Block) -> None:
        broken = {row for flaw in block.flaws for row in flaw.rows.tolist()}
        records = zip(
            block.lists(self._keys[0], False), block.lists(self._keys[1], True), strict=True
        )
        details: dict[tuple[str, str], dict[int, tuple[Path, str]]] = defaultdict(dict)
        for row, (values, levels) in enumerate(records):
            if row not in broken and (fault := self._fault(values, levels)):
                name, path, reason = fault
                details[name, _gist(reason)][row] = path, reason
        flaws = [
            Flaw(name, gist, 0, np.array(list(by_row)), by_row.__getitem__)
            for (name, gist), by_row in details.items()
        ]
        self.listing.add(block, [*block.flaws, *flaws])

    def _fault(self, values: ListOrReason, levels: ListOrReason) -> tuple[str, Path, str] | None:
        if isinstance(values, str):
            return self._names[0], (), values
        if isinstance(levels, str):
            return self._names[1], (), levels
        try:
            parse_levels(levels, self._kind, None, len(values), mentions_problems=False)
        except LoDError as error:
            level, index, _ = error.problems[0]
            path = (level, index) if levels and isinstance(levels[0], list) else (index,)
            return self._names[1], path, str(error)
        return None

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


def _gist(reason: str) -> str:
    """The reason without what it quotes, so that there are only so many."""
    return re.sub(r"['\"\[].*['\"\]]|[-+.\d]+", "", reason)
