"""The rule that no record repeats an earlier one's value."""

from array import array
from bisect import bisect_right

import numpy as np

from ragged._checks.batch import Batch
from ragged._checks.rules import Detail, shown
from ragged._core import KeyTable
from ragged._io.records.fields import Field
from ragged._io.records.kinds import STRING
from ragged._ops.hashing import as_bits, hashes_of
from ragged._tensor.base import values_of
from ragged._types import HostArray, Path

# Two hashes make 128 bits, which different values will not share by chance.
_SEEDS = 0, 1


class Uniqueness:
    """Remembers a hash of each distinct value of some fields, and where it was first seen."""

    def __init__(self, name: str, fields: list[Field]) -> None:
        self._name, self._fields, self._table = name, fields, KeyTable(len(_SEEDS))
        self._records = array("q")  # the line or row of each value, by its number in the table
        # The number of each file's first new value, and the file with what it calls a record.
        self._starts: list[int] = []
        self._files: list[tuple[str | None, str]] = []
        self._numbers = np.empty(0, np.int64)  # of the last batch

    def are_new(self, batch: Batch) -> HostArray:
        block, known = batch.block, len(self._records)
        keys = [self._hashes(batch, seed) for seed in _SEEDS]
        self._numbers = numbers = self._table.add(np.stack(keys, -1))
        is_new: HostArray = numbers > np.maximum.accumulate(np.r_[known - 1, numbers[:-1]])
        if self._files[-1:] != [(block.file, block.unit)]:
            self._starts.append(known)
            self._files.append((block.file, block.unit))
        self._records.frombytes(np.asarray(block.records, np.int64)[batch.rows[is_new]].tobytes())
        return is_new

    def explain(self, batch: Batch, at: Path) -> Detail:
        number = int(self._numbers[at[0]])
        file, unit = self._files[bisect_right(self._starts, number) - 1]
        earlier = f"{unit} {self._records[number]}" + f" of {file}" * (file != batch.block.file)
        field, row = self._fields[0], batch.rows[at[0]]
        can_show = field.name == self._name and all(row not in g.rows for g in batch.gaps_in(field))
        value = shown(batch[self._name][at[0]]) if can_show else "it"
        return self._name, (), f"{value} repeats {earlier}"

    def _hashes(self, batch: Batch, seed: int) -> HostArray:
        return hashes_of(np.stack([_of_field(batch, f, seed) for f in self._fields], -1), (), seed)


def _of_field(batch: Batch, field: Field, seed: int) -> HostArray:
    levels = batch.column(field).levels
    counts = [batch.num_rows, *(level.total for level in levels)]
    if field.items.family == "nothing":
        items: HostArray = np.zeros(counts[-1], bool)
    else:
        items = _hashable(values_of(batch[field.name]), field)
    hashes = hashes_of(items, levels, seed)
    # This tells a null from the zero or the [] that stands for it, and changes no other record.
    for depth in {gap.depth for gap in batch.gaps_in(field)}:
        own_seed, outer = seed + len(_SEEDS) * (depth + 1), levels[:depth]
        is_null = batch.nulls_at(field, depth)
        hashes ^= hashes_of(is_null, outer, own_seed)
        hashes ^= hashes_of(np.zeros_like(is_null), outer, own_seed)
    return hashes


def _hashable(values: HostArray, field: Field) -> HostArray:
    if field.items.family == "bytes":
        return np.array(list(map(repr, values.ravel().tolist())), STRING.dtype).reshape(
            values.shape
        )
    return (
        values.astype(STRING.dtype, copy=False) if values.dtype.kind in "TUO" else as_bits(values)
    )
