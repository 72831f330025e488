"""The primitives of attention. Their arrays have the shape `(items, heads, width)`."""

from collections.abc import Iterator
from math import inf
from typing import Any, NamedTuple

from ragged._backend.dtypes import INT64, is_float
from ragged._backend.primitives import Backend, Backward, Spec, primitive
from ragged._backend.primitives.padded_groups import (
    MOST_ELEMENTS,
    PaddedGroup,
    in_original_order,
    similar_pairs,
)
from ragged._core import Segments
from ragged._lod.traced import is_traced
from ragged._types import Array, Integers

SEED_LIMIT = 1 << 32
_LOW_BITS = SEED_LIMIT - 1
_BLOCK_QUERIES = 256


class AttentionOptions(NamedTuple):
    """Query i of m sees those of its n keys from `i + n - m - left` to `i + n - m + right`."""

    queries: Segments
    keys: Segments
    left: int
    right: int
    scale: float
    dropout: float


def _result(backend: Backend, q: Array, k: Array, v: Array, *_: object) -> list[Spec]:
    return [Spec((*q.shape[:2], v.shape[2]), backend.dtype_of(q))]


def _fits(
    backend: Backend, q: Array, k: Array, v: Array, options: AttentionOptions, seeds: Array | None
) -> bool:
    if not (q.ndim == k.ndim == v.ndim == 3 and q.shape[1] and k.shape[1]):
        return False
    queries, keys, dropout = options.queries, options.keys, options.dropout
    has_seeds = seeds is not None and seeds.shape == q.shape[:2]
    return (
        (len(q), len(k), keys.count) == (queries.total, keys.total, queries.count)
        and (q.shape[1] % k.shape[1], q.shape[2], v.shape[:2]) == (0, k.shape[2], k.shape[:2])
        and q.dtype == k.dtype == v.dtype
        and is_float(backend.dtype_of(q))
        and min(options.left, options.right) >= 0
        and (dropout == 0 or (0 < dropout <= 1 and has_seeds and backend.dtype_of(seeds) == INT64))
    )


def _gradient(backend: Backend, backward: Backward, *arguments: Any) -> tuple[Array, Array, Array]:
    return attention_gradients(backend, backward.upstream, *arguments)


@primitive(_result, _gradient, reads=lambda *_: "arguments", accepts=_fits)
def attention(
    backend: Backend, q: Array, k: Array, v: Array, options: AttentionOptions, seeds: Array | None
) -> Array:
    """The three arrays have one float dtype.

    Dropout needs `seeds`, one for each query and head, below `SEED_LIMIT`. Which weights it zeroes
    follows from those, so no mask is kept for the gradient.
    """
    groups = _groups(q, v, options)
    parts = [_DenseAttention(backend, group, q, k, v, options, seeds).result() for group in groups]
    return in_original_order(backend, parts, groups, options.queries)


@primitive()
def attend(backend: Backend, q: Array, k: Array, v: Array, options: AttentionOptions) -> Array:
    """`attention` with new seeds, which only torch can draw. A kernel may drop other weights."""
    seeds = None
    if options.dropout:
        seeds = backend.xp.randint(SEED_LIMIT, q.shape[:2], device=q.device)
    return attention(backend, q, k, v, options, seeds)


def _upstream_fits(backend: Backend, upstream: Array, *arguments: Any) -> bool:
    spec = Spec(upstream.shape, backend.dtype_of(upstream))
    return _fits(backend, *arguments) and [spec] == _result(backend, *arguments)


@primitive(
    result=lambda backend, _, *rest: [Spec(x.shape, backend.dtype_of(x)) for x in rest[:3]],
    accepts=_upstream_fits,
)
def attention_gradients(
    backend: Backend,
    upstream: Array,
    q: Array,
    k: Array,
    v: Array,
    options: AttentionOptions,
    seeds: Array | None,
) -> tuple[Array, Array, Array]:
    """The gradients of q, k and v. The weights are worked out again, so none need be kept."""
    groups, arguments = _groups(q, v, options), (q, k, v, options, seeds)
    parts = [_DenseAttention(backend, group, *arguments).gradients(upstream) for group in groups]
    for_q, for_k, for_v = (
        in_original_order(backend, [part[i] for part in parts], groups, level)
        for i, level in enumerate([options.queries, options.keys, options.keys])
    )
    return for_q, for_k, for_v


def _groups(q: Array, v: Array, options: AttentionOptions) -> list[Integers]:
    if is_traced(options.queries):  # tracers get this far only to differentiate a gradient
        raise NotImplementedError("second derivatives of attention cannot be traced or compiled")
    return similar_pairs(options.queries, options.keys, q.shape[1], max(q.shape[2], v.shape[2]))


class _DenseAttention:
    """Attention for one group of sequences, a block of its queries at a time.

    Its arrays have the axes (sequence, head among those that share a key head, key head, item,
    width), so that keys and values broadcast along the second.
    """

    def __init__(self, backend: Backend, chosen: Integers, *arguments: Any) -> None:
        q, k, v, options, seeds = arguments
        self.backend, self.options, self.dtype = backend, options, backend.dtype_of(q)
        self.heads, self.key_heads = q.shape[1], k.shape[1]
        self.queries = PaddedGroup(backend, options.queries, chosen)
        self.keys = PaddedGroup(backend, options.keys, chosen)
        self.q = self._dense(self.queries, q) * options.scale
        self.k, self.v = self._dense(self.keys, k), self._dense(self.keys, v)
        self.key_padding = backend.from_host(self.keys.padding, q).reshape(-1, 1, 1, 1, 1)
        if options.dropout:
            self.seeds = self._dense(self.queries, seeds[..., None]) & _LOW_BITS

    def result(self) -> Array:
        blocks = [
            self.backend.matmul(self._dropped(weights, rows, cols), self.v[..., cols, :])
            for rows, cols, weights in self._blocks()
        ]
        return self._flat(self.queries, self.backend.xp.concatenate(blocks, 3))

    def gradients(self, upstream: Array) -> tuple[Array, Array, Array]:
        xp, matmul = self.backend.xp, self.backend.matmul
        upstream = self._dense(self.queries, upstream)
        for_q, for_k, for_v = [], xp.zeros_like(self.k), xp.zeros_like(self.v)
        for rows, cols, weights in self._blocks():
            q, k, v = self.q[..., rows, :], self.k[..., cols, :], self.v[..., cols, :]
            for_result, kept = upstream[..., rows, :], self._dropped(weights, rows, cols)
            weighted = kept * matmul(for_result, v.swapaxes(3, 4))
            for_scores = weighted - weights * weighted.sum(4)[..., None]
            for_q.append(matmul(for_scores, k) * self.options.scale)
            for_k[:, 0, :, cols] += matmul(for_scores.swapaxes(3, 4), q).sum(1)
            for_v[:, 0, :, cols] += matmul(kept.swapaxes(3, 4), for_result).sum(1)
        for_queries = self._flat(self.queries, xp.concatenate(for_q, 3))
        return for_queries, self._flat(self.keys, for_k), self._flat(self.keys, for_v)

    def _dense(self, group: PaddedGroup, values: Array) -> Array:
        key_heads, (heads, width) = self.key_heads, values.shape[1:]
        shape = group.count, group.length, key_heads, heads // key_heads, width
        return self.backend.at_least_float32(group.padded(values)).reshape(shape).swapaxes(1, 3)

    def _flat(self, group: PaddedGroup, dense: Array) -> Array:
        count, sharing, key_heads, length, width = dense.shape
        items = group.unpadded(
            dense.swapaxes(1, 3).reshape(count, length, key_heads * sharing, width)
        )
        return self.backend.astype(items, self.dtype)

    def _blocks(self) -> Iterator[tuple[slice, slice, Array]]:
        """Some queries, the keys that any of them can see, and their weights for those."""
        rows, cols = self.queries.length, self.keys.length
        left, right = min(self.options.left, cols), min(self.options.right, rows)
        most_seen = min(cols, left + right + _BLOCK_QUERIES)
        scores_per_row = max(self.queries.count, 1) * self.heads * most_seen
        step = max(min(MOST_ELEMENTS // scores_per_row, _BLOCK_QUERIES), 1)
        for first in range(0, rows, step):
            size, position = min(step, rows - first), first + cols - rows
            # A block that sees no key is given a hidden one, since `amax` refuses an empty axis.
            seen = slice(max(position - left, 0), min(max(position + size + right, 1), cols))
            ahead = self._numbers(seen) - self._numbers(slice(position, position + size))[:, None]
            is_visible = (ahead >= -left) & (ahead <= right) & (self._key_positions(seen) >= 0)
            block = slice(first, first + size)
            yield block, seen, self._weights(block, seen, is_visible)

    def _weights(self, rows: slice, cols: slice, is_visible: Array) -> Array:
        xp, sees_any = self.backend.xp, is_visible.any(4)[..., None]
        scores = self.backend.matmul(self.q[..., rows, :], self.k[..., cols, :].swapaxes(3, 4))
        scores = xp.where(is_visible, scores, -inf)
        exps = xp.exp(scores - xp.where(sees_any, xp.amax(scores, 4)[..., None], 0))
        return exps / xp.where(sees_any, exps.sum(4)[..., None], 1)

    def _dropped(self, weights: Array, rows: slice, cols: slice) -> Array:
        if not (dropout := self.options.dropout):
            return weights
        keys = _scrambled(self._key_positions(cols) & _LOW_BITS)
        is_kept = _scrambled(self.seeds[..., rows, :] ^ keys) >= int(dropout * _LOW_BITS)
        return weights * is_kept * (1 / (1 - dropout) if dropout < 1 else 0)

    def _key_positions(self, cols: slice) -> Array:
        """Within each sequence, and so negative in its padding."""
        return self._numbers(cols) - self.key_padding

    def _numbers(self, span: slice) -> Array:
        return self.backend.arange(span.stop - span.start, self.q) + span.start


def _scrambled(x: Array) -> Array:
    """Scatters the bits of 32-bit numbers. `scrambled` in attention_block.h must do the same."""
    x = (x ^ x >> 16) * 0x21F0AAAD & _LOW_BITS
    x = (x ^ x >> 15) * 0x735A2D97 & _LOW_BITS
    return x ^ x >> 15
