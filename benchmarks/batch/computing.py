"""Rows for arithmetic: softmax, expand, the reductions and the elementwise functions."""

from collections.abc import Callable
from operator import methodcaller
from typing import Any

import numpy as np
import torch
from torch.nn.functional import embedding_bag, linear
from torch.nn.functional import scaled_dot_product_attention as _attend

import ragged as rg
from benchmarks.batch.data import SENTENCES, WIDTH, Batch, Row, Step, joined, stacked

_UFUNCS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


def _fold(b: Batch, how: str, values: Any) -> Any:
    if b.library == "torch":
        return torch.segment_reduce(values, how, offsets=b.offsets, unsafe=True)
    return _UFUNCS[how].reduceat(values, b.starts)


def _means(b: Batch, values: Any) -> Any:
    if b.library == "torch":
        return _fold(b, "mean", values)
    return np.add.reduceat(values, b.starts) / b.lengths


def _shifted(b: Batch) -> Any:
    return b.values - b.repeat(_fold(b, "max", b.values))


def _softmax(b: Batch) -> Any:
    exps = b.xp.exp(_shifted(b))
    return exps / b.repeat(_fold(b, "sum", exps))


def _log_softmax(b: Batch) -> Any:
    shifted = _shifted(b)
    return shifted - b.repeat(b.xp.log(_fold(b, "sum", b.xp.exp(shifted))))


def _log_sum_exps(b: Batch) -> Any:
    peaks = _fold(b, "max", b.values)
    return peaks + b.xp.log(_fold(b, "sum", b.xp.exp(b.values - b.repeat(peaks))))


def _variances(b: Batch) -> Any:
    return _means(b, b.xp.square(b.values - b.repeat(_means(b, b.values))))


def _positions_of(extreme: str) -> Step:
    def step(b: Batch) -> Any:
        hits = b.xp.where(b.values == b.repeat(_fold(b, extreme, b.values)))[0]
        return hits[b.xp.searchsorted(hits, b.starts)] - b.starts

    return step


def _attend_in_numpy(x: Any) -> Any:
    scores = x @ x.T * WIDTH**-0.5
    exps = np.exp(scores - scores.max(1, keepdims=True))
    return exps @ x / exps.sum(1, keepdims=True)


def _running_sums(b: Batch) -> Any:
    sums = b.values.cumsum(0)
    return sums - b.repeat(sums[b.starts] - b.values[b.starts])


def _first_only(b: Batch) -> Any:
    result = b.xp.full_like(b.values, -100)
    result[b.starts] = b.rows
    return result


def _bag(b: Batch, mode: str, weights: Any = None) -> Any:
    items = torch.arange(b.total)
    return embedding_bag(items, b.vectors, b.starts, mode=mode, per_sample_weights=weights)


def _with_gradients(pool: Callable[[Batch, Any, Any], Any]) -> Step:
    def step(b: Batch) -> Any:
        inputs = b.values.detach().requires_grad_(), b.vectors.detach().requires_grad_()
        return torch.autograd.grad(pool(b, *inputs), inputs, b.upstream)

    return step


def _pool(b: Batch, scores: Any, vectors: Any) -> Any:
    return rg.sum(b.x.with_values(vectors), weights=rg.softmax(b.x.with_values(scores)))


def _pool_padded(b: Batch, scores: Any, vectors: Any) -> Any:
    mask = b.places()
    scores = torch.full(mask.shape, -torch.inf).masked_scatter(mask, scores)
    vectors = torch.zeros(*mask.shape, WIDTH).index_put((mask,), vectors)
    return (scores.softmax(1)[:, None] @ vectors)[:, 0]


def _pool_by_scatter(b: Batch, scores: Any, vectors: Any) -> Any:
    exps = (scores - b.repeat(_fold(b, "max", scores.detach()))).exp()
    weights = exps / b.repeat(torch.zeros(SENTENCES).index_add(0, b.row_ids, exps))
    return torch.zeros(SENTENCES, WIDTH).index_add(0, b.row_ids, vectors * weights[:, None])


def _reduction(name: str, **peers: Step) -> Row:
    """With the loop and Polars as further peers, where they have a method for it."""
    ours, numpy = getattr(rg, name), {}
    if name not in ("first", "last", "logsumexp", "var", "std"):
        peers["loop"] = stacked(methodcaller(name))
    if name in ("sum", "mean", "max", "min", "first", "last", "argmax", "argmin"):
        method = methodcaller(name.replace("arg", "arg_"))
        numpy["Polars"] = lambda b: method(b.series.list)
    return Row(name, lambda b: ours(b.x), peers, numpy)


def _plain_reduction(name: str) -> Row:
    row, reduceat = _reduction(name), _UFUNCS[name].reduceat
    row.numpy["bare"] = lambda b: reduceat(b.values, b.starts)
    row.torch["bare"] = lambda b: torch.segment_reduce(
        b.values, name, offsets=b.offsets, unsafe=True
    )
    return row


def _mean() -> Row:
    row = _reduction("mean")
    row.numpy["idiom"] = row.torch["bare"] = lambda b: _means(b, b.values)
    return row


def _truth(name: str, ufunc: np.ufunc) -> Row:
    ours, peers = getattr(rg, name), {"loop": stacked(methodcaller(name), "is_positive")}
    fold = "max" if name == "any" else "min"
    return Row(
        name,
        lambda b: ours(b.keep),
        peers,
        {"bare": lambda b: ufunc.reduceat(b.is_positive, b.starts)},
        {"idiom": lambda b: _fold(b, fold, b.is_positive.float()).bool()},
    )


ROWS = [
    Row(
        "softmax",
        lambda b: rg.softmax(b.x),
        {"idiom": _softmax},
        torch={"loop": joined(lambda part: part.softmax(0))},
    ),
    Row("log_softmax", lambda b: rg.log_softmax(b.x), {"idiom": _log_softmax}),
    Row(
        "expand",
        lambda b: rg.expand(b.rows, b.x),
        numpy={"bare": lambda b: b.rows.repeat(b.lengths)},
        torch={"bare": lambda b: b.rows.repeat_interleave(b.lengths, output_size=b.total)},
    ),
    Row("expand(rest=)", lambda b: rg.expand(b.rows, b.x, rest=-100), {"idiom": _first_only}),
    *map(_plain_reduction, _UFUNCS),
    _mean(),
    Row(
        "mean(empty=0)",
        lambda b: rg.mean(b.x, empty=0),
        {"our mean": lambda b: rg.mean(b.x)},
        target=0.5,
    ),
    Row(
        "sum(empty=0), with empties",
        lambda b: rg.sum(b.gappy, empty=0),
        {"our sum": lambda b: rg.sum(b.gappy)},
        target=0.5,
    ),
    Row(
        "mean, width 64",
        lambda b: rg.mean(b.wide),
        {"loop": stacked(lambda part: part.mean(0), "vectors")},
        {"idiom": lambda b: np.add.reduceat(b.vectors, b.starts) / b.lengths[:, None]},
        {"embedding_bag": lambda b: _bag(b, "mean")},
    ),
    Row(
        "sum(weights=), width 64",
        lambda b: rg.sum(b.wide, weights=b.y),
        numpy={"idiom": lambda b: np.add.reduceat(b.vectors * b.others[:, None], b.starts)},
        torch={"embedding_bag": lambda b: _bag(b, "sum", b.others)},
    ),
    Row(
        "sum of documents",
        lambda b: rg.sum(b.deep, 0),
        numpy={"idiom": lambda b: np.add.reduceat(b.values, b.offsets[b.document_offsets[:-1]])},
        torch={
            "idiom": lambda b: torch.segment_reduce(
                b.values, "sum", offsets=b.offsets[b.document_offsets], unsafe=True
            )
        },
    ),
    _reduction("var", idiom=_variances),
    _reduction("std", idiom=lambda b: b.xp.sqrt(_variances(b))),
    _reduction("logsumexp", idiom=_log_sum_exps),
    _reduction("argmax", idiom=_positions_of("max")),
    _reduction("argmin", idiom=_positions_of("min")),
    _reduction("first", bare=lambda b: b.values[b.starts]),
    _reduction("last", idiom=lambda b: b.values[b.offsets[1:] - 1]),
    _truth("any", np.logical_or),
    _truth("all", np.logical_and),
    Row(
        "cumsum",
        lambda b: rg.cumsum(b.x),
        {"idiom": _running_sums, "loop": joined(lambda part: part.cumsum(0))},
    ),
    Row(
        "np.argmax(axis=-1), width 64",
        lambda b: np.argmax(b.wide, axis=-1),
        {"bare": lambda b: b.vectors.argmax(-1)},
    ),
    Row(
        "attention pooling, with gradients",
        _with_gradients(_pool),
        torch={"padded": _with_gradients(_pool_padded), "idiom": _with_gradients(_pool_by_scatter)},
    ),
    Row(
        "attention, width 64",
        lambda b: rg.attention(b.wide, b.wide, b.wide),
        numpy={"loop": joined(_attend_in_numpy, "vectors")},
        torch={"loop": joined(lambda part: _attend(*[part[None, None]] * 3)[0, 0], "vectors")},
    ),
    Row("x + y", lambda b: b.x + b.y, {"bare": lambda b: b.values + b.others}),
    Row("x * 2", lambda b: b.x * 2, {"bare": lambda b: b.values * 2}),
    Row("x > 0", lambda b: b.x > 0, {"bare": lambda b: b.values > 0}),
    Row("exp(x)", lambda b: b.xp.exp(b.x), {"bare": lambda b: b.xp.exp(b.values)}),
    Row("x *= 1", lambda b: b.x.__imul__(1), {"bare": lambda b: b.values.__imul__(1)}),
    Row(
        "x - rows[:, None]",
        lambda b: b.x - b.rows[:, None],
        {"idiom": lambda b: b.values - b.repeat(b.rows)},
    ),
    Row("x @ w", lambda b: b.wide @ b.matrix, {"bare": lambda b: b.vectors @ b.matrix}),
    Row(
        "linear(x, w)",
        lambda b: linear(b.wide, b.matrix.T),
        torch={"bare": lambda b: linear(b.vectors, b.matrix.T)},
    ),
    Row(
        "where",
        lambda b: rg.where(b.keep, b.x, 0),
        {"bare": lambda b: b.xp.where(b.is_positive, b.values, 0)},
    ),
    Row(
        "array_equal",
        lambda b: rg.array_equal(b.x, b.y),
        {"idiom": lambda b: (b.offsets == b.same_offsets).all() and (b.values == b.others).all()},
    ),
    Row(
        "allclose",
        lambda b: rg.allclose(b.x, b.y),
        {
            "idiom": lambda b: (
                (b.offsets == b.same_offsets).all() and b.xp.allclose(b.values, b.others)
            )
        },
    ),
]
