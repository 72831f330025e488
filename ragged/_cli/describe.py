"""`ragged describe`: the levels and lengths of each field, a chunk at a time."""

from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from ragged._cli.terminal import Report, bar, fault_data
from ragged._errors import counted, describe_level
from ragged._io.files import format_of
from ragged._io.records import Fault, Outline, as_columns
from ragged._types import HostArray, Names

_PERCENTILES = {"min": 0, "p25": 25, "p50": 50, "p75": 75, "p90": 90, "p99": 99, "max": 100}
_MOST_BINS = 10


@dataclass
class _Tally:
    """One field, over its sound records."""

    item_type: str = "unknown"
    names: Names = ()
    records: int = 0
    # For each level, how many sequences have each length.
    lengths: list[Counter[int]] = field(default_factory=list)
    bad_records: int = 0
    first_fault: Fault | None = None

    def add(self, outline: Outline, is_sound: HostArray) -> None:
        self.item_type, self.names = outline.item_type, outline.names
        self.records += int(is_sound.sum())
        self.lengths += [Counter() for _ in outline.levels[len(self.lengths) :]]
        for depth, level in enumerate(outline.levels):
            if depth:
                is_sound = is_sound.repeat(outline.levels[depth - 1].lengths)
            lengths, counts = np.unique(level.lengths[is_sound], return_counts=True)
            self.lengths[depth].update(dict(zip(lengths.tolist(), counts.tolist(), strict=True)))

    def add_fault(self, fault: Fault) -> None:
        self.bad_records += 1
        self.first_fault = self.first_fault or fault


def run(arguments: Namespace, progress: Callable[[float], None]) -> Report:
    source, total = format_of(arguments.file), 0
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    unreadable = _Tally()
    for chunk in source.chunks(arguments.file, as_columns(arguments.fields), progress):
        total += len(chunk.records)
        bad = defaultdict(list)
        for fault in chunk.faults:
            bad[fault.field].append(fault.record)
        for name, outline in chunk.fields.items():
            tallies[name].add(outline, ~np.isin(chunk.records, bad[name] + bad[None]))
        for fault in chunk.faults:
            (unreadable if fault.field is None else tallies[fault.field]).add_fault(fault)

    fields = {name: _summary(tally, source.UNIT) for name, tally in tallies.items()}
    lines = [counted(total, "record"), *_left_out(unreadable, source.UNIT)]
    for name, tally in tallies.items():
        lines += ["", *_lines(name, fields[name]), *_left_out(tally, source.UNIT)]
    is_clean = not any(tally.bad_records for tally in (unreadable, *tallies.values()))
    data = {"records": total, **_faults(unreadable, source.UNIT), "fields": fields}
    return Report(is_clean, lines, data)


def _summary(tally: _Tally, unit: str) -> dict[str, Any]:
    """One field, as `--json` prints it."""
    levels = [_level(n, c) for n, c in zip(tally.names, tally.lengths, strict=True) if c]
    items = levels[-1]["children"] if levels else tally.records
    padded = tally.records * prod(level["lengths"]["max"] for level in levels)
    return {
        "type": tally.item_type,
        "depth": len(tally.lengths),
        "items": items,
        "levels": levels,
        "padding_waste": 1 - items / padded if padded else 0.0,
        **_faults(tally, unit),
    }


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


def _faults(tally: _Tally, unit: str) -> dict[str, Any]:
    first = tally.first_fault and fault_data(tally.first_fault, unit)
    return {"bad_records": tally.bad_records, "first_fault": first}


def _left_out(tally: _Tally, unit: str) -> Iterator[str]:
    if tally.first_fault is not None:
        count = counted(tally.bad_records, "bad record")
        yield f"  {count} left out, first {tally.first_fault.describe(unit)}"


def _lines(name: str, summary: dict[str, Any]) -> Iterator[str]:
    """A `_summary` as text."""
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
