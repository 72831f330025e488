"""`unique`, `searchsorted` and `median`, which all go by the order of the items."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from tests.ops.test_reduce import expected_dtype
from tests.support import reference, strategies
from tests.support.helpers import (
    EDGE_LENGTHS,
    above,
    assert_matches,
    columns,
    host,
    lists,
    magnitude,
    random_tensor,
    split,
    width,
)

nan, inf = np.nan, np.inf
sides = st.sampled_from(["left", "right"])


@given(x=strategies.small_tensors())
def test_unique(anywhere, x):
    distinct, counts = rg.unique(anywhere(x), return_counts=True)
    assert (host(distinct).dtype, distinct.shape) == (x.dtype, x.shape)
    assert lists(rg.unique(anywhere(x))) == lists(distinct)

    def as_keys(items, counts):
        return [tuple(map(reference.in_order, item)) for item in items], counts

    found = reference.in_step(as_keys, x.depth - 1, columns(distinct), lists(counts))
    assert found == reference.at_level(reference.unique, columns(x), x.depth - 1)


def test_unique_keeps_sequences_apart(anywhere):
    x = anywhere([[nan, 1, nan], [], [nan], [0.0, -0.0], [0.0], []])
    distinct, counts = rg.unique(x, return_counts=True)
    assert lists(distinct) == [[1, "nan"], [], ["nan"], [0], [0], []]
    assert counts.tolist() == [[1, 2], [], [1], [2], [1], []]


@pytest.mark.parametrize("dtype", ["T", "U9"])
def test_unique_text(dtype):
    words = rg.tensor([["b", "é", "a", "b", "é", ""], [], ["b"]], dtype)
    assert rg.unique(words).tolist() == [["", "a", "b", "é"], [], ["b"]]
    pairs, counts = rg.unique(rg.ngrams(words, 2), return_counts=True)
    assert pairs[0].tolist() == [["a", "b"], ["b", "é"], ["é", ""], ["é", "a"]]
    assert counts.tolist() == [[1, 2, 1, 1], [], []]


@given(data=st.data(), x=strategies.small_tensors(), seed=strategies.seeds, side=sides)
def test_searchsorted(anywhere, data, x, seed, side):
    x, counts = rg.sort(x), np.random.default_rng(seed).integers(0, 6, len(x.lod.lengths()))
    lod = rg.LoD.from_lengths([*above(x, -1), counts])
    like_x = {"dtypes": [x.dtype], "item_shapes": [x.values.shape[1:]]}
    wanted = data.draw(strategies.tensors(st.just(lod), **like_x))

    def search(items, keys):
        by_column = [[item[i] for item in items] for i in range(width(x))]
        return [list(map(partial(reference.searchsorted, side=side), by_column, k)) for k in keys]

    result = rg.searchsorted(anywhere(x), anywhere(wanted), side=side)
    assert (host(result).dtype, result.shape) == ("i8", wanted.shape)
    assert columns(result) == reference.in_step(search, x.depth - 1, columns(x), columns(wanted))


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted_at_every_size(threads, side):
    threads(3)
    x = rg.sort(random_tensor(EDGE_LENGTHS, "i4"))
    wanted = random_tensor(EDGE_LENGTHS[::-1], "i4", seed=1)
    expected = [a.searchsorted(b, side) for a, b in zip(split(x), split(wanted), strict=True)]
    found = rg.searchsorted(x, wanted, side=side)
    np.testing.assert_array_equal(host(found), np.concatenate(expected))


def test_what_is_searched_for_may_have_another_form(anywhere):
    x = anywhere([[1, 3], [], [5]])
    assert rg.searchsorted(x, [[1.5, 3.0], [9.0], []]).tolist() == [[1, 1], [0], []]
    assert rg.searchsorted(x, [[[0], [2, 4]], [], [[6]]]).tolist() == [[[0], [1, 2]], [], [[1]]]
    pairs = anywhere(rg.tensor([[[0, 4]], [], [[5, 6]]], depth=1))
    assert rg.searchsorted(x, pairs).tolist() == [[[0, 2]], [], [[0, 1]]]
    assert rg.searchsorted(x, [[], [], []]).tolist() == [[], [], []]
    assert rg.searchsorted(anywhere(rg.tensor([[7]], "u1")), [[-1, 263]]).tolist() == [[0, 1]]


def test_searching_text():
    assert rg.searchsorted([["a", "c"], []], [["b", "c", "d"], ["a"]]).tolist() == [[1, 1, 2], [0]]


def test_an_unsorted_sequence_is_named(anywhere):
    x = anywhere(rg.tensor([[5, 6], [], [1, 3, 2]], names=("doc",)))
    with pytest.raises(rg.RaggedError, match="doc 2, item 2 is less than the item before it"):
        rg.searchsorted(x, [[5], [], [1]])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(data=st.data(), x=strategies.small_tensors())
def test_median(anywhere, data, x):
    level = data.draw(strategies.levels_of(x))
    result = rg.median(anywhere(x), level, empty=7)
    assert host(result).dtype == expected_dtype("mean", x.dtype)
    expected = reference.reduce(reference.median, columns(x), x.depth, level, width(x), 7)
    assert_matches(result, expected, scale=magnitude(x))


def test_medians_of_extremes(anywhere):
    x = anywhere([[nan, 1, 2], [1, 2, nan], [-inf, inf], [inf, inf, 0], [1e308]])
    assert lists(rg.median(x)) == ["nan", "nan", "nan", inf, 1e308]
    assert rg.median(anywhere(rg.tensor([[6e4, 6e4]], "f2"))).tolist() == [6e4]
    assert rg.median(anywhere([[2**63 - 1, 2**63 - 1]])).tolist() == [2.0**63]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rg.median([[1], []]), rg.RaggedError, "sequence 1.*empty="),
        (lambda: rg.median([["a"]]), TypeError, "dtype"),
        (lambda: rg.unique([[1j]]), TypeError, "dtype"),
        (lambda: rg.searchsorted([[1]], [[1]], side="up"), ValueError, "side"),
        (lambda: rg.searchsorted([[1]], [[1], [2]]), rg.AlignmentError, "batch size"),
        (lambda: rg.searchsorted([[[1]]], [[1]]), rg.AlignmentError, "values has only 1"),
        (lambda: rg.searchsorted([[1]], [["a"]]), TypeError, "convert one of them"),
        (lambda: rg.searchsorted(rg.ngrams([[1, 2]], 2), [[1]]), rg.AlignmentError, "item shape"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
