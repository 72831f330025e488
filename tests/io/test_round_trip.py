"""Records come out as they went in."""

import copy
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg

STORED = Path(__file__).parents[1] / "data/stored"
CHATS = [
    {
        "messages": [{"role": "user", "content": "Hi"}, {"role": "bot", "content": "Yes?"}],
        "meta": {"id": 7},
    },
    {"messages": [], "meta": {"id": 8}},
    {"messages": [{"role": "user", "content": "Caf\u00e9"}], "meta": {"id": 9}},
]
TEXT = st.text('a"\\\n\u00e9\U0001f600', max_size=3)
KEYS = st.sampled_from(["a", "b", "0", "c d", "\u00e9.e"])
ITEMS = [st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False), st.booleans(), TEXT]
TUPLES = st.tuples(st.integers(0, 9), TEXT, st.booleans()).map(list)
ANY_JSON = st.recursive(
    st.one_of(st.none(), st.integers(-(2**70), 2**70), *ITEMS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


def regular():
    """Draws a strategy for values of one shape."""
    return st.recursive(
        st.sampled_from([*ITEMS, TUPLES]),
        lambda inner: (
            inner.map(lambda each: st.lists(each, max_size=3))
            | st.dictionaries(KEYS, inner, min_size=1, max_size=3).map(st.fixed_dictionaries)
        ),
        max_leaves=5,
    )


def lines_in(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


@given(data=st.data(), suffix=st.sampled_from(["jsonl", "arrow", "parquet"]))
def test_load_select_save_and_load_agree_with_json(write_as, tmp_path, data, suffix):
    value = data.draw(regular())
    record = st.fixed_dictionaries({"x": value, "n": st.just(0)}, optional={"raw": ANY_JSON})
    records = [*data.draw(st.lists(record, max_size=5)), data.draw(record) | {"raw": None}]
    rows = data.draw(st.lists(st.integers(-len(records), len(records) - 1), min_size=1))
    expected = [records[row] for row in rows]
    selected = rg.load(write_as("in.jsonl", records), raw=["raw"]).select(rows)
    assert selected.tolist() == expected
    rg.save(path := tmp_path / f"out.{suffix}", selected)
    raw = ["raw"] if suffix == "jsonl" and any("raw" in each for each in expected) else []
    assert (lines_in(path) if suffix == "jsonl" else rg.load(path).tolist()) == expected
    with rg.Writer(tmp_path / "again.jsonl") as writer:
        for batch in rg.iter_batches(path, 2, raw=raw):
            writer.write(batch)
    assert lines_in(tmp_path / "again.jsonl") == expected


@given(records=st.lists(st.dictionaries(KEYS, ANY_JSON, min_size=1), min_size=1, max_size=5))
def test_one_error_gives_all_that_a_file_needs(write_as, records):
    path = write_as("x.jsonl", [record | {"n": 0} for record in records])
    try:
        rg.load(path)
        return
    except rg.RaggedError as error:
        found = re.search(r"To read all of it.*, pass (.*)", str(error))
        advice = found or re.search(r"; ((fill|nulls)=.*?) reads it as", str(error))
    assert eval(f"rg.load(path, {advice[1]})").num_rows == len(records)


def test_the_advice_for_tool_calls(write_as):
    def chat(n):
        tool = {"name": "f", "parameters": {f"argument {n}": {"type": "string"}}}
        turns = [{"content": "Hi" if n else [{"text": "Hi"}]}, {"calls": [{"id": n}]}]
        return {"messages": turns, "tools": [tool], "score": n or None, "facts": [["a", [n]]]}

    path = write_as("x.jsonl", chats := list(map(chat, range(12))))
    options = (
        'nulls="empty", fill={"score": 0}, raw=["facts", "messages.content", "tools.parameters"]'
    )
    for read in (rg.load, lambda *given, **more: list(rg.iter_batches(*given, 5, **more))):
        with pytest.raises(rg.RaggedError, match=re.escape(options) + "$"):
            read(path, fill={"score": 0})
    loaded = eval(f"rg.load(path, {options})").tolist()
    # What `nulls` and `fill` replaced is written as what replaced it.
    for each in chats:
        each["messages"][0]["calls"], each["score"] = [], each["score"] or 0
    assert loaded == chats


def test_raw_text(write_as, tmp_path):
    (path := tmp_path / "x.jsonl").write_text(
        '{"a": {"b": [1.50, "\\ud800"] }, "n": 1}\n{"a": {}, "n": 2}'
    )
    records = rg.load(path, ["a"], raw="a.b")
    assert records["a.b"].tolist() == ['[1.50, "\\ud800"]', ""]
    rg.save(path, records)
    assert lines_in(path) == [{"a": {"b": [1.5, "\ud800"]}}, {"a": {}}]
    assert (records | {"a.b": [1, 2]}).tolist() == [{"a": {"b": 1}}, {"a": {"b": 2}}]
    with pytest.raises(rg.RaggedError, match="no field 'typo'"):
        rg.load(path, raw=["a.b", "typo"])
    shards = [write_as("a.parquet", CHATS), write_as("b.jsonl", CHATS)]
    assert rg.load(shards, raw=["messages", "meta.id"]).tolist() == CHATS * 2
    rg.save(shards[0], rg.load(shards[0], raw=["meta.id"]))
    with pytest.raises(rg.RaggedError, match=r'saved raw; give raw=\["meta.id"\]'):
        rg.load(shards)
    assert rg.load(shards, raw=["meta.id"]).tolist() == CHATS * 2


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_being_raw_goes_with_the_values_and_not_with_their_name(write_as, tmp_path, suffix):
    def saved(fields):
        rg.save(tmp_path / f"out.{suffix}", fields)
        return rg.load(tmp_path / f"out.{suffix}").tolist()

    records = rg.load(write_as("x.jsonl", [{"a": [1], "m": [{"b": 2}]}]), raw=["a", "m.b"])
    raw = records["a"]
    assert saved({"c": raw, "d": rg.concat([records["m.b"]] * 2, 0)}) == [{"c": [1], "d": [2, 2]}]
    assert saved(records | {"a": ["42"]})[0]["a"] == "42"
    assert saved(records | {"a": np.strings.replace(raw, "1", "7")})[0]["a"] == [7]
    with pytest.raises(rg.RaggedError, match=r"a is raw, but '1]' is not JSON.*StringDType\(\)"):
        saved({"a": np.strings.lstrip(raw, "[")})
    assert saved({"a": raw.astype(np.dtypes.StringDType())}) == [{"a": "[1]"}]
    text = np.array(["[3]"], np.dtypes.StringDType(na_object="<JSON>"))
    assert saved({"a": text}) == [{"a": [3]}]
    through_udf = rg.arrow_udf(lambda batch: {**batch}, columns=["a"])(rg.to_arrow(records))
    assert rg.from_arrow(through_udf).tolist() == records.tolist()
    with rg.Writer(tmp_path / f"out.{suffix}") as writer:
        writer.write({"a": raw})
        with pytest.raises(rg.RaggedError, match="but the first batch had raw items"):
            writer.write({"a": ["1"]})


def test_rules_read_raw_text(write_as):
    path = write_as("x.jsonl", [{"a": [1]}, {"a": "b"}, {"a": [1]}, {"a": 2}])
    options = {"unique": "a", "allow": {"a": ["[1]", '"b"']}}
    for report in (rg.check(path, raw="a", **options), rg.check(rg.load(path, raw="a"), **options)):
        assert (report.records, report.bad_records) == (4, 2)


def test_every_way_to_merge_keeps_the_shape(write_as):
    chats = rg.load(write_as("x.jsonl", CHATS))
    more = rg.Records({"meta.n": [1, 2, 3], "meta.id": [7, 8, 9]}).select([0, 1, 2])
    assert (chats | more).tolist()[0]["meta"] == {"id": 7, "n": 1}
    updated = rg.Records()
    updated.update(chats)
    assert updated.tolist() == ({} | chats).tolist() == CHATS


def test_a_deep_copy_shares_no_values():
    given = {"words": [["a"], []], "ids": [[1], [2]], "title": ["b", "c"]}
    records = rg.Records({name: rg.tensor(given[name]) for name in ("words", "ids")})
    records["title"] = np.array(given["title"], "T")
    copied = copy.deepcopy(records)
    copied["words"][0, 0], copied["ids"][0, 0], copied["title"][0] = "z", 9, "z"
    assert {name: x.tolist() for name, x in records.items()} == given
    assert copied.tolist()[0] == {"words": ["z"], "ids": [9], "title": "z"}


def test_fields_that_are_added_replaced_or_removed(write):
    chats = rg.load(write(CHATS))
    chats["messages.ids"] = rg.tensor([[[1], []], [], [[2, 3]]])
    chats["meta.id"], chats["other.x"] = rg.tensor([[1], [], [2]]), ["a", "b", "c"]
    del chats["messages.content"]
    expected = {"messages": [{"role": "user", "ids": [2, 3]}], "meta": {"id": [2]}, "other.x": "c"}
    for same in (chats, chats.copy(), chats | {}, copy.deepcopy(chats), rg.Records(chats)):
        assert same.tolist()[2] == rg.to_arrow(same).to_pylist()[2] == expected
    assert list(rg.Records(dict(chats)).tolist()[0]) == list(chats)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"messages.role": [["a"], [], ["b"]]}, "differ at sequence 0: 1 against 2.*one list"),
        ({"messages.count": [2, 0, 1]}, "messages.count lies within 1 list of objects"),
        ({"meta": [1, 2, 3]}, "meta.id needs an object where meta needs a value"),
        ({"meta": {"id": [1, 2, 3]}}, "would both be called 'meta.id'"),
        ({"n": [1]}, "batch size"),
    ],
)
def test_fields_that_no_longer_fit(write_as, change, message):
    path = write_as("x.jsonl", CHATS)
    for save in (rg.save, lambda _, records: rg.to_arrow(records)):
        with pytest.raises(rg.RaggedError, match=message):
            save(path, rg.load(path) | change)
    assert lines_in(path) == CHATS


def test_tuples_and_empty_objects(write_as, tmp_path):
    records = [{"label": [[0, "ORG", True]], "meta": {}, "m": [{"a": 1, "b": {}}]}]
    path = write_as("x.jsonl", records)
    assert rg.load(path).tolist() == records
    assert rg.load(path, ["label.1", "label.2"]).tolist() == [{"label": [{"1": "ORG", "2": True}]}]
    rg.save(tmp_path / "x.parquet", rg.load(path))
    expected = [{"label": [[0, "ORG", True]], "m": [{"a": 1}]}]
    for stored in (tmp_path / "x.parquet", STORED / "tuples.parquet"):
        assert rg.load(stored).tolist() == expected
    rg.check(rg.load(path, ["label"]), keep=tmp_path / "kept.jsonl")
    assert lines_in(tmp_path / "kept.jsonl") == [{"label": [[0, "ORG", True]]}]
    assert rg.load(write_as("x.jsonl", [{}, {}])).select([1]).tolist() == [{}]
    with pytest.raises(rg.RaggedError, match=r'raw=\["calls"\]'):
        rg.load(write_as("x.jsonl", [{"calls": [{}, {}]}])).tolist()


def test_nested_dicts_make_objects(tmp_path):
    text = rg.tensor([["a", "b"], []], names="turn")
    rg.save(path := tmp_path / "x.parquet", {"one": {"text": text}, "many": [{"text": text}]})
    first = {"one": {"text": ["a", "b"]}, "many": [{"text": "a"}, {"text": "b"}]}
    assert pq.read_table(path).to_pylist()[0] == first
    assert rg.load(path)["many.text"].lod.names == ("turn",)


def test_select(write_as, anywhere):
    chats = rg.load(write_as("x.jsonl", CHATS))
    chats["meta.id"] = anywhere(chats["meta.id"])
    for rows, expected in (
        (chats["meta.id"] != 8, CHATS[::2]),
        (np.array([2, 0], np.uint8), CHATS[::-2]),
        (slice(None, None, -1), CHATS[::-1]),
        (slice(1, 99), CHATS[1:]),
        ([], []),
    ):
        assert (chats.select(rows).tolist(), chats.select(rows).num_rows) == (
            expected,
            len(expected),
        )
    for rows in (chats["messages.role"] == "user", [0.5], 1, [True], [3], [-4]):
        with pytest.raises((TypeError, rg.RaggedError)):
            chats.select(rows)


def test_a_udf_returns_structs_unless_it_was_given_part_of_one():
    table = pa.Table.from_pylist(CHATS)
    assert rg.arrow_udf(lambda r: r.select(r["meta.id"] > 7))(table).to_pylist() == CHATS[1:]
    changed = rg.arrow_udf(lambda r: r | {"meta.id": -r["meta.id"]})(table)
    assert changed.to_pylist()[0] == CHATS[0] | {"meta": {"id": -7}}
    result = rg.arrow_udf(lambda r: r, columns=["messages.role"])(table)
    assert result["messages"].equals(table["messages"])


def test_other_libraries_read_the_stream(optional, write_as):
    chats = rg.load(write_as("x.jsonl", CHATS))
    assert pa.RecordBatchReader.from_stream(chats).read_all().to_pylist() == CHATS
    assert optional("polars").Series(chats).struct.unnest().to_dicts() == CHATS
    assert optional("pandas").DataFrame.from_arrow(chats)["meta.id"].tolist() == [7, 8, 9]
    dataset = optional("datasets").Dataset(rg.to_arrow(chats))
    assert dataset.to_list() == CHATS
    assert rg.check(dataset.select([2, 0]), range={"meta.id": (0, 8)}).faults[0].row == 0


def test_torch_sees_a_dict(torch, write_as):
    records = rg.load(write_as("x.jsonl", CHATS), ["meta"])
    moved = torch.utils._pytree.tree_map(torch.tensor, records)
    assert torch.is_tensor(moved["meta.id"])
    assert moved.tolist() == [{"meta": chat["meta"]} for chat in CHATS]
    loader = torch.utils.data.DataLoader([records], batch_size=None)
    assert next(iter(loader)).tolist() == moved.tolist()


STORED_RECORDS = [
    chat | {"tools": tools} for chat, tools in zip(CHATS, ([1, "a"], None, {}), strict=True)
]


@pytest.mark.parametrize("suffix", ["arrow", "parquet", "jsonl"])
def test_stored_records_still_open(suffix):
    raw = ["tools"] if suffix == "jsonl" else []
    assert rg.load(STORED / f"shaped.{suffix}", raw=raw).tolist() == STORED_RECORDS


def test_pickled_records_reports_and_rows_still_open():
    records, report, packed, sampler = pickle.loads((STORED / "results4.pickle").read_bytes())
    assert records.tolist() == [each | {"span": [0, "a"], "none": {}} for each in STORED_RECORDS]
    assert (report.faults[0].path, str(report)[:17]) == ((1,), "row 0, x[1]: 9 is")
    assert packed[1]["ids"].tolist() == packed.fields["ids"][1].tolist() == [3, 0]
    assert (sampler.state_dict()["batches"], list(sampler)) == (1, [[2, 3]])
    old = pickle.loads((STORED / "results3.pickle").read_bytes())
    name, rows = next(iter(old[3].fields.items()))
    assert [row[name].tolist() for row in old[3]] == rows.tolist()
    assert old[4].state_dict()["batches"] == 0
