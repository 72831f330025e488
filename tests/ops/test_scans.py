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
    assert_matches,
    by_sequence,
    host,
    lists,
    magnitude,
    random_tensor,
    split,
)

nan, inf = np.nan, np.inf
at_every_size = pytest.mark.parametrize(
    ("lengths", "item_shape"), [(EDGE_LENGTHS, ()), ([9000, 0, 3], (3,)), ([40, 1], (1100,))]
)


@given(x=strategies.tensors())
def test_cumsum(put, x):
    result = rg.cumsum(put(x))
    assert (result.lod, result.dtype) == (x.lod, expected_dtype("sum", x.dtype))
    assert_matches(result, by_sequence(reference.cumsum, x), scale=30 * magnitude(x))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(
    x=strategies.small_tensors(),
    reverse=st.booleans(),
    exclusive=st.booleans(),
    decay=st.sampled_from([None, 0.9, -0.5, 1]),
)
def test_the_options_of_cumsum(anywhere, x, reverse, exclusive, decay):
    result = rg.cumsum(anywhere(x), reverse=reverse, exclusive=exclusive, decay=decay)
    assert host(result).dtype == expected_dtype("sum" if decay is None else "mean", x.dtype)
    options = {"reverse": reverse, "exclusive": exclusive, "decay": decay or 1}
    assert_matches(result, by_sequence(reference.cumsum, x, **options), scale=30 * magnitude(x))


@at_every_size
def test_cumsum_at_every_size(put, threads, lengths, item_shape):
    threads(3)
    x = random_tensor(lengths, "i4", item_shape)
    expected = np.concatenate([part.cumsum(axis=0) for part in split(x)])
    np.testing.assert_array_equal(host(rg.cumsum(put(x))), expected)


def test_cumsum_keeps_sequences_apart(put):
    x = put(rg.tensor([[1e8], [1, 1, 1], [nan], [inf], [1]], "f4"))
    np.testing.assert_array_equal(host(rg.cumsum(x)), [1e8, 1, 2, 3, nan, inf, 1])


def test_exclusive_sums_are_not_differences(anywhere):
    x = anywhere(rg.tensor([[1, 1e20, inf, 5], []], "f4"))
    assert lists(rg.cumsum(x, exclusive=True)) == lists(rg.tensor([[0, 1, 1e20, inf], []], "f4"))


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_decay_is_stable_at_any_length(anywhere, dtype):
    """Dividing by powers of the decay would overflow after a few hundred items."""
    ones = anywhere(rg.from_lengths(np.ones(5003, dtype), [5000, 3]))
    returns = rg.cumsum(ones, reverse=True, decay=0.75)
    assert_matches(returns[0], [[4 - 4 * 0.75**n] for n in range(5000, 0, -1)])
    assert returns[1].tolist() == [2.3125, 1.75, 1]


def test_no_decay_leaves_the_items(anywhere):
    assert rg.cumsum(anywhere([[1, 2, 3]]), decay=0).tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("name", ["max", "min"])
@given(x=strategies.small_tensors(), reverse=st.booleans())
def test_running_extremes(anywhere, name, x, reverse):
    result = getattr(rg, f"cum{name}")(anywhere(x), reverse=reverse)
    assert (result.lod, host(result).dtype) == (x.lod, x.dtype)
    running = partial(reference.running, getattr(reference, name))
    assert_matches(result, by_sequence(running, x, reverse=reverse))


@at_every_size
def test_running_extremes_at_every_size(threads, lengths, item_shape):
    threads(3)
    x = random_tensor(lengths, "f4", item_shape)
    expected = np.concatenate([np.minimum.accumulate(part[::-1])[::-1] for part in split(x)])
    np.testing.assert_array_equal(host(rg.cummin(x, reverse=True)), expected)


def test_running_extremes_have_no_starting_value(anywhere):
    x = anywhere([[-inf, -inf, -3], [], [1, nan, 2], [nan, 1], [0]])
    assert lists(rg.cummax(x)) == [[-inf, -inf, -3], [], [1, "nan", "nan"], ["nan", "nan"], [0]]


@given(x=strategies.small_tensors(), n=st.integers(-4, 4) | st.sampled_from([10**30, -(10**30)]))
def test_shift(anywhere, x, n):
    result, fill = rg.shift(anywhere(x), n, True), np.ones(x.values.shape[1:]).tolist()
    assert (result.lod, host(result).dtype) == (x.lod, x.dtype)
    shifted = partial(reference.shift, n=n, fill=fill)
    assert lists(result) == reference.at_level(shifted, lists(x), x.depth - 1)


@pytest.mark.parametrize("n", [1, -3])
def test_shift_when_large(threads, n):
    threads(3)
    x = random_tensor([3, 0, 1] * 20_000 + [100_000])
    assert rg.shift(x, n).tolist() == [reference.shift(items, n, 0) for items in x.tolist()]


def test_the_fill_of_shift(anywhere):
    assert rg.shift(anywhere([[1, 2]]), fill=2**53 + 1).tolist() == [[2**53 + 1, 1]]
    vectors = anywhere(rg.tensor([[[1, 2], [3, 4]]], depth=1))
    assert rg.shift(vectors, -1, [8, 9]).tolist() == [[[3, 4], [8, 9]]]
    with pytest.raises(rg.RaggedError, match=r"-100.*uint8"):
        rg.shift(anywhere(rg.tensor([[1]], "u1")), fill=-100)


def test_text_shifts():
    assert rg.shift([["a", "b" * 40, "c"], []]).tolist() == [["", "a", "b" * 40], []]
    assert rg.shift([[], []], fill="<s>").dtype.kind in "TU"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rg.cumsum([[1]], decay=nan), rg.RaggedError, "decay must be finite"),
        (lambda: rg.cumsum([[1]], decay=[0.5]), TypeError, "decay must be a number"),
        (lambda: rg.cummax([["a"]]), TypeError, "dtype"),
        (lambda: rg.shift([[1]], 0.5), TypeError, "n must be an integer"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("length", "item_shape"), [(13_000, ()), (900, (2,))])
@pytest.mark.parametrize(
    ("decay", "first"), [(0.9995, 1), (-0.9995, 1), (0.5, np.inf), (4, 0), (0, 1)]
)
def test_decay_reaches_across_a_long_sequence(anywhere, reverse, length, item_shape, decay, first):
    values, order = np.zeros((length, *item_shape)), slice(None, None, -1 if reverse else 1)
    values[0] = first
    x = anywhere(rg.from_lengths(values[order].copy(), [length]))
    found = host(rg.cumsum(x, reverse=reverse, decay=decay))[order].reshape(length, -1)
    expected = float(decay) ** np.arange(length) if first == 1 else np.full(length, first)
    np.testing.assert_allclose(found[:, -1], expected, 1e-9)
