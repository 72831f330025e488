"""`take` and `stack`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from tests.support import reference, strategies
from tests.support.helpers import host, lists


def ids_for(count, lod, seed, item_shape=()):
    rng = np.random.default_rng(seed)
    dtype = rng.choice(["i8", "i2", "u8"])
    ids = rng.integers(-count * (dtype != "u8"), count, (lod.num_items, *item_shape))
    return rg.RaggedTensor(ids.astype(dtype), lod)


@given(
    table=strategies.arrays(5, item_shapes=strategies.FEW_SHAPES),
    lod=strategies.SMALL,
    seed=strategies.seeds,
    item_shape=st.sampled_from([(), (2,)]),
)
def test_a_plain_table(anywhere, table, lod, seed, item_shape):
    ids = ids_for(5, lod, seed, item_shape)
    result = rg.take(anywhere(table), anywhere(ids))
    assert (host(result).dtype, result.shape) == (table.dtype, ids.shape + table.shape[1:])
    assert lists(result) == reference.take(lists(table), lists(ids), lod.depth + len(item_shape))


@given(table=strategies.small_tensors().filter(len), lod=strategies.SMALL, seed=strategies.seeds)
def test_a_ragged_table(anywhere, table, lod, seed):
    ids = ids_for(len(table), lod, seed)
    result = rg.take(anywhere(table), anywhere(ids))
    assert (host(result).dtype, result.shape) == (table.dtype, ids.shape + table.shape[1:])
    assert lists(result) == reference.take(lists(table), lists(ids), lod.depth)


@pytest.mark.parametrize("table", [[7, 8], [[7], []]], ids=["plain", "ragged"])
@pytest.mark.parametrize(("bad", "dtype"), [(2, "i8"), (-3, "i1"), (2**64 - 1, "u8")])
def test_an_id_out_of_range_is_named(anywhere, table, bad, dtype):
    ids = anywhere(rg.tensor([[0], [], [1, bad]], dtype, names=("sent",)))
    message = f"id {bad} at sent 2, item 1 is out of range for a table of 2 rows"
    with pytest.raises(IndexError, match=message):
        rg.take(table, ids)


def test_a_table_of_text_takes_ids_from_anywhere(anywhere):
    ids = anywhere([[1, 0], []])
    assert rg.take(["O", "B-PER"], ids).tolist() == [["B-PER", "O"], []]
    assert rg.take([["a"], ["b", "##c"]], ids).tolist() == [[["b", "##c"], ["a"]], []]


def test_other_forms_of_ids(anywhere):
    table = anywhere(np.array([7, 8]))
    assert rg.take(table, [[], []]).tolist() == [[], []]
    assert rg.take(table, [1, 1]).tolist() == [8, 8]
    assert rg.take(anywhere([[7], []]), [0, 1, 0]).tolist() == [[7], [], [7]]


def test_names_of_both_are_kept_once():
    table, ids = rg.tensor([[[7]]], names=("word", "piece")), rg.tensor([[0]], names=("sent",))
    assert rg.take(table, ids).lod.names == ("sent", "word", "piece")
    assert rg.take(table, rg.tensor([[0]], names=("word",))).lod.names == ("word", None, "piece")


@given(x=strategies.small_tensors(), count=st.integers(1, 5))
def test_stack(anywhere, x, count):
    xs = [x, x[::-1], x[:, 1:], x[:, :0], x][:count]
    result = rg.stack(map(anywhere, xs), name="pair")
    assert (result.lod.names, host(result).dtype) == (("pair", *x.lod.names), x.dtype)
    assert lists(result) == reference.stack(map(lists, xs))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rg.take([7], [[0.0]]), TypeError, "for other keys, use lookup"),
        (lambda: rg.take([7], [[True]]), TypeError, "ids must be integers"),
        (lambda: rg.take([], [[0]]), IndexError, "table of 0 rows"),
        (lambda: rg.take([[7]], rg.ngrams([[0, 0]], 2)), TypeError, "takes single ids"),
        (lambda: rg.stack([]), rg.RaggedError, "stack needs at least one"),
        (lambda: rg.stack(rg.tensor([[1]])), TypeError, "use group"),
        (lambda: rg.stack([[[1]], [[1], [2]]]), rg.AlignmentError, "batch size"),
        (lambda: rg.stack([[[1]], [[[1]]]]), rg.AlignmentError, "depth"),
        (lambda: rg.stack([rg.tensor([[1]], names=("a",))], name="a"), ValueError, "'a'"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_dict_is_sent_to_lookup():
    with pytest.raises(TypeError, match="use lookup"):
        rg.take({0: "O"}, [[0]])
