import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from tests.support import reference, strategies
from tests.support.helpers import (
    EDGE_LENGTHS,
    assert_matches,
    columns,
    host,
    magnitude,
    random_tensor,
    split,
    width,
)
from tests.support.strategies import BFLOAT16, FLOATS

nan, inf = math.nan, math.inf

WITH_IDENTITY = ["sum", "prod", "any", "all", "logsumexp"]
WITHOUT_IDENTITY = ["mean", "var", "std", "max", "min", "argmax", "argmin", "first", "last"]
REDUCTIONS = WITH_IDENTITY + WITHOUT_IDENTITY


def in_numpy(name, values):
    if name in ("first", "last"):
        return values[0 if name == "first" else -1]
    if name == "logsumexp":
        return np.logaddexp.reduce(values.astype(np.mean(values[:1]).dtype))
    with np.errstate(all="ignore"):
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
    if name == "prod" and x.dtype in FLOATS:
        # Whether a long product overflows on the way depends on its order, so stay near 1.
        with np.errstate(invalid="ignore"):
            wide = x.values.astype(float)
            x = x.with_values((np.sign(wide) + wide / 64 / longest(x, level)).astype(x.dtype))
    empty = 1 if name in WITHOUT_IDENTITY or data.draw(st.booleans()) else None
    result = getattr(rg, name)(put(x), level, empty=empty)
    assert getattr(result, "depth", 0) == level
    assert (result.dtype, host(result).shape[1:]) == (
        expected_dtype(name, x.dtype),
        x.values.shape[1:],
    )
    # Where the result is a float, NumPy converts integers first.
    numbers = columns(x.astype(float) if result.dtype in FLOATS else x)
    expected = reference.reduce(getattr(reference, name), numbers, x.depth, level, width(x), empty)
    size, count = magnitude(x), longest(x, level) ** 0.5
    scales = {"sum": size * count, "mean": size, "std": size, "logsumexp": 1}
    assert_matches(
        result,
        expected,
        scales.get(name, size**2 if name == "var" else 0),
        count if name == "prod" else 1,
    )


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
    if name == "prod":
        x = x / 1000 + 1
    elif name in ("any", "all"):
        x = (abs(x) > 8) ^ (name == "all")
    elif name in ("argmax", "argmin"):
        x = np.rint(x)  # for ties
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
        ("argmax", [[-inf, -inf], [1, nan, nan], [0.0, -0.0]], {}, [0, 1, 0]),
        ("argmin", [[[2], [], [1, 1]]], {"level": 0}, [1]),
        ("argmax", [[-(2**63)] * 2], {}, [0]),
        ("logsumexp", [[-inf], [inf, 1], [inf, nan], []], {}, [-inf, inf, nan, -inf]),
        ("any", [[nan], [-0.0], []], {}, [True, False, False]),
        ("all", [[1], []], {"empty": False}, [True, False]),
        ("var", [[1, 3], [1, 2, 3], [1]], {"ddof": 2}, [inf, 2, nan]),
        ("var", [[1, 4]], {"ddof": 0.5}, [3]),
        ("first", [[], []], {"empty": 7}, [7, 7]),
        ("last", [[], [1, 2], []], {"empty": 7}, [7, 2, 7]),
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


def test_variance_does_not_cancel(put):
    result = rg.std(put(rg.tensor([[10000, 10001, 10002]], "f4")))
    np.testing.assert_allclose(host(result), [0.8165], rtol=1e-4)


def test_argmax_counts_past_what_float32_can(put):
    values = np.zeros(2**24 + 4, "f4")
    values[-3:] = 1
    assert host(rg.argmax(put(rg.from_lengths(values, [len(values)])))).tolist() == [2**24 + 1]


def test_first_and_last_take_any_dtype():
    x = rg.tensor([["a", None], []], object)
    assert (rg.first(x, empty="").tolist(), rg.last(x, empty=0).tolist()) == (["a", ""], [None, 0])


@pytest.mark.parametrize("name", sorted(set(REDUCTIONS) - {"first", "last"}))
def test_the_others_refuse_text(name):
    with pytest.raises(TypeError, match="dtype"):
        getattr(rg, name)([["a"]])


@pytest.mark.parametrize("name", REDUCTIONS)
@given(data=st.data(), x=strategies.tensors())
def test_expand_of_a_reduction_aligns(name, data, x):
    rows = getattr(rg, name)(x, data.draw(strategies.levels_of(x)), empty=0)
    assert rg.expand(rows, x, strict=True).lod == x.lod


@given(
    data=st.data(), x=strategies.tensors(strategies.lods(min_depth=2), dtypes=strategies.INTEGERS)
)
def test_an_outer_sum_is_the_sum_of_the_inner_sums(put, data, x):
    level, x = data.draw(st.integers(0, x.depth - 2)), put(x)
    assert rg.array_equal(rg.sum(x, level), rg.sum(rg.sum(x), level))


@pytest.mark.parametrize(
    ("numbers", "product"),
    [
        (range(100), 0),
        ([0] + [1e10] * 9000, 0),
        ([2.0**-70, 2.0**70] * 5000, 1),
        ([1e30, -1e30], -inf),
    ],
)
def test_no_part_of_a_product_overflows_by_itself(put, numbers, product):
    assert host(rg.prod(put(rg.tensor([list(numbers)], "f4")))).tolist() == [product]


def test_weights_lend_their_names_and_form():
    assert rg.sum([[[1]]], weights=rg.tensor([[[1]]], names=("doc", "sent"))).lod.names == ("doc",)
    result = rg.sum([[], []], weights=rg.tensor([[], []], "f4", depth=2))
    assert (result.shape, result.dtype) == ((2, None), "f4")


@pytest.mark.parametrize("step", [1, 2])
def test_counting_a_long_mask(put, step):
    lengths = [0, 191, 192, 193, 1000, 0, 1, 70_000]
    marks = np.random.default_rng(0).choice(np.uint8([0, 1, 1, 1, 2, 255]), step * sum(lengths))
    marks[400:2000] = 1
    x = rg.from_lengths(marks.view(bool)[::step], lengths)
    expected = [np.count_nonzero(part) for part in np.split(marks[::step], x.lod.offsets()[1:-1])]
    assert host(rg.sum(put(x))).tolist() == expected
