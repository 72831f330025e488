"""Where each token of a batch stands in the rows that a model is given."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from ragged._backend import is_array, to_host
from ragged._convert.no_items import is_undecided
from ragged._errors import RaggedError
from ragged._lod import LoD, in_items, trusted_lod
from ragged._lod.alignment import check_item_counts, check_levels
from ragged._ops.operands import as_tensor
from ragged._tensor.tensor import RaggedTensor
from ragged._text.packing import Packed
from ragged._types import LISTS, Array, HostArray


class Layout:
    """One row that holds every token of a tensor, or else the rows of a `Packed`.

    `lod` is the structure that the user gave, and `sequences` its outermost level, in tokens.
    `segments` cuts the rows, end to end, into what attends to itself: those sequences, or the
    segments of the `Packed`.
    """

    def __init__(self, batch: RaggedTensor | Packed) -> None:
        self.packed = batch if isinstance(batch, Packed) else None
        if isinstance(batch, Packed):
            self.shape = tuple(batch.sequence_ids.shape)
            self.segments = LoD.from_offsets(to_host(batch.cu_seqlens))
            places = batch.unpack(np.arange(prod(self.shape)).reshape(self.shape))
            self.lod, self._places = places.lod, places.values
            self.sequences = self.lod
        else:
            self.lod, self._places = batch.lod, np.arange(batch.lod.num_items)
            self.shape = 1, self.lod.num_items
            self.sequences = trusted_lod((in_items(self.lod, 0),), self.lod.names[:1])
            self.segments = self.sequences

    def read(self, field: Any, name: str) -> HostArray:
        """The integers of a field that has one for each token, in the user's order."""
        if self.packed is not None and is_array(field):
            field = self.packed.unpack(field)
        x = as_tensor(field, name)
        check_levels(self.lod, x.lod, ("input_ids", name), min(self.lod.depth, x.depth) - 1)
        check_item_counts(self.lod, x.lod, ("input_ids", name))
        values = to_host(x.values)
        if values.ndim != 1 or not (values.dtype.kind in "biu" or is_undecided(values)):
            items = f"{values.dtype} of item shape {values.shape[1:]}"
            raise TypeError(f"{name} must have one integer for each token, not {items}")
        return values.astype(np.int64)

    def place(self, values: HostArray, fill: int) -> RaggedTensor:
        """From the user's order to that of the rows, cut into segments, with `fill` as padding."""
        placed = np.full(prod(self.shape), fill, values.dtype)
        placed[self._places] = values
        return RaggedTensor(placed, self.segments)

    def ragged(self, rows: Array) -> RaggedTensor:
        """From a model's `(rows, length, ...)` to the user's structure."""
        if self.packed is not None:
            return self.packed.unpack(rows)
        return RaggedTensor(rows.squeeze(0), self.lod)


def read_batch(input_ids: Any, fields: dict[str, Any]) -> tuple[Layout, dict[str, Any]]:
    """The layout, and all the fields by name: those that were given, and any that were packed."""
    fields = {name: field for name, field in fields.items() if field is not None}
    if not isinstance(input_ids, Packed):
        _refuse_common_mistakes(input_ids)
        ids = as_tensor(input_ids, "input_ids")
        return Layout(ids), {"input_ids": ids, **fields}
    packed = input_ids.fields
    if len(packed) == 1:
        packed = {"input_ids": next(iter(packed.values()))}
    if "input_ids" not in packed:
        raise RaggedError(f"one packed field must be called input_ids, but they are {list(packed)}")
    if twice := packed.keys() & fields.keys():
        raise TypeError(f"{min(twice)} is both packed and given as a keyword")
    return Layout(input_ids), packed | fields


def _refuse_common_mistakes(input_ids: Any) -> None:
    if is_array(input_ids):
        raise TypeError(
            "input_ids must be ragged, not an array; tokenize a list of texts without padding or "
            "return_tensors, or use ragged.unpad(input_ids, mask=attention_mask)"
        )
    if isinstance(input_ids, Mapping):
        raise TypeError("input_ids is a dict; pass a tokenizer's output as keywords, with **")
    first = input_ids[0] if isinstance(input_ids, LISTS) and input_ids else input_ids
    if isinstance(first, str):
        raise TypeError("input_ids must be integers, not text; tokenize it first")
