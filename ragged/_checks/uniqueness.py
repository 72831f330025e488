"""The rule that no record repeats an earlier one's value."""

from array import array
from bisect import bisect_right

import numpy as np

from ragged._checks.batch import Batch
from ragged._checks.rules import Detail, shown
from ragged._core import KeyTable
from ragged._io.records.fields import Field
from ragged._io.records.kinds import STRING
from ragged._lod import levels_of
from ragged._ops.hashing import as_bits, hashes_of
from ragged._tensor.base import parts_of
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
        is_object = self._fields[0].name != self._name
        value = "it" if is_object else shown(batch[self._name][at[0]])
        return self._name, (), f"{value} repeats {earlier}"

    def _hashes(self, batch: Batch, seed: int) -> HostArray:
        return hashes_of(np.stack([_of_field(batch, f, seed) for f in self._fields], -1), (), seed)


def _of_field(batch: Batch, field: Field, seed: int) -> HostArray:
    levels = batch.column(field).levels
    count = levels[-1].total if levels else batch.num_rows
    none = np.zeros(count, bool)
    if field.items.family == "nothing":
        return hashes_of(none, levels, seed)
    values, lod = parts_of(batch[field.name])
    if field.items.family == "bytes":
        text = [repr(each) for each in values.ravel().tolist()]
        values = np.array(text, STRING.dtype).reshape(values.shape)
    is_text = values.dtype.kind in "TUO"
    items = values.astype(STRING.dtype, copy=False) if is_text else as_bits(values)
    hashes, is_null = hashes_of(items, levels_of(lod), seed), none.copy()
    for gap in batch.gaps_in(field):
        if gap.depth == field.depth:
            is_null[gap.indices] = True
    if is_null.any():  # tells a null from the zero that stands for it, and changes no other record
        seed += len(_SEEDS)  # or a mask could cancel items that equal it
        hashes ^= hashes_of(is_null, levels, seed) ^ hashes_of(none, levels, seed)
    return hashes
