import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from tests.support import reference
from tests.support.helpers import host

# Long stretches of few ids, so that much is shared and the sequences part at any place.
stretches = st.lists(
    st.tuples(st.integers(-1, 1), st.sampled_from([1, 1, 2, 15, 16, 17])), max_size=4
)
sequences = st.lists(stretches.map(lambda s: [i for i, n in s for _ in range(n)]), max_size=9)


def as_ids(lists, dtype="i8"):
    return rg.from_lengths(np.array(reference.descend(lists, 1), dtype), [len(x) for x in lists])


def prefixes_in(lists):
    return [tuple(x[: i + 1]) for x in lists for i in range(len(x))]


@given(sequences)
def test_one_item_for_each_distinct_prefix(anywhere, lists):
    x = anywhere(as_ids(lists))
    tree, every = rg.prefix_tree(x), prefixes_in(lists)
    distinct, runs, parents = (
        list(dict.fromkeys(every)),
        tree.tensor.tolist(),
        tree.parents.tolist(),
    )
    lines = [reference.lineage(runs, parents, i) for i in range(len(runs))]
    found = [
        p for line, run in zip(lines, runs, strict=True) for p in prefixes_in([line])[-len(run) :]
    ]
    assert found == distinct
    assert all(run and -1 <= parents[i] < i for i, run in enumerate(runs))
    # No run is cut without a cause.
    assert all(i in parents or line in lists for i, line in enumerate(lines))
    assert all(parents.count(i) != 1 or line in lists for i, line in enumerate(lines))
    assert host(tree.positions).tolist() == [len(p) - 1 for p in distinct]
    assert (tree.positions.lod, type(tree.positions.values)) == (tree.tensor.lod, type(x.values))
    places = rg.RaggedTensor(np.arange(len(every)), x.lod)
    firsts = tree.cut(anywhere(places))
    assert host(firsts).tolist() == [every.index(p) for p in distinct]
    assert host(tree.merge(firsts)).tolist() == [every.index(p) for p in every]
    assert tree.merge(tree.tensor).tolist() == lists


@given(sequences)
def test_items_of_several_integers_are_equal_only_as_wholes(lists):
    x = as_ids(lists)
    pairs = x.with_values(np.stack([x.values > 0, x.values < 0, x.values * 0], 1).astype("u1"))
    found, expected = rg.prefix_tree(pairs), rg.prefix_tree(x)
    assert found.tensor.tolist() == expected.cut(pairs).tolist()
    assert found.parents.tolist() == expected.parents.tolist()


def test_the_innermost_sequences_are_compared_across_the_batch():
    x = rg.tensor([[[1, 2, 3], [1, 2, 4]], [], [[1, 5]]], names=("prompt", "option"))
    tree = rg.prefix_tree(x)
    assert tree.tensor.tolist() == [[1], [2], [3], [4], [5]]
    assert tree.parents.tolist() == [-1, 0, 1, 1, 0]
    merged = tree.merge(tree.positions)
    assert (merged.tolist(), merged.lod.names) == (rg.positions(x).tolist(), x.lod.names)


@pytest.mark.parametrize("lists", [[], [[]], [[], []], [[[]], []]])
def test_no_items(lists):
    tree = rg.prefix_tree(lists)
    assert tree.tensor.tolist() == tree.parents.tolist() == tree.positions.tolist() == []
    assert tree.merge(tree.cut(lists)).tolist() == lists


@pytest.mark.parametrize("dtype", ["u8", ">u8"])
def test_large_hashes_stay_distinct(dtype):
    lists = [[2**64 - 1, 1], [2**64 - 2, 1], [2**63 - 1, 1]]
    assert rg.prefix_tree(as_ids(lists, dtype)).tensor.tolist() == lists


def test_many_sequences_and_a_deep_tree():
    rng = np.random.default_rng(0)
    x = rg.from_lengths(rng.integers(0, 3, 200_000), np.full(20_000, 10))
    tree = rg.prefix_tree(x)
    assert tree.tensor.lod.num_items == len(set(prefixes_in(x.tolist())))
    assert rg.array_equal(tree.merge(tree.tensor), x)
    chain = rg.prefix_tree([[7] * n for n in range(1, 1500)])
    assert chain.parents.tolist() == list(range(-1, 1498))


def test_pickles_open():
    stored = Path(__file__).parents[1] / "data/stored/prefix_tree.pickle"
    for pickled in (stored.read_bytes(), pickle.dumps(rg.prefix_tree([[1, 2], [1, 3]]))):
        tree = pickle.loads(pickled)
        assert (tree.tensor.tolist(), tree.parents.tolist()) == ([[1], [2], [3]], [-1, 0, 0])
        assert tree.merge(tree.positions).tolist() == [[0, 1], [0, 1]]
        assert tree.cut([[4, 5], [6, 7]]).tolist() == [[4], [5], [7]]


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([[1.0]], "must be integers, not float64"),
        ([["a"]], "lookup gives words their ids"),
        (rg.from_lengths(np.zeros((2, 0), int), [2]), r"item shape \(0,\)"),
        (np.zeros((2, 2), int), "must be a RaggedTensor"),
    ],
)
def test_only_integers(x, message):
    with pytest.raises(TypeError, match=message):
        rg.prefix_tree(x)


def test_misalignment_is_refused_by_name():
    tree = rg.prefix_tree([[1, 2], [1, 3]])
    with pytest.raises(rg.AlignmentError, match="the tree and y differ at sequence 0: 2 against 1"):
        tree.cut([[1], [1, 2, 3]])
    with pytest.raises(rg.AlignmentError, match="runs and outputs differ in batch size"):
        tree.merge([[1, 2], [1, 3]])
