"""`ragged describe`: the levels and lengths of each field, a block at a time."""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ragged._arguments import as_columns
from ragged._cli.reading import examined, flag_for, rows_without
from ragged._cli.terminal import Report, bar, fault_data, fault_text
from ragged._errors import counted, describe_level
from ragged._io.loading import consumed
from ragged._io.records.blocks import Block
from ragged._io.records.faults import Fault, Flaw
from ragged._io.records.fields import Field
from ragged._io.shards import Shards
from ragged._lod.segments import Levels
from ragged._types import HostArray

_PERCENTILES = {"min": 0, "p25": 25, "p50": 50, "p75": 75, "p90": 90, "p99": 99, "max": 100}
_MOST_BINS = 10


class _LeftOut:
    """The bad records of one field, or those that are not records at all."""

    def __init__(self) -> None:
        self.count, self._advice = 0, ""
        self._first: Fault | None = None

    def add(self, block: Block, flaws: Sequence[Flaw]) -> HostArray:
        """Returns which of the records are sound."""
        is_sound = rows_without(flaws, block)
        self.count += len(is_sound) - int(is_sound.sum())
        if flaws and self._first is None:
            flaw = min(flaws, key=lambda each: each.rows[0])
            self._first, self._advice = block.fault(flaw, flaw.rows[0]), flag_for(flaw)
        return is_sound

    def data(self, with_file: bool) -> dict[str, Any]:
        first = self._first and fault_data(self._first, with_file)
        return {"bad_records": self.count, "first_fault": first}

    def lines(self, with_file: bool) -> Iterator[str]:
        if self._first is not None:
            first = fault_text(self._first, with_file) + self._advice
            yield f"  {counted(self.count, 'bad record')} left out, first {first}"


class _Lengths:
    """One field, over its sound records."""

    def __init__(self, field: Field) -> None:
        self.field, self.left_out, self._records = field, _LeftOut(), 0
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
        """As `--json` prints it."""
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


class _Tally:
    def __init__(self, optional: set[str], fields: list[Field]) -> None:
        self.records, self.broken, self._optional = 0, _LeftOut(), optional
        self.fields = list(map(_Lengths, fields))

    def add(self, block: Block) -> None:
        self.records += len(block.records)
        is_record = self.broken.add(block, block.flaws)
        for each in self.fields:
            column, flaws = examined(block, each.field, self._optional)
            each.add(column.levels, is_record & each.left_out.add(block, flaws))


def run(arguments: Namespace, shards: Shards, progress: Callable[[float], None]) -> Report:
    new_tally = partial(_Tally, set(arguments.optional))
    tally, _ = consumed(shards, as_columns(arguments.fields) or None, new_tally, progress=progress)
    with_file, fields = len(shards.files) > 1, {}
    lines = [counted(tally.records, "record"), *tally.broken.lines(with_file)]
    for each in tally.fields:
        name = each.field.name
        fields[name] = each.summary() | each.left_out.data(with_file)
        lines += ["", *_lines(name, fields[name]), *each.left_out.lines(with_file)]
    is_clean = not tally.broken.count and not any(each.left_out.count for each in tally.fields)
    data = {"records": tally.records, **tally.broken.data(with_file), "fields": fields}
    return Report(is_clean, lines, data)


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


def _lines(name: str, summary: dict[str, Any]) -> Iterator[str]:
    """The summary of a field, as text."""
    depth = f"depth {summary['depth']}" if summary["depth"] else "one per record"
    yield f"{name}: {summary['type']}, {depth}, {counted(summary['items'], 'item')}"
    names = tuple(level["name"] for level in summary["levels"])
    for index, level in enumerate(summary["levels"]):
        sequences = counted(level["sequences"], "sequence")
        yield f"  {describe_level(index, names)}: {sequences}, {level['empty']} empty"
        lengths = ", ".join(f"{label} {length}" for label, length in level["lengths"].items())
        yield f"    lengths: {lengths}, mean {level['children'] / level['sequences']:.1f}"
        tallest = max(row["count"] for row in level["histogram"])
        for row in level["histogram"]:
            span = f"{row['from']}-{row['to']}" if row["to"] > row["from"] else row["to"]
            yield f"    {span:>11} {row['count']:>9} {bar(row['count'] / tallest, 40)}".rstrip()
    if summary["levels"]:
        yield f"  padding to the longest would waste {summary['padding_waste']:.1%}"
