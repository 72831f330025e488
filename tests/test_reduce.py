import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from tests import reference, strategies
from tests.helpers import (
    EDGE_LENGTHS,
    assert_matches,
    columns,
    host,
    magnitude,
    random_tensor,
    split,
    width,
)
from tests.strategies import BFLOAT16, FLOATS

nan, inf = math.nan, math.inf

WITH_IDENTITY = ["sum"]
WITHOUT_IDENTITY = ["mean", "max", "min"]
REDUCTIONS = WITH_IDENTITY + WITHOUT_IDENTITY


def in_numpy(name, values):
    return getattr(np, name)(values, axis=0)


def expected_dtype(name, dtype):
    if dtype == BFLOAT16:
        like_float = expected_dtype(name, np.dtype("f2"))
        return dtype if like_float == "f2" else like_float
    return in_numpy(name, np.ones((1, 1), dtype)).dtype


def longest(x, level):
    return np.diff(x.lod.item_offsets(level)).max(initial=1)


@pytest.mark.parametrize("name", REDUCTIONS)
@given(data=st.data(), x=strategies.tensors())
def test_matches_the_reference(put, name, data, x):
    level = data.draw(strategies.levels_of(x))
    empty = 1 if name in WITHOUT_IDENTITY or data.draw(st.booleans()) else None
    result = getattr(rg, name)(put(x), level, empty=empty)
    assert getattr(result, "depth", 0) == level
    assert (result.dtype, host(result).shape[1:]) == (
        expected_dtype(name, x.dtype),
        x.values.shape[1:],
    )
    expected = reference.reduce(
        getattr(reference, name), columns(x), x.depth, level, width(x), empty
    )
    scale = {"sum": longest(x, level) ** 0.5, "mean": 1}.get(name, 0) * magnitude(x)
    assert_matches(result, expected, scale)


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize(
    ("lengths", "item_shape"),
    [
        (EDGE_LENGTHS[1:], ()),
        ([1, 2, 1, 5] * 300, ()),
        ([90_000, 3, 700], (3,)),
        ([40, 1], (1100,)),
    ],
)
def test_every_size(put, threads, name, lengths, item_shape):
    threads(3)
    x = random_tensor(lengths, "f8", item_shape)
    expected = [in_numpy(name, part) for part in split(x)]
    np.testing.assert_allclose(host(getattr(rg, name)(put(x))), expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "x", "options", "expected"),
    [
        ("sum", [[1, 2], [], [3], []], {}, [3, 0, 3, 0]),
        ("sum", [[[1, 2]], [[3], []], []], {}, [[3], [3, 0], []]),
        ("sum", [[], []], {}, [0, 0]),
        ("sum", [[1], []], {"empty": -1}, [1, -1]),
        ("sum", [[2**62, 1]], {}, [2**62 + 1]),
        ("max", [[-3, -1], []], {"empty": 0}, [-1, 0]),
        ("max", [[-inf]], {}, [-inf]),
        ("min", [[inf]], {}, [inf]),
        ("max", [[nan, 1], [1, nan]], {}, [nan, nan]),
        ("min", [[nan, 1], [1, nan]], {}, [nan, nan]),
        ("max", [[1], []], {"empty": 2**53 + 1}, [1, 2**53 + 1]),
        ("mean", [[[], []], [[1], []]], {"level": 0, "empty": nan}, [nan, 1]),
    ],
)
def test_known_values(put, name, x, options, expected):
    np.testing.assert_equal(getattr(rg, name)(put(x), **options).tolist(), expected)


def test_no_sequences(put):
    assert rg.mean(put(rg.from_lengths(np.zeros((0, 3)), []))).shape == (0, 3)


def test_short_floats_accumulate_in_float32(put):
    assert host(rg.sum(put(rg.from_lengths(np.ones(4096, "f2"), [4096])))) == 4096
    assert host(rg.mean(put(rg.from_lengths(np.ones(512, BFLOAT16), [512])))) == 1
    x = put(rg.from_lengths(np.full(100, 6e4, "f2"), [100]))
    assert host(rg.mean(x)) == host(rg.mean(x, weights=x)) == np.float16(6e4)


@pytest.mark.parametrize("dtype", [np.dtype("f2"), BFLOAT16])
def test_short_floats_convert_exactly(put, dtype):
    every = np.arange(2**16, dtype="u2").view(dtype)
    with np.errstate(all="ignore"):
        wide = every.astype("f4")
        # A GPU flushes float32's subnormals to zero.
        every = every[~((np.abs(wide) < 1e-35) & (wide != 0))]
        pairs = np.stack([every, np.roll(every, 1)], axis=1)
        expected = (pairs.astype("f4").sum(axis=1) / 2).astype(dtype).astype("f4")
    result = rg.mean(put(rg.from_lengths(pairs.ravel(), [2] * len(pairs))))
    np.testing.assert_array_equal(host(result).astype("f4"), expected)


@pytest.mark.parametrize("item_shape", [(), (2,)])
def test_long_sums_are_pairwise_accurate(put, item_shape):
    x = put(rg.from_lengths(np.full((1_000_000, *item_shape), 0.1, "f4"), [1_000_000]))
    np.testing.assert_allclose(host(rg.sum(x)), float(np.float32(0.1)) * 1e6, rtol=4e-7)


@pytest.mark.parametrize("name", WITHOUT_IDENTITY)
def test_an_empty_sequence_is_named(put, name):
    x = put(rg.tensor([[[1]], [[2], []], [[], []]], names=("doc", "sent")))
    with pytest.raises(rg.EmptySequenceError, match="doc 1, sent 1 is empty") as caught:
        getattr(rg, name)(x)
    assert caught.value.path == (1, 1)
    with pytest.raises(rg.EmptySequenceError, match="doc 2 is empty"):
        getattr(rg, name)(x, "doc")


@pytest.mark.parametrize("empty", [nan, 0.5, 2**63, "a"])
def test_empty_must_fit_even_if_unused(empty):
    with pytest.raises((ValueError, TypeError), match="empty="):
        rg.max([[1]], empty=empty)


def test_names_above_survive():
    assert rg.sum(rg.tensor([[[1]]], names=("doc", "sent"))).lod.names == ("doc",)


@pytest.mark.parametrize("name", ["sum", "mean"])
@given(data=st.data(), x=strategies.tensors(special=False))
def test_weights(put, name, data, x):
    level = data.draw(strategies.levels_of(x))
    shape = x.values.shape[1 : data.draw(st.integers(1, x.values.ndim))]
    factors = data.draw(strategies.arrays(len(x.values), item_shapes=[shape], special=False))
    if name == "mean":
        factors = (np.abs(factors.astype(float)) + 1).astype(factors.dtype)
    result = getattr(rg, name)(put(x), level, weights=put(x.with_values(factors)), empty=0)
    assert result.dtype == expected_dtype(name, (x.values[:0].ravel() * factors[:0].ravel()).dtype)

    spread = factors.reshape(factors.shape + (1,) * (x.values.ndim - factors.ndim))
    spread = np.broadcast_to(spread, x.values.shape).astype(float)
    products = x.with_values(x.values.astype(float) * spread)
    function = reference.sum
    if name == "mean":
        products = products.with_values(products.values + 1j * spread)

        def function(pairs):
            return math.fsum(p.real for p in pairs) / math.fsum(p.imag for p in pairs)

    elif result.dtype not in FLOATS:
        products = products.astype(int)
    expected = reference.reduce(function, columns(products), x.depth, level, width(x), 0)
    assert_matches(result, expected, scale=100 * longest(x, level) ** 0.5)


@pytest.mark.parametrize("weight_shape", [(), (3,), (3, 500)])
def test_weights_on_wide_items(put, weight_shape):
    x = random_tensor([50, 2], "f8", (3, 500))
    weights = random_tensor([50, 2], "f8", weight_shape, seed=1)
    products = x.with_values((x.values.T * weights.values.T).T)
    expected = [part.sum(axis=0) for part in split(products)]
    np.testing.assert_allclose(host(rg.sum(put(x), weights=put(weights))), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("weights", "error", "message"),
    [
        ([[1], [2, 3]], rg.AlignmentError, "x and weights differ at sequence 0"),
        ([1, 2], rg.AlignmentError, "depth"),
        (np.ones(3), TypeError, "weights must be"),
        (random_tensor([2, 1], item_shape=(4,)), ValueError, "leading part"),
    ],
)
def test_bad_weights(weights, error, message):
    with pytest.raises(error, match=message):
        rg.sum(random_tensor([2, 1], item_shape=(2, 4)), weights=weights)
