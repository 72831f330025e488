"""Gradients against plain torch, and the text operations against the usual ways to do them."""

from bisect import bisect_left, insort
from collections.abc import Callable
from typing import Any

import awkward as ak
import numpy as np
import torch

import ragged as rg
from benchmarks.harness import Contest
from benchmarks.lengths import draw_lengths
from benchmarks.timing import Call
from benchmarks.workloads import Workload


def attention_pooling(w: Workload) -> Contest:
    """Forward and backward: softmax of a score per item, then the weighted sum of the items."""
    values, lengths, offsets = w.tensors
    values, scores = values.clone().requires_grad_(), torch.randn(w.total, requires_grad=True)
    ids, upstream, items = (
        torch.from_numpy(w.row_ids),
        torch.from_numpy(w.draw(w.count)),
        torch.arange(w.total),
    )

    def as_column(weights: Any) -> Any:
        return weights[:, None] if w.item_shape else weights

    def by_scatter() -> Any:
        peaks = torch.zeros(w.count).scatter_reduce_(
            0, ids, scores.detach(), "amax", include_self=False
        )
        exps = (scores - peaks.index_select(0, ids)).exp()
        return exps / torch.zeros(w.count).scatter_add(0, ids, exps).index_select(0, ids)

    def by_segments() -> Any:
        def per_item(x: Any, how: str) -> Any:
            rows = torch.segment_reduce(x, how, offsets=offsets, unsafe=True)
            return rows.repeat_interleave(lengths, output_size=w.total)

        exps = (scores - per_item(scores.detach(), "max")).exp()
        return exps / per_item(exps, "sum")

    def differentiated(pool: Callable[[], Any]) -> Call:
        def call() -> object:
            pooled = pool().reshape(upstream.shape)
            return pooled.detach(), *torch.autograd.grad(pooled, (values, scores), upstream)

        return call

    pools: dict[str, Call] = {
        "index_add": lambda: torch.zeros_like(upstream).index_add(
            0, ids, values * as_column(by_scatter())
        ),
        "segment_reduce": lambda: torch.segment_reduce(
            values * as_column(by_segments()), "sum", offsets=offsets, unsafe=True
        ),
        "embedding_bag": lambda: torch.nn.functional.embedding_bag(
            items,
            values.reshape(w.total, -1),
            offsets,
            mode="sum",
            per_sample_weights=by_scatter(),
            include_last_offset=True,
        ),
    }
    x, s = w.x.with_values(values), w.x.with_values(scores)
    ours = differentiated(lambda: rg.sum(x, weights=rg.softmax(s)))
    return Contest(
        ours, {name: differentiated(pool) for name, pool in pools.items()}, tolerance=1e-3
    )


def pack(w: Workload) -> Contest:
    """A million sentences into rows of 512. The peer works out only how many rows it takes."""
    lengths = np.minimum(draw_lengths("sentences", 21 * w.total, w.rng)[: round(w.total, -4)], 512)
    ids = rg.from_lengths(w.rng.integers(0, 30_000, lengths.sum()), lengths)

    def in_python() -> object:
        rooms: list[int] = []
        full = 0
        for size in sorted(lengths.tolist(), reverse=True):
            at = bisect_left(rooms, size)
            room = (rooms.pop(at) if at < len(rooms) else 512) - size
            if room:
                insort(rooms, room)
            full += room == 0
        return np.array(full + len(rooms))

    return Contest(
        lambda: np.array(len(rg.pack({"ids": ids}, 512).sequence_ids)),
        {"Python": in_python},
        keeps_result=False,
    )


def truncate(w: Workload) -> Contest:
    return Contest(
        lambda: rg.truncate(w.x, 16), {"Awkward": lambda: ak.to_packed(w.awkward[:, :16])}
    )


def wrap(w: Workload) -> Contest:
    def with_numpy() -> object:
        return np.insert(w.values, w.offsets.repeat(2)[1:-1], np.tile([101, 102], w.count))

    return Contest(lambda: rg.wrap(w.x, 101, 102), {"NumPy": with_numpy})
