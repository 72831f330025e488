"""Finds the records whose fields are missing, of another type or depth, or not aligned."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, combinations

import numpy as np

from ragged._checks.listing import rows_without
from ragged._errors import RaggedError
from ragged._io.records.blocks import Block, Column
from ragged._io.records.faults import Flaw, Witness, flaw_at
from ragged._io.records.fields import EACH, Field, Route, fields_beneath, route_to, with_parents
from ragged._io.records.gaps import Gaps
from ragged._io.records.kinds import BOOL, NUMBERS, STRING
from ragged._lod.segments import Levels
from ragged._types import HostArray, Integers

# For each type that a user may declare: the kinds of dtype that pass, and what others are read as.
_DECLARED = {
    "int": ("iu", NUMBERS["int64"], "an integer"),
    "float": ("iufV", NUMBERS["float64"], "a number"),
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
            if not depth and not field.may_be_lists:
                raise RaggedError(
                    f"{name} has one value per record, and no level, so it aligns with anything"
                )

    def examine(self, block: Block) -> tuple[dict[Route, Column], list[Flaw]]:
        flaws, columns = list(block.flaws), {}
        for field in self._fields:
            columns[field.route], its_flaws = examined(block, field, self._optional, self._gaps)
            flaws += its_flaws
        if not self._pairs:
            return columns, flaws
        is_sound, levels, has_lists = rows_without(flaws, block), {}, {}
        for name, (field, depth) in self._aligned.items():
            column = columns[field.route]
            gaps = self._gaps.unsettled(field, column.flaws)
            levels[name] = column.levels[:depth]
            has_lists[name] = rows_without([gap for gap in gaps if gap.depth < depth], block)
        for a, b in self._pairs:
            if a in levels and b in levels:
                is_compared = is_sound & has_lists[a] & has_lists[b]
                for flaw in _differences((a, b), levels[a], levels[b], is_compared):
                    is_sound[flaw.rows] = False
                    flaws.append(flaw)
        return columns, flaws


def _differences(
    names: tuple[str, str], ours: Levels, theirs: Levels, is_compared: HostArray
) -> Iterator[Flaw]:
    """Goes down the levels, leaving a record behind once it has been found to differ."""
    # The record that each sequence of the level belongs to, on either side.
    owners = their_owners = np.arange(len(is_compared))
    for depth, (level, their_level) in enumerate(zip(ours, theirs, strict=False)):
        if depth:
            owners = owners.repeat(ours[depth - 1].lengths)
            their_owners = their_owners.repeat(theirs[depth - 1].lengths)
        actual = level.lengths.copy()
        actual[is_compared[owners]] = their_level.lengths[is_compared[their_owners]]
        if len(differing := np.flatnonzero(actual != level.lengths)):
            reason = partial(_length_reason, actual, names[0], level.lengths)
            yield flaw_at(names[1], names, ours[:depth], differing, reason)
            is_compared[owners[differing]] = False


def _length_reason(actual: Integers, other: str, expected: Integers, index: int) -> str:
    return f"length {actual[index]}, but {other} has {expected[index]}"
