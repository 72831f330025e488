import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from tests.support import reference, strategies
from tests.support.helpers import host, lists, random_tensor

nan, inf = np.nan, np.inf
REQUIRED = [np.maximum, np.minimum, np.floor_divide, np.heaviside, np.fmax, np.fmin]
UFUNCS = sorted(
    {f for f in vars(np).values() if isinstance(f, np.ufunc) and not f.signature}, key=str
)
SPECIAL = [nan, inf, -inf, 0.0, -0.0, 1.0, -1.0, 0.1, -7.5, 2.0, 1e4]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def assert_same(result, expected):
    assert host(result).dtype == expected.dtype
    wide = float if expected.dtype == strategies.BFLOAT16 else expected.dtype
    np.testing.assert_array_equal(host(result).astype(wide), expected.astype(wide))


@given(
    data=st.data(), a=strategies.tensors(dtypes=[np.dtype("i8")], item_shapes=[()], special=False)
)
def test_matches_the_reference(on_each, data, a):
    depth = data.draw(st.integers(1, a.depth))
    outer = rg.LoD.from_offsets([a.lod.offsets(level) for level in range(depth)])
    b = rg.RaggedTensor(np.arange(outer.num_items), outer)
    assert lists(on_each(a) - on_each(b)) == reference.broadcast(
        operator.sub, lists(a), a.depth, lists(b), depth
    )
    assert lists(on_each(b) < on_each(a)) == reference.broadcast(
        operator.lt, lists(b), depth, lists(a), a.depth
    )


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda f: f.__name__)
def test_every_ufunc(ufunc):
    codes = next(t for t in reversed(ufunc.types) if set(t) <= set("?ilqdMB->")).split("->")[0]
    dtypes = ["M8[s]" if code == "M" else code for code in codes]
    deep = rg.tensor([[[1, 2], []], [[3]]]).astype(dtypes[0])
    shallow = rg.tensor([[2, 5], [1]]).astype(dtypes[-1])
    results = ufunc(*[deep, shallow][: ufunc.nin])
    expected = ufunc(*[deep.values, shallow.values[[0, 0, 2]]][: ufunc.nin])
    for result, wanted in zip(
        *(r if ufunc.nout > 1 else [r] for r in (results, expected)), strict=True
    ):
        assert result.lod == deep.lod
        assert_same(result, wanted)


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "and_",
        "or_",
        "xor",
        "lshift",
        "rshift",
        "lt",
        "le",
        "gt",
        "ge",
        "eq",
        "ne",
    ],
)
def test_operators(on_each, name):
    apply, x = getattr(operator, name), rg.tensor([[1, 2], [], [3]])
    assert_same(apply(on_each(x), 2), apply(x.values, 2))
    assert_same(apply(2, on_each(x)), apply(2, x.values))
    assert_same(apply(on_each(x), [[3, 1], [], [2]]), apply(x.values, np.array([3, 1, 2])))


@pytest.mark.parametrize("ufunc", REQUIRED, ids=lambda f: f.__name__)
@pytest.mark.parametrize(
    "dtype", [*strategies.FLOATS, np.dtype("i1"), np.dtype("i8"), np.dtype("u4")], ids=str
)
def test_special_values(on_each, ufunc, dtype):
    edge = np.array(SPECIAL if dtype in strategies.FLOATS else [0, 1, -1, 2, -7, 7, -128]).astype(
        dtype
    )
    a, b = (grid.ravel() for grid in np.meshgrid(edge, edge))
    x = rg.from_lengths(a, [len(edge)] * len(edge))
    assert_same(ufunc(on_each(x), on_each(x.with_values(b))), ufunc(a, b))
    assert_same(ufunc(on_each(x), on_each(edge[:, None])), ufunc(a, b))


@pytest.mark.parametrize("ufunc", REQUIRED, ids=lambda f: f.__name__)
@given(data=st.data(), a=strategies.tensors(dtypes=strategies.FLOATS))
def test_any_layout(on_each, ufunc, data, a):
    b = data.draw(strategies.arrays(len(a.values), [a.dtype], [a.values.shape[1:]]))
    expected = ufunc(a.values.copy(), b.copy())
    layout = data.draw(st.sampled_from(["plain", "stepped", "reversed", "transposed"]))
    out = on_each(a.with_values(strategies.laid_out(np.zeros_like(expected), layout)))
    assert_same(ufunc(on_each(a), on_each(a.with_values(b))), expected)
    assert ufunc(on_each(a), on_each(a.with_values(b)), out=out) is out
    assert_same(out, expected)


@pytest.mark.parametrize("ufunc", REQUIRED, ids=lambda f: f.__name__)
@pytest.mark.parametrize("view", [np.s_[:100_000], np.s_[1:100_001], np.s_[::2], np.s_[99_999::-1]])
@pytest.mark.parametrize("shallow", [False, True])
def test_out_may_overlap(on_each, ufunc, view, shallow):
    original = np.rint(random_tensor([200_000]).values)
    memory = on_each(original.copy())
    x = rg.from_lengths(memory[:100_000], [20] * 5000)
    other = memory[:5000, None] if shallow else x.with_values(memory[100_000:])
    expected = ufunc(
        original[:100_000], original[:5000].repeat(20) if shallow else original[100_000:]
    )
    ufunc(x, other, out=x.with_values(memory[view]))
    assert_same(memory[view], expected)


def test_in_place(on_each):
    x = same = on_each([[[1.0, 2.0]], [[3.0], [5.0]]])
    values = x.values
    x -= rg.min(x)
    x *= 2
    assert x is same
    assert values.tolist() == [0, 2, 0, 0]
    shallow = rg.sum(x)
    with pytest.raises(rg.AlignmentError, match="out has depth 1"):
        shallow += x


def test_a_failed_cast_leaves_out_untouched():
    x = rg.tensor([[1, 2], [3]])
    with pytest.raises(TypeError, match="cast"):
        x += np.array([[0.5], [0.5]])
    assert x.tolist() == [[1, 2], [3]]


def test_the_where_option():
    x = rg.tensor([[[1, 2]], [[3], [4]]])
    np.add(x, 10, out=x, where=[[False], [True, False]])
    assert x.tolist() == [[[1, 2]], [[13], [4]]]


def test_structure_is_compared_by_value(on_each):
    a, b = on_each([[1, 2], [3]]), on_each(rg.tensor([[1, 2], [3]], names=["sent"]))
    assert ((a + b).tolist(), (a + b).lod.names) == ([[2, 4], [6]], ("sent",))
    with pytest.raises(rg.AlignmentError, match="differ at sent 0: 2 against 1"):
        b + on_each([[1], [2, 3]])


def test_python_scalars_keep_the_dtype(on_each):
    x = on_each(rg.tensor([[1], [2]], "f4"))
    assert (x * 0.5).dtype == (np.float32(2) * x).dtype == "f4"


def test_item_shapes_align_from_the_right(on_each):
    x, weights = random_tensor([2, 1], item_shape=(4, 3)), random_tensor([2, 1], seed=1)
    assert_same(on_each(x) * on_each(weights), x.values * weights.values[:, None, None])
    features = random_tensor([2, 1], item_shape=(3,))
    assert_same(on_each(x) * on_each(features), x.values * features.values[:, None])
    with pytest.raises(rg.AlignmentError, match="item shapes"):
        x + random_tensor([2, 1], item_shape=(4,))


def test_plain_arrays(on_each):
    x, rows = random_tensor([2, 0, 1], "f8", (3,)), np.arange(9.0).reshape(3, 3)
    assert_same(on_each(x) + on_each(rows[1]), x.values + rows[1])
    assert_same(on_each(rows[1]) - on_each(x), rows[1] - x.values)
    assert_same(on_each(x) + [0, 1, 2], x.values + rows[0])  # noqa: RUF005
    assert_same(on_each(x) - on_each(rows[:, None]), x.values - rows[[0, 0, 2]])
    assert_same(on_each(x) - on_each(rows[:1, None]), x.values - rows[0])
    assert_same(on_each(x) * on_each(rows[:, :1, None]), x.values * rows[[0, 0, 2], :1])


@pytest.mark.parametrize("x", [[[1, 2], [3, 4]], [[1, 2], [3]], [[1]], [[1], [2]]])
@pytest.mark.parametrize("item_shape", [(), (2,)])
def test_a_row_per_sequence_is_refused_at_every_size(x, item_shape):
    x = random_tensor(list(map(len, x)), item_shape=item_shape)
    with pytest.raises(rg.AlignmentError, match="expand"):
        x - rg.mean(x)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((3,), "does not fit"),
        ((2, 1, 3), "widen"),
        ((3, 1, 1), "3 rows"),
        ((2, 2, 1), "does not fit"),
    ],
)
def test_other_plain_arrays_are_refused(shape, message):
    with pytest.raises(rg.AlignmentError, match=message):
        random_tensor([2, 2], item_shape=(1,)) + np.ones(shape)


def test_text_and_objects():
    words = rg.tensor([[["a", "b"], []], [["c"]]])
    assert (words + rg.tensor([["1", "2"], ["3"]])).tolist() == [[["a1", "b1"], []], [["c3"]]]
    assert (words == "c").tolist() == [[[False, False], []], [[True]]]
    assert rg.where(words == "c", "?", words).tolist() == [[["a", "b"], []], [["?"]]]


def test_lists_with_no_items_adopt_the_other_operands_form():
    x = rg.from_lengths(np.zeros((0, 3), "f2"), [[0, 0], []])
    assert ((x + [[], []]).shape, (x + [[], []]).dtype) == (x.shape, "f2")  # noqa: RUF005


def test_matmul(on_each):
    x, w = random_tensor([2, 0, 1], "f8", (4, 3)), np.arange(9.0).reshape(3, 3)
    np.testing.assert_allclose(host(on_each(x) @ on_each(w)), x.values @ w)
    assert (on_each(x) @ on_each(w[0])).shape == (3, None, 4)
    y = on_each(x.copy())
    y @= on_each(w)
    np.testing.assert_allclose(host(y), x.values @ w)
    with pytest.raises(rg.AlignmentError, match="last item axis"):
        random_tensor([3]) @ w
    for a, b in [(w, x), (x, x)]:
        with pytest.raises(TypeError, match="plain vector or matrix"):
            a @ b


def test_where(on_each):
    x = on_each(rg.tensor([[[1, 2], []], [[3]]], "u1"))
    assert rg.where([[True, True], [False]], x, 9).tolist() == [[[1, 2], []], [[9]]]
    assert rg.where(x > 1, 0, x).dtype == "u1"
    assert rg.where(x > 1, 0.5, x).tolist() == [[[1, 0.5], []], [[0.5]]]
    with pytest.raises(ValueError, match="-100 at b="):
        rg.where(x > 1, x, -100)


def test_array_equal_and_allclose(on_each):
    x = on_each([[1.0, nan], [3.0]])
    assert not rg.array_equal(x, x)
    assert not rg.allclose(x, x)
    assert rg.array_equal(x, [[1, nan], [3]], equal_nan=True)
    assert not rg.array_equal(x, x + 1e-9, equal_nan=True)
    assert rg.allclose(x, x + 1e-9, equal_nan=True)
    assert not rg.allclose(x, x + 1e-3, equal_nan=True)
    for other in ([[1], [nan, 3]], x[..., None], x.values, [[[1], [nan]], [[3]]]):
        assert not rg.array_equal(x, other, equal_nan=True)
        assert not rg.allclose(x, other, equal_nan=True)
    assert rg.array_equal(rg.first(x), [1, 3])


@pytest.mark.parametrize("dtype", ["f4", "i1", "c8", "?"])
def test_large_inputs_are_shared_among_threads(threads, dtype):
    threads(3)
    x = random_tensor([7, 0, 33] * 20_000, dtype, (2,))
    rows, lengths = rg.first(x, empty=0), x.lod.lengths()
    assert_same(x * x[:, ::-1], x.values * x[:, ::-1].values)
    assert_same(x * rows[:, None], x.values * rows.repeat(lengths, axis=0))
    assert_same(x * rows[0], x.values * rows[0])
    mask = random_tensor(lengths, seed=1) > 0
    assert_same(
        rg.where(mask, x, rows[:, None]),
        np.where(mask.values[:, None], x.values, rows.repeat(lengths, axis=0)),
    )


def test_errors_come_back_from_other_threads(threads):
    threads(2)
    x = rg.from_lengths(np.ones(2_000_000), [2_000_000])
    x.values[-1] = 0
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        1 / x


@pytest.mark.parametrize("size", [4, 5000])
@pytest.mark.parametrize("truth", [2, 256, -1, 0.5, nan])
def test_where_takes_any_number_but_zero_as_true(on_each, size, truth):
    x = rg.from_lengths(np.arange(size), [size])
    cond = x.with_values(np.resize([truth, 0], size))
    assert_same(rg.where(*map(on_each, (cond, x, -x))), np.where(cond.values, x.values, -x.values))


def test_where_loses_nothing():
    x = rg.tensor([[1, 2], [3]])
    assert rg.where(x > 1, 2**63, 2**63 + 1).tolist() == [[2**63 + 1, 2**63], [2**63]]
    with pytest.raises(ValueError, match="at a="):
        rg.where(x > 1, 2**64 - 1, -1)
    with pytest.raises(TypeError, match="astype"):
        rg.where(x > 1, x, "a")


def test_options_are_not_cut_into_chunks():
    x = random_tensor([35_000] * 2)
    assert rg.allclose(x, x + 0.5, atol=np.ones(1))


class Foreign:
    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return "theirs"

    def __array_function__(self, function, types, args, kwargs):
        return "theirs"


class Unconvertible(Foreign):
    def __array__(self, dtype=None, copy=None):
        raise ValueError("it is not rectangular")


@pytest.mark.parametrize("other", [Foreign(), Unconvertible()])
def test_another_librarys_array_gets_its_turn(other):
    x = rg.tensor([[1, 2], [3]])
    assert x + other == np.add(x, 1, out=(other,)) == np.add.outer(x, other) == "theirs"
    assert np.matmul(x, other) == np.concatenate([x, other]) == "theirs"


def test_another_librarys_plain_array_is_still_read():
    class Series(Foreign):
        def __array__(self, dtype=None, copy=None):
            return np.array([10, 20])

    assert (rg.tensor([np.ones((1, 2))]) + Series()).tolist() == [[[11, 21]]]
