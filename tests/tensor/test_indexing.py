import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import ragged as rg
from tests.support import reference, strategies
from tests.support.helpers import host, lists, random_tensor

X = rg.tensor([[[1, 2], [3]], [[4, 5, 6]], [[7], [], [8, 9]]], names=("doc", "sent"))

bounds = st.none() | st.integers(-5, 5) | st.sampled_from([10**30, -(10**30)])
slices = st.builds(slice, bounds, bounds, bounds.filter(lambda step: step != 0))


@st.composite
def plain_keys(draw, depth):
    """The entries of a key: slices, with integers or else at most one list of them."""
    key = draw(st.lists(slices | slices | st.integers(-2, 1), max_size=depth + 1))
    if not any(isinstance(entry, int) for entry in key) and key and draw(st.booleans()):
        key[draw(st.integers(0, len(key) - 1))] = draw(st.lists(st.integers(-2, 1)))
    return key


@given(data=st.data())
def test_matches_the_reference(put, movable, data):
    x = data.draw(strategies.tensors(dtypes=movable))
    key = data.draw(plain_keys(x.depth))
    if data.draw(st.booleans()):
        key.insert(data.draw(st.integers(0, len(key))), None)
    try:
        expected = reference.index(lists(x), key)
    except IndexError:
        with pytest.raises(IndexError, match="out of range"):
            put(x)[tuple(key)]
    else:
        result = put(x)[tuple(key)]
        if hasattr(result, "dtype"):
            assert result.dtype.kind == x.dtype.kind
        assert lists(result) == expected


DENSE = np.arange(3 * 4 * 2 * 5).reshape(3, 4, 2, 5)


def assert_indexes_like_an_array(put, depth, key):
    result, expected = put(rg.tensor(DENSE, depth=depth))[key], DENSE[key]
    assert result.tolist() == expected.tolist()
    assert len(result.shape) == expected.ndim
    assert all(
        ours in (None, theirs) for ours, theirs in zip(result.shape, expected.shape, strict=True)
    )


@given(depth=st.integers(1, 3), key=hnp.basic_indices(DENSE.shape, allow_newaxis=True))
def test_basic_keys_act_as_on_an_array(on_each, depth, key):
    assert_indexes_like_an_array(on_each, depth, key)


@pytest.mark.parametrize(
    "key",
    [
        np.s_[[2, 0, -1]],
        np.s_[[]],
        np.s_[range(2)],
        np.s_[np.array([2, 0], "u8")],
        np.s_[np.array([-1], "i1")],
        np.s_[np.int8(1)],
        np.s_[[True, False, True]],
        np.s_[:, [True, False, True, True]],
        np.s_[[0, 2], [3, -4]],
        np.s_[[0, 2], [1], 0],
        np.s_[[True, False, True], [0, 1]],
        np.s_[1, [0, 3]],
        np.s_[[1, 2], :, 0],
        np.s_[..., [4, 0]],
        np.s_[:, :, [0, 1], [4, 0]],
        np.s_[0, 1, [1, 0], 2:],
    ],
    ids=str,
)
@pytest.mark.parametrize("depth", [1, 3])
def test_array_keys_act_as_on_an_array(on_each, depth, key):
    assert_indexes_like_an_array(on_each, depth, key)


@given(data=st.data())
def test_a_ragged_mask(put, movable, data):
    x = data.draw(strategies.tensors(dtypes=movable))
    depth = data.draw(st.integers(1, x.depth))
    outer = rg.LoD.from_offsets([x.lod.offsets(level) for level in range(depth)])
    mask = data.draw(strategies.tensors(st.just(outer), dtypes=[np.dtype("?")], item_shapes=[()]))
    assert lists(put(x)[put(mask)]) == reference.filter(lists(x), lists(mask), depth)


@given(data=st.data(), seed=strategies.seeds, dtype=st.sampled_from(["i8", "i2"]))
def test_ragged_indices(put, movable, data, seed, dtype):
    x, rng = data.draw(strategies.tensors(dtypes=movable)), np.random.default_rng(seed)
    depth = data.draw(st.integers(1, x.depth))
    *outer, lengths = (x.lod.lengths(level) for level in range(depth))
    counts = rng.integers(0, 4, len(lengths)) * (lengths > 0)
    limits = lengths.repeat(counts)
    indices = rg.from_lengths(rng.integers(-limits, limits).astype(dtype), [*outer, counts])
    assert lists(put(x)[put(indices)]) == reference.gather(lists(x), lists(indices), depth)


@pytest.mark.parametrize("item_shape", [(), (5,)])
def test_large(put, threads, item_shape):
    threads(3)
    x = random_tensor([3, 0, 1] * 20_000 + [100_000], item_shape=item_shape)
    mask = x.with_values(x.values.reshape(len(x.values), -1)[:, 0] > 1)
    np.testing.assert_array_equal(host(put(x)[put(mask)]), x.values[mask.values])
    np.testing.assert_array_equal(host(put(x)[::-1, ::-1]), x.values[::-1])
    np.testing.assert_array_equal(host(put(x)[np.arange(len(x))]), x.values)


def test_nested_lists_are_a_ragged_index(on_each):
    assert on_each(X)[[[1], [], [2, 0]]].tolist() == [[[3]], [], [[8, 9], [7]]]
    assert on_each(X)[[[], [], []]].tolist() == [[], [], []]


def test_names_follow_their_levels():
    assert X[0].lod.names == X[:, 0].lod.names == ("sent",)
    assert X[:2, :, 0].lod.names == ("doc",)
    assert X[X > 2].lod.names == X[[1], ::2].lod.names == X[..., None].lod.names == X.lod.names
    assert X[None].lod.names == (None, "doc", "sent")


def test_slices_share_values_but_do_not_pickle_their_parent():
    x = random_tensor([3] * 100_000)
    assert np.shares_memory(x[5:7].values, x.values)
    assert np.shares_memory(x[5], x.values)
    assert len(pickle.dumps(x[5:6])) < 1000


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (3, "index 3 is out of range for a batch of 3 sequences"),
        (-(10**30), "out of range"),
        ([2**70], "out of range"),
        ([0, -4], "index -4 is out of range"),
        (np.array([2**64 - 1], "u8"), "out of range"),
        (np.s_[:, 1], "index 1 is out of range for doc 1, which has length 1"),
        (np.s_[::-1, 1:, 0], "doc 2, sent 1, which has length 0"),
        (np.s_[None, 2, 1, 0], "doc 2, sent 1"),
        (np.s_[[0, 1], [1, 1]], "doc 1, which"),
        ([True, False], "mask of length 2 does not fit a batch of 3"),
        (rg.tensor([[2**64 - 1], [], []]), "out of range for doc 0"),
        ([[0], [1], []], "index 1 is out of range for doc 1"),
        ([[[0], [-2]], [[]], [[], [], []]], "index -2 is out of range for doc 0, sent 1"),
        (np.s_[0, 0, 0, 0], "4 indices"),
        (np.s_[..., ...], "only one"),
        (np.s_[0, :, [0]], "two steps"),
        (np.s_[[0, 1], [0, 0, 0]], "broadcast"),
        (np.s_[:, X > 0], "only index"),
        (np.zeros((1, 1), int), "one-dimensional"),
        (rg.tensor([[[[0]]]]), "too deep"),
    ],
    ids=str,
)
def test_bad_indices(key, message):
    with pytest.raises(IndexError, match=message):
        X[key]


def assert_stays_within_its_sequence(x):
    """`x` is [[1], [2, 3], [4]], so each bad position is an item of a neighbour."""
    assert x[[[], [1, -2], []]].tolist() == [[], [3, 2], []]
    for position in (2, -3):
        with pytest.raises(IndexError, match=f"index {position} is out of range for sequence 1"):
            x[[[], [position], []]]


def test_a_ragged_index_stays_within_its_sequence(on_each):
    assert_stays_within_its_sequence(on_each([[1], [2, 3], [4]]))


def test_a_ragged_index_stays_within_its_sequence_in_torch(on_torch):
    assert_stays_within_its_sequence(on_torch(rg.tensor([[1], [2, 3], [4]])))


def test_a_bad_item_index(on_each):
    with pytest.raises(IndexError, match=r"items of shape \(3,\)"):
        on_each(random_tensor([2], item_shape=(3,)))[..., [3]]


@pytest.mark.parametrize("key", [0.0, "doc", True, [0.5], [[0.5], [], []], np.s_[0.5:]], ids=str)
def test_keys_of_the_wrong_type(key):
    with pytest.raises(TypeError, match=r"index|integer"):
        X[key]


@pytest.mark.parametrize("key", [[[True], [True], [True]], [[0], [0]]])
def test_a_ragged_index_must_align(key):
    with pytest.raises(rg.AlignmentError, match="x and the index differ"):
        X[key]


def test_an_axis_added_to_a_single_string():
    assert rg.tensor([["a"]])[0, 0, None].tolist() == ["a"]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (np.s_[..., None, 1], r"index 1 is out of range for sequence \(0, 1\), which has length 1"),
        (np.s_[0, 0, None, None, 9], r"for sequence \(0, 0\), which has length 2"),
        (np.s_[1:, None, 1], "for sequence 1, which has length 1"),
        (np.s_[..., None, [True]], r"a mask of length 1 does not fit sequence \(0, 0\)"),
    ],
)
def test_a_bad_index_after_a_new_axis(key, message):
    with pytest.raises(IndexError, match=message):
        rg.tensor([[[1, 2], [3]], [[4]]])[key]
