"""Rows for moving items: indexing, joining, sorting and padding."""

from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

import ragged as rg
from benchmarks.batch.data import SENTENCES, Batch, Row, Step, joined, with_offsets


def _concatenated(b: Batch, parts: list[Any]) -> Any:
    np.fromiter(map(len, parts), np.int64, len(parts)).cumsum()
    return b.xp.concatenate(parts)


def _picked(b: Batch) -> Any:
    starts, stops = b.corpus.offsets[b.picks], b.corpus.offsets[b.picks + 1]
    (stops - starts).cumsum()
    bounds = zip(starts.tolist(), stops.tolist(), strict=True)
    return b.xp.concatenate([b.corpus.ids[start:stop] for start, stop in bounds])


def _sliced(start: int, stop: int) -> dict[str, Step]:
    def by_mask(b: Batch) -> Any:
        positions = b.positions()
        values = b.values[(positions >= start) & (positions < stop)]
        return with_offsets(b, values, b.lengths.clip(start, stop) - start)

    def loop(b: Batch) -> Any:
        return _concatenated(b, [part[start:stop] for part in b.split(b.values)])

    return {"idiom": by_mask, "loop": loop}


def _filtered(b: Batch) -> Any:
    b.is_positive.cumsum(0)[b.offsets[1:] - 1]
    return b.values[b.is_positive]


def _appended(b: Batch) -> Any:
    b.xp.concatenate([b.offsets, b.same_offsets[1:] + b.total])
    return b.xp.concatenate([b.values, b.others])


def _interleaved(b: Batch) -> Any:
    b.offsets + b.same_offsets
    result, items = b.xp.empty(2 * b.total, dtype=b.values.dtype), b.xp.arange(b.total)
    result[items + b.repeat(b.starts)] = b.values
    result[items + b.repeat(b.offsets[1:])] = b.others
    return result


def _reversed(b: Batch) -> Any:
    return b.values[b.repeat(b.starts + b.offsets[1:] - 1) - b.xp.arange(b.total)]


def _order(b: Batch, values: Any) -> Any:
    """Adding a multiple of the row id keeps the sequences apart, for values as small as these."""
    return (b.xp.asarray(values, dtype=b.xp.float64) + 100 * b.row_ids).argsort()


def _largest(b: Batch, k: Any = 5) -> Any:
    kept = b.positions() < k
    order = _order(b, -b.values)[kept]
    return b.values[order], order - b.repeat(b.starts)[kept]


def _padded(b: Batch, values: Any) -> Any:
    mask = b.places()
    result = b.xp.zeros((*mask.shape, *values.shape[1:]), dtype=values.dtype)
    result[mask] = values
    return result, mask


def _without_heads(b: Batch) -> Any:
    kept = b.places() & (b.xp.arange(b.longest) >= b.quarters[:, None])
    return with_offsets(b, b.padded[kept], b.lengths - b.quarters)


def _flattened(b: Batch) -> Any:
    b.offsets[b.document_offsets]
    return b.values


def _regrouped(b: Batch) -> Any:
    is_aligned = (b.offsets[b.document_offsets] == b.same_offsets[b.document_offsets]).all()
    return b.others if is_aligned else None


ROWS = [
    Row(
        "corpus[32 indices]",
        lambda b: b.corpus.x[b.picks],
        {"loop": _picked},
        {"Polars": lambda b: b.corpus.series.gather(b.picks)},
        target=1.5,
    ),
    Row("corpus[list of 32]", lambda b: b.corpus.x[b.pick_list], {"loop": _picked}, target=1.5),
    Row("x[i]", lambda b: b.x[3], {"bare": lambda b: b.values[b.offsets[3] : b.offsets[4]]}),
    Row(
        "x[i:j]",
        lambda b: b.x[4:20],
        {
            "idiom": lambda b: (
                b.offsets[4:21] - b.offsets[4],
                b.values[b.offsets[4] : b.offsets[20]],
            )[1]
        },
    ),
    Row("list(x)", lambda b: tuple(b.x), {"loop": lambda b: tuple(b.split(b.values))}),
    Row(
        "x[:, a:b]",
        lambda b: b.x[:, 1:16],
        _sliced(1, 16),
        {"Polars": lambda b: b.series.list.slice(1, 15)},
    ),
    Row("x[:, 0]", lambda b: b.x[:, 0], {"bare": lambda b: b.values[b.starts]}),
    Row("x[ragged_bool]", lambda b: b.x[b.keep], {"idiom": _filtered}),
    Row(
        "x[ragged_int]",
        lambda b: b.x[b.ranking],
        {"idiom": lambda b: b.values[b.order + b.repeat(b.starts)]},
    ),
    Row(
        "truncate",
        lambda b: rg.truncate(b.x, 16),
        _sliced(0, 16),
        {"Polars": lambda b: b.series.list.head(16)},
    ),
    Row("concat", lambda b: rg.concat([b.x, b.y]), {"idiom": _appended}),
    Row("concat at a level", lambda b: rg.concat([b.x, b.y], 0), {"idiom": _interleaved}),
    Row("flatten", lambda b: rg.flatten(b.deep), {"bare": _flattened}),
    Row("regroup", lambda b: rg.regroup(b.by_document, b.deep), {"idiom": _regrouped}),
    Row(
        "row_ids",
        lambda b: rg.row_ids(b.x),
        numpy={"idiom": lambda b: np.arange(SENTENCES).repeat(b.lengths)},
        torch={"bare": lambda b: torch.repeat_interleave(b.lengths, output_size=b.total)},
    ),
    Row("positions", lambda b: rg.positions(b.x), {"idiom": Batch.positions}),
    Row(
        "reverse",
        lambda b: rg.reverse(b.x),
        {"idiom": _reversed},
        {"loop": joined(lambda part: part[::-1]), "Polars": lambda b: b.series.list.reverse()},
    ),
    Row(
        "sort",
        lambda b: rg.sort(b.x),
        {"idiom": lambda b: b.values[_order(b, b.values)]},
        {"loop": joined(np.sort), "Polars": lambda b: b.series.list.sort()},
    ),
    Row(
        "argsort",
        lambda b: rg.argsort(b.x),
        {
            "idiom": lambda b: _order(b, b.values) - b.repeat(b.starts),
            "loop": joined(lambda part: part.argsort()),
        },
    ),
    Row("topk", lambda b: rg.topk(b.x, 5), {"idiom": _largest}),
    Row(
        "topk(sizes)",
        lambda b: rg.topk(b.x, b.halves),
        {"idiom": lambda b: _largest(b, b.repeat(b.halves))},
    ),
    Row(
        "pad",
        lambda b: rg.pad(b.tokens),
        {"idiom": lambda b: _padded(b, b.ids)},
        torch={"pad_sequence": lambda b: (pad_sequence(b.split(b.ids), True), b.places())},
    ),
    Row("pad, width 64", lambda b: rg.pad(b.wide), {"idiom": lambda b: _padded(b, b.vectors)}),
    Row(
        "unpad(mask=)",
        lambda b: rg.unpad(b.padded, mask=b.mask),
        {"idiom": lambda b: with_offsets(b, b.padded[b.mask], b.mask.sum(1))},
    ),
    Row(
        "unpad(like=)",
        lambda b: rg.unpad(b.padded, like=b.x),
        {"idiom": lambda b: b.padded[b.places()]},
    ),
    Row(
        "unpad(skip=sizes)",
        lambda b: rg.unpad(b.padded, like=b.x, skip=(b.quarters, 0)),
        {"idiom": _without_heads},
    ),
]
