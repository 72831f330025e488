"""The inputs: seeded lengths and values, prepared beforehand in each peer's own form."""

from functools import cached_property
from typing import Any

import awkward as ak
import ml_dtypes
import numpy as np
import polars as pl
import pyarrow as pa
import torch

import ragged as rg
from benchmarks.lengths import draw_lengths

ITEMS = 4_000_000
_MOST_TO_LOOP = 10_000


def to_torch(array: Any) -> Any:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def corpus_lengths(conllu_path: str | None) -> Any:
    return None if conllu_path is None else rg.load(conllu_path, "id")["id"].lod.lengths("sent")


class Workload:
    """A name is one from `draw_lengths`, and then perhaps a dtype or a width, as in "long x8".

    `wide` is sentences of width 256, `ids` is a million int64, and `documents` are the outer level
    of a tensor of sentences.
    """

    def __init__(self, name: str, scale: float = 1.0, corpus: Any = None) -> None:
        self.name, *options = name.split()
        self.rng = np.random.default_rng(0)
        width = next((int(o[1:]) for o in options if o[0] == "x"), 256 * (name == "wide"))
        dtype = next((o for o in options if o[0] != "x"), "int64" if name == "ids" else "float32")
        self.dtype = np.dtype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
        self.item_shape = (width,) if width else ()
        items = {"wide": 100_000, "ids": 1_000_000}.get(name, ITEMS // max(width, 1))
        items = max(int(items * scale), 64)
        if self.name == "corpus":
            self.lengths = np.tile(corpus, max(items // corpus.sum(), 1))
        else:
            self.lengths = draw_lengths(self.name, items, self.rng)
        levels = [self.lengths]
        if self.name == "documents":
            firsts = np.flatnonzero(np.append(True, self.rng.random(len(self.lengths) - 1) < 1 / 6))
            levels.insert(0, np.diff(firsts, append=len(self.lengths)))
            self.lengths = np.add.reduceat(self.lengths, firsts)
        self.offsets = np.concatenate([[0], np.cumsum(self.lengths)])
        self.starts = self.offsets[:-1]
        self.count, self.total = len(self.lengths), int(self.offsets[-1])
        self.values = self.draw(self.total)
        self.x = rg.from_lengths(self.values, levels)

    def draw(self, rows: int) -> Any:
        if self.name == "ids":
            return self.rng.integers(0, 30_000, rows)
        return self.rng.standard_normal((rows, *self.item_shape), np.float32).astype(self.dtype)

    @property
    def suits_awkward(self) -> bool:
        return not self.item_shape and self.dtype.itemsize > 2

    @property
    def tolerance(self) -> float:
        """Some peers add 16-bit floats in 16 bits, or two million float32 one by one."""
        return 0.3 if self.dtype.itemsize == 2 else 1e-2 if self.name == "skewed" else 1e-4

    @cached_property
    def filled(self) -> tuple[Any, Any]:
        """The starts and lengths of the sequences that have items, which `reduceat` needs."""
        return self.starts[self.lengths > 0], self.lengths[self.lengths > 0]

    def repeat(self, rows: Any) -> Any:
        return np.repeat(rows, self.lengths, axis=0)

    @cached_property
    def row_ids(self) -> Any:
        return self.repeat(np.arange(self.count))

    @cached_property
    def awkward(self) -> Any:
        return ak.unflatten(self.values, self.lengths)

    @cached_property
    def arrow(self) -> Any:
        return pa.LargeListArray.from_arrays(self.offsets, self.values)

    @cached_property
    def polars(self) -> Any:
        return pl.Series(self.arrow)

    @cached_property
    def parts(self) -> list[Any]:
        """A view of each sequence, for a loop. There are none if a loop would stand no chance."""
        return np.split(self.values, self.offsets[1:-1]) if self.count < _MOST_TO_LOOP else []

    @cached_property
    def tensors(self) -> tuple[Any, Any, Any]:
        """Values, lengths and offsets for torch."""
        return to_torch(self.values), torch.tensor(self.lengths), torch.tensor(self.offsets)

    @cached_property
    def jagged(self) -> Any:
        values, _, offsets = self.tensors
        longest = int(self.lengths.max())
        return torch.nested.nested_tensor_from_jagged(values, offsets, max_seqlen=longest)

    @property
    def pads_cheaply(self) -> bool:
        """torch pads jagged tensors for some operations, which skewed lengths cannot afford."""
        return bool(self.count * self.lengths.max() < 25 * self.total)
