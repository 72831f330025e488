"""Tries `varlen_attn` on a tiny case against our own kernel, once for each kind of call.

torch does not promise where a query stands among more keys, and chooses a kernel by the card.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch

from ragged._arguments import MAX_SIZE
from ragged._backend.primitives.attending import AttentionOptions, attention
from ragged._backend.torch.attention import varlen
from ragged._backend.torch.backend import TORCH
from ragged._core import level_from_lengths
from ragged._types import Array

_TOLERANCES = {torch.bfloat16: 2e-2, torch.float16: 3e-3}
_QUERIES, _MORE_KEYS = [5, 0, 140, 1, 0, 20], [9, 3, 200, 70, 0, 20]
_SHORT_REACH = 3


class _Kind(NamedTuple):
    device: Any
    dtype: Any
    width: int
    is_grouped: bool
    has_equal_lengths: bool
    left: int
    right: int


def passes(q: Array, k: Array, options: AttentionOptions) -> bool:
    left, right = (min(size, _SHORT_REACH) for size in varlen.window_of(options))
    is_grouped, is_equal = bool(q.shape[1] != k.shape[1]), options.queries.same_as(options.keys)
    return _passes(_Kind(q.device, q.dtype, int(q.shape[2]), is_grouped, is_equal, left, right))


@cache
def _passes(kind: _Kind) -> bool:
    # A new thread is free of the caller's tracer, autocast, inference mode and checkpointing.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_agrees, kind).result()


def _agrees(kind: _Kind) -> bool:
    options, arrays = _case(kind)
    q, k, v, upstream = (x.double().requires_grad_() for x in arrays)
    expected = _both_passes(attention(TORCH, q, k, v, options, None), upstream, q, k, v)
    q, k, v, upstream = (x.to(kind.device, copy=True).requires_grad_() for x in arrays)
    try:
        found = _both_passes(varlen.attend(q, k, v, options), upstream, q, k, v)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError:  # as on a card that is too old, or has too little memory on its chip
        return False
    pairs = zip(found, expected, strict=True)
    return all((a.cpu() - b).norm() <= _TOLERANCES[kind.dtype] * b.norm() for a, b in pairs)


def _case(kind: _Kind) -> tuple[AttentionOptions, list[Array]]:
    """With q, k, v and the gradient of the result, on the host. It leaves torch's seed alone."""
    queries = level_from_lengths(np.array(_QUERIES))
    keys = queries if kind.has_equal_lengths else level_from_lengths(np.array(_MORE_KEYS))
    left, right = (MAX_SIZE if n == varlen.NO_LIMIT else n for n in (kind.left, kind.right))
    options = AttentionOptions(queries, keys, left, right, 0.7 * kind.width**-0.5, 0.0)
    of_queries, of_keys = (queries.total, 4), (keys.total, 2 if kind.is_grouped else 4)
    shapes, random = (of_queries, of_keys, of_keys, of_queries), np.random.default_rng(0)
    drawn = (random.standard_normal((*shape, kind.width)) for shape in shapes)
    return options, [torch.from_numpy(array).to(kind.dtype) for array in drawn]


def _both_passes(result: Array, upstream: Array, *inputs: Array) -> list[Array]:
    # autograd's own thread for the device may be the one that waits for this trial.
    with torch.autograd.set_multithreading_enabled(False):
        return [result, *torch.autograd.grad(result, inputs, upstream)]
