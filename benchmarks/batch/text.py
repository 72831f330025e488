"""Rows for the text operations, whose peers are mostly loops."""

from bisect import bisect_left, insort
from typing import Any

import numpy as np
import xxhash

import ragged as rg
from benchmarks.batch.data import SENTENCES, Batch, Row


def _wrapped(b: Batch) -> Any:
    offsets = b.offsets + 2 * b.xp.arange(SENTENCES + 1)
    result = b.xp.empty(b.total + 2 * SENTENCES, dtype=b.ids.dtype)
    result[offsets[:-1]], result[offsets[1:] - 1] = 101, 102
    result[b.xp.arange(b.total) + 2 * b.row_ids + 1] = b.ids
    return result


def _by_words(b: Batch) -> Any:
    kept, lengths = [], []
    for (start, _), word_ids, count in zip(b.bounds, b.word_ids, b.word_counts, strict=True):
        pieces = [0] * count
        for place, word in enumerate(word_ids, start):
            if word is not None:
                kept.append(place)
                pieces[word] += 1
        lengths += pieces
    np.cumsum(lengths)
    return b.ids[np.array(kept)]


def _windows(b: Batch, sizes: list[int]) -> Any:
    return b.xp.concatenate(
        [
            b.ids[begin : min(begin + size, stop)]
            for (start, stop), size in zip(b.bounds, sizes, strict=True)
            for begin in range(start, max(stop - 4, start + 1), size - 4)
        ]
    )


def _new_prefixes(b: Batch) -> Any:
    """The last item of each prefix, the first time that it comes."""
    root: dict[int, Any] = {}
    kept = []
    for row in (b.tokens % 2).tolist():
        node = root
        for item in row:
            if item not in node:
                node[item] = {}
                kept.append(item)
            node = node[item]
    return b.xp.asarray(kept)


def _whole_windows(b: Batch) -> Any:
    """Of each document, with no sentence cut in two."""
    parts, bounds = [], iter(b.bounds)
    for count in b.document_sizes:
        begin, end = next(bounds)
        for _ in range(count - 1):
            start, stop = next(bounds)
            if stop - begin > b.longest:
                parts.append(b.values[begin:end])
                begin = start
            end = stop
        parts.append(b.values[begin:end])
    return b.xp.concatenate(parts)


def _packed(b: Batch) -> Any:
    """The ids and their positions."""
    length, rooms, starts = 2 * int(b.longest), list[tuple[int, int]](), {}
    for sentence in sorted(range(SENTENCES), key=b.sizes.__getitem__, reverse=True):
        at = bisect_left(rooms, (b.sizes[sentence],))
        room, row = rooms.pop(at) if at < len(rooms) else (length, len(rooms))
        starts[sentence] = (row + 1) * length - room
        insort(rooms, (room - b.sizes[sentence], row))
    ids, positions = b.xp.zeros((2, len(rooms) * length), dtype=b.ids.dtype)
    steps = b.xp.arange(length)
    for sentence, part in enumerate(b.split(b.ids)):
        place = slice(starts[sentence], starts[sentence] + b.sizes[sentence])
        ids[place], positions[place] = part, steps[: b.sizes[sentence]]
    return ids.sum(), len(rooms)


def _pack(b: Batch) -> Any:
    ids = rg.pack({"ids": b.tokens}, 2 * int(b.longest)).fields["ids"]
    return ids.sum(), len(ids)


def _batches(b: Batch) -> Any:
    batches: list[list[int]] = []
    for sample in sorted(range(SENTENCES), key=b.sizes.__getitem__, reverse=True):
        if not batches or (len(batches[-1]) + 1) * b.sizes[batches[-1][0]] > 2 * b.longest:
            batches.append([])
        batches[-1].append(sample)
    return batches


def _repeats(b: Batch) -> Any:
    firsts: dict[tuple[int, ...], int] = {}
    rows = enumerate(b.tokens.tolist())
    return b.xp.asarray([firsts.setdefault(tuple(ids), i) < i for i, ids in rows])


def _hashes(b: Batch) -> Any:
    parts = (np.asarray(part).tobytes() for part in b.split(b.ids))
    return np.array(list(map(xxhash.xxh64_intdigest, parts)), np.uint64)


def _by_parity(b: Batch) -> Any:
    parts, keys = b.split(b.ids), (b.picks % 2).tolist()
    return b.xp.concatenate([parts[i] for i in sorted(range(SENTENCES), key=keys.__getitem__)])


def _bad_records(b: Batch) -> int:
    return sum(any(not 0 <= item <= 29_000 for item in ids) for ids in b.tokens.tolist())


ROWS = [
    Row("fingerprint", lambda b: rg.fingerprint(b.tokens), {"xxhash": _hashes}),
    Row("duplicated", lambda b: rg.duplicated(b.tokens), {"loop": _repeats}),
    Row("group_by", lambda b: rg.group_by(b.tokens, b.picks % 2)[1], {"loop": _by_parity}),
    Row(
        "check",
        lambda b: rg.check({"ids": b.tokens}, range={"ids": (0, 29_000)}).bad_records,
        {"loop": _bad_records},
    ),
    Row("wrap", lambda b: rg.wrap(b.tokens, 101, 102), {"idiom": _wrapped}),
    Row(
        "from_word_ids",
        lambda b: rg.from_word_ids(b.tokens, b.word_ids, b.word_counts),
        {"loop": _by_words},
    ),
    Row(
        "windows",
        lambda b: rg.windows(b.tokens, 16, overlap=4).tensor,
        {"loop": lambda b: _windows(b, [16] * SENTENCES)},
    ),
    Row(
        "windows(sizes)",
        lambda b: rg.windows(b.tokens, b.quarters + 8, overlap=4).tensor,
        {"loop": lambda b: _windows(b, (b.quarters + 8).tolist())},
    ),
    Row(
        "windows(whole=True)",
        lambda b: rg.windows(b.deep, b.longest, whole=True).tensor,
        {"loop": _whole_windows},
    ),
    Row("prefix_tree", lambda b: rg.prefix_tree(b.tokens % 2).tensor, {"loop": _new_prefixes}),
    Row("pack", _pack, {"loop": _packed}),
    Row(
        "TokenBudgetSampler",
        lambda b: list(rg.TokenBudgetSampler(b.sizes, 2 * b.longest, shuffle=False)),
        numpy={"loop": _batches},
    ),
]
