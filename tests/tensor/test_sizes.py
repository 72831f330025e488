"""A size for each sequence does to each what one size does to all."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from tests.support import reference, strategies
from tests.support.helpers import above, lists

X = rg.tensor([[[1, 2, 3], [4]], [[5, 6]]], names=("doc", "sent"))
sides = st.sampled_from(["left", "right"])


def sizes_at(data, x, level, least=0, most=6):
    """A flat array, or a tensor such as a reduction at that level gives."""
    rng = np.random.default_rng(data.draw(strategies.seeds))
    sizes = rng.integers(least, most + 1, x.lod.count(level), data.draw(st.sampled_from("qh")))
    return rg.from_lengths(sizes, above(x, level)) if level and data.draw(st.booleans()) else sizes


def one_by_one(function, x, level, *sizes):
    """Calls `function(sequence, *its sizes)` for each sequence at `level`."""
    numbers = zip(*(getattr(each, "values", each).tolist() for each in sizes), strict=True)
    return reference.at_level(lambda node: function(node, *next(numbers)), lists(x), level)


@given(data=st.data(), x=strategies.small_tensors(), step=st.sampled_from([None, 2, -1]))
def test_slices(anywhere, data, x, step):
    level = data.draw(strategies.levels_of(x))
    starts, stops = (sizes_at(data, x, level, -4) for _ in range(2))
    result = anywhere(x)[(*[slice(None)] * (level + 1), slice(anywhere(starts), stops, step))]
    assert lists(result) == one_by_one(lambda s, a, b: s[a:b:step], x, level, starts, stops)


def test_bounds_go_with_the_sequences_that_earlier_entries_left():
    assert X[::-1, : [0, 1]].tolist() == [[], [[1, 2, 3]]]
    assert X[0, :, [1, 0] :].tolist() == [[2, 3], [4]]
    assert X[:, :, 1 : np.array([2**64 - 1, 0, 2], "u8")].tolist() == [[[2, 3], []], [[6]]]


@given(data=st.data(), x=strategies.small_tensors(), side=sides, whole=st.booleans())
def test_truncate(anywhere, data, x, side, whole):
    level = data.draw(strategies.levels_of(x))
    limits, whole = sizes_at(data, x, level), whole and level < x.depth - 1

    def cut(node, limit):
        return reference.truncate([node], x.depth - level, limit, 0, side, whole)[0]

    result = rg.truncate(anywhere(x), anywhere(limits), level, side=side, whole=whole)
    assert lists(result) == one_by_one(cut, x, level, limits)


@given(data=st.data(), x=strategies.tensors(strategies.lods(2, 3), item_shapes=[()]), side=sides)
def test_balanced_truncation(anywhere, data, x, side):
    level = data.draw(st.integers(0, x.depth - 2))
    limits, depth = sizes_at(data, x, level, most=20), x.depth - level - 1
    whole = depth > 1 and data.draw(st.booleans())

    def cut(children, limit):
        sizes = [len(reference.descend(child, depth - 1)) for child in children]
        kept = zip(children, reference.balanced(sizes, limit), strict=True)
        return [reference.truncate([child], depth, size, 0, side, whole)[0] for child, size in kept]

    result = rg.truncate(anywhere(x), limits, level, side=side, whole=whole, balance=True)
    assert lists(result) == one_by_one(cut, x, level, limits)


def test_the_later_child_loses_a_tie_and_emptied_ones_stay():
    x = [[[1, 2, 3], [4, 5, 6, 7]]]
    assert rg.truncate(x, 5, balance=True).tolist() == [[[1, 2, 3], [4, 5]]]
    assert rg.truncate(x, 1, balance=True).tolist() == [[[1], []]]
    assert rg.truncate(x, 10**30, balance=True).tolist() == x


@given(data=st.data(), x=strategies.small_tensors(), whole=st.booleans())
def test_windows(anywhere, data, x, whole):
    whole = whole and x.depth > 1
    overlaps = sizes_at(data, x, 0, most=2)
    sizes = sizes_at(data, x, 0, 3) + (x.lod.lengths().max(initial=0) if whole else 0)
    cut = rg.windows(anywhere(x), anywhere(sizes), overlap=overlaps, whole=whole)
    each = one_by_one(
        lambda s, *n: reference.windows([s], x.depth, *n, whole), x, 0, sizes, overlaps
    )
    expected = [(source, *window[1:]) for source, found in enumerate(each) for window in found]
    assert list(zip(cut.source, cut.start, lists(cut.tensor), strict=True)) == expected


@given(data=st.data(), x=strategies.small_tensors(item_shapes=[()], special=False))
def test_topk(anywhere, data, x):
    ks = sizes_at(data, x, x.depth - 1)
    expected = one_by_one(lambda s, k: reference.argsort(s, True)[:k], x, x.depth - 1, ks)
    assert rg.topk(anywhere(x), anywhere(ks)).indices.tolist() == expected


@given(x=strategies.small_tensors(), seed=strategies.seeds, side=sides)
def test_unpad(anywhere, x, seed, side):
    rng, lengths = np.random.default_rng(seed), x.lod.lengths()
    heads = rng.integers(0, lengths + 1)
    skip = heads, rng.integers(0, lengths - heads + 1)
    dense, mask = rg.pad(anywhere(x), side=side)
    expected = one_by_one(lambda s, head, tail: s[head : len(s) - tail], x, x.depth - 1, *skip)
    assert lists(rg.unpad(dense, like=x, side=side, skip=skip)) == expected
    if x.depth == 1:
        assert lists(rg.unpad(dense, mask=mask, skip=skip)) == expected


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: X[[0, 1] :], TypeError, "a slice of the batch takes integers"),
        (lambda: X[:, :, : [1, 1]], rg.AlignmentError, "2 numbers for 3 sequences"),
        (lambda: X[:, : [1.0, 1.0]], TypeError, "must hold single integers"),
        (lambda: X[:, :, : [[1], [1, 1]]], rg.AlignmentError, "doc 0"),
        (lambda: X[:, : [[1, 1], [1]]], rg.AlignmentError, "takes depth 0"),
        (lambda: rg.truncate(X, [1]), rg.AlignmentError, "1 number for 2 sequences"),
        (lambda: rg.truncate(X, [1, -1]), rg.RaggedError, "not -1 for doc 1"),
        (lambda: rg.truncate(X, 1, 1, balance=True), rg.RaggedError, "ragged.stack"),
        (lambda: rg.topk(X, [1, -2, 1]), rg.RaggedError, "not -2 for doc 0, sent 1"),
        (lambda: rg.windows(X, [2, 0]), rg.RaggedError, "not 0 for doc 1"),
        (lambda: rg.windows(X, [3, 2], overlap=2), rg.RaggedError, "size=2, not 2 for doc 1"),
        (lambda: rg.windows(X, [3, 1], whole=True), rg.RaggedError, "doc 1, sent 0 has 2 items"),
        (
            lambda: rg.unpad(rg.pad(X).values, like=X, skip=([1, 1, 1], [0, 1, 0])),
            rg.RaggedError,
            r"doc 0, sent 1 has length 1, too short for skip=\(1, 1\)",
        ),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
