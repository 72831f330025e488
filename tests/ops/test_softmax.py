import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from tests.support import reference, strategies
from tests.support.helpers import (
    EDGE_LENGTHS,
    assert_matches,
    bits,
    columns,
    host,
    random_tensor,
    split,
    width,
)
from tests.support.strategies import FLOATS

nan, inf = math.nan, math.inf
both = pytest.mark.parametrize("name", ["softmax", "log_softmax"])


def dense(values, axis, name="softmax"):
    shifted = values.astype(float) - values.astype(float).max(axis, keepdims=True)
    logs = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
    return np.exp(logs) if name == "softmax" else logs


@both
@given(data=st.data(), x=strategies.tensors())
def test_matches_the_reference(put, name, data, x):
    level = data.draw(strategies.levels_of(x))
    result = getattr(rg, name)(put(x), level)
    assert result.lod is x.lod
    assert (result.shape, result.dtype) == (x.shape, x.dtype if x.dtype in FLOATS else "f8")
    numbers = columns(x if x.dtype in FLOATS else x.astype(float))
    expected = reference.transform(getattr(reference, name), numbers, x.depth, level, width(x))
    assert_matches(result, expected, scale=name == "log_softmax")


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([[0, math.log(3)]], [0.25, 0.75]),
        ([[89, 0], [-200, -200]], [1, 0, 0.5, 0.5]),
        ([[3e38, -3e38], [-3e38]], [1, 0, 1]),
        ([[-inf, 1], [], [0, 0]], [0, 1, 0.5, 0.5]),
        ([[0], [nan, 1], [0], [1, nan], [0]], [1, nan, nan, 1, nan, nan, 1]),
        ([[inf, 1], [0], [-inf, -inf], [0]], [nan, nan, 1, nan, nan, 1]),
    ],
)
def test_known_values(put, x, expected):
    result = rg.softmax(put(rg.tensor(x, "f4")))
    np.testing.assert_allclose(host(result), expected, rtol=1e-6, atol=1e-38)


@pytest.mark.parametrize("dtype", FLOATS)
def test_minus_infinity_gives_exactly_zero(put, dtype):
    values = np.full(30_000, -inf, dtype)
    values[[1, -1]] = 3
    x = put(rg.from_lengths(values, [2, 29_998]))
    assert np.flatnonzero(host(rg.softmax(x))).tolist() == [1, 29_999]
    assert host(rg.log_softmax(x))[0] == -inf


@both
@pytest.mark.parametrize(
    ("lengths", "item_shape"),
    [(EDGE_LENGTHS[1:], ()), ([1, 2, 1, 5] * 500, ()), ([9000, 3, 700], (3,)), ([40, 1], (1100,))],
)
def test_float32_is_accurate_at_every_size(put, threads, name, lengths, item_shape):
    threads(3)
    x = random_tensor(lengths, item_shape=item_shape)
    x = x.with_values(x.values.clip(-5, 5))
    expected = np.concatenate([dense(part, 0, name) for part in split(x)])
    atol = 0 if name == "softmax" else 1e-6
    np.testing.assert_allclose(host(getattr(rg, name)(put(x))), expected, rtol=2e-6, atol=atol)


def test_ten_million_items_sum_to_one(put):
    assert abs(host(rg.softmax(put(random_tensor([10_000_000])))).sum(dtype=float) - 1) < 2e-6


@both
@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_along_an_axis_of_a_plain_array(put, name, axis):
    values = np.random.default_rng(0).normal(size=(3, 5, 4)).transpose(2, 0, 1)
    result = getattr(rg, name)(put(values), axis=axis)
    np.testing.assert_allclose(host(result), dense(values, axis, name), rtol=1e-13, atol=1e-15)


@pytest.mark.parametrize("order", ["C", "F"])
def test_along_an_item_axis_in_place(put, order):
    x = random_tensor([2, 0, 3], "f8", (4, 3))
    expected = dense(x.values, 1)
    x = put(x.with_values(x.values.copy(order)))
    assert rg.softmax(x, axis=1, out=x) is x
    np.testing.assert_allclose(host(x), expected, rtol=1e-13)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_an_empty_axis(put, shape):
    assert rg.softmax(put(np.zeros(shape)), axis=1).shape == shape


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axis": 0}, "axis 0"),
        ({"axis": -2}, "axis 0"),
        ({"axis": 2}, "no axis 2"),
        ({"axis": 1, "level": 0}, "not both"),
    ],
)
def test_bad_axes(options, message):
    with pytest.raises(ValueError, match=message):
        rg.softmax(random_tensor([2], item_shape=(3,)), **options)


@both
@pytest.mark.parametrize(
    "view", [np.s_[:20_000], np.s_[1:20_001], np.s_[:40_000:2], np.s_[19_999::-1]]
)
def test_out_may_overlap(put, threads, name, view):
    threads(3)
    memory = put(random_tensor([40_000]).values)
    x = rg.from_lengths(memory[:20_000], [5] * 1000 + [15_000])
    expected = bits(getattr(rg, name)(x))
    assert bits(getattr(rg, name)(x, out=memory[view])) == bits(memory[view]) == expected


@pytest.mark.parametrize(
    ("out", "error"),
    [
        (rg.tensor([[7.0], [7.0, 7.0]]), rg.AlignmentError),
        (rg.tensor([[[7.0], [7.0]], [[7.0]]]), rg.AlignmentError),
        (np.full(3, 7, "f4"), TypeError),
        (np.full(4, 7.0), ValueError),
        (np.broadcast_to(7.0, 3), ValueError),
        ([7, 7, 7], TypeError),
    ],
)
def test_a_bad_out_is_refused_untouched(out, error):
    with pytest.raises(error, match="out"):
        rg.softmax([[1.0, 2.0], [3.0]], out=out)
    assert (host(out) == 7).all()


@pytest.mark.parametrize("x", [[["a"]], [[1j]], rg.tensor([[1]], object), np.ones((2, 2))])
def test_what_cannot_be_computed_on(x):
    with pytest.raises(TypeError, match=r"dtype|RaggedTensor"):
        rg.softmax(x)


def test_memory_maps_and_swapped_bytes(tmp_path):
    np.save(tmp_path / "values.npy", np.array([0, math.log(3)], ">f8"))
    x = rg.from_lengths(np.load(tmp_path / "values.npy", mmap_mode="r"), [2])
    np.testing.assert_allclose(rg.softmax(x).values, [0.25, 0.75])
    assert rg.max(x).tolist() == [math.log(3)]
    assert rg.expand(x.values, [[0], [0, 0]]).tolist() == [[0], [math.log(3)] * 2]


def test_an_out_that_no_single_stride_steps_through(on_each):
    x = on_each(random_tensor([2, 0, 3], item_shape=(2, 3)))
    for operation in (rg.softmax, lambda x, **out: rg.expand(rg.sum(x), x, **out)):
        out = on_each(np.zeros((5, 2, 4), "f4")[:, :, :3])
        operation(x, out=out)
        np.testing.assert_array_equal(host(out), host(operation(x)))


@pytest.mark.parametrize(("dtype", "lowest", "tolerance"), [("f4", -87, 5e-7), ("f8", -708, 1e-15)])
def test_exp_is_accurate_over_its_whole_range(put, dtype, lowest, tolerance):
    pairs = np.zeros((100_001, 2), dtype)
    pairs[:, 1] = np.linspace(lowest, 0, len(pairs))
    result = host(rg.softmax(put(rg.from_lengths(pairs.ravel(), [2] * len(pairs)))))
    exps = np.exp(pairs[:, 1].astype(np.longdouble))
    np.testing.assert_allclose(result[1::2], exps / (1 + exps), rtol=tolerance)


@pytest.mark.parametrize(("dtype", "lowest"), [("f4", -87), ("f8", -708)])
@pytest.mark.parametrize("peak", [-31, -30, -29.5, 0, 29.5, 30, 31, 88])
def test_small_results_are_accurate_whatever_the_peak(put, dtype, lowest, peak):
    values = (peak + np.array([0, -1, -59, -61, lowest + 1, lowest - 40])).astype(dtype)
    found = host(rg.softmax(put(rg.from_lengths(values, [6]))))
    np.testing.assert_allclose(found[:-1], dense(values, 0)[:-1], 5e-6 if dtype == "f4" else 1e-12)
    assert found[-1] == 0


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_one_item_gives_one_and_two_equal_ones_a_half(put, dtype):
    values = np.linspace(-40, 40, 1001, dtype=dtype)
    for length in (1, 2):
        x = rg.from_lengths(values.repeat(length), [length] * len(values))
        assert (host(rg.softmax(put(x))) == 1 / length).all()
