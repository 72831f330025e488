"""Runs the native scanner, and reads the values that it found at one route."""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ragged._core import JsonNode, scan_json_lines
from ragged._io.jsonl.text import Lines
from ragged._io.records.blocks import Elements, Strings
from ragged._io.records.fields import EACH, MOST_FIELDS, Position
from ragged._io.records.kinds import KINDS, NUMBERS_IN, Kind, ValueType
from ragged._lod.segments import Levels, Segments
from ragged._types import HostArray, Integers

# Of lists and objects together, the record itself included.
MOST_NESTING = 256
GAPS = frozenset({Kind.NULL, Kind.MISSING, Kind.INHERITED})
_AS_TEXT = frozenset({Kind.STRING, Kind.OUT_OF_RANGE, Kind.HALF_SURROGATE, Kind.BROKEN})
_AS_DOUBLES = frozenset({Kind.FLOAT, Kind.VAST})
_AS_SIGNED = NUMBERS_IN["int64"]
_AS_UNSIGNED = frozenset({Kind.HUGE, Kind.INEXACT_HUGE})


class Scan(NamedTuple):
    """`root` has the records, if there are any, and `lines` the line of each, counted from 0.

    `text`, `columns` and `raw` are what it was made from.
    """

    root: JsonNode | None
    lines: Integers
    line_count: int
    has_too_many_fields: bool
    text: Lines
    columns: list[str] | None
    raw: frozenset[str]


def scan(text: Lines, columns: list[str] | None, raw: frozenset[str] = frozenset()) -> Scan:
    return Scan(*scan_json_lines(text, columns, raw, MOST_NESTING, MOST_FIELDS), text, columns, raw)


class Values:
    """A kind and an item for each child of the last of `levels`, whether it has a value or not.

    An item is as in node.h. `possible` has every kind that occurs, and may have more.
    """

    def __init__(self, levels: Levels, count: int, node: JsonNode | None, text: HostArray) -> None:
        self.levels, self.node, self.text = levels, node, text
        self.possible = set() if node is None else {KINDS[kind] for kind in node.tallies}
        # Where the node's values are among these, unless they are all of them.
        self._slots: Integers | None = None
        self._steps: dict[str | Position | None, Values] = {}
        if node is not None and len(node.kinds) == count:
            self.kinds, self.items = node.kinds, node.items
        else:
            self.kinds = np.full(count, Kind.INHERITED.value, np.uint8)
            self.items = np.zeros(count, np.int64)
            self.possible.add(Kind.INHERITED)

    def step(self, step: str | Position | None) -> "Values":
        if step not in self._steps:
            if isinstance(step, str):
                self._steps[step] = self._member(step)
            elif isinstance(step, Position):
                self._steps[step] = self._position(step)
            else:
                levels, node = (*self.levels, self.level), self.node and self.node.elements()
                self._steps[step] = Values(levels, self.level.total, node, self.text)
        return self._steps[step]

    def _member(self, key: str) -> "Values":
        node = self.node and self.node.member(key)
        member = Values(self.levels, len(self.kinds), node, self.text)
        if Kind.INHERITED in member.possible:
            member.kinds[self.are({Kind.OBJECT})] = Kind.MISSING
            member.possible.add(Kind.MISSING)
            if node is not None:
                member._slots = slots = self._from_node(node.owners)
                member.kinds[slots], member.items[slots] = node.kinds, node.items
        return member

    def _position(self, position: Position) -> "Values":
        elements, is_whole = self.step(EACH), self.level.lengths == position.width
        picks = self.level.offsets[:-1][is_whole] + position.number
        picked = Values(self.levels, len(self.kinds), None, self.text)
        picked.kinds[is_whole] = elements.kinds[picks]
        picked.items[is_whole] = elements.items[picks]
        picked.possible = set(map(Kind, np.flatnonzero(np.bincount(picked.kinds)).tolist()))
        return picked

    def _from_node(self, indices: Integers) -> Integers:
        return indices if self._slots is None else self._slots[indices]

    @property
    def repeated(self) -> Integers:
        """The values whose key was given again, once for each further time."""
        return np.empty(0, np.int64) if self.node is None else self._from_node(self.node.repeated)

    def are_all(self, kinds: frozenset[Kind]) -> bool:
        """Whether all the values are of these kinds, and no key is given twice."""
        return self.possible <= kinds and not len(self.repeated)

    def are(self, kinds: Collection[Kind]) -> HostArray:
        found = np.zeros(len(self.kinds), bool)
        for kind in self.possible.intersection(kinds):
            found |= self.kinds == kind.value
        return found

    @cached_property
    def level(self) -> Segments:
        """Whatever is not a list counts as an empty one."""
        offsets = np.zeros(len(self.items) + 1, np.int64)
        if self.possible == {Kind.LIST}:
            offsets[1:] = self.items
        else:
            np.maximum.accumulate(self.items * self.are({Kind.LIST}), out=offsets[1:])
        return Segments(offsets)

    def is_beside_a_list(self, index: int) -> bool:
        if not self.levels or self.node is None or len(self.node.owners):  # not a list's elements
            return False
        offsets = self.levels[-1].offsets
        after = offsets.searchsorted(index, side="right")
        return Kind.LIST.value in self.kinds[offsets[after - 1] : offsets[after]]

    def text_at(self, index: int) -> bytes:
        start, end = self.items[index : index + 1].view(np.uint32)
        return self.text[start:end].tobytes()

    def as_elements(self, items: ValueType) -> Elements:
        """For values that all fit the type, or are gaps."""
        is_null = self.are(GAPS) if self.possible & GAPS else None
        is_null = is_null if is_null is not None and is_null.any() else None
        if items.family == "string":
            bounds = self.items.view(np.uint32)
            return Elements(Strings(bounds[0::2], bounds[1::2], self.text), is_null)
        return Elements(self._numbers(items.dtype.kind).astype(items.dtype, copy=False), is_null)

    def _numbers(self, dtype_kind: str) -> HostArray:
        if dtype_kind in "ib":
            return self.items
        signed, unsigned, doubles = self.items, self.items.view("u8"), self.items.view("f8")
        if dtype_kind == "u":
            return unsigned
        if self.possible <= _AS_DOUBLES | GAPS:
            return doubles
        numbers = np.where(self.are(_AS_DOUBLES), doubles, signed)
        if self.possible & _AS_UNSIGNED:
            numbers = np.where(self.are(_AS_UNSIGNED), unsigned, numbers)
        return numbers

    def as_python(self, index: int) -> object:
        """One value, but no list. An object, or a number that no dtype holds, is only to show."""
        kind, item = self.kinds.item(index), self.items.item(index)
        if kind in _AS_SIGNED:
            return item
        if kind in _AS_UNSIGNED:
            return item % 2**64
        if kind in _AS_DOUBLES:
            number = self.items.view(np.float64).item(index)
            return int(number) if kind == Kind.VAST else number
        if kind in _AS_TEXT:
            text = self.text_at(index).decode(errors="surrogatepass")
            return _Shown(text) if kind == Kind.OUT_OF_RANGE else text
        return {Kind.BOOL: bool(item), Kind.OBJECT: _Shown("{...}")}.get(kind)


class _Shown(str):
    def __repr__(self) -> str:
        return str(self)
