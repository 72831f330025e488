import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from tests.support import reference, strategies
from tests.support.helpers import (
    EDGE_LENGTHS,
    assert_exact,
    bits,
    by_sequence,
    host,
    random_tensor,
    split,
)

nan, inf = np.nan, np.inf


@pytest.mark.parametrize("name", ["sort", "argsort"])
@given(x=strategies.tensors(), descending=st.booleans())
def test_sorting(put, name, x, descending):
    result = getattr(rg, name)(put(x), descending=descending)
    assert (result.lod, result.dtype) == (x.lod, x.dtype if name == "sort" else "i8")
    assert_exact(result, by_sequence(getattr(reference, name), x, descending=descending))


@given(x=strategies.tensors(), k=st.sampled_from([0, 1, 2, 5, 100, 10**30]))
def test_topk(put, x, k):
    for result, function in zip(
        rg.topk(put(x), k), [reference.sort, reference.argsort], strict=True
    ):
        assert_exact(result, reference.head(by_sequence(function, x, descending=True), x.depth, k))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_sorting_at_every_size(put, threads, dtype):
    threads(3)
    x = np.rint(random_tensor(EDGE_LENGTHS[:-2]) * 30).astype(dtype)
    expected = [np.argsort(-part, kind="stable") for part in split(x)]
    np.testing.assert_array_equal(
        host(rg.argsort(put(x), descending=True)), np.concatenate(expected)
    )
    assert rg.topk(put(x), 7).indices.tolist() == [order[:7].tolist() for order in expected]


@pytest.mark.parametrize(
    ("descending", "order"), [(False, [5, 1, 3, 4, 0, 2]), (True, [4, 1, 3, 5, 0, 2])]
)
def test_nan_is_last_and_zeros_tie(put, descending, order):
    x = put([[nan, 0.0, -nan, -0.0, inf, -inf]])
    assert rg.argsort(x, descending=descending).tolist() == [order]
    assert bits(rg.sort(x, descending=descending)) == bits(host(x)[order])


@pytest.mark.parametrize("dtype", strategies.NUMBERS)
@pytest.mark.parametrize("descending", [False, True])
def test_long_sequences_of_any_bits_keep_them(put, dtype, descending):
    """Zeros of both signs and NaNs of any payload stay in their order."""
    rng, lengths, size = np.random.default_rng(0), [700, 3, 300, 5000], np.dtype(dtype).itemsize
    patterns = rng.integers(0, 2 if dtype == "?" else 256, (2 * sum(lengths), size), np.uint8)
    if dtype != "?":
        patterns[::5], patterns[::15, -1], patterns[1::7, -2:] = 0, 128, 255
    x = rg.from_lengths(patterns.view(dtype).reshape(-1, 2), lengths)
    order = host(rg.argsort(x, descending=descending))
    starts = x.lod.offsets()[:-1].repeat(lengths)[:, None]
    expected = np.take_along_axis(x.values, starts + order, 0)
    assert bits(rg.sort(put(x), descending=descending)) == bits(expected)
    assert bits(rg.argsort(put(x), descending=descending)) == bits(order)


def test_text_sorts():
    words = rg.tensor([["b", "c", "a", "b"], []])
    assert rg.sort(words).tolist() == [["a", "b", "b", "c"], []]
    assert rg.topk(words, 3).indices.tolist() == [[1, 0, 3], []]


def test_refusals():
    with pytest.raises(ValueError, match="k must be at least 0"):
        rg.topk([[1]], -1)
    for function in (rg.sort, rg.cumsum):
        with pytest.raises(TypeError, match="dtype"):
            function([[1j]])


def test_sorting_text_only_moves_it():
    assert rg.sort([["a\0b", "a\0a"], ["a\0c"]]).tolist() == [["a\0a", "a\0b"], ["a\0c"]]
    values = np.array([[nan, "a"], ["b", "c"]], np.dtypes.StringDType(na_object=nan))
    assert (
        repr(rg.sort(rg.from_lengths(values, [2]), descending=True).tolist())
        == "[[['b', 'c'], [nan, 'a']]]"
    )


def test_unsigned_integers_past_the_sign_bit_keep_their_order(anywhere):
    x = anywhere(rg.tensor([[1, 2**64 - 1, 0, 2**63]], "u8"))
    assert rg.argsort(x, descending=True).tolist() == [[1, 3, 0, 2]]
    assert [f(x).tolist() for f in (rg.max, rg.min)] == [[2**64 - 1], [0]]
    assert [f(x).tolist() for f in (rg.argmax, rg.argmin)] == [[1], [2]]
