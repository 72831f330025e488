"""`spans`, `split`, `ngrams` and `arange`."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from tests.support import reference, strategies
from tests.support.helpers import above, host, lists

X = rg.tensor([[[1, 2, 3]], [[], [4, 5]]], names=("doc", "sent"))


@given(x=strategies.small_tensors(), seed=strategies.seeds, dtype=st.sampled_from(["i8", "u1"]))
def test_spans(anywhere, x, seed, dtype):
    rng, lengths = np.random.default_rng(seed), x.lod.lengths()
    counts = rng.integers(0, 4, len(lengths))
    edges = np.sort(rng.integers(0, lengths.repeat(counts) + 1, (2, counts.sum())), axis=0)
    starts, stops = (rg.from_lengths(each.astype(dtype), [*above(x, -1), counts]) for each in edges)
    result = rg.spans(*map(anywhere, (x, starts, stops)))
    assert (result.depth, host(result).dtype) == (x.depth + 1, x.dtype)
    operands = map(lists, (x, starts, stops))
    assert lists(result) == reference.in_step(reference.spans, x.depth - 1, *operands)


@pytest.mark.parametrize(
    ("start", "stop", "fault"),
    [
        (1, 3, "is out of range for"),
        (-1, 1, "is out of range for"),
        (3, 3, "is out of range for"),
        (0, 2**63 - 1, "is out of range for"),
        (2, 1, "goes backwards in"),
    ],
)
def test_a_bad_span_is_named(anywhere, start, stop, fault):
    message = f"span 1, from {start} to {stop}, {fault} doc 1, sent 1, which has length 2"
    with pytest.raises(IndexError, match=message):
        rg.spans(anywhere(X), [[[0]], [[], [0, start]]], [[[3]], [[], [2, stop]]])


def test_no_spans_at_all(anywhere):
    none = [[[]], [[], []]]
    result = rg.spans(anywhere(X), none, none)
    assert (result.tolist(), result.lod.names) == (none, ("doc", "sent", None))


@given(data=st.data(), x=strategies.small_tensors())
def test_split(anywhere, data, x):
    marks = data.draw(strategies.tensors(st.just(x.lod), dtypes=[np.dtype("?")], item_shapes=[()]))
    moved = anywhere(x)
    result = rg.split(moved, anywhere(marks))
    assert result.values is moved.values
    assert lists(result) == reference.in_step(reference.split, x.depth - 1, lists(x), lists(marks))


@given(x=strategies.small_tensors(), n=st.sampled_from([1, 2, 3, 8, 1000]))
def test_ngrams(anywhere, x, n):
    result = rg.ngrams(anywhere(x), n)
    assert (host(result).shape[1:], host(result).dtype) == ((n, *x.values.shape[1:]), x.dtype)
    expected = reference.at_level(partial(reference.ngrams, n=n), lists(x), x.depth - 1)
    assert lists(result) == expected


def test_text_is_cut_too():
    words = rg.tensor([["a", "b" * 40, "c"], ["d"]])
    assert rg.ngrams(words, 2).tolist() == [[["a", "b" * 40], ["b" * 40, "c"]], []]
    assert rg.spans(words, [[1], []], [[3], []]).tolist() == [[["b" * 40, "c"]], []]


def test_results_that_are_not_views_can_be_written_to():
    x = rg.tensor([[1, 2, 3]])
    for result in (rg.ngrams(x, 1), rg.ngrams(x, 2), rg.spans(x, [[0]], [[3]]), rg.shift(x, 0)):
        result[...] = 0
    assert x.tolist() == [[1, 2, 3]]


@given(lod=strategies.SMALL, seed=strategies.seeds, kinds=st.tuples(*[st.integers(0, 2)] * 2))
def test_arange(anywhere, lod, seed, kinds):
    """The starts and the step are each a number, a tensor of integers, or one of floats."""
    rng = np.random.default_rng(seed)

    def draw(choices, kind):
        values = rng.choice(choices, lod.num_items) / (2 if kind == 2 else 1)
        return rg.RaggedTensor(values.astype("f4" if kind == 2 else "i2"), lod)

    stops, starts = draw(range(-6, 7), 1), draw(range(-6, 7), kinds[0]) if kinds[0] else 2
    step = draw([-3, -1, 1, 2], kinds[1]) if kinds[1] else int(rng.choice([-2, 1, 3]))
    result = rg.arange(*(x if type(x) is int else anywhere(x) for x in (starts, stops, step)))
    assert host(result).dtype == ("f4" if 2 in kinds else "i8")
    bounds = (lists(stops * 0 + x) for x in (starts, stops, step))
    assert lists(result) == reference.in_step(lambda *x: np.arange(*x).tolist(), lod.depth, *bounds)


def test_arange_of_flat_bounds(anywhere):
    stops = anywhere(np.array([2, 0, -1, 1]))
    assert type(rg.arange(stops).values) is type(stops)
    assert rg.arange(stops).tolist() == [[0, 1], [], [], [0]]
    assert rg.arange([1, 0, -2, 1], stops).tolist() == [[1], [], [-2], []]
    assert rg.arange([]).shape == (0, None)


def test_arange_keeps_large_integers_exact():
    top = 2**63 - 1
    assert rg.arange([top - 2], top).tolist() == [[top - 2, top - 1]]
    assert rg.arange([-top], top, top).tolist() == [[-top, 0]]


def test_a_shallower_bound_serves_all_that_are_under_it():
    result = rg.arange(rg.tensor([[1], [7, 3]]), X)
    assert result.tolist() == [[[[], [1], [1, 2]]], [[], [[3], [3, 4]]]]
    assert result.lod.names == ("doc", "sent", None)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rg.spans(X, [[0], [0]], [[1], [1]]), rg.AlignmentError, "depth"),
        (lambda: rg.spans(X, [[[0]], [[0]]], [[[1]], [[1]]]), rg.AlignmentError, "doc 1"),
        (lambda: rg.spans([[1]], [[0]], [[1, 1]]), rg.AlignmentError, "sequence 0"),
        (lambda: rg.spans([[1]], [[0.0]], [[1]]), TypeError, "starts must hold single integers"),
        (lambda: rg.split(X, X), TypeError, "for positions, use spans"),
        (lambda: rg.split(X, X[::-1] > 0), rg.AlignmentError, "doc 0"),
        (lambda: rg.ngrams(X, 0), rg.RaggedError, "n must be at least 1"),
        (lambda: rg.arange(), TypeError, "needs the stops"),
        (lambda: rg.arange(3), TypeError, "put its stop in a list"),
        (lambda: rg.arange([True]), TypeError, "stops must hold single numbers"),
        (lambda: rg.arange([0], [1, 2]), rg.AlignmentError, "1 against 2"),
        (lambda: rg.arange(0, X, 0), rg.RaggedError, "step cannot be zero"),
        (lambda: rg.arange(0, X, X - 5), rg.RaggedError, "zero at doc 1, sent 1, item 1"),
        (lambda: rg.arange([[1.0], [np.inf]]), rg.RaggedError, "no end at sequence 1, item 0"),
        (lambda: rg.arange([0], 2**63), rg.RaggedError, "does not fit int64"),
        (lambda: rg.arange([2**62] * 4), (rg.RaggedError, MemoryError), None),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("longest", [6, 200])
def test_many_ranges_on_several_threads(put, threads, longest):
    """Short ones are written in whole blocks, which must not reach into another thread's part."""
    threads(3)
    lengths = np.random.default_rng(0).integers(0, longest, 400_000 // longest)
    ranges = rg.arange(put(3 * lengths), 0, -3)
    expected = [i for length in lengths.tolist() for i in range(3 * length, 0, -3)]
    assert host(ranges).tolist() == expected
    assert host(ranges[:, :-1]).tolist() == [i for i in expected if i != 3]
