"""The inputs: seeded lengths and values, prepared beforehand in each peer's own form."""

from functools import cached_property
from typing import Any

import awkward as ak
import numpy as np
import pyarrow as pa
import torch

import ragged as rg
from benchmarks.lengths import draw_lengths

ITEMS = 4_000_000


class Workload:
    """`short`, `sentences`, `long`, `skewed`, `batch`, `wide`, or `ids` (a million int64)."""

    def __init__(self, name: str, scale: float = 1.0) -> None:
        self.name = name
        self.rng = np.random.default_rng(0)
        items = {"wide": 100_000, "ids": 1_000_000}.get(name, ITEMS)
        self.item_shape = (256,) if name == "wide" else ()
        self.lengths = draw_lengths(name, max(int(items * scale), 64), self.rng)
        self.offsets = np.concatenate([[0], np.cumsum(self.lengths)])
        self.starts = self.offsets[:-1]
        self.count, self.total = len(self.lengths), int(self.offsets[-1])
        self.values = self.draw(self.total)
        self.x = rg.from_offsets(self.values, self.offsets)

    def draw(self, rows: int) -> Any:
        if self.name == "ids":
            return self.rng.integers(0, 30_000, rows)
        return self.rng.standard_normal((rows, *self.item_shape), np.float32)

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
    def tensors(self) -> tuple[Any, Any, Any]:
        """Values, lengths and offsets for torch."""
        return torch.from_numpy(self.values), torch.tensor(self.lengths), torch.tensor(self.offsets)

    @cached_property
    def jagged(self) -> Any:
        values, _, offsets = self.tensors
        longest = int(self.lengths.max())
        return torch.nested.nested_tensor_from_jagged(values, offsets, max_seqlen=longest)

    @property
    def pads_cheaply(self) -> bool:
        """torch pads jagged tensors for some operations, which skewed lengths cannot afford."""
        return bool(self.count * self.lengths.max() < 25 * self.total)
