import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg


def fault(**structure):
    with pytest.raises(rg.LoDError) as caught:
        rg.validate([7, 8, 9], **structure)
    assert not rg.is_valid([7, 8, 9], **structure)
    return caught.value


@pytest.mark.parametrize(
    ("structure", "level", "index", "reason"),
    [
        ({"offsets": [0, 2, 1, 3]}, 0, 2, "go back from 2 to 1"),
        ({"offsets": [0, 1, 2]}, 0, 2, "end at 2, but the values have 3 items"),
        ({"offsets": [0, 1, 4]}, 0, 2, "end at 4"),
        ({"offsets": [-1, 3]}, 0, 0, "start at -1"),
        ({"offsets": []}, 0, 0, "no offsets"),
        ({"offsets": [0, 2**63 - 1, -(2**63), 3]}, 0, 2, "go back"),
        ({"offsets": [[0, 1, 3], [0, 2, 3]]}, 0, 2, "level 1 has 2 sequences"),
        ({"offsets": [[0, 2], [0, 4, 3]]}, 1, 2, "go back"),
        ({"offsets": [0, 2**64]}, 0, 1, "int64"),
        ({"offsets": np.array([0, 2**63], np.uint64)}, 0, 1, "int64"),
        ({"offsets": np.array([[0, 3]])}, 0, 0, "one dimension"),
        ({"lengths": [4, -1]}, 0, 1, "negative"),
        ({"lengths": [1, 1]}, 0, 1, "add up to 2"),
        ({"lengths": [2**63 - 1, 2**63 - 1, 5]}, 0, 1, "overflows"),
        ({"lengths": [[3], [2, 1]]}, 0, 0, "level 1 has 2 sequences"),
    ],
)
def test_faults_are_located(structure, level, index, reason):
    error = fault(**structure)
    assert (error.level, error.index) == (level, index)
    assert f"level {level}, index {index}" in str(error)
    assert reason in str(error)


@pytest.mark.parametrize(
    ("offsets", "index"),
    [
        ([0, 1.5, 3], 1),
        ([0, True, 3], 1),
        ([0, None, 3], 1),
        ([0, "1", 3], 1),
        ([0, [1], 3], 1),
        (np.array([0.0, 3.0]), 0),
        (np.array([False, True]), 0),
        (np.ma.array([0, 1, 3], mask=[0, 1, 0]), 1),
        (3, 0),
        ("03", 0),
    ],
)
def test_offsets_must_be_integers(offsets, index):
    error = fault(offsets=offsets)
    assert isinstance(error, TypeError)
    assert error.index == index


@pytest.mark.parametrize(
    ("structure", "hint"),
    [
        ({"offsets": [2, 1]}, "look like lengths"),
        ({"offsets": [1, 3, 4]}, "1-based"),
        ({"offsets": [2, 3]}, "put a 0 in front"),
        ({"offsets": [[0, 1, 3], [0, 2]]}, "swapped"),
        ({"lengths": [[2, 1], [2]]}, "swapped"),
        ({"lengths": [0, 2, 3]}, "look like offsets"),
    ],
)
def test_hints(structure, hint):
    assert hint in str(fault(**structure))


def test_no_hint_without_a_reason():
    assert "look" not in str(fault(offsets=[0, 2, 1, 3]))


def test_all_problems_are_listed_up_to_a_cap():
    assert [p.index for p in fault(offsets=[1, 0, 2, 1]).problems] == [0, 1, 3, 3]
    assert len(fault(offsets=[0, 1] * 1000).problems) == 20


def test_the_level_is_named():
    with pytest.raises(rg.LoDError, match=r"level 1 \(sent\), index 1"):
        rg.RaggedTensor([1, 2], rg.LoD.from_lengths([[1], [3]], names=("doc", "sent")))


@given(
    st.lists(st.lists(st.integers(-1, 3), max_size=4), min_size=1, max_size=2), st.integers(0, 3)
)
def test_is_valid_meets_the_definition(levels, items):
    for offsets in (levels, [[0, *sorted(level)] for level in levels]):
        ends = [len(level) - 1 for level in offsets[1:]] + [items]
        expected = all(
            level[:1] == [0] and level[-1] == end and all(a <= b for a, b in pairwise(level))
            for level, end in zip(offsets, ends, strict=True)
        )
        assert rg.is_valid(np.zeros(items), offsets=offsets) == expected


@pytest.mark.parametrize("structure", [{}, {"offsets": [0, 1], "lengths": [1]}])
def test_one_description_is_required(structure):
    with pytest.raises(TypeError, match="either"):
        rg.is_valid([1], **structure)


def test_check_aligned_names_the_sentence():
    tokens = rg.tensor([[["a"]], [["b"], ["c", "d"]]], names=("doc", "sent"))
    with pytest.raises(rg.AlignmentError) as caught:
        rg.check_aligned(tokens=tokens, labels=[[[0]], [[0], [None]]])
    error = caught.value
    assert str(error) == (
        "tokens and labels differ at doc 1, sent 1: 2 against 1 (1 of 3 sequences differs)"
    )
    assert (error.level, error.path, error.expected, error.actual) == (1, (1, 1), 2, 1)


def test_check_aligned_accepts_shallower_and_plain_fields():
    fields = {"ids": np.zeros((2, 5)), "sents": [[1], [2, 3]], "words": [[[]], [[1], [2, 3]]]}
    assert rg.check_aligned(**fields, lod=rg.LoD.from_lengths([1, 2]), flat=["a", "b"]) is None
    with pytest.raises(rg.AlignmentError, match="words and deeper differ at sequence \\(1, 1\\)"):
        rg.check_aligned(**fields, deeper=[[[]], [[1], [2]]])


@pytest.mark.parametrize("other", [np.zeros(3), [1, 2, 3], [[1], [2], []]])
def test_check_aligned_batch_sizes(other):
    with pytest.raises(rg.AlignmentError, match="batch size") as caught:
        rg.check_aligned(a=[[1], [2]], b=other)
    assert (caught.value.path, caught.value.expected, caught.value.actual) == ((), 2, 3)


@pytest.mark.parametrize(
    "call",
    [
        lambda: rg.validate([1], offsets=[0, 2]),
        lambda: rg.validate([1], offsets=[0, 0.5]),
        lambda: rg.check_aligned(a=[[1]], b=[[]]),
        lambda: rg.max([[1], []]),
    ],
)
def test_errors_are_value_errors_and_can_be_pickled(call):
    with pytest.raises(rg.RaggedError) as caught:
        call()
    clone = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(clone, ValueError)
    assert (type(clone), str(clone)) == (caught.type, str(caught.value))
    assert vars(clone) == vars(caught.value)
