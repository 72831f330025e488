import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from tests.support import reference, strategies
from tests.support.helpers import host, lists, random_tensor
from tests.support.strategies import FEW_SHAPES

sides = st.sampled_from(["left", "right"])
structures = strategies.lods(max_depth=3)


@given(
    data=st.data(),
    side=sides,
    length=st.none() | st.integers(0, 9),
    multiple=st.sampled_from([1, 4]),
)
def test_matches_the_reference(put, movable, data, side, length, multiple):
    x = data.draw(strategies.tensors(structures, dtypes=movable, item_shapes=FEW_SHAPES))
    values, mask = rg.pad(put(x), length=length, side=side, multiple_of=multiple, truncate=True)
    *shape, longest = len(x), *(x.lod.lengths(level).max(initial=0) for level in range(x.depth))
    length = longest if length is None else length
    shape.append(next(size for size in range(length, length + multiple) if size % multiple == 0))
    assert (values.shape, values.dtype) == ((*shape, *x.values.shape[1:]), x.dtype)
    assert (mask.shape, mask.dtype) == (tuple(shape), bool)
    kept = reference.head(lists(x), x.depth, length)
    zero = lists(np.zeros((1, *x.values.shape[1:]), x.dtype))[0]
    assert lists(values) == reference.pad(kept, shape, zero, side)
    assert lists(mask) == reference.pad(
        reference.at_level(lambda _: True, kept, x.depth), shape, False, side
    )


@given(data=st.data(), side=sides, multiple=st.sampled_from([1, 4]))
def test_unpad_undoes_pad(put, movable, data, side, multiple):
    x = data.draw(strategies.tensors(structures, dtypes=movable, item_shapes=FEW_SHAPES))
    values, mask = rg.pad(put(x), side=side, multiple_of=multiple)
    ways = [{"like": x}, {"lengths": [x.lod.lengths(level) for level in range(x.depth)]}]
    for way in ways + [{"mask": mask}, {"mask": mask.astype("i4")}] * (x.depth == 1):
        result = rg.unpad(values, side=side, **way)
        assert (result.lod, result.dtype, result.shape) == (x.lod, x.dtype, x.shape)
        assert lists(result) == lists(x)


@pytest.mark.parametrize("side", ["left", "right"])
def test_large(put, threads, side):
    threads(3)
    x = random_tensor(np.random.default_rng(0).integers(0, 40, 8000))
    values, mask = rg.pad(put(x), -1, side=side)
    np.testing.assert_array_equal(host(values)[host(mask)], x.values)
    assert (host(values)[~host(mask)] == -1).all()
    np.testing.assert_array_equal(host(rg.unpad(values, mask=mask)), x.values)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("way", ["like", "lengths", "mask"])
def test_skip(on_each, side, way):
    x = on_each([[101, 5, 102, 103], [101, 102, 103], [101, 6, 7, 102, 103]])
    values, mask = rg.pad(x, side=side)
    given = {way: {"like": x, "lengths": on_each(np.array([4, 3, 5])), "mask": mask}[way]}
    assert rg.unpad(values, side=side, skip=(1, 2), **given).tolist() == [[5], [], [6, 7]]
    with pytest.raises(ValueError, match="sequence 1 has length 3, too short"):
        rg.unpad(values, side=side, skip=(2, 2), **given)


def test_the_pad_id_may_be_a_real_token(on_each):
    values, mask = rg.pad(on_each([[5, 2], [6, 7, 2]]), 2)
    assert rg.unpad(values, mask=mask).tolist() == [[5, 2], [6, 7, 2]]


def test_masks_on_the_left_or_with_holes(on_each):
    dense = on_each(np.array([[0, 0, 5], [6, 7, 8]]))
    assert rg.unpad(dense, mask=[[0, 0, 1], [1, 1, 1]]).tolist() == [[5], [6, 7, 8]]
    assert rg.unpad(dense, mask=[[0, 0, 0], [1, 0, 1]]).tolist() == [[], [6, 8]]


def test_fills(on_each):
    assert rg.pad(on_each([[1, 2], [3]]), 2**53 + 1).values.tolist() == [[1, 2], [3, 2**53 + 1]]
    assert rg.pad(on_each(rg.tensor([[], [[1, 2]]], depth=1)), [8, 9]).values.tolist() == [
        [[8, 9]],
        [[1, 2]],
    ]
    assert rg.pad([["a"], []]).values.tolist() == [["a"], [""]]
    assert rg.pad([["a"], []], "[PAD]").values.tolist() == [["a"], ["[PAD]"]]
    for dtype, fill in [
        ("u1", -100),
        ("i8", 0.5),
        ("f4", 2**24 + 1),
        ("f2", -1e9),
        ("U1", "[PAD]"),
    ]:
        with pytest.raises(ValueError, match="fill="):
            rg.pad(rg.from_lengths(np.zeros(1, dtype), [1]), fill)


def test_too_long_is_refused_by_name():
    x = rg.tensor([[[1]], [[2], [3, 4, 5]]], names=("doc", "sent"))
    with pytest.raises(ValueError, match=r"doc 1, sent 1 has length 3.*truncate=True"):
        rg.pad(x, length=2, multiple_of=8)


def test_too_large_is_refused_at_once(on_each):
    lengths = np.zeros(2_000_000, int)
    lengths[7] = 2_000_000
    x = on_each(rg.from_lengths(np.zeros(2_000_000), lengths, names=["sent"]))
    with pytest.raises(MemoryError, match=r"33,527.6 GiB.*sent 7 has length 2,000,000"):
        rg.pad(x)
    with pytest.raises(MemoryError, match="GiB"):
        rg.pad(x, length=10**15)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, TypeError, "exactly one"),
        ({"lengths": [1, 1], "mask": np.ones((2, 3))}, TypeError, "exactly one"),
        ({"lengths": [1, 4]}, rg.AlignmentError, "sequence 1 has length 4"),
        ({"lengths": [1, -1]}, rg.LoDError, "negative"),
        ({"lengths": [1]}, rg.AlignmentError, "batch size"),
        ({"like": [[[1]], [[2]]]}, rg.AlignmentError, "regroup"),
        ({"mask": np.ones((2, 2))}, rg.AlignmentError, "mask has shape"),
        ({"mask": [[1, 1, 0], [1, 2, 0]]}, ValueError, r"has 2 at \[1, 1\]"),
        ({"lengths": [1, 1], "side": "top"}, ValueError, "side"),
        ({"lengths": [1, 1], "skip": 1}, TypeError, "pair"),
        ({"lengths": [1, 1], "skip": (-1, 0)}, ValueError, "skip"),
    ],
)
def test_unpad_refusals(options, error, message):
    with pytest.raises(error, match=message):
        rg.unpad(np.zeros((2, 3)), **options)


def test_fills_of_unusual_dtypes():
    def padding(dtype, fill):
        return rg.pad(rg.from_lengths(np.zeros(1, dtype), [0, 1]), fill).values[0, 0]

    assert padding("i4,f4", (-1, 0.5)).item() == (-1, 0.5)
    assert np.isnan(padding(np.dtypes.StringDType(na_object=np.nan), np.nan))
    with pytest.raises(ValueError, match="rectangular"):
        rg.pad(random_tensor([1], item_shape=(2,)), [[1], [2, 3]])
    with pytest.raises(ValueError, match="more than any array"):
        rg.pad([], length=2**70)


def test_lists_with_no_items_take_the_dtype_of_the_fill():
    assert rg.pad([[], []], "<pad>", length=1).values.tolist() == [["<pad>"], ["<pad>"]]
    assert rg.pad([[]], -100, length=1).values.dtype == np.int64


def test_skip_with_a_mask_that_has_gaps(on_each):
    dense, mask = np.arange(8).reshape(2, 4), np.array([[1, 0, 1, 1], [0, 1, 1, 1]])
    assert rg.unpad(on_each(dense), mask=on_each(mask), skip=(1, 1)).tolist() == [[2], [6]]
