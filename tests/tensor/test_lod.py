import copy
import pickle

import numpy as np
import pytest
from hypothesis import given

import ragged as rg
from tests.support import reference, strategies
from tests.support.helpers import nest

LOD = rg.LoD.from_offsets([[0, 1, 2, 4], [0, 2, 3, 4, 6]], names=("doc", "sent"))


def test_accessors():
    assert (len(LOD), LOD.depth, LOD.num_items, LOD.names) == (3, 2, 6, ("doc", "sent"))
    assert LOD.offsets().tolist() == LOD.offsets("sent").tolist() == [0, 2, 3, 4, 6]
    assert LOD.lengths(0).tolist() == LOD.lengths(-2).tolist() == [1, 1, 2]
    assert LOD.item_offsets("doc").tolist() == [0, 2, 3, 6]
    assert (LOD.count(0), LOD.count(np.int8(1))) == (3, 4)
    assert LOD.locate(5) == LOD.locate(-1) == (2, 1, 1)


@given(strategies.lods())
def test_locate_and_item_offsets_agree_with_the_nesting(lod):
    nested = nest(list(range(lod.num_items)), rg.RaggedTensor(np.arange(lod.num_items), lod))
    for item in range(0, lod.num_items, 7):
        node = nested
        for index in lod.locate(item):
            node = node[index]
        assert node == item
    for level in range(lod.depth):
        lengths = map(len, reference.items_by_sequence(nested, lod.depth, level))
        assert np.diff(lod.item_offsets(level)).tolist() == list(lengths)


@pytest.mark.parametrize("item", [6, -7])
def test_locate_refuses_a_missing_item(item):
    with pytest.raises(IndexError, match="out of range for 6 items"):
        LOD.locate(item)


@pytest.mark.parametrize("level", [2, -3, "word"])
def test_an_unknown_level_lists_the_levels(level):
    with pytest.raises(ValueError, match=r"level 0 \(doc\), level 1 \(sent\)"):
        LOD.offsets(level)


@pytest.mark.parametrize("level", [None, 0.0, True])
def test_a_level_of_the_wrong_type(level):
    with pytest.raises(TypeError, match="level must be an integer"):
        LOD.offsets(level)


def test_equality_is_by_value_and_ignores_names():
    same = rg.LoD.from_lengths([[1, 1, 2], [2, 1, 1, 2]])
    assert same == LOD
    assert hash(same) == hash(LOD)
    assert rg.LoD.from_lengths([[1, 2, 1], [2, 1, 1, 2]]) != LOD
    assert rg.LoD.from_lengths([1, 1, 2]) != LOD


@pytest.mark.parametrize("accessor", ["offsets", "lengths", "item_offsets"])
def test_its_arrays_cannot_be_changed(accessor):
    lod = rg.LoD.from_lengths([[2], [1, 3]])
    array = getattr(lod, accessor)(0)
    expected = array.tolist()
    assert array.dtype == np.int64
    with pytest.raises(ValueError, match="read-only"):
        array[0] = 9
    with pytest.raises(ValueError, match="WRITEABLE"):
        array.flags.writeable = True
    assert not isinstance(array.base, np.ndarray)
    assert getattr(lod, accessor)(0).tolist() == expected


def test_it_does_not_share_the_callers_offsets():
    offsets = np.array([0, 1, 3])
    lod = rg.LoD.from_offsets(offsets)
    offsets[1] = 10**9
    assert lod.offsets().tolist() == [0, 1, 3]


def test_narrow_lengths_do_not_overflow():
    assert rg.LoD.from_lengths(np.array([2**30, 2**30], np.int32)).num_items == 2**31


@pytest.mark.parametrize(
    "offsets",
    [
        (0, 1, 2),
        range(3),
        np.arange(3, dtype=">u2"),
        np.array([0, 9, 1, 9, 2])[::2],
        [0, np.int8(1), 2],
    ],
)
def test_offsets_in_any_integer_form(offsets):
    assert rg.LoD.from_offsets(offsets).lengths().tolist() == [1, 1]


def test_no_sequences():
    assert rg.LoD.from_lengths([]) == rg.LoD.from_offsets([0])
    assert rg.LoD.from_lengths([[], []]).depth == 2
    assert len(rg.LoD.from_lengths(np.array([]))) == 0


def test_depth_limit():
    assert rg.LoD.from_lengths([[1]] * 32).depth == 32
    with pytest.raises(rg.LoDError, match="limit is 32"):
        rg.LoD.from_lengths([[1]] * 33)


@pytest.mark.parametrize(
    ("names", "error", "message"),
    [
        (["doc"], ValueError, "1 name for 2 levels"),
        (["a", "a"], ValueError, "share a name"),
        ([0, 1], TypeError, "strings or None"),
    ],
)
def test_bad_names(names, error, message):
    with pytest.raises(error, match=message):
        rg.LoD.from_lengths([[1], [1]], names=names)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_keep_offsets_and_names(clone):
    assert clone(LOD) == LOD
    assert clone(LOD).names == LOD.names


def test_a_corrupt_pickle_is_refused():
    data = pickle.dumps(rg.LoD.from_offsets([0, 77, 99]))
    with pytest.raises(rg.LoDError, match="go back"):
        pickle.loads(data.replace(np.int64(77).tobytes(), np.int64(200).tobytes()))


def test_unpickling_cannot_change_a_lod_that_exists():
    with pytest.raises(TypeError, match="cannot be changed"):
        LOD.__setstate__(rg.LoD.from_lengths([1]).__reduce__()[2])
