"""Counts the levels and lengths of each field of some files, a block at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ragged._arguments import as_columns
from ragged._checks.listing import Entry, examined, rows_without
from ragged._io.loading import consumed
from ragged._io.records.blocks import Block
from ragged._io.records.faults import Flaw
from ragged._io.records.fields import Field
from ragged._io.shards import Progress, Shards
from ragged._lod.segments import Levels
from ragged._types import HostArray

_PERCENTILES = {"min": 0, "p25": 25, "p50": 50, "p75": 75, "p90": 90, "p99": 99, "max": 100}
_MOST_BINS = 10


class LeftOut:
    """The bad records of one field, or those that are not records at all."""

    def __init__(self) -> None:
        self.count = 0
        self.first: Entry | None = None

    def add(self, block: Block, flaws: Sequence[Flaw]) -> HostArray:
        """Returns which of the records are sound."""
        is_sound = rows_without(flaws, block)
        self.count += len(is_sound) - int(is_sound.sum())
        if flaws and self.first is None:
            flaw = min(flaws, key=lambda each: each.rows[0])
            self.first = Entry(block.fault(flaw, flaw.rows[0]), flaw.is_gap)
        return is_sound


class _Lengths:
    """One field, over its sound records."""

    def __init__(self, field: Field) -> None:
        self.field, self.left_out, self._records = field, LeftOut(), 0
        # For each level, how many sequences have each length.
        self._counts: list[Counter[int]] = [Counter() for _ in range(field.depth)]

    def add(self, levels: Levels, is_sound: HostArray) -> None:
        self._records += int(is_sound.sum())
        for depth, level in enumerate(levels):
            if depth:
                is_sound = is_sound.repeat(levels[depth - 1].lengths)
            lengths, counts = np.unique(level.lengths[is_sound], return_counts=True)
            self._counts[depth].update(dict(zip(lengths.tolist(), counts.tolist(), strict=True)))

    def summary(self) -> dict[str, Any]:
        named = zip(self.field.level_names, self._counts, strict=True)
        levels = [_level(name, counter) for name, counter in named if counter]
        items = levels[-1]["children"] if levels else self._records
        padded = self._records * prod(level["lengths"]["max"] for level in levels)
        return {
            "type": self.field.items.name,
            "depth": self.field.depth,
            "items": items,
            "levels": levels,
            "padding_waste": 1 - items / padded if padded else 0.0,
        }


class Description:
    def __init__(self, optional: set[str], fields: list[Field]) -> None:
        self.records, self.broken, self._optional = 0, LeftOut(), optional
        self.fields = list(map(_Lengths, fields))

    def add(self, block: Block) -> None:
        self.records += len(block.records)
        is_record = self.broken.add(block, block.flaws)
        for each in self.fields:
            column, flaws = examined(block, each.field, self._optional)
            each.add(column.levels, is_record & each.left_out.add(block, flaws))


def describe(
    shards: Shards, fields: list[str], optional: list[str], progress: Progress | None = None
) -> Description:
    new_description = partial(Description, set(optional))
    return consumed(shards, as_columns(fields) or None, new_description, progress=progress)[0]


def _level(name: str | None, counter: Counter[int]) -> dict[str, Any]:
    """The statistics of one level, from how many sequences have each length."""
    lengths, counts = np.array(sorted(counter.items())).T
    ranks = np.cumsum(counts)
    # By nearest rank, so each is the length of some sequence.
    found = {
        label: int(lengths[ranks.searchsorted(-(-int(ranks[-1]) * percent // 100))])
        for label, percent in _PERCENTILES.items()
    }

    def between(low: int, high: int) -> int:
        return int(counts[(low <= lengths) & (lengths <= high)].sum())

    return {
        "name": name,
        "sequences": int(ranks[-1]),
        "empty": counter[0],
        "children": sum(length * count for length, count in counter.items()),
        "lengths": found,
        "histogram": [
            {"from": low, "to": high, "count": between(low, high)}
            for low, high in _bins(found["min"], found["p99"], found["max"])
        ],
    }


def _bins(shortest: int, usual: int, longest: int) -> Iterator[tuple[int, int]]:
    """Even bins for nearly all sequences, and one more for the few that would squash those."""
    width = (usual - shortest) // _MOST_BINS + 1
    for low in range(shortest, usual + 1, width):
        yield low, min(low + width - 1, longest)
    if low + width <= longest:
        yield low + width, longest
