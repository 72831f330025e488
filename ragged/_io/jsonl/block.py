"""A block of JSON records, as the scanner leaves it: a tree with a column at each route."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import ceil
from typing import NamedTuple, cast

import numpy as np

from ragged._core import JsonNode
from ragged._io.jsonl.reasons import why_broken, why_misfit, why_no_tuple, why_repeated
from ragged._io.jsonl.values import Scan, Values, scan
from ragged._io.records.blocks import Block, Column
from ragged._io.records.faults import (
    Flaw,
    Witness,
    flaw_at,
)
from ragged._io.records.fields import Field, Route, name_of
from ragged._io.records.kinds import KINDS, LIST, OBJECT, TYPE_OF, Kind, ValueType, kinds_in
from ragged._io.records.schema import WIDEST_TUPLE, Findings
from ragged._lod.parsing import MAX_DEPTH
from ragged._types import Integers

# Each takes some 30 bytes while its block is being read.
_MOST_SLOTS = 1 << 21


class _Rule(NamedTuple):
    """What the values at one route should be. `width` is that of tuples."""

    expected: ValueType
    witness: Witness
    width: int | None


class JsonBlock(Block):
    """`reasons` says by row why a line is not a record, for a source that knows better.

    The scan must have records. It needs its text only for `lines` and `parts`.
    """

    records: Integers

    def __init__(
        self,
        scanned: Scan,
        file: str | None,
        unit: str,
        records: Integers,
        reasons: Sequence[str] = (),
    ) -> None:
        self.file, self.unit, self.records = file, unit, records
        self._root = root = cast(JsonNode, scanned.root)
        self._scan, self._reasons, self.raw = scanned, reasons, scanned.raw
        self._values = values = Values((), len(records), root, root.text)

        def reason(row: int) -> str:
            return reasons[row] if reasons else why_broken(values.text_at(row))

        if Kind.BROKEN in values.possible:
            broken = np.flatnonzero(values.are({Kind.BROKEN}))
            self.flaws = [flaw_at(None, Kind.BROKEN, (), broken, reason)]
        # The fields within an object all share its flaws.
        self._found: dict[tuple[Route, _Rule], list[Flaw]] = {}

    def parts(self, fields: list[Field]) -> Iterator[Block]:
        """A field has a slot in every object, so rare keys take far more room than their text."""
        count = ceil(sum(map(self._slots_of, fields)) / _MOST_SLOTS)
        if count <= 1 or len(self.records) == 1 or not self._scan.text:
            yield self
            return
        lines, size = self.lines(), ceil(len(self.records) / count)
        for start in range(0, len(self.records), size):
            rows = slice(start, start + size)
            scanned = scan([b"".join(lines[rows])], self._scan.columns, self._scan.raw)
            part = JsonBlock(scanned, self.file, self.unit, self.records[rows], self._reasons[rows])
            yield from part.parts(fields)

    def lines(self) -> list[bytes]:
        """The text of each record, with the end of its line."""
        lines = b"".join(self._scan.text).splitlines(keepends=True)
        return [lines[number] for number in self._scan.lines.tolist()]

    def _slots_of(self, field: Field) -> int:
        """How many objects could have the field's last key."""
        node: JsonNode | None = self._root
        slots = 0
        for step in field.route:
            if node is not None and isinstance(step, str):
                slots, node = len(node.kinds), node.member(step)
            elif node is not None:
                node = node.elements()
        return slots

    def has_key(self, key: str) -> bool:
        return self._root.member(key) is not None

    def add_to(self, root: Findings) -> None:
        self._add(self._root, root, 0)

    def _add(self, node: JsonNode, findings: Findings, depth: int) -> None:
        for kind, (records, first) in sorted(node.tallies.items(), key=lambda each: each[1][1]):
            findings.vote(KINDS[kind], records, self.file, f"{self.unit} {self.records[first]}")
        if Kind.LIST in node.tallies:
            findings.list_count += _count(node, Kind.LIST)
            if (elements := node.elements()) is not None and depth <= MAX_DEPTH:
                self._add(elements, findings.elements(), depth + 1)
                _add_positions(node, elements, findings)
        if Kind.OBJECT in node.tallies and not findings.has_rare_keys:
            keys = node.keys()
            findings.count_keys(keys, _count(node, Kind.OBJECT), node.entry_count)
            for key in () if findings.has_rare_keys else keys:
                if (member := node.member(key)) is not None:
                    self._add(member, findings.member(key), depth)

    def skipped(self) -> list[str]:
        return self._root.skipped_names()

    def columns(self, field: Field) -> list[Column]:
        values, flaws = self._values, []
        for steps, step in enumerate(field.route, 1):
            values, expected, width = values.step(step), *_expected(field, steps)
            if width is None and values.are_all(kinds_in(expected)):
                continue
            rule = _Rule(expected, field.witness(steps), width)
            if (key := (field.route[:steps], rule)) not in self._found:
                self._found[key] = list(self._misfits(values, *key))
            flaws += self._found[key]
        return [Column(values.levels, flaws, partial(values.as_elements, field.items))]

    def _misfits(self, values: Values, route: Route, rule: _Rule) -> Iterator[Flaw]:
        flaw = partial(flaw_at, name_of(route), levels=values.levels)
        for kind in sorted(values.possible - kinds_in(rule.expected) - {Kind.INHERITED}):
            if len(indices := np.flatnonzero(values.kinds == kind.value)):
                reason = partial(why_misfit, values, rule.expected, rule.witness, self.file)
                yield flaw(kind, indices=indices, reason=reason)
        if len(values.repeated):
            reason = partial(why_repeated, values.repeated)
            yield flaw("repeated", indices=np.unique(values.repeated), reason=reason)
        if rule.width is not None:
            lengths = values.level.lengths
            if len(indices := np.flatnonzero(values.are({Kind.LIST}) & (lengths != rule.width))):
                yield flaw(
                    "width", indices=indices, reason=partial(why_no_tuple, lengths, rule.width)
                )


def _count(node: JsonNode, kind: Kind) -> int:
    is_all = len(node.tallies) == 1
    return len(node.kinds) if is_all else int(np.count_nonzero(node.kinds == kind.value))


def _expected(field: Field, steps: int) -> tuple[ValueType, int | None]:
    """The type of the values so many steps along the field's route, and a tuple's width."""
    if steps == len(field.route):
        return field.items, None
    step = field.route[steps]
    return OBJECT if isinstance(step, str) else LIST, getattr(step, "width", None)


def _add_positions(lists: JsonNode, elements: JsonNode, findings: Findings) -> None:
    """Lets the lists of the commonest length vote position by position, if they may be tuples."""
    families = {TYPE_OF[KINDS[kind]].family for kind in elements.tallies if kind in TYPE_OF}
    if len(families) < 2 and Kind.NULL not in elements.tallies:
        return
    level = Values((), len(lists.kinds), lists, lists.text).level
    counts = np.bincount(np.minimum(level.lengths, WIDEST_TUPLE + 1))
    width = int(counts[1:].argmax()) + 1
    if not 1 < width <= WIDEST_TUPLE:
        return
    starts = level.offsets[:-1][level.lengths == width]
    for number, position in enumerate(findings.positions(width, len(starts))):
        kinds, firsts, votes = np.unique(
            elements.kinds[starts + number], return_index=True, return_counts=True
        )
        for i in firsts.argsort():
            position.vote(Kind(kinds[i]), int(votes[i]))
