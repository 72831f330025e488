"""Finds the bad records of some files, a block at a time."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np

from ragged._arguments import as_columns
from ragged._checks.listing import Listing, examined, rows_without
from ragged._checks.raw_lods import RawLoDs
from ragged._io.loading import consumed
from ragged._io.records.blocks import Block, Column
from ragged._io.records.faults import Flaw, flaw_at
from ragged._io.records.fields import EACH, Field, Route, fields_beneath, route_to
from ragged._io.shards import Progress, Shards
from ragged._lod.parsing import Kind
from ragged._lod.segments import Levels
from ragged._types import HostArray, Integers


class Options(NamedTuple):
    """As the flags of `ragged check`. `values` goes with `offsets` or `lengths`, and no other."""

    fields: list[str]
    optional: list[str]
    aligned: list[list[str]]
    values: str | None
    offsets: str | None
    lengths: str | None
    limit: int | None


class Report(NamedTuple):
    listing: Listing
    unexamined: dict[str, str]  # why, for each chosen field that was not examined in full
    not_chosen: list[str]  # fields and files
    plain: list[str]  # those that are to align, but have one value per record


class _Fields:
    """Checks that fields are present and of one type, and that those of each group align."""

    def __init__(self, options: Options, fields: list[Field]) -> None:
        self.listing = Listing(options.limit)
        self._fields, self._optional = fields, set(options.optional)
        self._pairs = list(chain(*(combinations(group, 2) for group in options.aligned)))
        # For each name that is to align: a field beneath it, and how many of its levels it has.
        self._aligned = {
            name: (found[0], route_to(name, found[0]).count(EACH))
            for name, found in fields_beneath(fields, list(chain(*options.aligned))).items()
            if found
        }

    def add(self, block: Block) -> None:
        flaws, columns = list(block.flaws), {}
        for field in self._fields:
            columns[field.route], its_flaws = examined(block, field, self._optional)
            flaws += its_flaws
        if self._pairs:
            flaws += self._misalignments(block, columns, rows_without(flaws, block))
        self.listing.add(block, flaws)

    def _misalignments(
        self, block: Block, columns: dict[Route, Column], is_sound: HostArray
    ) -> Iterator[Flaw]:
        levels, has_lists = {}, {}
        for name, (field, depth) in self._aligned.items():
            column = columns[field.route]
            levels[name] = column.levels[:depth]
            has_lists[name] = rows_without([f for f in column.flaws if f.depth < depth], block)
        for a, b in self._pairs:
            if a in levels and b in levels:
                is_compared = is_sound & has_lists[a] & has_lists[b]
                for flaw in _differences((a, b), levels[a], levels[b], is_compared):
                    is_sound[flaw.rows] = False
                    yield flaw

    def unexamined(self) -> dict[str, str]:
        return {f.name: f"as it holds {f.items.obstacle}" for f in self._fields if f.items.obstacle}

    def plain(self) -> list[str]:
        return [name for name, (_, depth) in sorted(self._aligned.items()) if not depth]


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


def check(shards: Shards, options: Options, progress: Progress | None = None) -> Report:
    tally: _Fields | RawLoDs
    if options.values is None:
        columns = as_columns(chain(options.fields, *options.aligned)) or None
        tally, survey = consumed(shards, columns, partial(_Fields, options), progress=progress)
        plain = tally.plain()
    else:
        kind: Kind = "lengths" if options.offsets is None else "offsets"
        names, plain = [options.values, getattr(options, kind)], []
        columns, new_tally = as_columns(names), partial(RawLoDs, names, kind, options.limit)
        tally, survey = consumed(shards, columns, new_tally, progress=progress)
    unexamined = tally.unexamined() if tally.listing.records else dict.fromkeys(columns or (), "")
    return Report(tally.listing, unexamined, [*survey.left_out(), *shards.passed_over], plain)
