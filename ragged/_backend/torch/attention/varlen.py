"""Attention by torch's `varlen_attn`, which is flash attention over offsets."""

from importlib import import_module

import torch

from ragged._backend.dtypes import INT32_MAX
from ragged._backend.primitives.attending import AttentionOptions
from ragged._backend.torch.attention.padded import with_heads
from ragged._backend.torch.backend import TORCH
from ragged._backend.torch.streams import offsets_on, stream_of
from ragged._core import Segments
from ragged._lod.traced import is_traced
from ragged._protocols.hooks import modes
from ragged._types import Array

NO_LIMIT = -1

_MOST_SEQUENCES = 65_535  # since they lie along the second axis of CUDA's grid
_WIDEST_HEAD = 256
_HAS_WINDOWS, _HAS_GROUPED_HEADS = torch.__version__ >= "2.11", torch.__version__ >= "2.12"


def attend(q: Array, k: Array, v: Array, options: AttentionOptions) -> Array:
    if not _HAS_GROUPED_HEADS:
        k, v = with_heads(k, q.shape[1]), with_heads(v, q.shape[1])
    levels = options.queries, options.keys
    return import_module("torch.nn.attention.varlen").varlen_attn(
        *(array.contiguous() for array in (q, k, v)),
        *(_offsets(level, q) for level in levels),
        *map(_length_bound, levels),
        scale=options.scale,
        window_size=window_of(options),
        **({"enable_gqa": True} if q.shape[1] != k.shape[1] else {}),
    )


def may_suit(q: Array, k: Array, v: Array, options: AttentionOptions) -> bool:
    """Whether this card and this torch get such a call right is for a trial to find."""
    width, queries = q.shape[2], options.queries
    return (
        has_flash_attention(q)
        and (q.dtype != torch.float32 and options.dropout == 0)
        and (width % 8 == 0 and width <= _WIDEST_HEAD and v.shape[2] == width)
        and all(array.storage_offset() % 8 == 0 for array in (q, k, v))  # it loads 16 bytes at once
        and (queries.count <= _MOST_SEQUENCES and max(q.shape[0], k.shape[0]) <= INT32_MAX)
        and not _backward_is_wasteful(queries, q, k, v)
        and (queries.same_as(options.keys) or _has_enough_keys(options))
    )


def has_flash_attention(like: Array) -> bool:
    """Whether torch may have the kernel for this device, and `sdpa_kernel` leaves it on."""
    is_nvidia = like.is_cuda and not torch.version.hip
    return bool(is_nvidia and _HAS_WINDOWS and torch.backends.cuda.flash_sdp_enabled())


def window_of(options: AttentionOptions) -> tuple[int, int]:
    left, right = options.left, options.right
    return NO_LIMIT if left >= INT32_MAX else left, NO_LIMIT if right >= INT32_MAX else right


def _backward_is_wasteful(queries: Segments, *arrays: Array) -> bool:
    """It takes scratch memory for 128 more queries in each sequence."""
    return TORCH.is_tracked(*arrays) and 128 * queries.count > 8 * queries.total + (1 << 16)


def _has_enough_keys(options: AttentionOptions) -> bool:
    """torch does not say what a query gives that sees no key, or that stands before them all."""
    if is_traced(options.queries) or is_traced(options.keys):
        return False
    if window_of(options) == (NO_LIMIT, NO_LIMIT) and not options.keys.has_empty:
        return True
    return bool((options.keys.lengths >= options.queries.lengths).all())


def _length_bound(level: Segments) -> int:
    """A traced outer level does not know its longest sequence, and any bound will do.

    But given a bound of 1, the kernel for grouped heads would take no sequence to be empty.
    """
    return getattr(level, "longest", level.total) + int(level.has_empty)


def _offsets(level: Segments, like: Array) -> Array:
    if modes.is_intercepted():  # under which a tensor is of no use later, so is not kept
        return TORCH.offsets(level, like).int()
    return offsets_on(stream_of(like), level, "int32")
