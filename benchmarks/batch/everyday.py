"""Rows for assignment, spans, tags, scans and vocabularies. The large table has them too."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import chain
from typing import Any, cast

import numpy as np
import polars as pl
import torch

import ragged as rg
from benchmarks.batch.data import Batch, Row, Step, joined, with_offsets
from benchmarks.batch.sentences import VOCABULARY, Sentences
from benchmarks.harness import Contest
from benchmarks.workloads import Workload

_DECAY = 0.99
_FAR = 10_000  # more than any value or character offset, so it keeps sequences apart


def _assigned(x: Any, key: Any) -> Any:
    x[key] = -100
    return x


def _heads_hidden(b: Sentences) -> Any:
    labels = b.copy(b.ids)
    for (start, _), size in zip(b.bounds, b.halves.tolist(), strict=True):
        labels[start : start + size] = -100
    return labels


def _balanced(b: Sentences) -> Any:
    """Of each sentence and the one after it, to 32 items in all."""
    pairs = len(b.sizes) // 2
    first, second = b.lengths[: 2 * pairs : 2], b.lengths[1 : 2 * pairs : 2]
    first = b.xp.minimum(first, (32 - second).clip(16))
    kept = b.xp.stack([first, b.xp.minimum(second, 32 - first)], 1).reshape(-1)
    return b.values[b.ranges(b.starts[: 2 * pairs], kept)]


def _in_pairs(b: Sentences) -> rg.RaggedTensor:
    pairs = len(b.sizes) // 2
    return rg.group(b.x[: 2 * pairs] if len(b.sizes) % 2 else b.x, np.full(pairs, 2))


def _stacked(b: Sentences) -> Any:
    b.xp.stack([b.lengths, b.lengths], 1).reshape(-1).cumsum(0)
    result, items = b.xp.empty(2 * b.total, dtype=b.values.dtype), b.xp.arange(b.total)
    result[items + b.repeat(b.starts)] = b.values
    result[items + b.repeat(b.offsets[1:])] = b.others
    return result


def _pieces(b: Sentences) -> Any:
    offsets = b.vocabulary.piece_offsets
    starts = offsets[b.ids]
    return b.vocabulary.pieces.values[b.ranges(starts, offsets[b.ids + 1] - starts)]


def _spans(b: Sentences) -> Any:
    firsts = b.starts[b.span_owners] + b.span_starts
    return b.values[b.ranges(firsts, b.span_stops - b.span_starts)]


def _parts(b: Sentences) -> Any:
    begins = b.copy(b.is_positive)
    begins[b.starts] = True
    b.xp.searchsorted(b.xp.where(begins)[0], b.offsets)
    return b.values


def _searched(b: Sentences) -> Any:
    items, keys = b.character_ends + _FAR * b.row_ids, b.span_characters + _FAR * b.span_owners
    return b.xp.searchsorted(items, keys) - b.starts[b.span_owners]


def _shifted(b: Sentences) -> Any:
    result = b.xp.empty_like(b.values)
    result[1:] = b.values[:-1]
    result[b.starts] = 0
    return result


def _sums_from_the_end(b: Sentences) -> Any:
    sums = b.xp.cumsum(b.values, 0, dtype=b.xp.float64)
    return b.repeat(sums[b.offsets[1:] - 1]) - sums


def _returns(b: Sentences) -> Iterator[float]:
    returns: list[float] = b.values.tolist()
    for start, stop in b.bounds:
        for i in range(stop - 2, start - 1, -1):
            returns[i] += _DECAY * returns[i + 1]
    return iter(returns)


def _records(name: str) -> dict[str, Step]:
    def along(values: Any) -> Any:
        if isinstance(values, torch.Tensor):
            return getattr(values, name)(0).values
        return (np.maximum if name == "cummax" else np.minimum).accumulate(values)

    def at_once(b: Sentences) -> Any:
        steps = b.row_ids * (_FAR if name == "cummax" else -_FAR)
        return along(b.xp.asarray(b.values, dtype=b.xp.float64) + steps) - steps

    return {"idiom": at_once, "loop": joined(along)}


def _distinct(b: Sentences) -> Any:
    keys = b.ids + VOCABULARY * b.row_ids
    keys = keys.sort().values if b.library == "torch" else np.sort(keys)
    keys = b.xp.concatenate([keys[:1], keys[1:][keys[1:] != keys[:-1]]])
    return with_offsets(b, keys % VOCABULARY, b.xp.bincount(keys // VOCABULARY))


def _medians(b: Sentences) -> Any:
    steps = 100 * b.row_ids
    keys = b.xp.asarray(b.values, dtype=b.xp.float64) + steps
    ordered = (keys.sort().values if b.library == "torch" else np.sort(keys)) - steps
    return (ordered[b.starts + (b.lengths - 1) // 2] + ordered[b.starts + b.lengths // 2]) / 2


def _bigrams(b: Sentences) -> Any:
    is_within = b.row_ids[1:] == b.row_ids[:-1]
    pairs = b.xp.stack([b.ids[:-1][is_within], b.ids[1:][is_within]], 1)
    return with_offsets(b, pairs, b.lengths - 1)


def _entities(b: Sentences) -> Any:
    """It reads only BIO, and checks nothing."""
    found = []
    for tags in b.tag_lists:
        spans: list[list[Any]] = []
        for i, tag in enumerate(tags):
            if tag == "O":
                continue
            if tag[0] == "I" and spans and spans[-1][1:] == [i, tag[2:]]:
                spans[-1][1] += 1
            else:
                spans.append([i, i + 1, tag[2:]])
        found.append(spans)

    def column(number: int) -> Iterator[Any]:
        return (span[number] for spans in found for span in spans)

    return column(0), column(1), column(2)


def _tags(b: Sentences) -> Iterator[str]:
    tagged = []
    for size, starts, stops, labels in zip(b.sizes, *b.span_lists, strict=True):
        tags = ["O"] * size
        for start, stop, label in zip(starts, stops, labels, strict=True):
            tags[start:stop] = ["B-" + label] + ["I-" + label] * (stop - start - 1)
        tagged.append(tags)
    return chain.from_iterable(tagged)


def _looked_up(b: Sentences) -> Iterator[int]:
    ids = b.vocabulary.ids
    return chain.from_iterable([[ids.get(word, 0) for word in words] for words in b.word_lists])


ROWS = [
    Row(
        "copy, x[ragged_bool] = c",
        lambda b: _assigned(b.x.copy(), b.keep),
        {"bare": lambda b: _assigned(b.copy(b.values), b.is_positive)},
    ),
    Row(
        "copy, x[:, :stops] = c",
        lambda b: _assigned(b.tokens.copy(), np.s_[:, : b.halves]),
        {
            "idiom": lambda b: _assigned(b.copy(b.ids), b.ranges(b.starts, b.halves)),
            "loop": _heads_hidden,
        },
    ),
    Row("np.clip", lambda b: np.clip(b.x, -1, 1), {"bare": lambda b: b.xp.clip(b.values, -1, 1)}),
    Row(
        "x[:, starts:stops]",
        lambda b: b.x[:, b.quarters : b.halves],
        {"idiom": lambda b: b.values[b.ranges(b.starts + b.quarters, b.halves - b.quarters)]},
    ),
    Row(
        "truncate(sizes)",
        lambda b: rg.truncate(b.x, b.halves),
        {"idiom": lambda b: b.values[b.ranges(b.starts, b.halves)]},
        {"Polars": lambda b: b.series.list.head(pl.lit(b.halves))},
    ),
    Row(
        "truncate(balance=True)",
        lambda b: rg.truncate(_in_pairs(b), 32, balance=True),
        {"idiom": _balanced},
    ),
    Row(
        "take",
        lambda b: rg.take(b.vocabulary.weights, b.tokens),
        {"bare": lambda b: b.vocabulary.weights[b.ids]},
    ),
    Row("take, ragged table", lambda b: rg.take(b.vocabulary.pieces, b.tokens), {"idiom": _pieces}),
    Row("stack", lambda b: rg.stack([b.x, b.y]), {"idiom": _stacked}),
    Row(
        "arange",
        lambda b: rg.arange(b.quarters, b.lengths),
        {"idiom": lambda b: b.ranges(b.quarters, b.lengths - b.quarters)},
        {"Polars": lambda b: pl.int_ranges(pl.Series(b.quarters), b.lengths, eager=True)},
    ),
    Row("spans", lambda b: rg.spans(b.x, *b.entities[:2]), {"idiom": _spans}),
    Row("split", lambda b: rg.split(b.x, b.keep), {"idiom": _parts}),
    Row("searchsorted", lambda b: rg.searchsorted(b.ends, b.characters), {"idiom": _searched}),
    Row("tags_to_spans", lambda b: rg.tags_to_spans(b.tags), numpy={"loop": _entities}),
    Row("spans_to_tags", lambda b: rg.spans_to_tags(*b.entities, b.x), numpy={"loop": _tags}),
    Row("shift", lambda b: rg.shift(b.x), {"idiom": _shifted}),
    Row(
        "cumsum(reverse=True, exclusive=True)",
        lambda b: rg.cumsum(b.x, reverse=True, exclusive=True),
        {"idiom": _sums_from_the_end},
    ),
    Row(
        "cumsum(reverse=True, decay=)",
        lambda b: rg.cumsum(b.x, reverse=True, decay=_DECAY),
        {"loop": _returns},
    ),
    Row("cummax", lambda b: rg.cummax(b.x), _records("cummax")),
    Row("cummin", lambda b: rg.cummin(b.x), _records("cummin")),
    Row(
        "unique",
        lambda b: rg.unique(b.tokens),
        {"idiom": _distinct},
        {"Polars": lambda b: b.id_series.list.unique().list.sort()},
    ),
    Row(
        "median",
        lambda b: rg.median(b.x),
        {"idiom": _medians},
        {"Polars": lambda b: b.series.list.median()},
    ),
    Row("ngrams", lambda b: rg.ngrams(b.tokens, 2), {"idiom": _bigrams}),
    Row(
        "join",
        lambda b: rg.join(b.words),
        numpy={"loop": lambda b: iter([" ".join(words) for words in b.word_lists])},
    ),
    Row(
        "lookup",
        lambda b: rg.lookup(b.words, b.vocabulary.ids, default=0),
        numpy={"loop": _looked_up},
    ),
]


@lru_cache(1)
def _sentences(lengths: bytes) -> Batch:
    """No row here needs more of a batch than any number of sentences has."""
    sentences = Sentences("numpy", np.frombuffer(lengths, np.int64), np.random.default_rng(0))
    sentences.renew()
    return cast(Batch, sentences)


def at_scale(row: Row) -> Callable[[Workload], Contest]:
    def contest(w: Workload) -> Contest:
        b = _sentences(w.lengths.tobytes())
        peers = {name: partial(step, b) for name, step in row.peers_in("numpy").items()}
        return Contest(partial(row.ours, b), dict(peers))

    return contest
