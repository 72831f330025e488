"""Attention by `scaled_dot_product_attention`, on one padded batch or, for skewed lengths, a few.

A sequence is padded with copies of its own last item, so that no NaN can reach it from another.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

from ragged._backend.primitives.attending import AttentionOptions
from ragged._backend.streams import Stream
from ragged._backend.torch.streams import stream_of
from ragged._core import Segments
from ragged._protocols.hooks import modes
from ragged._types import Array, Integers

# So many take about as long as one more batch takes to launch, so they are not split.
_FEW_SCORES, _FEW_ROWS = 1 << 21, 1 << 15
_MOST_SCORES = 1 << 28  # for all the heads. torch may hold them all, so more go to our definition
_MOST_SEQUENCES = 1 << 15


class Batch(NamedTuple):
    """Some sequences, padded."""

    queries: Array  # for each place, the number of its item
    keys: Array
    mask: Array
    rows: Array  # where the results are that are kept
    columns: Array


class _Tables(NamedTuple):
    """A `Batch` as it is uploaded. Each query sees the keys from its first to its last."""

    queries: Array
    keys: Array
    firsts: Array
    lasts: Array
    rows: Array
    columns: Array


class Plan(NamedTuple):
    batches: list[Batch]
    order: Array | None  # for each query, its row among their results and then one of zeros


def with_heads(x: Array, heads: int) -> Array:
    """Grouped keys or values with a head for each of the queries', as most kernels need."""
    return x if x.shape[1] == heads else x.repeat_interleave(heads // x.shape[1], 1)


def attend(q: Array, k: Array, v: Array, options: AttentionOptions, plan: Plan) -> Array:
    k, v, parts = with_heads(k, q.shape[1]), with_heads(v, q.shape[1]), []
    for queries, keys, mask, rows, columns in plan.batches:
        dense_q, dense_k, dense_v = [
            x.index_select(0, items).unflatten(0, (mask.shape[0], -1)).transpose(1, 2)
            for x, items in ((q, queries), (k, keys), (v, keys))
        ]
        result = scaled_dot_product_attention(
            dense_q, dense_k, dense_v, mask, options.dropout, scale=options.scale
        )
        parts.append(result[rows, :, columns])
    if plan.order is None:
        return parts[0]
    return torch.cat([*parts, q.new_zeros(1, *parts[0].shape[1:])]).index_select(0, plan.order)


def plan_for(q: Array, options: AttentionOptions) -> Plan | None:
    """The level of the queries keeps it, for the last keys that they met."""
    if modes.is_intercepted():
        return None
    stream, cache, key_offsets = stream_of(q), options.queries.cache, options.keys.offsets
    name = stream, "padded", q.shape[1], options.left, options.right
    if name not in cache or not np.array_equal(cache[name][0], key_offsets):
        with torch.inference_mode(False):  # or autograd could not use it later
            cache[name] = key_offsets, _planned(stream, options, q.shape[1])
    plan: Plan | None = cache[name][1]
    return plan


def _planned(stream: Stream, options: AttentionOptions, heads: int) -> Plan | None:
    queries, keys = options.queries, options.keys
    groups = list(_groups(queries.lengths, keys.lengths))
    scores = sum(_scores(queries.lengths[group], keys.lengths[group]) for group in groups)
    if not 0 < heads * scores <= _MOST_SCORES:
        return None
    tables = [_tables(group, options) for group in groups]
    done = np.concatenate([each.queries[each.rows, each.columns] for each in tables])
    order = np.full(queries.total, len(done))
    order[done] = np.arange(len(done))
    arrays = [*(array for each in tables for array in each), order]
    parts = stream.upload(np.concatenate(arrays, axis=None)).split([x.size for x in arrays])
    uploaded = (part.view(array.shape) for part, array in zip(parts, arrays, strict=True))
    batches = [_batch(_Tables(*islice(uploaded, len(each)))) for each in tables]
    return Plan(batches, None if len(groups) == 1 and len(done) == len(order) else next(uploaded))


def _groups(queries: Integers, keys: Integers) -> Iterator[Integers]:
    """From their lengths, the numbers of the sequences in each batch."""
    rest = np.flatnonzero((queries > 0) & (keys > 0))
    while len(rest):
        lengths = np.stack([queries[rest], keys[rest]])
        rows = len(rest) * lengths.max(1).sum()
        is_few = _scores(*lengths) <= _FEW_SCORES and rows <= _FEW_ROWS
        largest = lengths[:, [lengths.sum(0).argmax()]]
        is_taken = is_few | ((3 * lengths > largest) & (lengths < 2 * largest)).all(0)
        is_taken &= is_taken.cumsum() <= _MOST_SEQUENCES
        yield rest[is_taken]
        rest = rest[~is_taken]


def _scores(queries: Integers, keys: Integers) -> int:
    return len(queries) * int(queries.max()) * int(keys.max())


def _tables(group: Integers, options: AttentionOptions) -> _Tables:
    queries, places, m = _padded(options.queries, group)
    keys, _, n = _padded(options.keys, group)
    left, right = min(options.left, keys.shape[1]), min(options.right, places.shape[1])
    firsts, lasts = np.maximum(places + n - m - left, 0), np.minimum(places + n - m + right, n - 1)
    rows, columns = np.nonzero((np.arange(places.shape[1]) < m) & (lasts >= 0))
    if not firsts.any() and (lasts == n - 1).all():  # then one row of the mask serves all
        firsts, lasts = firsts[:, :1], lasts[:, :1]
    # A query that sees no key is shown one, since it might give NaN, and its result is left out.
    return _Tables(queries, keys, firsts, np.maximum(lasts, 0), rows, columns)


def _padded(level: Segments, group: Integers) -> tuple[Integers, Integers, Integers]:
    """For each place, its item and that item's position; and the lengths, as a column."""
    lengths = level.lengths[group, None]
    positions = np.minimum(np.arange(lengths.max()), lengths - 1)
    return level.offsets[group, None] + positions, positions, lengths


def _batch(tables: _Tables) -> Batch:
    queries, keys, firsts, lasts, rows, columns = tables
    positions = torch.arange(keys.shape[1], device=keys.device)
    mask = (firsts[:, None, :, None] <= positions) & (positions <= lasts[:, None, :, None])
    return Batch(queries.flatten(), keys.flatten(), mask, rows, columns)
