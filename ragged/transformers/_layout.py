"""Where each token of a ragged batch stands in the rows that a model is given."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
import torch

from ragged._backend import is_array, to_host
from ragged._convert.no_items import is_undecided
from ragged._errors import RaggedError
from ragged._lod import LoD, in_items, trusted_lod
from ragged._lod.alignment import check_item_counts, check_levels
from ragged._ops.operands import as_tensor
from ragged._tensor.tensor import RaggedTensor
from ragged._text.packing import Packed
from ragged._types import LISTS, Array, HostArray, Side
from ragged.transformers._tokens import packed, padded_on, placed


class Layout:
    """The rows of a `Packed`; or a tensor, padded on that `side` or else as one row.

    `lod` is the structure that the user gave, and `sequences` its outermost level, in tokens.
    `tokens` is what the model will find: in a `Packed`, a row's padding counts as a sequence.
    """

    def __init__(self, batch: RaggedTensor | Packed, side: Side | None) -> None:
        self.packed = batch if isinstance(batch, Packed) else None
        if isinstance(batch, Packed):
            shape = tuple(batch.sequence_ids.shape)
            self.tokens = packed(shape, LoD.from_offsets(to_host(batch.cu_seqlens)))
            places = batch.unpack(self.tokens.places.reshape(shape))
            self.lod = self.sequences = places.lod
            self._places = places.values
            return
        self.lod = batch.lod
        self.sequences = trusted_lod((in_items(self.lod, 0),), self.lod.names[:1])
        if side is None:
            self.tokens = packed((1, self.lod.num_items), self.sequences)
        else:
            self.tokens = padded_on(side, self.sequences.lengths())
        self._places = self.tokens.places

    def aligned(self, field: Any, name: str) -> Array:
        """The values of a field that has an item for each token, in the user's order."""
        if self.packed is not None and is_array(field):
            field = self.packed.unpack(field)
        x = as_tensor(field, name)
        check_levels(self.lod, x.lod, ("input_ids", name), min(self.lod.depth, x.depth) - 1)
        check_item_counts(self.lod, x.lod, ("input_ids", name))
        return x.values

    def integers(self, field: Any, name: str) -> HostArray:
        values = to_host(self.aligned(field, name))
        if values.ndim != 1 or not (values.dtype.kind in "biu" or is_undecided(values)):
            items = f"{values.dtype} of item shape {values.shape[1:]}"
            raise TypeError(f"{name} must have one integer for each token, not {items}")
        return values.astype(np.int64)

    def place(self, values: Array, fill: int = 0) -> Array:
        """From the user's order to `(rows, length, ...)`, with `fill` as padding."""
        shape = self.tokens.shape
        return placed(torch.as_tensor(values), self._places, prod(shape), fill).unflatten(0, shape)

    def ragged(self, rows: Array) -> RaggedTensor:
        """The inverse of `place`, in the user's structure."""
        if self.packed is not None:
            return self.packed.unpack(rows)
        return RaggedTensor(self.tokens.gather(rows), self.lod)


def read_batch(input_ids: Any, fields: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The tensor or `Packed` that has the structure, and all the fields, those packed included."""
    fields = {name: field for name, field in fields.items() if field is not None}
    if (input_ids is None) == ("inputs_embeds" not in fields):
        raise TypeError("give either input_ids or inputs_embeds")
    if input_ids is None:
        return as_tensor(fields["inputs_embeds"], "inputs_embeds"), fields
    if not isinstance(input_ids, Packed):
        ids = read_ids(input_ids, "input_ids")
        return ids, {"input_ids": ids, **fields}
    inside = input_ids.fields
    if len(inside) == 1:
        inside = {"input_ids": next(iter(inside.values()))}
    if "input_ids" not in inside:
        raise RaggedError(f"one packed field must be called input_ids, but they are {list(inside)}")
    if twice := inside.keys() & fields.keys():
        raise TypeError(f"{min(twice)} is both packed and given as a keyword")
    return input_ids, inside | fields


def read_ids(ids: Any, name: str) -> RaggedTensor:
    if is_array(ids):
        raise TypeError(
            f"{name} must be ragged, not an array; tokenize a list of texts without padding or "
            "return_tensors, or use ragged.unpad(input_ids, mask=attention_mask)"
        )
    if isinstance(ids, Mapping):
        way = "as keywords, with **" if name == "input_ids" else "by its input_ids"
        raise TypeError(f"{name} is a dict; pass a tokenizer's output {way}")
    first = ids
    while isinstance(first, LISTS) and first:
        first = first[0]
    if isinstance(first, str):
        raise TypeError(f"{name} must be integers, not text; tokenize it first")
    return as_tensor(ids, name)
