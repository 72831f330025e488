"""Finds the records whose fields are missing, of another type or depth, or not aligned."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np

from ragged._checks.listing import rows_without
from ragged._errors import RaggedError
from ragged._io.records.blocks import Block, Column
from ragged._io.records.faults import Flaw, Witness, flaw_at, places_of
from ragged._io.records.fields import EACH, Field, Route, fields_beneath, route_to, with_parents
from ragged._io.records.gaps import Gaps
from ragged._io.records.kinds import BOOL, NUMBERS, STRING
from ragged._lod.segments import Levels, level_from_lengths, range_indices, uniform
from ragged._types import HostArray, Integers

# For each type that a user may declare: the kinds of dtype that pass, and what others are read as.
_DECLARED = {
    "int": ("iu", NUMBERS["int64"], "an integer"),
    "float": ("fV", NUMBERS["float64"], "a number"),
    "bool": ("b", BOOL, "true or false"),
    "string": ("TUO", STRING, "a string"),
}


def with_types(fields: list[Field], types: dict[str, str]) -> list[Field]:
    """A declared type takes the place of the majority's, so that the other values are at fault."""
    beneath = fields_beneath(fields, list(types))
    declared = {field.route: types[name] for name in types for field in beneath[name]}

    def typed(field: Field) -> Field:
        if field.route not in declared or field.items.family == "nothing":
            return field
        kinds, wanted, noun = _DECLARED[declared[field.route]]
        fits = field.items.family == wanted.family and field.items.dtype.kind in kinds
        return field._replace(
            items=field.items if fits else wanted._replace(shape=field.items.shape),
            witnesses=(*field.witnesses[:-1], Witness(noun, is_declared=True)),
        )

    return list(map(typed, fields))


def examined(
    block: Block, field: Field, optional: set[str], gaps: Gaps
) -> tuple[Column, list[Flaw]]:
    """A field, and the flaws that count if the `optional` fields may have gaps."""
    (column,) = block.columns(field)
    is_optional = not optional.isdisjoint(with_parents(field.name))
    if field.items.obstacle is None:
        column.read()  # for the damage that shows only in the items
    flaws = column.flaws and gaps.unsettled(field, column.flaws)
    return column, field.unsettled(flaws, is_optional, is_optional)


class Structure:
    def __init__(
        self, fields: list[Field], optional: list[str], gaps: Gaps, aligned: list[list[str]]
    ) -> None:
        self._fields, self._optional, self._gaps = fields, set(optional), gaps
        self._pairs = list(chain(*(combinations(group, 2) for group in aligned)))
        # For each name that is to align: a field beneath it, and how many of its levels it has.
        self._aligned = {
            name: (found[0], route_to(name, found[0]).count(EACH))
            for name, found in fields_beneath(fields, list(chain(*aligned))).items()
            if found
        }
        for name, (field, depth) in self._aligned.items():
            if not (depth or field.may_be_lists or (field.name == name and field.items.shape)):
                raise RaggedError(
                    f"{name} has one value per record, and no level, so it aligns with anything"
                )

    def examine(self, block: Block) -> tuple[dict[Route, Column], list[Flaw]]:
        flaws, columns = list(block.flaws), {}
        for field in self._fields:
            columns[field.route], its_flaws = examined(block, field, self._optional, self._gaps)
            flaws += its_flaws
        sides = {}
        for name, (field, depth) in self._aligned.items():
            column = columns[field.route]
            # Rows of one width, such as padded ids, are sequences too.
            rows = tuple(uniform(len(block.records), width) for width in field.items.shape[:1])
            gaps = self._gaps.unsettled(field, column.flaws)
            sides[name] = _Side(name, column.levels[:depth] or rows, gaps)
        for a, b in self._pairs:
            if a in sides and b in sides:
                flaws += _differences(sides[a], sides[b], rows_without(flaws, block))
        return columns, flaws


class _Side(NamedTuple):
    name: str
    levels: Levels
    gaps: list[Flaw]

    def has_lists(self, depth: int) -> HostArray:
        return ~places_of(self.gaps, depth, self.levels[depth].count)


def _differences(ours: _Side, theirs: _Side, is_sound: HostArray) -> Iterator[Flaw]:
    """Goes down the levels, leaving behind null lists and the records that have differed."""
    # The sequences that are paired on this level, and the record that each pair is in.
    rows = own = other = np.flatnonzero(is_sound)
    for depth, (level, their_level) in enumerate(zip(ours.levels, theirs.levels, strict=False)):
        if depth:
            children = level_from_lengths(ours.levels[depth - 1].lengths[own])
            own = range_indices(ours.levels[depth - 1].offsets[own], children)
            other = range_indices(theirs.levels[depth - 1].offsets[other], children)
            rows = rows.repeat(children.lengths)
        is_paired = ours.has_lists(depth)[own] & theirs.has_lists(depth)[other]
        differs = is_paired & (level.lengths[own] != their_level.lengths[other])
        if differs.any():
            actual = np.zeros_like(level.lengths)
            actual[own] = their_level.lengths[other]
            reason = partial(_length_reason, actual, ours.name, level.lengths)
            cause = ours.name, theirs.name
            yield flaw_at(theirs.name, cause, ours.levels[:depth], own[differs], reason)
            is_paired &= ~np.isin(rows, rows[differs])
        rows, own, other = rows[is_paired], own[is_paired], other[is_paired]


def _length_reason(actual: Integers, other: str, expected: Integers, index: int) -> str:
    return f"length {actual[index]}, but {other} has {expected[index]}"
