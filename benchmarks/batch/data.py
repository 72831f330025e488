"""A batch of 32 sentences in every contender's own form, and a row of the table."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa
import torch

import ragged as rg
from benchmarks.lengths import draw_lengths

SENTENCES, WIDTH, VOCABULARY = 32, 64, 30_000


def _on(library: str, array: Any) -> Any:
    return torch.from_numpy(array) if library == "torch" else array


@dataclass
class Corpus:
    """What batches are drawn from."""

    ids: Any
    offsets: Any
    x: rg.RaggedTensor
    series: pl.Series


@cache
def _corpus(library: str) -> Corpus:
    rng = np.random.default_rng(0)
    lengths = draw_lengths("sentences", 1_000_000, rng)
    x = rg.from_lengths(rng.integers(0, VOCABULARY, lengths.sum()), lengths)
    series = pl.Series(rg.to_arrow(x))
    return Corpus(_on(library, x.values), x.lod.offsets().copy(), x.to(library), series)


class Batch:
    """`library` is "numpy" or "torch". Peers find their offsets and lengths ready, in that one."""

    def __init__(self, library: str, seed: int, mean_length: float) -> None:
        rng, self.library = np.random.default_rng(seed), library
        self.xp: Any = torch if library == "torch" else np
        self.backend = "torch" if library == "torch" else None  # for `collate`
        drawn = draw_lengths("sentences", 40 * SENTENCES, rng)[:SENTENCES]
        lengths = np.ceil(drawn * mean_length / 20).astype(np.int64)
        offsets = np.append(0, lengths.cumsum())
        self.sizes, self.total, self.longest = lengths.tolist(), int(offsets[-1]), lengths.max()
        self.bounds = list(pairwise(offsets.tolist()))
        self.lengths, self.offsets = _on(library, lengths), _on(library, offsets)
        self.starts, self.same_offsets = self.offsets[:-1], _on(library, offsets.copy())
        self.row_ids = _on(library, np.arange(SENTENCES).repeat(lengths))
        self.shuffled_ids = self.row_ids[rng.permutation(self.total)]
        # Eight documents of these sentences, and the sentences with two of them emptied.
        self.document_sizes = [1, 7, 4, 2, 6, 3, 5, 4]
        self.document_offsets = _on(library, np.cumsum([0, *self.document_sizes]))
        self.gappy_sizes = [*self.sizes[:-4], 0, sum(self.sizes[-4:-1]), 0, self.sizes[-1]]

        def floats(*shape: int) -> Any:
            return _on(library, rng.standard_normal(shape, np.float32))

        self.values, self.others = floats(self.total), floats(self.total)
        self.rows, self.matrix = floats(SENTENCES), floats(WIDTH, 16)
        self.vectors, self.upstream = floats(self.total, WIDTH), floats(SENTENCES, WIDTH)
        self.is_positive = self.values > 0
        self.ids = _on(library, rng.integers(0, VOCABULARY, self.total))
        self.order = rg.argsort(rg.from_lengths(self.values, lengths)).values
        self.padded, self.mask = rg.pad(rg.from_lengths(self.ids, lengths))
        self.lists = [part.tolist() for part in self.split(self.ids)]
        self.arrays = [_on(library, np.array(ids)) for ids in self.lists]
        self.records = [{"ids": ids, "tags": ids[::-1], "label": ids[0] % 2} for ids in self.lists]
        self.array_records = [{"ids": ids, "label": 1} for ids in self.arrays]
        self.word_ids = [[None, *(i * 3 // 4 for i in range(n - 1))] for n in self.sizes]
        self.word_counts = [(n - 2) * 3 // 4 + 1 for n in self.sizes]

        self.corpus = _corpus(library)
        self.picks = rng.integers(0, len(self.corpus.x), SENTENCES)
        self.pick_list = self.picks.tolist()
        self.arrow = pa.LargeListArray.from_arrays(offsets, np.asarray(self.values))
        self.series = pl.Series(self.arrow)
        self.jagged = torch.nested.nested_tensor_from_jagged(
            torch.as_tensor(self.values), torch.from_numpy(offsets)
        )
        self.renew()

    def renew(self) -> None:
        """Makes our tensors again, so that no call finds what an earlier one worked out."""
        self.x = rg.from_lengths(self.values, self.sizes)
        self.y = rg.from_lengths(self.others, self.sizes)
        self.tokens, self.wide = self.x.with_values(self.ids), self.x.with_values(self.vectors)
        self.keep, self.ranking = map(self.x.with_values, (self.is_positive, self.order))
        self.gappy = rg.from_lengths(self.values, self.gappy_sizes)
        self.deep = rg.from_lengths(self.values, [self.document_sizes, self.sizes])
        self.by_document = rg.flatten(rg.group(self.y, self.document_sizes))

    def split(self, values: Any) -> Any:
        if self.library == "torch":
            return values.split(self.sizes)
        return [values[start:stop] for start, stop in self.bounds]

    def repeat(self, rows: Any) -> Any:
        """A row for each item, in the library's quickest way."""
        if self.library == "torch":
            return rows.index_select(0, self.row_ids)
        return rows.repeat(self.lengths, 0)

    def positions(self) -> Any:
        return self.xp.arange(self.total) - self.repeat(self.starts)

    def places(self) -> Any:
        """The mask of the padded batch, worked out afresh."""
        return self.xp.arange(self.longest) < self.lengths[:, None]


Step: TypeAlias = Callable[[Batch], Any]


@dataclass
class Row:
    """Each of `peers` works in either library, and each of `numpy` and `torch` in that one.

    The peer called "bare" is a single call that checks nothing.
    """

    name: str
    ours: Step
    peers: dict[str, Step] = field(default_factory=dict)
    numpy: dict[str, Step] = field(default_factory=dict)
    torch: dict[str, Step] = field(default_factory=dict)
    target: float = 1.0

    def peers_in(self, library: str) -> dict[str, Step]:
        return self.peers | (self.torch if library == "torch" else self.numpy)


def joined(each: Callable[[Any], Any], source: str = "values") -> Step:
    """The loop that gives each sentence new items."""
    return lambda b: b.xp.concatenate([each(part) for part in b.split(getattr(b, source))])


def stacked(each: Callable[[Any], Any], source: str = "values") -> Step:
    """The loop that gives each sentence one row."""

    def loop(b: Batch) -> Any:
        rows = [each(part) for part in b.split(getattr(b, source))]
        return torch.stack(rows) if b.library == "torch" else np.array(rows)

    return loop


def with_offsets(b: Batch, values: Any, lengths: Any) -> Any:
    """A peer's result, once it has also worked out the offsets that ours comes with."""
    b.xp.asarray(lengths).cumsum(0)
    return values
