"""Attention by torch's CUDA kernels that take offsets, and which calls they could get right."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import torch

from ragged._backend.dtypes import INT32_MAX
from ragged._backend.primitives.attending import AttentionOptions
from ragged._backend.streams import Stream, kept
from ragged._backend.torch.attention.padded import with_heads
from ragged._backend.torch.backend import TORCH
from ragged._backend.torch.streams import stream_of
from ragged._core import Segments
from ragged._lod.traced import is_traced
from ragged._protocols.hooks import modes, varlen_kernels
from ragged._types import Array

Kernel: TypeAlias = Callable[[Array, Array, Array, AttentionOptions], Array]

_MOST_SEQUENCES = 65_535  # since they lie along the second or third axis of CUDA's grid
_WIDEST_HEAD = 256


def kernels_for(q: Array, k: Array, v: Array, options: AttentionOptions) -> list[Kernel]:
    """The fastest first. Whether this card and this torch can run one is for a trial to find."""
    width, queries, keys = q.shape[2], options.queries, options.keys
    if not (
        is_on_cuda(q)
        and (width % 8 == 0 and width <= _WIDEST_HEAD and v.shape[2] == width)
        and (q.storage_offset() % 8, k.storage_offset() % 8, v.storage_offset() % 8) == (0, 0, 0)
        and (queries.count <= _MOST_SEQUENCES and max(q.numel(), k.numel()) <= INT32_MAX)
        and (queries.same_as(keys) or _has_enough_keys(options))
    ):
        return []
    kernels: list[Kernel] = []
    if q.dtype != torch.float32 and torch.backends.cuda.flash_sdp_enabled():
        kernels.append(flash)
    has_no_window = window_of(options) in ((None, None), (None, 0))
    if has_no_window and torch.backends.cuda.mem_efficient_sdp_enabled() and _is_even(queries):
        kernels.append(efficient)
    return kernels


def is_on_cuda(like: Array) -> bool:
    return bool(like.is_cuda and not torch.version.hip)


def window_of(options: AttentionOptions) -> tuple[int | None, int | None]:
    left, right = options.left, options.right
    return None if left >= INT32_MAX else left, None if right >= INT32_MAX else right


def _has_enough_keys(options: AttentionOptions) -> bool:
    """torch does not say what a query gives that sees no key, or that stands before them all."""
    if is_traced(options.queries) or is_traced(options.keys):
        return False
    if window_of(options)[1] is None and not options.keys.has_empty:
        return True
    return bool((options.keys.lengths >= options.queries.lengths).all())


def _is_even(level: Segments) -> bool:
    """Whether it could be padded, as the scratch memory of `efficient` is."""
    return not is_traced(level) and level.count * level.longest <= max(8 * level.total, 1 << 16)


def flash(q: Array, k: Array, v: Array, options: AttentionOptions) -> Array:
    arrays, window = [q.contiguous(), k.contiguous(), v.contiguous()], window_of(options)
    return varlen_kernels.flash(
        arrays, *_bounds(q, options), window, options.scale, options.dropout
    )


def efficient(q: Array, k: Array, v: Array, options: AttentionOptions) -> Array:
    arrays = [with_heads(x, q.shape[1]).contiguous() for x in (q, k, v)]
    (offsets, longest), is_causal = _bounds(q, options), options.right == 0
    return varlen_kernels.efficient(
        arrays, offsets, longest, is_causal, options.scale, options.dropout
    )


def _bounds(like: Array, options: AttentionOptions) -> tuple[list[Array], list[int]]:
    """The offsets of the queries and the keys, and for each a length that none exceeds."""
    levels = options.queries, options.keys
    if modes.is_intercepted():  # under which a tensor is of no use later, so is not kept
        offsets = [TORCH.offsets(level, like).int() for level in levels]
    else:
        stream = stream_of(like)
        offsets = [_offsets(stream, level) for level in levels]
    # A traced outer level does not know its longest sequence. Given a longest of 1, flash attention
    # would take every sequence to have a query.
    return offsets, [getattr(x, "longest", x.total) + int(x.has_empty) for x in levels]


@kept
def _offsets(stream: Stream, level: Segments) -> Array:
    with torch.inference_mode(False):  # or autograd could not use them later
        return stream.upload(level.offsets.astype(np.int32))
