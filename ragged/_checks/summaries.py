"""What `describe` keeps of many lengths or items, in constant memory."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from ragged import _core
from ragged._convert.strings import numbered
from ragged._io.records.blocks import Strings
from ragged._io.records.kinds import STRING, ValueType
from ragged._types import HostArray

_PERCENTILES = {"min": 0, "p25": 25, "p50": 50, "p75": 75, "p90": 90, "p99": 99, "max": 100}
_MOST_BINS = 10
_MOST_DISTINCT = 20


class Lengths:
    def __init__(self) -> None:
        self.counts = Counter[int]()  # of the sequences that have each length

    def add(self, lengths: HostArray) -> None:
        self.counts.update(_counted(lengths))

    def summary(self) -> dict[str, Any]:
        lengths, counts = np.array(sorted(self.counts.items())).T
        ranks = np.cumsum(counts)
        # By nearest rank, so each is the length of some sequence.
        found = {
            label: int(lengths[ranks.searchsorted(-(-int(ranks[-1]) * percent // 100))])
            for label, percent in _PERCENTILES.items()
        }

        def between(low: int, high: int) -> int:
            return int(counts[(low <= lengths) & (lengths <= high)].sum())

        return {
            "sequences": int(ranks[-1]),
            "empty": self.counts[0],
            "children": sum(length * count for length, count in self.counts.items()),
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


class Items:
    """The range of numbers, the lengths of strings, and each value's count while there are few."""

    def __init__(self, kind: ValueType) -> None:
        self._is_real = kind.family == "number" and kind.dtype.kind != "c"
        self.is_described = self._is_real or kind.family in ("string", "bool")
        self._ends: list[float] = []
        self._not_finite, self._characters = 0, Lengths()
        self._counts: Counter[object] | None = Counter()

    def add(self, values: HostArray | Strings) -> None:
        if isinstance(values, Strings):
            strings = np.empty(len(values.ends), STRING.dtype)
            _core.pack_strings(strings, *values)
            values = strings
        if values.dtype.kind == "T":
            self._characters.add(np.strings.str_len(values))
        elif self._is_real:
            is_finite = np.isfinite(values)
            self._not_finite += len(values) - int(is_finite.sum())
            values = values[is_finite]
            if len(values):
                ends = [*self._ends, values.min().item(), values.max().item()]
                self._ends = [min(ends), max(ends)]
        if self._counts is not None:
            self._counts.update(_counted(values))
            self._counts = self._counts if len(self._counts) <= _MOST_DISTINCT else None

    def summary(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if self._ends:
            found["range"] = self._ends
        if self._not_finite:
            found["not_finite"] = self._not_finite
        if self._characters.counts:
            found["characters"] = self._characters.summary()
        # Values that never repeat, such as the texts of a small file, are not worth counting.
        if self._counts and max(self._counts.values()) > 1:
            found["counts"] = [{"value": v, "count": n} for v, n in self._counts.most_common()]
        return found


def _counted(values: HostArray) -> dict[Any, int]:
    if values.dtype.kind == "T":
        numbers, distinct = numbered(values)
        return dict(zip(distinct, np.bincount(numbers).tolist(), strict=True))
    found, counts = np.unique(values, return_counts=True)
    return dict(zip(found.tolist(), counts.tolist(), strict=True))
