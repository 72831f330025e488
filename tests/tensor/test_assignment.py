"""`x[key] = value` writes to exactly the items that `x[key]` reads."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import ragged as rg
from tests.support import reference, strategies
from tests.support.helpers import above, host, lists, random_tensor
from tests.tensor.test_indexing import DENSE, plain_keys


@pytest.fixture
def x(anywhere):
    return anywhere(rg.tensor([[[1, 2], [3]], [], [[], [4, 5, 6]]], names=("doc", "sent")))


def numbered(lod):
    return rg.RaggedTensor(np.arange(lod.num_items), lod)


def assert_writes_to(rows, move, x, key):
    """Each of those rows gets a value of its own, and the others stay."""
    source = strategies.random_values(np.random.default_rng(0), x.values.shape, x.dtype)
    expected, ours = x.values.copy(), move(x.copy())
    expected[rows] = source[rows]
    key = move(key) if isinstance(key, rg.RaggedTensor) else key
    ours[key] = move(x.with_values(source))[key]
    assert lists(ours) == lists(x.with_values(expected))


@given(data=st.data(), x=strategies.small_tensors())
def test_plain_keys(anywhere, data, x):
    key = data.draw(plain_keys(x.depth))
    try:
        picked = reference.index(lists(numbered(x.lod)), key)
    except IndexError:
        with pytest.raises(IndexError, match="out of range"):
            anywhere(x.copy())[tuple(key)] = False
    else:
        rank = x.depth + 1 - sum(isinstance(entry, int) for entry in key)
        assert_writes_to(reference.descend([picked], rank), anywhere, x, tuple(key))


@given(data=st.data(), x=strategies.small_tensors(), seed=strategies.seeds, is_mask=st.booleans())
def test_ragged_keys(anywhere, data, x, seed, is_mask):
    rng, level = np.random.default_rng(seed), data.draw(strategies.levels_of(x))
    lengths = x.lod.lengths(level)
    counts = lengths if is_mask else rng.integers(0, 4, len(lengths)) * (lengths > 0)
    limits = lengths.repeat(counts)
    picks = rng.integers(-limits, limits)
    key = rg.from_lengths(picks < 0 if is_mask else picks, [*above(x, level), counts])
    pick = reference.filter if is_mask else reference.gather
    picked = pick(lists(numbered(x.lod)), lists(key), level + 1)
    assert_writes_to(reference.descend(picked, x.depth), anywhere, x, key)


@given(depth=st.integers(1, 3), key=hnp.basic_indices(DENSE.shape, allow_newaxis=True))
def test_basic_keys_act_as_on_an_array(on_each, depth, key):
    assert_assigns_like_an_array(on_each, depth, key)


@pytest.mark.parametrize(
    "key",
    [np.s_[[0, 2], [3, -4]], np.s_[:, [True, False, True, True]], np.s_[1:, ::2, :, [4, 0]]],
    ids=str,
)
@pytest.mark.parametrize("depth", [1, 3])
def test_array_keys_act_as_on_an_array(anywhere, depth, key):
    assert_assigns_like_an_array(anywhere, depth, key)


def assert_assigns_like_an_array(move, depth, key):
    x, expected = move(rg.tensor(DENSE.copy(), depth=depth)), DENSE.copy()
    x[key] = -x[key]
    expected[key] = -DENSE[key]
    assert x.tolist() == expected.tolist()
    x[key] = expected[key] = 7
    assert x.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        (np.s_[:, :, :1], 0, [0, 2, 0, 0, 5, 6]),
        (np.s_[:, :, :1], [[[7], [8]], [], [[], [9]]], [7, 2, 8, 9, 5, 6]),
        (np.s_[:, :, 1:], [[7, 8], [], [8, 9]], [1, 7, 3, 4, 9, 9]),
        (np.s_[...], np.array([7, 8, 9])[:, None, None], [7, 7, 7, 9, 9, 9]),
        (np.s_[2, 1], [7, 8, 9], [1, 2, 3, 7, 8, 9]),
        (np.s_[2, 1], range(3), [1, 2, 3, 0, 1, 2]),
        (np.s_[0, 1, 0], np.int8(7), [1, 2, 7, 4, 5, 6]),
        (np.s_[[0, 2], 1, -1], [7.0, 8.0], [1, 2, 7, 4, 5, 8]),
        (np.s_[:, :, : [1, 0, 5, -1]], 0, [0, 2, 3, 0, 0, 6]),
        (np.s_[1], [], [1, 2, 3, 4, 5, 6]),
    ],
)
def test_the_value_lines_up_as_an_operand(anywhere, x, key, value, expected):
    lod, values = x.lod, x.values
    x[key] = anywhere(value) if isinstance(value, np.ndarray) else value
    assert x.lod is lod
    assert values.tolist() == expected


def test_a_value_that_is_part_of_x_is_read_first(anywhere):
    x = anywhere([[1, 2], [3, 4], [5, 6]])
    x[1:] = x[:-1]
    assert x.tolist() == [[1, 2], [1, 2], [3, 4]]
    x[::-1, ::-1] = x
    assert x.tolist() == [[4, 3], [2, 1], [2, 1]]


def test_the_last_value_for_an_item_stays(anywhere):
    x = anywhere([[1, 2], [3]])
    x[[[1, 0, 1], [0] * 500]] = [[7, 8, 9], list(range(500))]
    assert x.tolist() == [[8, 9], [499]]


def test_operators_in_place_on_a_part(x):
    x[x > 4] += 10
    x[0, :, :1] *= -1
    assert x.tolist() == [[[-1, 2], [-3]], [], [[], [4, 15, 16]]]


def test_items_with_axes(anywhere):
    x = anywhere(rg.from_lengths(np.zeros((3, 2), int), [2, 1]))
    x[:, 0] = anywhere(np.array([1, 2]))
    x[[[False, True], [False]]] = [[[3, 4]], []]
    x[1:, :, 1] = 9
    assert x.tolist() == [[[1, 2], [3, 4]], [[1, 9]]]


@pytest.mark.parametrize(
    ("key", "value", "error", "message"),
    [
        (np.s_[:], [[[0, 0], [0]], [], [[], [0, 0]]], rg.AlignmentError, "doc 2, sent 1"),
        (np.s_[:], [[0, 0], [], [0]], rg.AlignmentError, "doc 2"),
        (np.s_[0], [[[0], [0]], [[0]]], (rg.AlignmentError, rg.RaggedError), None),
        (np.s_[2, 1], [0, 0], rg.AlignmentError, r"shape \(2,\), but x\[key\] has \(3,\)"),
        (np.s_[:], [0, 0, 0], rg.AlignmentError, None),
        (np.s_[:], 0.5, rg.RaggedError, "0.5"),
        (np.s_[:], 2**63, rg.RaggedError, "int64"),
        (np.s_[:], [[[0, 0], [0]], [], [[], [0, 0.5, 0]]], rg.RaggedError, r"\[2\]\[1\]\[1\]"),
        (np.s_[:], "a", TypeError, "'a' at value= cannot be stored as int64"),
        (np.s_[:], None, TypeError, "None at value= is not a value$"),
        (np.s_[:, 1:, 2], 0, IndexError, "doc 0, sent 1, which has length 1"),
        ([[[0], [0]], [], [[], [3]]], 0, IndexError, "doc 2, sent 1, which has length 3"),
    ],
)
def test_a_refusal_writes_nothing(x, key, value, error, message):
    with pytest.raises(error, match=message):
        x[key] = value
    assert x.values.tolist() == [1, 2, 3, 4, 5, 6]


def test_the_advice_for_a_plain_array_works(anywhere):
    x, array = anywhere([[1, 5, 6], [2]]), anywhere(np.array([8, 9]))
    with pytest.raises(rg.AlignmentError, match=r"expand\(array, x\[key\]\).*x\[key\].with_values"):
        x[x > 4] = array
    x[x > 4] = x[x > 4].with_values(array)
    x[x < 4] = rg.expand(array, x[x < 4])
    assert x.tolist() == [[8, 8, 9], [9]]


def test_a_tensor_must_fit_the_dtype(anywhere):
    x = anywhere(rg.tensor([[1], [2, 3]], "u1"))
    with pytest.raises(rg.RaggedError, match=r"-100 at sequence 1, item 1 of the value"):
        x[:] = anywhere([[7], [8, -100]])
    assert x.tolist() == [[1], [2, 3]]


def test_large_integers_stay_exact(x):
    x[x > 5] = 2**53 + 1
    assert host(x)[-1] == 2**53 + 1


def test_text_is_never_cut_short():
    words = rg.tensor([["a", "b"], ["a"]])
    words[words == "a"] = "c" * 40
    assert words.tolist() == [["c" * 40, "b"], ["c" * 40]]
    with pytest.raises(rg.RaggedError, match="long"):
        rg.tensor([["a"]], "U1")[0, 0] = "long"


def test_values_that_cannot_be_written_to():
    frozen = np.arange(3)
    frozen.flags.writeable = False
    for values, fault in [(frozen, "read-only"), (np.broadcast_to(0, 3), "broadcast")]:
        with pytest.raises(rg.RaggedError, match=f"x.values is {fault}; use a copy"):
            rg.from_lengths(values, [3])[0] = 1


@pytest.mark.parametrize("layout", ["plain", "stepped", "reversed", "transposed", "unaligned"])
@pytest.mark.parametrize("item_shape", [(), (3,)])
def test_large_in_every_layout(threads, layout, item_shape):
    threads(3)
    x = random_tensor([3, 0, 1] * 10_000 + [50_000], item_shape=item_shape)
    expected, positions = x.values.copy(), rg.positions(x)
    x = x.with_values(strategies.laid_out(x.values, layout))
    x[:, 1:] = -x[:, 1:]
    x[:, :1] = 7
    x[positions % 3 == 2] = 9
    expected *= -1
    expected[positions.values == 0], expected[positions.values % 3 == 2] = 7, 9
    np.testing.assert_array_equal(x.values, expected)


def test_autograd_sees_a_write(torch):
    leaf = torch.ones(3, requires_grad=True)
    with pytest.raises(RuntimeError, match="leaf"):
        rg.from_lengths(leaf, [2, 1])[:, :1] = 0
    for key in (np.s_[0], np.s_[:, :1], [[True, False], [True]]):
        x = rg.from_lengths(torch.ones(3), [2, 1])
        loss = (x.values * leaf).sum()
        x[key] = 0
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
