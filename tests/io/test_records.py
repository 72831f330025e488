"""Objects, tuples and gaps."""

import json
import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from tests.support.helpers import assert_identical
from tests.support.records import as_lists, names_in, value_at

# The keys within objects are in sorted order, as pyarrow 18 would write them anyway.
CHAT = {"messages": [{"content": "Hi", "role": "user"}, {"content": "Yes?", "role": "assistant"}]}
SPANS = [{"text": "Acme", "spans": [{"start": 0, "end": 4}], "note": None}, {"text": "No"}]


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (CHAT, {"messages.content": ["Hi", "Yes?"], "messages.role": ["user", "assistant"]}),
        (
            {"question": "Who?", "answers": {"answer_start": [4], "text": ["Ann"]}},
            {"question": "Who?", "answers.answer_start": [4], "answers.text": ["Ann"]},
        ),
        ({"pair": {"en": "Rain", "ro": "Ploaie"}}, {"pair.en": "Rain", "pair.ro": "Ploaie"}),
        ({"a": [{"b": [[{"c": {"d": [True]}}], []]}]}, {"a.b.c.d": [[[[True]], []]]}),
        ({"a.b": {"c.d": 0.5}}, {"a.b.c.d": 0.5}),
    ],
)
def test_the_leaves_of_objects_are_fields(write, run, record, expected):
    path = write([record] * 5)
    assert as_lists(rg.load(path)) == {name: [value] * 5 for name, value in expected.items()}
    assert run("check", path) == (0, "5 records, no faults\n")
    assert list(json.loads(run("describe", path, "--json")[1])["fields"]) == list(expected)


def test_a_name_takes_all_that_is_beneath_it(write, tmp_path):
    path = write([CHAT | {"messages_seen": 2, "meta": {"a": {"b": 1}, "c": 2}}])
    chosen = rg.load(path, ["meta.a", "messages", "messages.role"])
    assert list(chosen) == ["meta.a.b", "messages.content", "messages.role"]
    with pytest.raises(rg.RaggedError, match=r"no field 'meta\.d'; the fields are .*'meta\.c'"):
        rg.load(path, "meta.d")
    for suffix in ("jsonl", "parquet"):  # where the dots are now the keys' own
        rg.save(tmp_path / f"flat.{suffix}", chosen)
        assert_identical(rg.load(tmp_path / f"flat.{suffix}", ["meta", "messages"]), chosen)


def test_a_name_that_two_fields_would_share(write, run):
    path = write([{"a.b": 1, "a": {"b": 2}, "c": 3, "c.d": 4}])
    with pytest.raises(rg.RaggedError, match=r"\['a\.b'\] and \['a'\]\['b'\] would both be"):
        rg.load(path)
    assert run("check", path)[0] == 2
    assert [as_lists(rg.load(path, name)) for name in ("a.b", "a", "c")] == [
        {"a.b": [1]},
        {"a.b": [2]},
        {"c": [3]},
    ]


def test_gaps_need_a_decision(write):
    path, place = write(SPANS), rf"{write.unit} {write.first + 1}"
    with pytest.raises(rg.RaggedError, match=rf'{place}, spans: .*; nulls="empty" reads it'):
        rg.load(path, fill={"note": "-"})
    assert as_lists(rg.load(path, nulls="empty", fill={"note": "-"})) == {
        "text": ["Acme", "No"],
        "spans.start": [[0], []],
        "spans.end": [[4], []],
        "note": ["-", "-"],
    }
    assert rg.load(path, nulls="empty")["note"].tolist() == [[], []]


@pytest.mark.parametrize("item", [7, 0.5, "a", True, [7], None])
def test_the_advice_on_a_gap_works(write, item):
    path = write([{"id": 1, "a": [{'b"': item}]}, {"id": 2, "a": [None, {}]}])
    with pytest.raises(rg.RaggedError) as caught:
        rg.load(path)
    for option, value in re.findall(r"[;r] (\w+=.*?) reads it as ([^,]*)", str(caught.value)):
        found = rg.load(path, **eval(f"dict({option})"))['a.b"'].tolist()
        assert repr(found[1]) == repr([eval(value)] * 2)
    assert "reads it as" in str(caught.value)


def test_word_ids_go_from_a_file_to_words(write):
    path = write([{"ids": [101, 7, 8, 102], "word_ids": [None, 0, 0, None]}])
    fields = rg.load(path, fill={"word_ids": -1})
    assert rg.from_word_ids(fields["ids"], fields["word_ids"], [1]).tolist() == [[[7, 8]]]


def test_the_fill_of_an_object_serves_those_of_its_fields_that_need_it(write):
    path = write([{"m": {"a": "x", "b": "y", "n": 1}}, {"m": {"n": 2}}])
    expected = {"m.a": ["x", ""], "m.b": ["y", "?"], "m.n": [1, 2]}
    assert as_lists(rg.load(path, fill={"m": "", "m.b": "?"})) == expected


@pytest.mark.parametrize(
    ("fill", "error", "message"),
    [
        ({"x": 0.5}, rg.RaggedError, r"fill\['x'\] is 0\.5, which does not fit a field of int64$"),
        ({"x": "a"}, TypeError, "is 'a', which does not fit a field of int64"),
        ({"x": None}, TypeError, "cannot be None"),
        ({"x": []}, rg.RaggedError, 'nulls="empty"'),
        ({"x": 0, "y": 0}, rg.RaggedError, "there is no field 'y'"),
        (0, TypeError, "fill must be a dict"),
    ],
)
def test_a_bad_fill(write_as, fill, error, message):
    with pytest.raises(error, match=message):
        rg.load(write_as("x.jsonl", [{"x": [1, None]}]), fill=fill)


def test_tuples(write_as, run):
    labels = [[[0, 4, "ORG", None]] * 9, [], [[5, 2**53 + 1, "LOC", 0.5], [1, 2, "\u00e9", 1]]]
    path = write_as("x.jsonl", [{"label": each, "pair": ["a", 1, "bc"]} for each in labels])
    fields = rg.load(path, fill={"label.3": -1})
    assert [x.dtype.kind for x in fields.values()] == list("iiTfTiT")
    assert {name: x[1:].tolist() for name, x in fields.items()} == {
        "label.0": [[], [5, 1]],
        "label.1": [[], [2**53 + 1, 2]],
        "label.2": [[], ["LOC", "\u00e9"]],
        "label.3": [[], [0.5, 1]],
        "pair.0": ["a", "a"],
        "pair.1": [1, 1],
        "pair.2": ["bc", "bc"],
    }
    assert list(rg.load(path, "label.2")) == ["label.2"]
    assert run("check", path, "--optional", "label.3")[0] == 0


@pytest.mark.parametrize(
    ("usual", "odd", "message"),
    [
        ([[0, 4, "A"]], [[0, 4]], r"x\[0\]: 2 items, but the other tuples have 3"),
        ([[0, 4, "A"]], [[0, "4", "A"]], r"x\.1\[0\]: '4' is a string, but others have an integer"),
        ([[0, 4]], [[0, "A"]], r"x\[0\]\[1\]: 'A' is a string, but line 1 has an integer"),
        ([], [0, "A"], r"x\[\d\]: .* is a.*, but line 6 has"),
        ({"a": 1}, "a", r"x: 'a' is a string, but line 1 has an object"),
        ({}, 1, r"x: 1 is an integer, but line 1 has an object"),
        ([1], ["a"] * 99, r"x\[0\]: 'a' is a string"),
    ],
)
def test_the_odd_record_takes_the_blame(write_as, usual, odd, message):
    path = write_as("x.jsonl", [{"x": x} for x in [usual] * 5 + [odd] + [usual] * 5])
    with pytest.raises(rg.RaggedError, match=f"line 6, {message}"):
        rg.load(path)


def test_a_block_is_judged_again_when_later_ones_change_the_verdict(write_as):
    first = write_as("0.jsonl", [{"x": 1}, {"x": "a"}])
    with pytest.raises(rg.RaggedError, match=r"0\.jsonl: line 1, x: 1 is an integer"):
        rg.load([first, write_as("1.jsonl", [{"x": "b"}])])


def test_lists_within_lists_are_no_tuple(write_as):
    with pytest.raises(rg.RaggedError, match=r"line 1, x\[0\]: .* not even a tuple"):
        rg.load(write_as("x.jsonl", [{"x": ["title", ["a", "b"]]}] * 3))


def test_a_fill_may_name_what_empty_lists_would_hold(write):
    assert as_lists(rg.load(write([{"spans": []}]), fill={"spans.end": 0})) == {"spans": [[]]}


def test_an_object_with_no_keys_is_no_field(write_as):
    assert as_lists(rg.load(write_as("x.jsonl", [{"x": 1, "m": {}}, {"x": 2}]))) == {"x": [1, 2]}


def test_a_lookup_table_is_not_taken_for_fields(write_as, run):
    path = write_as("x.jsonl", [{"id": n, "counts": {"a": 1, f"w{n}": 1}} for n in range(1100)])
    with pytest.raises(rg.RaggedError, match="counts holds objects with over 1,000 different"):
        rg.load(path)
    assert list(rg.load(path, ["id", "counts.a"])) == ["id", "counts.a"]
    code, output = run("check", path)
    assert (code, output.startswith("not examined: 'counts', as it holds objects")) == (0, True)


def test_structs_outside_a_table():
    spans = pa.array([[{"end": 9}], [{"end": 1}, None], None])[1:]
    assert as_lists(rg.from_arrow(spans, nulls="empty", fill={"end": 0})) == {"end": [[1, 0], []]}
    pairs = pa.array([[{"a": 1}, {"a": 2}]], pa.list_(pa.struct({"a": pa.int8()}), 2))
    assert_identical(rg.from_arrow(pairs), {"a": rg.tensor([[1, 2]], "int8")})
    counts = pa.array([[("a", 1), ("b", 2)]], pa.map_(pa.string(), pa.int64()))
    assert as_lists(rg.from_arrow(counts)) == {"key": [["a", "b"]], "value": [[1, 2]]}


def test_columns_choose_among_lists_of_structs_outside_a_table():
    spans = pa.array([[[{"start": 0, "end": 2}], []]])
    assert as_lists(rg.from_arrow(spans, columns="end")) == {"end": [[[2], []]]}
    twice = pa.array([[{"a": {"b": 1}, "a.b": None}, {"a": {"b": 2}, "a.b": 3}]])
    with pytest.raises(rg.RaggedError, match="would both be called"):
        rg.from_arrow(twice, columns="a.b")


def test_what_lies_behind_a_null_struct_is_not_read():
    members, mask = [pa.array([1, 9]), pa.array([[1], [9]])], pa.array([False, True])
    table = pa.table({"s": pa.StructArray.from_arrays(members, ["a", "b"], mask=mask)})
    with pytest.raises(rg.RaggedError, match="row 1, s: null in place of an object"):
        rg.from_arrow(table)
    found = rg.from_arrow(table, nulls="empty", fill={"s.a": 0})
    assert as_lists(found) == {"s.a": [1, 0], "s.b": [[1], []]}
    assert members[0].to_pylist() == [1, 9]


def test_a_fill_replaces_only_the_null_elements_of_items():
    items = pa.array([[1, None], None, [3, 4]], pa.list_(pa.int8(), 2))
    assert rg.from_arrow(items, fill=0).tolist() == [[1, 0], [0, 0], [3, 4]]
    assert rg.from_arrow(items, fill=[7, 8]).tolist() == [[1, 8], [7, 8], [3, 4]]
    udf = rg.arrow_udf(dict, fill={"x": 0})
    assert udf(pa.table({"x": items}))["x"].to_pylist()[1] == [0, 0]


ITEMS = {
    "int": (st.integers(-9, 9), -99),
    "float": (st.sampled_from([0.5, -1.5]), 9.5),
    "bool": (st.booleans(), False),
    "text": (st.sampled_from(["", "a", '\u00e9\n"' * 9]), "?"),
}
SCHEMAS = st.recursive(
    st.sampled_from(list(ITEMS)),
    lambda inner: st.tuples(inner) | st.dictionaries(st.sampled_from("abc"), inner, min_size=1),
    max_leaves=4,
)


def values_of(schema):
    if isinstance(schema, dict):
        found = st.fixed_dictionaries({}, optional={k: values_of(s) for k, s in schema.items()})
    else:
        found = (
            ITEMS[schema][0]
            if schema in list(ITEMS)
            else st.lists(values_of(schema[0]), max_size=3)
        )
    return st.one_of(found, found, st.none()) if schema != "text" else found


def leaves_of(schema, keys=(), depth=0):
    if isinstance(schema, dict):
        for key, inner in schema.items():
            yield from leaves_of(inner, (*keys, key), depth)
    elif isinstance(schema, tuple):
        yield from leaves_of(schema[0], keys, depth + 1)
    else:
        yield ".".join(keys), depth, ITEMS[schema][1]


@given(schema=SCHEMAS, data=st.data())
def test_shards_of_any_formats_give_what_plain_python_does(write_as, run, schema, data):
    schema = {"id": "text", "x": schema}
    record = st.fixed_dictionaries({"id": st.just("")}, optional={"x": values_of(schema["x"])})
    shards = data.draw(st.lists(st.lists(record, min_size=1, max_size=6), min_size=1, max_size=3))
    suffixes = st.sampled_from(["jsonl", "json", "arrow"])
    paths = [write_as(f"{i}.{data.draw(suffixes)}", each) for i, each in enumerate(shards)]
    records = [each for shard in shards for each in shard]
    leaves = [leaf for leaf in leaves_of(schema) if leaf[0] in names_in(records)]
    columns, fill = [name for name, *_ in leaves], {name: value for name, _, value in leaves}

    fields = rg.load(paths, columns, nulls="empty", fill=fill)
    assert as_lists(fields) == {
        name: [value_at(each, name.split("."), depth, value) for each in records]
        for name, depth, value in leaves
    }
    size = data.draw(st.integers(1, 4))
    batches = list(rg.iter_batches(paths, size, columns, nulls="empty", fill=fill))
    for start, batch in zip(range(0, len(records), size), batches, strict=True):
        assert_identical(batch, {name: x[start : start + size] for name, x in fields.items()})
    has_x = any("x" in record for record in records)
    assert run("check", *paths, "--optional", "x")[0] == (0 if has_x else 2)
    if run("check", *paths)[0] == 0:
        assert as_lists(rg.load(paths)).items() >= as_lists(fields).items()
    else:
        with pytest.raises(rg.RaggedError, match="reads it as"):
            rg.load(paths)


def test_strings_outgrow_what_the_first_block_suggests(write_as):
    words = [[]] * 30 + [["a"]] + [[f"word number {n} " * 2] * n for n in range(30)]
    found = rg.load(write_as("x.jsonl", [{"x": ["first"]}] + [{"x": w} for w in words]))["x"]
    assert (found[1:].tolist(), found.dtype) == (words, np.dtypes.StringDType())
