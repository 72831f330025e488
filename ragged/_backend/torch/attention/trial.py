"""Tries a kernel of torch's on a tiny case against our own, once for each kind of call.

They are private, and what they compute, or whether they run, differs among cards and versions.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import torch

from ragged._arguments import MAX_SIZE
from ragged._backend.primitives.attending import AttentionOptions, attention
from ragged._backend.torch.attention.varlen import Kernel, window_of
from ragged._backend.torch.backend import TORCH
from ragged._core import level_from_lengths
from ragged._types import Array

_TOLERANCES = {torch.bfloat16: 3e-2, torch.float16: 4e-3, torch.float32: 1e-4}
_QUERIES, _MORE_KEYS = [5, 0, 140, 1, 0, 20], [9, 3, 200, 70, 0, 20]
_DROPOUT = 0.5


def passes(kernel: Kernel, q: Array, k: Array, options: AttentionOptions) -> bool:
    left, right = window_of(options)
    window = left and 5, right and 3
    shape = int(q.shape[2]), bool(q.shape[1] != k.shape[1]), options.queries.same_as(options.keys)
    return _passes(kernel, q.device, q.dtype, *shape, window, options.dropout > 0)


@cache
def _passes(*kind: Any) -> bool:
    # A new thread is free of the caller's tracer, autocast, inference mode and checkpointing.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_Trial(*kind).passes).result()


class _Trial:
    def __init__(self, kernel: Kernel, device: Any, dtype: Any, width: int, *kind: Any) -> None:
        is_grouped, has_equal_lengths, window, self.has_dropout = kind
        self.kernel, self.device, self.dtype, self.width = kernel, device, dtype, width
        self.heads, self.key_heads = 4, 2 if is_grouped else 4
        queries = level_from_lengths(np.array(_QUERIES))
        keys = queries if has_equal_lengths else level_from_lengths(np.array(_MORE_KEYS))
        left, right = (MAX_SIZE if size is None else size for size in window)
        self.options = AttentionOptions(queries, keys, left, right, 0.7 * width**-0.5, 0.0)
        self.random = np.random.default_rng(0)

    def passes(self) -> bool:
        gpus = [self.device] if self.device.type == "cuda" else []
        # The caller may be autograd's own thread for the device, which is then not free.
        with torch.random.fork_rng(gpus), torch.autograd.set_multithreading_enabled(False):
            try:
                return self._agrees() and (not self.has_dropout or self._drops_out())
            except torch.OutOfMemoryError:
                raise
            except RuntimeError:  # which includes NotImplementedError
                return False

    def _agrees(self) -> bool:
        q, k, v, upstream = self._arrays()
        found = self._both_passes(self.options, q, k, v, upstream)
        q, k, v = inputs = [x.double().requires_grad_() for x in (q, k, v)]
        result = attention(TORCH, q, k, v, self.options, None)
        expected = result, *torch.autograd.grad(result, inputs, upstream.double())
        return all(map(self._is_close, found, expected))

    def _drops_out(self) -> bool:
        """Whether both passes drop the same weights, and each head and sequence its own."""
        _, _, v, upstream = self._arrays()
        q, k = torch.zeros_like(upstream), torch.zeros_like(v)
        options, v = self.options._replace(dropout=_DROPOUT), v[:, :1].expand_as(v)
        result, *_, for_v = self._both_passes(options, q, k, v, upstream)
        # The result is linear in the values, so these sums are equal, for each column.
        sums = (result * upstream).sum(0).sum(0), (for_v * v).sum(0).sum(0)
        return self._is_close(*sums) and not self._is_close(result[:, 0], result[:, 1])

    def _arrays(self) -> list[Array]:
        queries, keys = self.options.queries.total, self.options.keys.total
        sizes = (queries, self.heads), *[(keys, self.key_heads)] * 2, (queries, self.heads)
        drawn = (self.random.standard_normal((*size, self.width)) for size in sizes)
        return [torch.from_numpy(x).to(self.dtype) for x in drawn]

    def _both_passes(self, options: AttentionOptions, *arrays: Array) -> list[Array]:
        q, k, v, upstream = (x.detach().to(self.device).requires_grad_() for x in arrays)
        result = self.kernel(q, k, v, options)
        gradients = torch.autograd.grad(result, (q, k, v), upstream)
        return [x.detach().cpu().double() for x in (result, *gradients)]

    def _is_close(self, found: Array, expected: Array) -> bool:
        return bool((found - expected).norm() <= _TOLERANCES[self.dtype] * expected.norm())
