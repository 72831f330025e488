"""Finds the tokens among the places of a batch, from the arguments of a model's call."""

from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch

from ragged._backend import backend_of
from ragged._errors import RaggedError
from ragged._lod import LoD
from ragged._tensor.tensor import RaggedTensor
from ragged._types import Array, HostArray, Integers, Side
from ragged.transformers._host import on_device, on_host

Call: TypeAlias = dict[str, Any]  # a model's arguments, by name

NO_LOSS = -100
_LARGE_BYTES = 1 << 25
PER_TOKEN = ("input_ids", "inputs_embeds", "position_ids", "token_type_ids")
# The keywords that tell flash attention and state-space kernels where packed sequences end.
BOUNDARIES = ("cu_seq_lens_q", "cu_seq_lens_k", "max_length_q", "max_length_k", "seq_idx")
NO_PADDING = "there is no padding"
FOR_GENERATE = (
    "for generate, use ids, mask = ragged.pad(x, side='left') and pass attention_mask=mask"
)


class Obstacle(RaggedError):
    """Why a call has to run as it would without us. The message is the key in `usage`."""


class Tokens(NamedTuple):
    """The `places` of the tokens in a batch of this `shape`, counted over all its rows in turn.

    `sequences` cuts those tokens into what attends to itself: rows, or the parts of packed rows.
    In the row of a prefix tree, the tokens of several sequences have one place.
    """

    shape: tuple[int, ...]
    places: Integers
    sequences: LoD
    is_packed: bool = False

    @property
    def mask(self) -> HostArray:
        mask = np.zeros(self.shape, bool)
        mask.flat[self.places] = True
        return mask

    @property
    def has_padding(self) -> bool:
        return len(self.places) < prod(self.shape)

    @property
    def side(self) -> Side:
        """Where the padding is: "left" if any row has some before its tokens."""
        mask = self.mask
        return "left" if (mask.any(1) & ~mask[:, 0]).any() else "right"

    @property
    def has_gaps(self) -> bool:
        """Whether any row has padding between two of its tokens."""
        runs = np.count_nonzero(np.diff(self.mask, axis=1, prepend=False, append=False), axis=1)
        return bool((runs > 2).any())

    def gather(self, rows: Array) -> Array:
        """From `(rows, length, ...)` to `(tokens, ...)`. A single row stands for all."""
        flat = rows.expand(*self.shape, *rows.shape[2:]).flatten(0, 1)
        return flat if len(self.places) == len(flat) else picked(flat, self.places)

    def scatter(self, values: Array, fill: float = 0) -> Array:
        """The inverse of `gather`."""
        if self.has_padding:
            values = placed(values, self.places, prod(self.shape), fill)
        return values.unflatten(0, self.shape)


def picked(values: Array, numbers: Integers) -> Array:
    """Those rows. The gradients of one that is repeated are added up in float32 at least."""
    return backend_of(values).rows_at(values, numbers)


def placed(values: Array, places: Integers, size: int, fill: float = 0) -> Array:
    shape = size, *values.shape[1:]
    if values.is_cpu and not fill and prod(shape) * values.itemsize > _LARGE_BYTES:
        # NumPy's zeros take no memory until they are written to, and most padded logits never are.
        blank = np.zeros(prod(shape) * values.itemsize, np.uint8)
        rows = torch.frombuffer(blank, dtype=values.dtype).view(shape).detach()
    else:
        rows = values.new_full(shape, fill)
    return rows.index_copy_(0, on_device(places, values), values)


def masked(mask: HostArray) -> Tokens:
    return Tokens(mask.shape, np.flatnonzero(mask), LoD.from_lengths(mask.sum(1)))


def packed(shape: tuple[int, ...], sequences: LoD) -> Tokens:
    return Tokens(shape, np.arange(sequences.num_items), sequences, is_packed=True)


def padded_on(side: Side, lengths: Integers, width: int = 0) -> Tokens:
    """Rows as long as the longest sequence, or as `width` if that is more."""
    mask = np.arange(lengths.max(initial=width)) < lengths[:, None]
    return masked(mask if side == "right" else mask[:, ::-1])


def fits(field: Array, tokens: Tokens) -> bool:
    """Whether it has an entry for each place. A single row stands for all."""
    return tuple(field.shape[:2]) in (tokens.shape, (1, tokens.shape[1]))


def without_firsts(labels: Array, tokens: Tokens, shift: int = 0) -> Array:
    """The labels, less the first of each sequence, which only the one before could predict.

    Labels that have been moved back by a `shift` of 1 have it at the end of that one.
    """
    offsets, is_filled = tokens.sequences.offsets(), tokens.sequences.lengths() > 0
    places = tokens.places[(offsets[1:] - 1 if shift else offsets[:-1])[is_filled]]
    return labels.flatten().index_fill(0, on_device(places, labels), NO_LOSS).view(labels.shape)


def empty_mask(rows: int = 1) -> Array:
    """A mask for packed rows, which any attention but ours refuses, so that none mixes them.

    transformers passes on a mask with four axes as it is, and builds no mask of all pairs.
    """
    return torch.ones((rows, 1, 0, 0), dtype=torch.bool, device="cpu")


def is_empty_mask(mask: object) -> bool:
    return isinstance(mask, torch.Tensor) and mask.shape[1:] == (1, 0, 0)


def needs_unpacking(call: Mapping[str, Any]) -> bool:
    """Whether the call cannot run as usual, since the model itself would mix its sequences."""
    return call.get("cu_seq_lens_q") is not None or is_empty_mask(call.get("attention_mask"))


def inputs_of(call: Mapping[str, Any]) -> Array:
    ids = call.get("input_ids")
    return call.get("inputs_embeds") if ids is None else ids


def find_tokens(call: Call) -> Tokens:
    """Raises `Obstacle` unless the batch is made of rows that are whole, padded or packed."""
    inputs, mask = inputs_of(call), call.get("attention_mask")
    if isinstance(inputs, RaggedTensor):
        raise TypeError("a model takes no RaggedTensor; call ragged.transformers.forward(model, x)")
    if not torch.is_tensor(inputs) or inputs.ndim != 2 + (call.get("input_ids") is None):
        raise Obstacle("the input is not a batch of rows")
    shape, mask = tuple(inputs.shape[:2]), None if is_empty_mask(mask) else mask
    if mask is not None and getattr(mask, "shape", None) != shape:
        raise Obstacle("the mask is not one number for each place")
    if call.get("cu_seq_lens_q") is not None:
        if mask is not None and not on_host(mask).all():
            raise Obstacle("give either an attention_mask or cu_seq_lens_q, not both")
        return packed(shape, _given_sequences(call, prod(shape)))
    if mask is None:
        return _cut_by_positions(shape, call)
    numbers = on_host(mask).float().numpy(force=True)
    is_kept = numbers == 1
    if not is_kept.any() or numbers[~is_kept].any():
        raise Obstacle("the mask keeps nothing, or has other numbers than 0 and 1")
    return masked(is_kept)


def _given_sequences(call: Call, size: int) -> LoD:
    offsets, key_offsets = on_host(call["cu_seq_lens_q"]), call.get("cu_seq_lens_k")
    if key_offsets is not None and not torch.equal(offsets, on_host(key_offsets)):
        raise Obstacle("cu_seq_lens_q and cu_seq_lens_k differ")
    if (sequences := LoD.from_offsets(offsets)).num_items != size:
        raise Obstacle(
            f"cu_seq_lens_q covers {sequences.num_items} tokens, but the model was given {size}. "
            f"To train on batches that get split, use Collator; {FOR_GENERATE}"
        )
    return sequences


def _cut_by_positions(shape: tuple[int, ...], call: Call) -> Tokens:
    positions = call.get("position_ids")
    if positions is None and not needs_unpacking(call):
        return masked(np.ones(shape, bool))
    if positions is None or positions.shape not in (shape, (1, shape[1])):
        raise Obstacle(NO_PADDING)
    steps = np.diff(on_host(positions).expand(shape).numpy(force=True))
    if not (steps < 1).any() and not needs_unpacking(call):
        if (steps > 1).any():  # where some models cut the row, and others do not
            raise Obstacle(NO_PADDING)
        return masked(np.ones(shape, bool))
    starts = np.flatnonzero(np.insert(steps < 1, 0, True, axis=1))
    return packed(shape, LoD.from_offsets(np.append(starts, prod(shape))))
