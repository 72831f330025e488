from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from tests.support import reference, strategies
from tests.support.helpers import bits, lists, random_tensor

X = rg.tensor([[[1, 2], [3]], [], [[4]]], names=("doc", "sent"))


@given(data=st.data())
def test_concat(put, movable, data):
    x = data.draw(strategies.tensors(dtypes=movable))
    level = data.draw(st.none() | strategies.levels_of(x))
    axis = 0 if level is None else level + 1
    # Others that align down to the level, and differ from there on.
    others = [
        x[(slice(None),) * axis + (part,) * (x.depth + 1 - axis)]
        for part in (np.s_[1:], np.s_[::-2])
    ]
    result = rg.concat(map(put, [others[0], x, others[1]]), level)
    assert result.dtype == x.dtype
    assert lists(result) == reference.concat([lists(others[0]), lists(x), lists(others[1])], level)


@given(data=st.data(), cuts=st.lists(st.integers(0, 6), max_size=3))
def test_concat_undoes_slicing(put, movable, data, cuts):
    x = put(data.draw(strategies.tensors(dtypes=movable)))
    axis = data.draw(st.integers(0, x.depth))
    parts = [
        x[(slice(None),) * axis + (slice(*ends),)] for ends in pairwise([0, *sorted(cuts), None])
    ]
    assert lists(rg.concat(parts, axis - 1 if axis else None)) == lists(x)


@given(data=st.data())
def test_concat_of_many_tensors(on_each, data):
    x = data.draw(strategies.tensors(dtypes=[np.dtype("i4")]))
    level = data.draw(strategies.levels_of(x))
    parts = [x[(slice(None),) * (level + 1) + (slice(i % 3, None),)] + i for i in range(7)]
    assert lists(rg.concat(map(on_each, parts), level)) == reference.concat(
        [lists(part) for part in parts], level
    )


def test_concat_adopts_for_lists_with_no_items(on_each):
    x = on_each(random_tensor([[1], [2]], "f2", (3,)))
    result = rg.concat([[], [[]], x])
    assert (result.shape, result.dtype) == ((2, None, None, 3), "f2")
    assert rg.concat([[[]], [np.array([], "i4")]]).dtype == "i4"
    assert rg.concat([[], []]).shape == (0, None)
    assert rg.concat([[[]], [[[1]]], []]).dtype == "i8"


def test_concat_names():
    assert rg.concat([X.tolist(), X], "sent").lod.names == X.lod.names


@pytest.mark.parametrize(
    ("xs", "level", "error", "message"),
    [
        ([], None, ValueError, "at least one"),
        (X, None, TypeError, "list of tensors"),
        ([X, X.values], None, TypeError, r"xs\[1\] must be"),
        ([X, X.astype("i4")], None, TypeError, r"xs\[1\] has int32"),
        ([X, X[0]], None, rg.AlignmentError, r"xs\[1\] has depth 1"),
        ([X, X[..., None]], None, rg.AlignmentError, "item shape"),
        ([X, X[1:]], 0, rg.AlignmentError, "batch size"),
        ([X, X, X[::-1]], 1, rg.AlignmentError, r"xs\[2\] differ at doc 0"),
    ],
)
def test_concat_refusals(xs, level, error, message):
    with pytest.raises(error, match=message):
        rg.concat(xs, level)


@given(data=st.data())
def test_flatten_and_its_inverses(on_each, data):
    x = on_each(data.draw(strategies.tensors()))
    level = data.draw(strategies.levels_of(x))
    flat = rg.flatten(x, level)
    assert lists(flat) == reference.flatten(lists(x), level)
    lengths = x.lod.lengths(0)
    if level == 0:
        assert lists(rg.group(flat, lengths)) == reference.group(lists(flat), lengths) == lists(x)
    if level or x.depth == 1:
        assert rg.regroup(flat, x).lod is x.lod
        assert rg.regroup(flat, x).values is x.values


def test_level_names():
    assert rg.flatten(X).lod.names == ("doc",)
    assert rg.flatten(X, 0).lod.names == ("sent",)
    assert rg.group(X, [3], name="shard").lod.names == ("shard", "doc", "sent")
    with pytest.raises(ValueError, match="share a name"):
        rg.group(X, [3], name="doc")


def test_group_and_regroup_refusals():
    with pytest.raises(rg.LoDError, match="add up to 2"):
        rg.group(X, [1, 1])
    with pytest.raises(rg.LoDError, match="limit is 32"):
        rg.group(rg.from_lengths([0], [[1]] * 32), [1])
    with pytest.raises(rg.AlignmentError, match="doc 0: 3 against 2"):
        rg.regroup([[1, 2], [3], [4]], X)
    with pytest.raises(rg.AlignmentError, match="batch size"):
        rg.regroup([[1, 2, 3, 4]], X)
    with pytest.raises(rg.AlignmentError, match="3 rows for 4 items"):
        rg.regroup([1, 2, 3], X)


@given(
    data=st.data(),
    ids=st.lists(st.integers(0, 6), max_size=30),
    spare=st.none() | st.integers(7, 9),
)
def test_from_row_ids(put, movable, data, ids, spare):
    values = data.draw(strategies.arrays(len(ids), dtypes=movable))
    expected = reference.from_row_ids(lists(values), ids, spare or max(ids, default=-1) + 1)
    assert lists(rg.from_row_ids(put(values), ids, spare)) == expected


@pytest.mark.parametrize(
    ("ids", "count", "error", "message"),
    [
        ([0, -1], None, rg.LoDError, "id -1 at index 1"),
        ([0, 3], 3, rg.LoDError, "id 3 at index 1"),
        (np.array([0, 2**64 - 1], "u8"), None, rg.LoDError, "index 1"),
        ([0], None, rg.AlignmentError, "1 id for 2 values"),
        ([0.0, 1.0], None, TypeError, "integers"),
        ([0, 1], 2**70, ValueError, "count"),
    ],
)
def test_bad_row_ids(ids, count, error, message):
    with pytest.raises(error, match=message):
        rg.from_row_ids([7, 8], ids, count)


@pytest.mark.parametrize("name", ["row_ids", "positions"])
@given(data=st.data(), x=strategies.tensors())
def test_row_ids_and_positions(put, name, data, x):
    level = data.draw(strategies.levels_of(x))
    result = getattr(rg, name)(put(x), level)
    assert (result.lod, result.dtype) == (x.lod, "i8")
    assert lists(result) == getattr(reference, name)(lists(x), x.depth, level)


@given(data=st.data())
def test_reverse(put, movable, data):
    x = data.draw(strategies.tensors(dtypes=movable))
    assert lists(rg.reverse(put(x))) == reference.reverse(lists(x), x.depth)


def test_concat_of_large_tensors(put):
    parts = [random_tensor([300_000, 5]), random_tensor([0]), random_tensor([9], seed=1)]
    assert bits(rg.concat(map(put, parts))) == b"".join(map(bits, parts))
