import bisect
import pickle
from collections import deque
from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import assume, given

import ragged as rg
from ragged._convert import casting as _casting
from tests.support import strategies
from tests.support.helpers import lists, nest, random_tensor
from tests.support.strategies import BFLOAT16, NUMBERS, UNCOMPUTABLE

STRING = np.dtypes.StringDType()


def test_the_model():
    x = rg.tensor([[[4, 5]], [[6]], [[7], [8, 9]]], names=("doc", "sent"))
    assert x.values.tolist() == [4, 5, 6, 7, 8, 9]
    assert x.lod == rg.LoD.from_offsets([[0, 1, 2, 4], [0, 2, 3, 4, 6]])
    assert (x.depth, x.shape, len(x), x.dtype) == (2, (3, None, None), 3, np.int64)


@given(strategies.tensors(dtypes=NUMBERS + UNCOMPUTABLE, special=False))
def test_lists_round_trip(x):
    nested = x.tolist()
    assert nested == nest(x.values.tolist(), x)
    if x.dtype.kind != "M":
        again = rg.tensor(nested, x.dtype, depth=x.depth)
        assert (again.lod, again.dtype, lists(again)) == (x.lod, x.dtype, lists(x))


@given(strategies.tensors(dtypes=NUMBERS + UNCOMPUTABLE))
def test_iteration_and_stacking_round_trip(x):
    parts = list(x)
    assert [lists(part) for part in parts] == lists(x)
    if parts:
        again = rg.tensor(parts)
        assert (again.lod, again.dtype, again.shape) == (x.lod, x.dtype, x.shape)
        assert lists(again) == lists(x)


@pytest.mark.parametrize(
    ("nested", "dtype"),
    [
        ([[1], [2]], "i8"),
        ([(1,), (2.5,)], "f8"),
        ([[True], [False]], "?"),
        ([[True], [2]], "i8"),
        ([[1j], [2]], "c16"),
        ([[2**63]], "u8"),
        ([[2**70], [1]], "O"),
        ([[2**53, 0.5]], "f8"),
        ([[np.float32(1)], []], "f4"),
        ([[np.array(1, "i2")], []], "i2"),
        ([["a"], ["2020-01-01", "b\0"]], STRING),
        ([["a"], [np.str_("b")]], STRING),
        ([[b"a"]], "S1"),
        ([[{"a": 1}]], "O"),
        ([[], []], "f8"),
    ],
)
def test_dtype_inference(nested, dtype):
    x = rg.tensor(nested)
    assert x.dtype == dtype
    assert x.tolist() == [list(row) for row in nested]


@pytest.mark.parametrize(
    ("nested", "dtype", "error", "path"),
    [
        ([[1], [2, None]], None, TypeError, "[1][1]"),
        ([[1.0], [None]], "f4", TypeError, "[1][0]"),
        ([[1], ["2"]], None, TypeError, "[1][0]"),
        ([["1"]], "i8", TypeError, "[0][0]"),
        ([[1]], STRING, TypeError, "[0][0]"),
        ([["a"], [b"b"]], None, TypeError, "[1][0]"),
        ([[0.5], [], [2**53 + 1]], None, ValueError, "[2][0]"),
        ([[-1], [2**63 + 1]], None, ValueError, "[1][0]"),
        ([[1, 2**24 + 1]], "f4", ValueError, "[0][1]"),
        ([[1, 2**63 - 1]], "f8", ValueError, "[0][1]"),
        ([[1, 257]], BFLOAT16, ValueError, "[0][1]"),
        ([[1.0], [1.5]], "i8", ValueError, "[1][0]"),
        ([[1.0], [np.nan]], "i8", ValueError, "[1][0]"),
        ([[2.0**63]], "i8", ValueError, "[0][0]"),
        ([[255, 256]], "u1", ValueError, "[0][1]"),
        ([[0, -1]], "u8", ValueError, "[0][1]"),
        ([[0, 2**70]], "i8", ValueError, "[0][1]"),
        ([[1, 2]], "?", ValueError, "[0][1]"),
        ([[1e300]], "f4", ValueError, "[0][0]"),
        ([[1 + 0j, 1j]], "f8", ValueError, "[0][1]"),
        ([["ab", "abc"]], "U2", ValueError, "[0][1]"),
        ([["a", "\ud800"]], None, ValueError, "[0][1]"),
        ([[b"a", b"b\0"]], None, ValueError, "[0][1]"),
        ([[2**70, "a"]], None, TypeError, "[0][1]"),
        ([[1.0, np.ma.masked]], None, TypeError, "[0][1]"),
        ([[np.datetime64("2500-01-01"), np.datetime64(1, "ns")]], None, ValueError, "[0][0]"),
        ([[datetime(2020, 1, 1, 12)]], "M8[D]", ValueError, "[0][0]"),
        ([[1], 2], None, rg.LoDError, "[1]"),
        ([[1], [[2]]], None, rg.LoDError, "[1][0]"),
        ([[[1]], [2]], None, rg.LoDError, "[1][0]"),
        ([np.ones((1, 2)), np.ones((1, 3))], None, rg.LoDError, "[1]"),
        ([np.ones(1), np.array(["a"])], None, TypeError, "[1]"),
        ([np.ones(1), np.array([1, 2**53 + 1])], None, ValueError, "[1][1]"),
        ([np.ones(1), [1, None]], None, TypeError, "[1][1]"),
        ([rg.tensor([[1]]), rg.tensor([[[1]]])], None, rg.LoDError, "[1]"),
    ],
)
def test_what_would_be_lost_is_refused_with_its_path(nested, dtype, error, path):
    with pytest.raises(error) as caught:
        rg.tensor(nested, dtype)
    assert f" {path} " in str(caught.value)


def test_an_explicit_dtype_that_fits():
    assert rg.tensor([[0.1, 1]], "f4").values.tolist() == [np.float32(0.1), 1]
    assert rg.tensor([[datetime(2020, 1, 1)]], "M8[ns]").values[0] == np.datetime64("2020")
    assert rg.tensor([range(2), range(0)], "u1").tolist() == [[0, 1], []]
    assert rg.tensor([[1.0, 2]], "u1").values.tolist() == [1, 2]
    assert rg.tensor([["a", "bc"]], str).dtype == "U2"
    assert rg.tensor([[None, 1], ["a"]], object).tolist() == [[None, 1], ["a"]]


def test_arrays_keep_their_dtype_and_item_shape():
    x = rg.tensor([np.ones((2, 3), "f4"), [], np.array([]), np.ones((1, 3), "f4")])
    assert (x.dtype, x.shape, x.lod.lengths().tolist()) == ("f4", (4, None, 3), [2, 0, 0, 1])
    assert rg.tensor([np.ones((0, 3), "i2")]).values.shape == (0, 3)
    assert rg.tensor([[np.arange(2)], [], [np.arange(1), [7]]]).tolist() == [
        [[0, 1]],
        [],
        [[0], [7]],
    ]
    assert rg.tensor(np.ones((2, 3, 4))).shape == (2, None, 4)
    assert rg.tensor(np.array([[1], [2, 3]], object)).tolist() == [[1], [2, 3]]


def test_a_list_of_tensors_gains_a_level_and_keeps_their_names():
    x = rg.tensor([[], rg.tensor([[1], []], names=["sent"]), rg.tensor([[2, 3]])])
    assert (x.tolist(), x.lod.names) == ([[], [[1], []], [[2, 3]]], (None, "sent"))


def test_depth():
    assert rg.tensor([[[1, 2]], [], [[3, 4]]], depth=1).shape == (3, None, 2)
    assert rg.tensor([[np.ones(4)], []], depth=1).shape == (2, None, 4)
    assert rg.tensor([np.ones((1, 2)), np.ones((2, 3))], depth=2).lod.lengths().tolist() == [
        2,
        3,
        3,
    ]
    assert rg.tensor([[], []], depth=3).shape == (2, None, None, None)
    assert rg.tensor([np.ones((0, 3)), np.ones((1, 2))], depth=2).tolist() == [[], [[1, 1]]]
    assert rg.tensor([np.ones((0, 3, 4), "f2")], depth=2).values.shape == (0, 4)
    assert rg.tensor([np.ones((1, 2)), [[3, 4]]], depth=1).shape == (2, None, 2)
    assert rg.tensor([]).shape == (0, None)
    with pytest.raises(rg.LoDError, match=r"\[1\]\[0\] has length 1"):
        rg.tensor([[[1, 2]], [[3]]], depth=1)
    with pytest.raises(rg.LoDError, match="items are at depth 1"):
        rg.tensor([[1]], depth=2)
    with pytest.raises(rg.LoDError, match="flat list"):
        rg.tensor([1, 2])


def test_depth_limit():
    nested = [7]
    for _ in range(32):
        nested = [nested]
    assert rg.softmax(nested, 0).depth == 32
    assert rg.tensor(nested).tolist() == nested
    with pytest.raises(rg.LoDError, match="limit is 32"):
        rg.tensor([nested])


@pytest.mark.parametrize("start", [[], [[[]]], [np.ones(1)]])
def test_a_list_that_contains_itself(start):
    nested = list(start)
    nested += [nested] * 100
    with pytest.raises(rg.LoDError, match="contain itself"):
        rg.tensor(nested)


@pytest.mark.parametrize("layout", strategies.LAYOUTS)
def test_values_are_shared(layout):
    values = strategies.laid_out(np.arange(6.0).reshape(3, 2), layout)
    assert rg.from_lengths(values, [2, 1]).values is values
    assert rg.from_offsets(values, [0, 3]).values is values


@pytest.mark.parametrize("values", [3, "abc", np.array(1), np.ma.array([1]), rg.tensor([[1]])])
def test_values_must_be_a_plain_array(values):
    with pytest.raises(TypeError, match="values"):
        rg.from_lengths(values, [1])


def test_values_that_were_reshaped_behind_its_back():
    values = np.zeros(4)
    x = rg.from_lengths(values, [2, 2])
    values.resize(2, refcheck=False)
    for call in (rg.softmax, rg.sum, rg.RaggedTensor.tolist):
        with pytest.raises(rg.LoDError, match="resized"):
            call(x)


def test_derived_tensors():
    x = rg.tensor([[1, 2], [3]], names=["sent"])
    assert x.with_values(["a", "b", "c"]).lod is x.lod
    assert x.astype("f2").dtype == "f2"
    assert not np.shares_memory(x.copy().values, x.values)
    with pytest.raises(rg.LoDError, match="2 items"):
        x.with_values([1, 2])


@pytest.mark.parametrize(("convert", "advice"), [(np.asarray, ".values"), (bool, "len")])
def test_ambiguous_conversions_say_what_to_use(convert, advice):
    with pytest.raises(TypeError, match=advice):
        convert(rg.tensor([[1, 2], [3, 4]]))


@pytest.mark.parametrize(
    "x",
    [
        random_tensor([1000] * 1000),
        random_tensor([2], item_shape=(100, 100, 10)),
        rg.from_lengths(np.zeros(0), [[2] * 2**i for i in range(16)] + [[0] * 2**16]),
        rg.tensor([["word" * 10_000] * 100]),
    ],
)
def test_repr_is_short(x):
    assert len(repr(x)) < 500


def test_pickle():
    x = rg.tensor([[["a"], []], [["b"]]], names=("doc", "sent"))
    clone = pickle.loads(pickle.dumps(x))
    assert (clone.tolist(), clone.dtype, clone.lod.names) == (x.tolist(), x.dtype, x.lod.names)


def test_a_part_does_not_pickle_its_parent():
    x = random_tensor([[1] * 100_000, [3] * 100_000])
    assert len(pickle.dumps(next(iter(x)))) < 1000


def test_an_empty_list_is_not_dropped_where_an_item_belongs():
    with pytest.raises(rg.LoDError, match=r"items at \[1\] have shape \(0,\)"):
        rg.tensor([np.array([1, 2]), [[]]], depth=1)


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u8", "f4", "f8", ">i4"])
def test_tolist_of_many_repeated_numbers(dtype):
    values = (np.arange(3000) % 700 - 100).astype(dtype)[::-1]
    found = rg.from_lengths(values, [1000, 0, 2000]).tolist()
    assert repr(found) == repr([values[:1000].tolist(), [], values[1000:].tolist()])


def test_astype_takes_a_dtype_class_as_numpy_does():
    assert rg.tensor([[1]]).astype(np.dtypes.StringDType).tolist() == [["1"]]


@pytest.mark.parametrize("dtypes", [["i8"], ["i8", "u1", "f4"]])
def test_arrays_are_cast_once_for_each_dtype(monkeypatch, dtypes):
    checked, check = [], _casting.surely_fits  # which every cast starts with
    monkeypatch.setattr(_casting, "surely_fits", lambda *pair: checked.append(pair) or check(*pair))
    arrays = [np.arange(i % 7, i % 11).astype(dtypes[i % len(dtypes)]) for i in range(300)]
    x = rg.tensor(arrays, "int32")
    assert (x.dtype, x.tolist()) == ("int32", [array.tolist() for array in arrays])
    assert len(checked) == len(dtypes)
    with pytest.raises(rg.RaggedError, match=r" at \[300\]\[1\] does not fit"):
        rg.tensor([*arrays, np.array([0, 2**31])], "int32")


def test_a_dtype_with_no_width_or_unit_fits_every_array():
    assert rg.tensor([np.array(["a"]), np.array(["abc"])], str).tolist() == [["a"], ["abc"]]
    assert rg.tensor([rg.tensor([["a"]]), [["abc"]]], str).tolist() == [[["a"]], [["abc"]]]
    days = rg.tensor([np.array(["2020"], "M8[Y]"), np.array(["2020-02-03"], "M8[D]")], "M8")
    assert days.values.astype(str).tolist() == ["2020-01-01", "2020-02-03"]


def as_pandas_holds(nested):
    """An object array for each level but the last, which is how Arrow hands lists to NumPy."""
    return pa.array(nested).to_numpy(zero_copy_only=False)


@given(strategies.tensors(dtypes=[np.dtype("i8"), STRING], item_shapes=[()]))
def test_nesting_inside_object_arrays(x):
    assume(len(x.values))
    column = as_pandas_holds(x.tolist())
    for nested in (column, list(column), iter(column), deque(column)):
        found = rg.tensor(nested)
        assert (found.lod, found.tolist()) == (x.lod, x.tolist())
        assert found.dtype == (object if x.dtype == STRING else x.dtype)


def test_object_arrays_beside_lists_and_with_options():
    first, empty, last = as_pandas_holds([[[1, 2], [3, 4]], [], [[5, 6]]])
    assert rg.tensor([first, [[7]], empty], "u1").tolist() == [[[1, 2], [3, 4]], [[7]], []]
    assert rg.tensor([first, empty, last], depth=1).shape == (3, None, 2)
    assert rg.tensor(np.stack([first, first])).shape == (2, None, None)
    assert rg.collate([{"ids": first}, {"ids": last}])["ids"].depth == 2
    with pytest.raises(rg.LoDError, match=r"\[0\]\[0\] and \[0\]\[1\]"):
        rg.tensor(as_pandas_holds([[[1], None]]))


def test_only_dtype_object_keeps_arrays_as_items():
    kept = rg.tensor(as_pandas_holds([[[1, 2], [3]], [[4]]]), object)
    assert (kept.depth, kept.values[0].tolist()) == (1, [1, 2])
    assert rg.expand(rg.first(kept), kept).values[1] is kept.values[0]
    records = np.fromiter([(0, "ORG")], object)
    assert rg.tensor([records]).values.tolist() == [(0, "ORG")]


def test_check_aligned_sees_inside_object_arrays():
    tokens, tags = as_pandas_holds([[["a", "b"], ["c"]]]), as_pandas_holds([[[1], [2, 3]]])
    for form in (list, np.asarray, deque):
        rg.check_aligned(tokens=form(tokens), again=form(tokens), label=form([1]))
        with pytest.raises(rg.AlignmentError, match="2 against 1"):
            rg.check_aligned(tokens=form(tokens), tags=form(tags))


@pytest.mark.parametrize("first", [None, np.ones(0), np.ones(1)])
def test_an_object_array_that_contains_itself(first):
    nested = np.fromiter([first] * 100, object)
    for index in range(first is not None, 100):
        nested[index] = nested
    with pytest.raises(rg.LoDError, match="contain itself"):
        rg.tensor(nested)


@pytest.mark.parametrize(
    "nested", ["ab", {(1,): 2}, {(1,), (2,)}, pa.array([[1]]), pa.table({"x": [[1]]})]
)
def test_what_is_iterable_but_no_column(nested):
    with pytest.raises(TypeError, match="expected nested lists"):
        rg.tensor(nested)


def test_reversed():
    assert [part.tolist() for part in reversed(rg.tensor([[1, 2], [], [3]]))] == [[3], [], [1, 2]]


def test_c_code_takes_a_tensor_for_a_sequence():
    x = rg.tensor([[], [1], [2, 3]], "i8")
    assert np.concatenate(x).tolist() == [1, 2, 3]
    assert bisect.bisect(x, 1, key=len) == 2


def test_map_keeps_the_structure(on_each):
    x = on_each(rg.tensor([[1, 2], [], [3]], names="sent"))
    y = x.map(lambda values: values * 2)
    assert (y.tolist(), y.lod.names) == ([[2, 4], [], [6]], ("sent",))
    with pytest.raises(rg.LoDError, match="the values have 2 items"):
        x.map(lambda values: values[1:])
