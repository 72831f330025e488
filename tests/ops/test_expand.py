import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from tests.support import reference, strategies
from tests.support.helpers import EDGE_LENGTHS, host, lists, nest

LIKE = [[[4, 5]], [[6]], [[7], [8, 9]]]


def test_non_seq_to_seq():
    assert rg.expand([1, 2, 3], [[4, 5], [6], [7, 8, 9]]).tolist() == [[1, 1], [2], [3, 3, 3]]


def test_non_seq_to_sub_seq():
    assert rg.expand([1, 2, 3], LIKE).tolist() == [[[1, 1]], [[2]], [[3], [3, 3]]]


def test_seq_to_sub_seq():
    assert rg.expand([[1], [2], [3, 4]], LIKE).tolist() == [[[1, 1]], [[2]], [[3], [4, 4]]]


def test_seq_to_sub_seq_split_otherwise():
    x, expected = [[1, 2], [3], [4]], [[[1, 1]], [[2]], [[3], [4, 4]]]
    with pytest.warns(rg.AlignmentWarning, match="at sequence 0") as caught:
        assert rg.expand(x, LIKE).tolist() == expected
    assert caught[0].filename == __file__
    assert rg.expand(x, LIKE, strict=False).tolist() == expected
    with pytest.raises(rg.AlignmentError, match="at sequence 0"):
        rg.expand(x, LIKE, strict=True)


def test_batch_size_of_a_plain_x():
    with pytest.raises(rg.AlignmentError, match=r"4 rows for 3 sequences.*level=1 has 4") as caught:
        rg.expand([1, 2, 3, 4], LIKE)
    assert (caught.value.path, caught.value.expected, caught.value.actual) == ((), 3, 4)


def test_batch_size_of_a_ragged_x():
    with pytest.raises(rg.AlignmentError, match="2 sequences against 3") as caught:
        rg.expand([[1, 2], [3]], LIKE)
    assert (caught.value.path, caught.value.expected, caught.value.actual) == ((), 3, 2)


@given(data=st.data(), like=strategies.lods(), with_rest=st.booleans(), ragged=st.booleans())
def test_matches_the_reference(put, movable, data, like, with_rest, ragged):
    level = data.draw(strategies.levels_of(like))
    rows = data.draw(strategies.arrays(like.count(level), dtypes=movable))
    rest = np.zeros((1, *rows.shape[1:]), rows.dtype) if with_rest else None
    x = rows
    if ragged and level:
        x = rg.from_offsets(rows, [like.offsets(outer) for outer in range(level)])
    result = rg.expand(put(x), like, level, rest=rest[0, ...] if with_rest else None)
    assert result.lod is like
    assert (result.dtype, result.values.shape[1:]) == (rows.dtype, rows.shape[1:])
    blank = nest([0] * like.num_items, result)
    filler = lists(rest)[0] if with_rest else None
    assert lists(result) == reference.expand(lists(rows), blank, like.depth, level, filler)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i8"])
@pytest.mark.parametrize("lengths", [EDGE_LENGTHS, [1, 0, 2] * 20_000, [0] * 5000 + [300_000, 0]])
def test_large(put, threads, dtype, lengths):
    threads(3)
    rows = np.arange(len(lengths)).astype("u1").astype(dtype)
    result = rg.expand(put(rows), rg.LoD.from_lengths(lengths))
    np.testing.assert_array_equal(host(result), rows.repeat(lengths))


def test_equal_depth_copies():
    x = rg.tensor([[1, 2], [3]])
    result = rg.expand(x, [["a", "b"], ["c"]], rest=0)
    assert result.tolist() == x.tolist()
    assert not np.shares_memory(result.values, x.values)


@pytest.mark.parametrize("strict", [None, False, True])
def test_a_wrong_count_is_always_refused(strict):
    with pytest.raises(rg.AlignmentError, match="sequence 2: 2 against 1"):
        rg.expand([[1], [2], [3]], LIKE, strict=strict)


def test_depths_and_levels_that_cannot_work():
    with pytest.raises(rg.AlignmentError, match="depth 2"):
        rg.expand([[[1]]], [[1]])
    with pytest.raises(ValueError, match="contradicts"):
        rg.expand([[1], [2], [3, 4]], LIKE, level=0)
    with pytest.raises(TypeError, match="like must be"):
        rg.expand([1], np.ones((1, 2)))
    with pytest.raises(TypeError, match="x must be"):
        rg.expand(1, [[1]])


def test_names_survive():
    x = rg.tensor([[1], [2], [3, 4]], names=["doc"])
    assert rg.expand(x, LIKE).lod.names == ("doc", None)
    assert rg.expand(x, rg.tensor(LIKE, names=["a", "b"])).lod.names == ("a", "b")


def test_lists_with_no_items_adopt_a_depth():
    assert rg.expand(rg.tensor([[], []], depth=2), [[], []]).depth == 2
    assert rg.expand([[], []], rg.tensor([[], []], "i4", depth=2)).dtype == "i4"


def test_rest_must_fit_exactly():
    assert rg.expand([1], [[0, 0]], rest=2**53 + 1).tolist() == [[1, 2**53 + 1]]
    for rest in (-100, 0.5):
        with pytest.raises(ValueError, match="rest="):
            rg.expand(np.ones(1, "u1"), [[0, 0]], rest=rest)


@pytest.mark.parametrize("rest", [None, -1])
def test_out_may_be_strided_and_overlap(put, rest):
    like = rg.LoD.from_lengths([3, 0, 50, 1])
    memory = put(np.arange(108.0))
    expected = lists(rg.expand(np.arange(4.0), like, rest=rest))
    out = rg.RaggedTensor(memory[::2], like)
    assert rg.expand(memory[:4], like, rest=rest, out=out) is out
    assert lists(out) == expected
    assert host(memory)[1::2].tolist() == list(range(1, 108, 2))


@pytest.mark.parametrize(
    ("x", "options", "error"),
    [
        ([1, 2], {}, rg.AlignmentError),
        ([1.0, 2.0, 3.0], {}, TypeError),
        ([1, 2, 3], {"rest": 0.5}, ValueError),
        ([[1, 2], [3], [4]], {}, rg.AlignmentWarning),
        (np.ones((3, 2), int), {}, ValueError),
    ],
)
def test_out_is_untouched_after_a_refusal(x, options, error):
    out = rg.tensor(LIKE)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(error):
            rg.expand(x, LIKE, out=out, **options)
    assert out.tolist() == LIKE
