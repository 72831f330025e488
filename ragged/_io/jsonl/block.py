"""A block of records that the scanner has read."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ragged._core import JsonNode
from ragged._errors import counted
from ragged._io.jsonl.reasons import why_broken, why_misfit
from ragged._io.jsonl.values import Values
from ragged._io.records.blocks import Block, Column, ListOrReason
from ragged._io.records.faults import MISSING_REASON, Flaw, flaw_at
from ragged._io.records.fields import Field, Position, Route, name_of
from ragged._io.records.findings import WIDEST_TUPLE, Findings, Sighting
from ragged._io.records.kinds import LIST, OBJECT, TYPE_OF, Kind, ValueType, kinds_in
from ragged._lod.parsing import MAX_DEPTH
from ragged._types import Integers

_NOT_A_LIST = dict.fromkeys((Kind.MISSING, Kind.INHERITED), MISSING_REASON)
_NOT_A_LIST[Kind.NULL] = "it is null"


class JsonBlock(Block):
    """`reasons` says by row why a line is not a record, for a source that knows better."""

    def __init__(
        self, root: JsonNode, file: str, unit: str, records: Integers, reasons: Sequence[str] = ()
    ) -> None:
        self.file, self.unit, self.records, self._root = file, unit, records, root
        self._values = values = Values((), len(records), root, root.text)

        def reason(row: int) -> str:
            return reasons[row] if reasons else why_broken(values.text_at(row))

        if Kind.BROKEN in values.possible:
            broken = np.flatnonzero(values.are({Kind.BROKEN}))
            self.flaws = [flaw_at(None, Kind.BROKEN, (), broken, reason)]
        # By route, since the fields within an object all share its flaws.
        self._flaws_at: dict[Route, list[Flaw]] = {(): []}

    def add_to(self, root: Findings) -> None:
        self._add(self._root, root, 0)

    def _add(self, node: JsonNode, findings: Findings, depth: int) -> None:
        for kind, (records, first) in sorted(node.tallies.items(), key=lambda each: each[1][1]):
            findings.vote(Kind(kind), records, partial(self._sighting, first))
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

    def _sighting(self, row: int) -> Sighting:
        return Sighting(self.file, f"{self.unit} {self.records[row]}")

    def skipped(self) -> list[str]:
        return self._root.skipped_names()

    def columns(self, field: Field) -> list[Column]:
        values, flaws = self._values, []
        for end in range(len(field.route) + 1):
            route = field.route[:end]
            if route not in self._flaws_at:
                self._flaws_at[route] = list(self._misfits(values, field, end))
            flaws += self._flaws_at[route]
            if end < len(field.route):
                values = values.step(field.route[end])
        return [Column(values.levels, flaws, partial(values.as_elements, field.items))]

    def _misfits(self, values: Values, field: Field, end: int) -> Iterator[Flaw]:
        """Of the values that are so many steps along a field's route."""
        name, levels = name_of(field.route[:end]), values.levels
        expected, witness = _expected(field, end), field.witness(end)
        for kind in sorted(values.possible - kinds_in(expected) - {Kind.INHERITED}):
            if len(indices := np.flatnonzero(values.kinds == kind.value)):
                reason = partial(why_misfit, values, expected, witness, self.file)
                yield flaw_at(name, kind, levels, indices, reason)
        if len(values.repeated):
            indices, counts = np.unique(values.repeated, return_counts=True)
            times = dict(zip(indices.tolist(), counts.tolist(), strict=True))
            yield flaw_at(
                name,
                "repeated",
                levels,
                indices,
                lambda i: f"the field is given {times[i] + 1} times",
            )
        if end < len(field.route) and isinstance(step := field.route[end], Position):
            lengths, usual = values.level.lengths, f"but the other tuples have {step.width}"
            if len(indices := np.flatnonzero(values.are({Kind.LIST}) & (lengths != step.width))):
                yield flaw_at(
                    name,
                    "width",
                    levels,
                    indices,
                    lambda i: f"{counted(lengths[i], 'item')}, {usual}",
                )

    def lists(self, keys: Route, with_items: bool) -> list[ListOrReason]:
        values = self._values
        for key in keys:
            values = values.step(key)
        found: list[ListOrReason] = []
        lengths = values.level.lengths.tolist()
        for row, kind in enumerate(values.kinds.tolist()):
            if kind != Kind.LIST:
                found.append(_NOT_A_LIST.get(kind, "it is not a list"))
            else:
                found.append(values.as_list(row) if with_items else range(lengths[row]))
        for row in values.repeated.tolist():
            found[row] = "the field is given more than once"
        return found


def _count(node: JsonNode, kind: Kind) -> int:
    is_all = len(node.tallies) == 1
    return len(node.kinds) if is_all else int(np.count_nonzero(node.kinds == kind.value))


def _expected(field: Field, steps: int) -> ValueType:
    if steps == len(field.route):
        return field.items
    return OBJECT if isinstance(field.route[steps], str) else LIST


def _add_positions(lists: JsonNode, elements: JsonNode, findings: Findings) -> None:
    """Lets the lists of the commonest length vote position by position, if they may be tuples."""
    families = {TYPE_OF[Kind(kind)].family for kind in elements.tallies if kind in TYPE_OF}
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
            position.vote(Kind(kinds[i]), int(votes[i]), Sighting)
