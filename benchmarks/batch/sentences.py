"""Any number of sentences, with their words and entities, in every contender's own form."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import torch

import ragged as rg

VOCABULARY = 30_000
_LABELS = np.array(["LOC", "MISC", "ORG", "PER"], "T")


def on(library: str, array: Any) -> Any:
    return torch.from_numpy(array) if library == "torch" else array


@dataclass
class Vocabulary:
    """Words of 2 to 9 letters. One in ten has no id, and each has a weight and some pieces."""

    words: Any
    ids: dict[str, int]
    weights: Any
    pieces: rg.RaggedTensor
    piece_offsets: Any


@cache
def _vocabulary(library: str) -> Vocabulary:
    rng = np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = ["".join(rng.choice(letters, size)) for size in rng.integers(2, 10, VOCABULARY)]
    counts = rng.geometric(0.6, VOCABULARY)
    pieces = rg.from_lengths(on(library, rng.integers(0, VOCABULARY, counts.sum())), counts)
    return Vocabulary(
        np.array(words, "T"),
        {word: number for number, word in enumerate(words) if number % 10 != 9},
        on(library, rng.standard_normal(VOCABULARY, np.float32)),
        pieces,
        on(library, pieces.lod.offsets().copy()),
    )


class Sentences:
    """`library` is "numpy" or "torch". Peers find their offsets and lengths ready, in that one."""

    def __init__(self, library: str, lengths: Any, rng: np.random.Generator) -> None:
        self.library, self.rng = library, rng
        self.xp: Any = torch if library == "torch" else np
        offsets = np.append(0, lengths.cumsum())
        self.sizes, self.total, self.longest = lengths.tolist(), int(offsets[-1]), lengths.max()
        self.bounds = list(pairwise(offsets.tolist()))
        self.lengths, self.offsets = on(library, lengths), on(library, offsets)
        self.starts = self.offsets[:-1]
        self.row_ids = on(library, np.arange(len(lengths)).repeat(lengths))
        self.quarters, self.halves = self.lengths // 4, (self.lengths + 1) // 2

        self.values, self.others = self.floats(self.total), self.floats(self.total)
        self.is_positive = self.values > 0
        self.arrow = pa.LargeListArray.from_arrays(offsets, np.asarray(self.values))
        self.series = pl.Series(self.arrow)
        self._draw_words(offsets)
        self._draw_entities(offsets)

    def _draw_words(self, offsets: Any) -> None:
        """As in real text, a word's frequency falls in proportion to its rank."""
        self.vocabulary = _vocabulary(self.library)
        ids = (VOCABULARY ** self.rng.random(self.total)).astype(np.int64)
        self.ids, self.strings = on(self.library, ids), self.vocabulary.words[ids]
        self.id_series = pl.Series(pa.LargeListArray.from_arrays(offsets, ids))
        self.word_lists = self._lists(self.strings)
        widths = rg.from_offsets(np.strings.str_len(self.strings) + 1, offsets)
        self.character_ends = on(self.library, rg.cumsum(widths).values)

    def _draw_entities(self, offsets: Any) -> None:
        """They have a mean of two words, and cover one word in five."""
        begins = self.rng.random(self.total) < 0.5
        begins[offsets[:-1]] = True
        edges = np.append(np.flatnonzero(begins), self.total)
        chosen = np.flatnonzero(self.rng.random(len(edges) - 1) < 0.2)
        firsts, sizes = edges[chosen], np.diff(edges)[chosen]
        self.span_offsets = np.searchsorted(firsts, offsets)
        owners = np.asarray(self.row_ids)[firsts]
        starts = firsts - offsets[owners]
        self.span_owners = on(self.library, owners)
        self.span_starts, self.span_stops = (on(self.library, x) for x in (starts, starts + sizes))
        self.span_labels = self.rng.choice(_LABELS, len(firsts))
        self.span_characters = self.character_ends[firsts] - 1
        labels = rg.from_offsets(self.span_labels, self.span_offsets)
        spans = labels.with_values(starts), labels.with_values(starts + sizes), labels
        self.span_lists = [x.tolist() for x in spans]
        self.tag_strings = rg.spans_to_tags(*spans, rg.LoD.from_offsets(offsets)).values
        self.tag_lists = self._lists(self.tag_strings)

    def renew(self) -> None:
        """Makes our tensors again, so that no call finds what an earlier one worked out."""
        self.x = rg.from_lengths(self.values, self.sizes)
        self.y = rg.from_lengths(self.others, self.sizes)
        self.tokens, self.keep = map(self.x.with_values, (self.ids, self.is_positive))
        self.words, self.tags = map(self.x.with_values, (self.strings, self.tag_strings))
        self.ends = self.x.with_values(self.character_ends)
        self.characters = rg.from_offsets(self.span_characters, self.span_offsets)
        columns = self.span_starts, self.span_stops, self.span_labels
        self.entities = rg.Spans(*map(self.characters.with_values, columns))

    def floats(self, *shape: int) -> Any:
        return on(self.library, self.rng.standard_normal(shape, np.float32))

    def _lists(self, values: Any) -> list[list[Any]]:
        items = values.tolist()
        return [items[start:stop] for start, stop in self.bounds]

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

    def ranges(self, starts: Any, lengths: Any) -> Any:
        """`lengths[i]` numbers from `starts[i]` on, for each i."""
        ends = lengths.cumsum(0)
        spread = torch.repeat_interleave if self.library == "torch" else np.repeat
        return self.xp.arange(int(ends[-1])) + spread(starts - ends + lengths, lengths)

    def copy(self, values: Any) -> Any:
        return values.clone() if self.library == "torch" else values.copy()
