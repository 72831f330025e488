"""`ragged check`: finds the bad records of some files, a block at a time."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, combinations

import numpy as np

from ragged._arguments import as_columns
from ragged._checks.listing import Entry, Listing
from ragged._checks.raw_lods import RawLoDs
from ragged._cli.reading import examined, rows_without
from ragged._cli.terminal import Report, fault_data, fault_text, warn
from ragged._errors import counted
from ragged._io.loading import consumed
from ragged._io.records.blocks import Block, Column
from ragged._io.records.faults import Flaw, flaw_at
from ragged._io.records.fields import EACH, Field, Route, fields_beneath, list_names, route_to
from ragged._io.shards import Shards
from ragged._lod.segments import Levels
from ragged._types import HostArray, Integers


class _Fields:
    """Checks that fields are present and of one type, and that those of each group align."""

    def __init__(self, arguments: Namespace, fields: list[Field]) -> None:
        self.listing = Listing(arguments.limit)
        self._fields, self._optional = fields, set(arguments.optional)
        self._pairs = list(chain(*(combinations(group, 2) for group in arguments.aligned)))
        # For each name that is to align: a field beneath it, and how many of its levels it has.
        self._aligned = {
            name: (found[0], route_to(name, found[0]).count(EACH))
            for name, found in fields_beneath(fields, list(chain(*arguments.aligned))).items()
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

    def warn_of_plain_fields(self) -> None:
        for name, (_, depth) in sorted(self._aligned.items()):
            if not depth and self.listing.bad_records < self.listing.records:
                warn(f"{name} has one value per record, which aligns with anything")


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


def run(arguments: Namespace, shards: Shards, progress: Callable[[float], None]) -> Report:
    tally: _Fields | RawLoDs
    if arguments.values is None:
        columns = as_columns(chain(arguments.fields, *arguments.aligned)) or None
        tally, survey = consumed(shards, columns, partial(_Fields, arguments), progress=progress)
        tally.warn_of_plain_fields()
    else:
        columns = as_columns([arguments.values, arguments.offsets or arguments.lengths])
        tally, survey = consumed(shards, columns, partial(RawLoDs, arguments), progress=progress)
    listing, with_files = tally.listing, len(shards.files) > 1
    total, bad = listing.records, listing.bad_records
    entries, more = listing.entries()
    not_chosen = [*survey.left_out(), *shards.passed_over]
    unexamined = tally.unexamined() if total else dict.fromkeys(columns or (), "")

    lines = [_line(entry, with_files) for entry in entries]
    if more:
        lines.append(f"... and {more}; --limit lists them")
    if bad:
        lines.append(f"{bad} of {counted(total, 'record')} {'has' if bad == 1 else 'have'} faults")
    elif columns and not total:
        lines.append(f"there are no records, so {list_names(columns)} could not be examined")
    else:
        lines += [f"not examined: {name!r}, {why}" for name, why in unexamined.items()]
        lines += [f"not examined: {list_names(not_chosen)}"] if not_chosen else []
        lines.append(f"{counted(total, 'record')}, no faults")

    faults = [
        fault_data(fault, with_files) | ({"count": count} if count > 1 else {})
        for fault, _, count in entries
    ]
    data = {"ok": bad == 0, "records": total, "bad_records": bad, "faults": faults}
    if unexamined or not_chosen:
        data["unexamined"] = list(dict.fromkeys([*unexamined, *not_chosen]))
    return Report(bad == 0, lines, data)


def _line(entry: Entry, with_files: bool) -> str:
    count = f" ({entry.records} records in all)" if entry.records > 1 else ""
    return fault_text(entry.fault, with_files) + count + entry.advice
