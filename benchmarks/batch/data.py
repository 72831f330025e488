"""A batch of 32 sentences, and a row of the table."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import polars as pl
import torch

import ragged as rg
from benchmarks.batch.sentences import VOCABULARY, Sentences, on
from benchmarks.lengths import draw_lengths

SENTENCES, WIDTH = 32, 64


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
    return Corpus(on(library, x.values), x.lod.offsets().copy(), x.to(library), series)


class Batch(Sentences):
    """32 sentences, in the further forms that only the rows for a batch need."""

    def __init__(self, library: str, seed: int, mean_length: float) -> None:
        rng = np.random.default_rng(seed)
        drawn = draw_lengths("sentences", 40 * SENTENCES, rng)[:SENTENCES]
        lengths = np.ceil(drawn * mean_length / 20).astype(np.int64)
        super().__init__(library, lengths, rng)
        self.backend = "torch" if library == "torch" else None  # for `collate`
        self.same_offsets = self.copy(self.offsets)
        self.shuffled_ids = self.row_ids[rng.permutation(self.total)]
        # Eight documents of these sentences, and the sentences with two of them emptied.
        self.document_sizes = [1, 7, 4, 2, 6, 3, 5, 4]
        self.document_offsets = on(library, np.cumsum([0, *self.document_sizes]))
        self.gappy_sizes = [*self.sizes[:-4], 0, sum(self.sizes[-4:-1]), 0, self.sizes[-1]]

        self.rows, self.matrix = self.floats(SENTENCES), self.floats(WIDTH, 16)
        self.vectors, self.upstream = self.floats(self.total, WIDTH), self.floats(SENTENCES, WIDTH)
        self.order = rg.argsort(rg.from_lengths(self.values, lengths)).values
        self.padded, self.mask = rg.pad(rg.from_lengths(self.ids, lengths))
        self.lists = [part.tolist() for part in self.split(self.ids)]
        self.arrays = [on(library, np.array(ids)) for ids in self.lists]
        self.records = [{"ids": ids, "tags": ids[::-1], "label": ids[0] % 2} for ids in self.lists]
        self.array_records = [{"ids": ids, "label": 1} for ids in self.arrays]
        self.word_ids = [[None, *(i * 3 // 4 for i in range(n - 1))] for n in self.sizes]
        self.word_counts = [(n - 2) * 3 // 4 + 1 for n in self.sizes]

        self.corpus = _corpus(library)
        self.picks = rng.integers(0, len(self.corpus.x), SENTENCES)
        self.pick_list = self.picks.tolist()
        self.jagged = torch.nested.nested_tensor_from_jagged(
            torch.as_tensor(self.values), torch.as_tensor(self.offsets)
        )
        self.renew()

    def renew(self) -> None:
        super().renew()
        self.wide, self.ranking = map(self.x.with_values, (self.vectors, self.order))
        self.gappy = rg.from_lengths(self.values, self.gappy_sizes)
        self.deep = rg.from_lengths(self.values, [self.document_sizes, self.sizes])
        self.by_document = rg.flatten(rg.group(self.y, self.document_sizes))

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


def with_offsets(b: Sentences, values: Any, lengths: Any) -> Any:
    """A peer's result, once it has also worked out the offsets that ours comes with."""
    b.xp.asarray(lengths).cumsum(0)
    return values
