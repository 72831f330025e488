import datetime
import pickle
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from tests.support.helpers import assert_identical
from tests.support.strategies import NUMBERS, lods, seeds, tensors

NESTED = [[[1], [], [2, 3]], [], [[4, 5, 6]], [[], [7]], [[8]]]
LIST_TYPES = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view]
STORABLE = [
    *NUMBERS,
    np.dtypes.StringDType(),
    *map(np.dtype, ["U3", "S2", "c16", "M8[s]", "M8[D]", "m8[ns]"]),
]


class Capsules:
    """A producer that offers nothing but one method of the PyCapsule interface."""

    def __init__(self, data, method):
        setattr(self, method, getattr(data, method))


def lists_of(offsets, values, nulls=None):
    """Lists that Arrow has not checked, since their offsets are written afterwards."""
    memory = np.zeros(len(offsets), np.int32)
    validity = None if nulls is None else pa.array(np.logical_not(nulls)).buffers()[1]
    buffers = [validity, pa.py_buffer(memory)]
    kind = pa.list_(values.type)
    array = pa.Array.from_buffers(kind, len(offsets) - 1, buffers, children=[values])
    memory[:] = offsets
    return array


@given(tensors(dtypes=STORABLE))
def test_round_trip(x):
    array = rg.to_arrow(x)
    array.validate(full=True)
    assert_identical(rg.from_arrow(array), x)
    assert_identical(rg.from_arrow(Capsules(x, "__arrow_c_array__")), x)


@given(lods(), seeds, st.data())
def test_any_kind_of_list_sliced_and_chunked(lod, seed, data):
    rng, kind = np.random.default_rng(seed), data.draw(st.sampled_from([pa.int16(), pa.string()]))
    values = rng.integers(0, 99, lod.num_items)
    nested = rg.RaggedTensor(values if kind == pa.int16() else values.astype(str), lod).tolist()
    for _ in range(lod.depth):
        kind = data.draw(st.sampled_from(LIST_TYPES))(kind)
    array = pa.array(nested, kind)
    cuts = np.sort(rng.integers(0, len(nested) + 1, data.draw(st.sampled_from([2, 4, 80]))))
    chunked = pa.chunked_array([array[a:b] for a, b in pairwise(cuts)])
    for source in (chunked, Capsules(chunked, "__arrow_c_stream__")):
        x = rg.from_arrow(source)
        assert (x.tolist(), x.depth) == (nested[cuts[0] : cuts[-1]], lod.depth)


def test_a_slice_keeps_its_start():
    assert rg.from_arrow(pa.array([[1], [2, 3], [4]])[1:]).tolist() == [[2, 3], [4]]
    pairs = pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int8(), 2))
    assert rg.from_arrow(pairs[1:]).tolist() == [[3, 4], [5, 6]]
    assert rg.from_arrow(pa.array([[True], [False, True]])[1:]).tolist() == [[False, True]]


def test_views_may_overlap_and_come_in_any_order():
    views = pa.ListViewArray.from_arrays([2, 0, 1, 3], [2, 3, 0, 1], pa.array(NESTED[:4]))
    assert rg.from_arrow(views).tolist() == views.to_pylist()
    words = pa.array([["a"], ["b", "c"]], pa.list_(pa.string_view()))
    views = pa.ListViewArray.from_arrays([1, 0], [1, 2], words)
    assert rg.from_arrow(views).tolist() == [[["b", "c"]], [["a"], ["b", "c"]]]


def test_fixed_size_lists_are_the_item_shape_unless_ragged_lists_are_inside():
    nested = [[[[1, 2]]], []]
    x = rg.from_arrow(pa.array(nested, pa.list_(pa.list_(pa.list_(pa.int8(), 2), 1))))
    assert (x.shape, x.dtype, x.tolist()) == ((2, None, 1, 2), np.int8, nested)
    nested = [[[1], [2, 3]], [[], [4]]]
    x = rg.from_arrow(pa.array(nested, pa.list_(pa.list_(pa.int8()), 2)))
    assert (x.shape, x.tolist()) == ((2, None, None), nested)
    cubes = np.arange(12).reshape(2, 2, 3)
    assert_identical(rg.from_arrow(pa.FixedShapeTensorArray.from_numpy_ndarray(cubes)), cubes)


def test_numbers_are_shared_both_ways():
    x = rg.from_lengths(np.ones((3, 2), "f4"), [2, 1])
    array = rg.to_arrow(x)
    assert array.values.values.buffers()[1].address == x.values.ctypes.data
    back = rg.from_arrow(array[1:])
    assert np.shares_memory(back.values, x.values)
    assert not back.values.flags.writeable


def test_offsets_are_not_shared_with_a_producer():
    offsets = np.array([0, 1, 2])
    x = rg.from_arrow(pa.LargeListArray.from_arrays(offsets, [5, 6]))
    offsets[1] = 99
    assert x.tolist() == [[5], [6]]


@pytest.mark.parametrize(
    "kind",
    [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())],
)
def test_strings(kind):
    nested = [["dropped"], ["", "caf\u00e9", "a\0"], ["\U0001f600" * 99]]
    x = rg.from_arrow(pa.array(nested, pa.list_(kind))[1:])
    assert (x.tolist(), x.dtype) == (nested[1:], np.dtypes.StringDType())


@pytest.mark.parametrize("item", [b"a\0", datetime.date(2020, 1, 2), datetime.timedelta(3)])
def test_other_items(item):
    assert rg.from_arrow(pa.array([[item], []])).tolist() == [[item], []]


@pytest.mark.parametrize(
    ("kind", "items"),
    [
        *((kind, [datetime.date(1865, 4, 9)]) for kind in (pa.date32(), pa.date64())),
        *((pa.timestamp(unit), [datetime.datetime(1969, 7, 20, 20)]) for unit in ("s", "ns")),
        *((pa.duration(unit), [datetime.timedelta(-2)]) for unit in ("ms", "us")),
    ],
)
def test_times_of_other_writers(kind, items):
    found = rg.from_arrow(pa.array([*items, None], kind))
    np.testing.assert_array_equal(found, np.array([*items, "NaT"], f"{found.dtype.kind}8[s]"))


def test_tables_and_structs_give_dicts():
    fields = {"x": rg.tensor(NESTED, names=("doc", None)), "n": np.arange(5)}
    table = rg.to_arrow(fields)
    for source in (table, table.to_batches()[0], Capsules(table, "__arrow_c_stream__")):
        assert_identical(rg.from_arrow(source), fields)
    with pytest.raises(rg.RaggedError, match="2 columns are called 'a'"):
        rg.from_arrow(table.rename_columns(["a", "a"]))


def test_what_was_read_before_makes_no_difference():
    for names in ("doc", "sent", None):
        for dtype in ("i8", "M8[h]", "m8[W]"):  # which are all int64 to Arrow
            x = rg.from_lengths(np.arange(3).astype(dtype), [2, 1], names=names)
            assert_identical(rg.from_arrow(rg.to_arrow(x)), x)
    table = pa.table({"a": [1], "b": [2]})
    for columns in (["a", "b"], ["b", "a"]):
        assert list(rg.from_arrow(table, columns=columns)) == columns
    # The other spelling of a chosen name matters only where the chosen one has nulls.
    whole, with_null = (pa.table({"a.b": [item], "a": [{"b": 2}]}) for item in (1, None))
    assert rg.from_arrow(whole, columns="a.b")["a.b"].tolist() == [1]
    with pytest.raises(rg.RaggedError, match="would both be called"):
        rg.from_arrow(with_null.cast(whole.schema), columns="a.b")


@pytest.mark.parametrize("pairs", [1, 50])
def test_a_later_chunk_can_widen_the_dtype(pairs):
    hours, minutes = (rg.from_lengths(np.ones(1, unit), [1]) for unit in ("M8[h]", "M8[m]"))
    assert rg.from_arrow(rg.to_arrow(hours)).dtype == hours.dtype
    chunks = pa.chunked_array([rg.to_arrow(hours), rg.to_arrow(minutes)] * pairs)
    assert_identical(rg.from_arrow(chunks), rg.concat([hours.astype("M8[m]"), minutes] * pairs))


def test_values_behind_a_null():
    array = lists_of([0, 1, 3, 4], pa.array([1, None, 9, 2]), nulls=[False, True, False])
    with pytest.raises(rg.RaggedError, match=r'^row 1: null in place of a list; nulls="empty"'):
        rg.from_arrow(array)
    assert rg.from_arrow(array, nulls="empty").tolist() == [[1], [], [2]]
    assert rg.from_arrow(array[2:]).tolist() == [[2]]


@pytest.mark.parametrize("list_of", LIST_TYPES)
def test_the_first_null_is_named(list_of):
    kind = list_of(list_of(pa.int64()))
    chunks = pa.chunked_array([[[[1]]], [[[2]], [[], [3, None]], None, [None]]], kind)
    for nulls in ("error", "empty"):
        with pytest.raises(
            rg.RaggedError, match=r"^row 2, x\[1\]\[1\]: null in place of a value; fill="
        ):
            rg.from_arrow(pa.table({"x": chunks}), nulls=nulls)
    assert rg.from_arrow(chunks[3:], nulls="empty").tolist() == [[], [[]]]


def test_a_null_within_an_item_is_always_refused():
    for item in (None, [1, None]):
        array = pa.array([[], [[1, 2], item]], pa.list_(pa.list_(pa.int8(), 2)))
        with pytest.raises(rg.RaggedError, match=r"row 1, \[1\]: null in place of a value"):
            rg.from_arrow(array, nulls="empty")


@pytest.mark.parametrize("offsets", [[0, 2, 1, 3], [0, 9, 9, 3], [0, -1, 2], [-1, 2], [0, 4]])
@pytest.mark.parametrize("chunks", [1, 100])
def test_foreign_offsets_are_validated(offsets, chunks):
    inner = lists_of([0, 1], pa.array([7, 8, 9]))
    memory = np.zeros(len(offsets), np.int32)
    buffers = [None, pa.py_buffer(memory)]
    inner = pa.Array.from_buffers(inner.type, len(offsets) - 1, buffers, children=[inner.values])
    column = pa.chunked_array([pa.ListArray.from_arrays([0, len(inner)], inner)] * chunks)
    memory[:] = offsets
    with pytest.raises(rg.LoDError, match="damaged") as caught:
        rg.from_arrow(column)
    if offsets == [0, 2, 1, 3]:
        assert (caught.value.level, caught.value.index) == (1, 2)


def test_text_is_validated():
    with pytest.raises(rg.RaggedError, match="UTF8"):
        rg.from_arrow(pa.array([b"\xc3", b"\xa9"]).view(pa.string()))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rg.from_arrow([[1]]), TypeError, "use tensor"),
        (
            lambda: rg.from_arrow(pa.array([[1]], pa.list_(pa.time32("s")))),
            TypeError,
            "holds time32",
        ),
        (lambda: rg.from_arrow(pa.array([1]), fill={"x": 1}), TypeError, "fill= needs a table"),
        (lambda: rg.from_arrow(pa.table({"x": [1]}), fill=1), TypeError, "fill must be a dict"),
        (lambda: rg.from_arrow(pa.array([[1]]), nulls="drop"), rg.RaggedError, "nulls must be"),
        (lambda: rg.to_arrow(rg.tensor([[1, "a"]], object)), TypeError, "dtype object"),
        (lambda: rg.to_arrow({"a": [1], "b": [[], []]}), rg.AlignmentError, "a and b differ"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_missing_string_is_refused():
    values = np.array(["a", None], np.dtypes.StringDType(na_object=None))
    with pytest.raises(rg.RaggedError, match="item 1 of x is a missing string"):
        rg.to_arrow(rg.from_lengths(values, [2]))


def test_without_pyarrow_only_json_lines_works(tmp_path):
    code = (
        "import sys; sys.modules['pyarrow'] = None; import ragged as rg; "
        "rg.save('x.jsonl', {'a': [[1]]}); print(rg.load('x.jsonl')['a']); rg.to_arrow([[1]])"
    )
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert b"[[1]]" in result.stdout
    assert b"BackendError: Arrow, Parquet and zstd need pyarrow" in result.stderr


@rg.arrow_udf
def flatten_words(batch):
    return {"words": rg.flatten(batch["words"])}


def test_a_udf_returns_the_kind_that_it_is_given_with_narrow_offsets():
    udf = pickle.loads(pickle.dumps(flatten_words))
    table = rg.to_arrow({"words": [[["a"], ["b"]], []]})
    expected = pa.table({"words": [["a", "b"], []]})
    assert udf(table).equals(expected)
    assert udf(table.to_batches()[0]).equals(expected.to_batches()[0])
    assert list(udf(iter(table.to_batches() * 2))) == expected.to_batches() * 2
    assert udf(table.to_batches()[0][:0]).equals(expected.to_batches()[0][:0])
    with pytest.raises(TypeError, match="with_format"):
        udf(table.to_pydict())


def test_a_udf_keeps_wide_offsets_that_would_not_fit():
    huge = rg.from_lengths(np.empty((2**31, 0)), [2**31])
    result = rg.arrow_udf(lambda _: {"x": huge})(pa.table({"a": [1]}))
    assert pa.types.is_large_list(result["x"].type)


def test_outside_spark_a_udf_keeps_item_axes_and_dtypes():
    fields = {"x": rg.tensor([np.ones((2, 3), "u1")]), "y": np.ones((1, 2), "f2")}
    assert_identical(rg.from_arrow(rg.arrow_udf(dict)(rg.to_arrow(fields))), fields)


def test_a_udf_can_leave_columns_unread():
    table = pa.table({"a": [[1], None], "meta": [{"x": 1}, None]})
    for keep, others in ((False, {}), (None, {"meta": [{"x": 1}, None]})):
        udf = pickle.loads(
            pickle.dumps(rg.arrow_udf(dict, columns=["a"], nulls="empty", keep=keep))
        )
        assert udf(table).to_pydict() == {"a": [[1], []], **others}


def test_a_udf_keeps_other_columns_of_a_table_but_not_of_a_batch():
    table = pa.table({"a": [[1], []], "b": ["x", "y"]})
    (batch,) = table.to_batches()

    def total(fields):
        return {"total": rg.sum(fields["a"]), "a": -fields["a"]}

    expected = {"a": [[-1], []], "b": ["x", "y"], "total": [1, 0]}
    assert list(rg.arrow_udf(total)(table).to_pydict().items()) == list(expected.items())
    assert rg.arrow_udf(total, keep=True)(batch).to_pydict() == expected
    assert rg.arrow_udf(total)(batch).schema.names == ["total", "a"]


def test_a_udf_that_changes_the_rows_cannot_keep_other_columns():
    table = pa.table({"a": [1, 2], "chat": [[{"role": "x", "text": "y"}], []]})
    first = rg.arrow_udf(lambda fields: {name: x[:1] for name, x in fields.items()})
    assert first(table).to_pydict() == {"a": [1], "chat.role": [["x"]], "chat.text": [["y"]]}

    def roles(fields):
        return {"a": fields["a"][:1], "chat.role": fields["chat.role"][:1]}

    with pytest.raises(rg.AlignmentError, match=r"1 row of 2, so \['chat'\] .* keep=False"):
        rg.arrow_udf(roles)(table)
    assert rg.arrow_udf(roles, keep=False)(table).to_pydict() == {"a": [1], "chat.role": [["x"]]}


def test_a_udf_keeps_dates_and_time_zones():
    table = pa.table(
        {"d": pa.array([9], pa.date32()), "t": pa.array([9], pa.timestamp("us", "UTC"))}
    )
    assert rg.arrow_udf(dict)(table).equals(table)


def test_joined_tables_keep_their_widest_string():
    table = pa.concat_tables(rg.to_arrow({"x": np.array([word])}) for word in ("en", "zh-Hant"))
    assert rg.from_arrow(table, columns="x")["x"].tolist() == ["en", "zh-Hant"]


def test_numbers_are_read_only_however_they_are_chunked():
    assert not rg.from_arrow(pa.chunked_array([[[1]], [[2]]])).values.flags.writeable


def extended(values, name, parameters=""):
    """A table as pyarrow reads it from a file while the extension's library is not imported."""
    array = pa.array(values)
    metadata = {"ARROW:extension:name": name, "ARROW:extension:metadata": parameters}
    return pa.table([array], pa.schema([pa.field("x", array.type, metadata=metadata)]))


def test_bool8_is_a_mask():
    flags = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 1, 0, 2], pa.int8()))
    mask = rg.from_arrow(pa.ListArray.from_arrays([1, 3, 4], flags))
    assert rg.tensor([[7, 8], [9]])[mask].tolist() == [[7], [9]]
    assert rg.from_arrow(flags).tolist() == [False, True, False, True]


def test_the_shape_of_a_datasets_array_is_read_without_datasets():
    name, pairs = (
        "datasets.features.features.Array2DExtensionType",
        [[[1, 2], [3, 4]], [], [[5, 6]]],
    )
    x = rg.from_arrow(extended(pairs, name, '[[null, 2], "int64"]')[1:])["x"]
    assert (x.shape, x.tolist()) == ((2, None, 2), pairs[1:])
    assert rg.from_arrow(extended(pairs[:1], name, '[[2, 2], "int64"]'))["x"].shape == (1, 2, 2)
    for parameters in ('[[null, 3], "int64"]', '[[null, 2, 2], "int64"]', "[7, 7]", "{"):
        with pytest.raises(rg.LoDError, match="x is damaged: its lists are not what its type says"):
            rg.from_arrow(extended(pairs, name, parameters))


def test_an_extension_whose_meaning_would_be_lost_is_refused():
    money = pa.ExtensionArray.from_storage(pa.opaque(pa.int64(), "money", "db"), pa.array([150]))
    pairs = pa.array([{"low": 1}])
    ranges = pa.ExtensionArray.from_storage(pa.opaque(pairs.type, "range", "db"), pairs)
    for data in (money, pa.ListArray.from_arrays([0, 1], money), ranges):
        with pytest.raises(TypeError, match=r"holds the extension type arrow\.opaque"):
            rg.from_arrow(data)
    with pytest.raises(TypeError, match=r"x holds the extension type pandas\.period.*columns="):
        rg.from_arrow(extended([600], "pandas.period"))


def test_extensions_that_their_storage_explains():
    assert rg.from_arrow(extended(["{}"], "arrow.json"))["x"].tolist() == ["{}"]
    ids = pa.ExtensionArray.from_storage(pa.uuid(), pa.array([b"a" * 16], pa.binary(16)))
    assert rg.from_arrow(ids).tolist() == [b"a" * 16]
    blocks = np.arange(12).reshape(2, 3, 2)
    assert_identical(rg.from_arrow(pa.FixedShapeTensorArray.from_numpy_ndarray(blocks)), blocks)
