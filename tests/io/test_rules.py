import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given

import ragged as rg
from ragged._cli import main
from tests.support.strategies import lods, seeds

CHAT_RULES = Path(__file__).parents[2] / "examples/chat_rules.py"
GOOD = {"ids": [1, 2], "labels": [-100, 2], "role": "user", "id": 0}
RULES = {
    "ids are in the vocabulary": lambda r: r["ids"] < 50,
    "something is learnt": lambda r: rg.any(r["labels"] != -100),
}


def numbered(*changes):
    return [GOOD | {"id": n} | change for n, change in enumerate(changes)]


def places(report, first=0):
    return [(f.row if f.line is None else f.line - first, f.field, f.path) for f in report.faults]


def test_each_false_is_a_fault_with_its_place_and_value(write):
    path = write(numbered({}, {"ids": [70, 80], "labels": [-100, -100]}, {}, {"ids": [1, 90]}))
    report = rg.check(path, rules=RULES)
    assert (report.ok, bool(report), report.records, report.bad_records) == (False, False, 4, 2)
    assert {fault.file for fault in report.faults} == {str(path)}
    second, fourth = (f"{write.unit} {write.first + row}" for row in (1, 3))
    assert str(report).splitlines() == [
        f"{second}, ids[0]: 70 fails: ids are in the vocabulary",
        f"{second}, ids[1]: 80 fails: ids are in the vocabulary",
        f"{second}, labels: [-100, -100] fails: something is learnt",
        f"{fourth}, ids[1]: 90 fails: ids are in the vocabulary",
        "2 of 4 records have faults",
    ]
    assert repr(pickle.loads(pickle.dumps(report))) == str(report)


@given(lod=lods(max_depth=3), seed=seeds)
def test_the_faults_are_those_of_a_plain_loop(write, lod, seed):
    rng = np.random.default_rng(seed)
    x = rg.RaggedTensor(rng.integers(0, 20, lod.num_items), lod)
    records = [{"x": row, "n": None if rng.random() < 0.2 else 0} for row in x.tolist()]
    records.append({"x": np.zeros([1] * lod.depth, int).tolist(), "n": 0})

    def too_large(value, path):
        if isinstance(value, list):
            return [p for i, each in enumerate(value) for p in too_large(each, (*path, i))]
        return [path] * (value > 17)

    expected = []
    for row, record in enumerate(records):
        found = [(row, "x", path) for path in too_large(record["x"], ())]
        expected += [(row, "n", ())] if record["n"] is None else found
    for options in ({"range": {"x": (0, 17)}}, {"rules": lambda r: r["x"] <= 17}):
        assert places(rg.check(write(records), limit=10**30, **options), write.first) == expected
        assert places(rg.check(records, limit=10**6, **options)) == expected


def test_a_flawed_record_is_reported_once_and_reaches_no_rule(saved):
    lines = [json.dumps(record) for record in numbered({}, {"ids": ["x", 99]}, {"ids": [99]})]
    lines += ['{"ids": [99', json.dumps(GOOD | {"ids": [1, 99]})]
    path, seen = saved("\n".join(lines), "x.jsonl"), set()

    def sees(batch):
        seen.update(map(tuple, batch["ids"].tolist()))
        return batch["ids"] == batch["labels"] * 0 + batch["ids"]

    report = rg.check(path, aligned=("ids", "labels"), rules=[RULES, sees])
    assert places(report) == [(2, "ids", (0,)), (3, "labels", ()), (4, None, ()), (5, "ids", (1,))]
    assert seen == {(1, 2), (1, 99)}


@pytest.mark.parametrize(
    ("flags", "change", "fault"),
    [
        ("--range ids 1 2", {"ids": [2, 3]}, "ids[1]: 3 is not between 1 and 2"),
        ("--range labels -inf 2.5", {"labels": [3]}, "labels[0]: 3 is not between -inf and 2.5"),
        ("--range labels -1e3 2", {"labels": [float("nan")]}, "labels[0]: nan is not between"),
        ("--range id 0 9007199254740992.0", {"id": 2**53 + 1}, "id: 9007199254740993 is not"),
        ("--length ids 1 2", {"ids": []}, "ids: length 0 is not between 1 and 2"),
        ("--length role 4 4", {"role": "\u00e9\u00e9"}, "role: length 2 is not between 4 and 4"),
        ("--allow role user 7", {"role": "bot"}, "role: 'bot' is not one of 'user', '7'"),
        ("--allow labels -100 2", {"labels": [2, 0]}, "labels[1]: 0 is not one of -100, 2"),
        ("--unique id", {"id": 0}, "id: 0 repeats "),
        ("--aligned ids labels", {"role": None}, "role: null"),
    ],
)
def test_flags(run, write, flags, change, fault):
    code, output = run("check", write(numbered({}, {}, {}, change, {})), *flags.split())
    assert output.startswith(f"{write.unit} {write.first + 3}, {fault}")
    assert (code, output.splitlines()[1:]) == (1, ["1 of 5 records has faults"])
    assert run("check", write(numbered({}, {})), *flags.split()) == (0, "2 records, no faults\n")


def test_bounds_and_values_are_met_in_the_fields_own_dtype():
    halves = {"x": np.array([0.1, np.inf, 5], np.float16)}
    assert places(rg.check(halves, range={"x": (0.1, 1e6)})) == [(1, "x", ())]
    assert rg.check(halves, range={"x": (0, np.inf)}, allow={"x": [0.1, np.inf, 5]})
    assert not rg.check({"x": np.array([156], np.uint8)}, allow={"x": [-100]})
    assert rg.check({"x": np.array([156], np.uint8)}, range={"x": (-100, 1000)})
    assert places(rg.check({"x": [True, False]}, allow={"x": ["True"]})) == [(1, "x", ())]
    wide = {"x": np.arange(6).reshape(2, 3)}
    assert places(rg.check(wide, range={"x": (0, 4)}, length={"x": (3, 3)})) == [(1, "x", (2,))]


def test_length_counts_items_or_objects():
    chats = [{"m": [{"ids": [1, 2]}, {"ids": [3]}]}]
    assert rg.check(chats, length={"m": (2, 2), "m.ids": (3, 3)})
    assert not rg.check(chats, length={"m": (3, 3)})


def test_a_declared_type_outvotes_the_majority(write, write_as):
    records = numbered({}, {}, {}, {"ids": [1, 2.5]})
    report = rg.check(write(records), type={"ids": int}, rules=lambda r: r["ids"] >> 1 < 9)
    assert str(report.faults[-1]).endswith(
        "ids[1]: 2.5 is a float, but the rules require an integer"
    )
    # A column of Arrow has one type, so there the others are floats too.
    assert report.bad_records == (1 if write(records).suffix.startswith(".json") else 4)
    assert rg.check(write(records), type={"ids": "float", "id": "float", "role": "string"})
    assert rg.check(write(records), type={"role": "bool"}).bad_records == 4
    path = write_as("y.jsonl", [{"x": x} for x in ("1", "2", 3, 4.0)])
    assert [row for row, *_ in places(rg.check(path, type={"x": "int"}), 1)] == [0, 1, 3]
    report = rg.check({"x": rg.tensor([[1], [2], [3.5]])}, type={"x": "int"})
    assert (places(report)[-1], report.bad_records) == ((2, "x", (0,)), 3)
    assert not rg.check({"x": np.array(["a"])}, type={"x": "int"})


@pytest.mark.parametrize(
    "values",
    [
        [[1, 2], [1], [2, 1], [1, 2]],
        [[[1], [2]], [[1, 2]], [], [[1], [2]]],
        [0.0, 1.5, float("nan"), -0.0],
        [["a", "b"], ["ab"], ["a", "b", ""], ["a", "b"]],
        [[None, 1], [0, 1], [1, None], [None, 1]],
        [7, None, None, 7],
        [[1], None, [], [1]],
        [{"a": 1, "b": [2]}, {"a": 2, "b": [1]}, {"a": 1, "b": []}, {"a": 1, "b": [2]}],
    ],
)
def test_unique(write, values):
    report = rg.check(write([{"x": x, "y": 0} for x in values]), unique="x", optional="x")
    assert places(report, write.first) == [(3, "x", ())]
    assert report.faults[0].reason.endswith(f" repeats {write.unit} {write.first}")


def test_unique_across_shards_whose_schema_changes(write_as):
    first = write_as("a.jsonl", [{"x": n} for n in range(30)])
    second = write_as("b.parquet", [{"x": x} for x in (0.5, 17, 0.5)])
    reasons = [fault.reason for fault in rg.check([first, second], unique=["x"]).faults]
    assert reasons == [f"17.0 repeats line 18 of {first}", "0.5 repeats row 0"]
    table = pa.table({"b": [b"a", b"a\0", b"a"], "t": np.array([0, 1, 0], "M8[s]")})
    assert places(rg.check(table, unique=["b", "t"])) == [(2, "b", ()), (2, "t", ())]


def test_optional_nulls_are_passed_over_and_hide_nothing(write):
    path = write([{"w": w, "y": 0} for w in ([None, 1], None, [None, 99], [1])])
    for options in (
        {"range": {"w": (1, 9)}},
        {"allow": {"w": [1]}},
        {"rules": lambda r: r["w"] == 1},
    ):
        assert places(rg.check(path, optional="w", **options), write.first) == [(2, "w", (1,))]
    report = rg.check(path, optional="w", length={"w": (2, 2)})
    assert places(report, write.first) == [(3, "w", ())]
    assert rg.check(path, nulls="empty", fill={"w": -1}, length={"w": (2, 2)}).bad_records == 2
    assert rg.check(path, nulls="empty", fill={"w": -1}, range={"w": (1, 99)}).bad_records == 2


@pytest.mark.parametrize(
    "rule",
    [
        lambda r: rg.all(r["w"] != 0),
        lambda r: r["w"] != rg.shift(r["w"], -1, 7) + 1,
        lambda r: (r["w"] != 0) & (r["w2"] > 0),
    ],
)
def test_no_verdict_rests_on_a_null(write, rule):
    path = write([{"w": w, "w2": [1, 1]} for w in ([1, 1], [1, None])])
    with pytest.raises(rg.RaggedError, match=rf'{write.first + 1}, w\[1\]: null.*fill={{"w": -1}}'):
        rg.check(path, optional="w", rules=rule)
    assert rg.check(path, fill={"w": -1}, rules=rule)


def test_a_field_of_nothing_but_nulls():
    records, rule = [{"x": None, "y": [1]}], lambda r: r["x"] > 0
    flags = {"range": {"x": (1, 2)}, "length": {"x": (1, 2)}, "allow": {"x": [1]}, "unique": "x"}
    assert rg.check(records * 2, optional="x", aligned=("x", "y"), **flags)
    with pytest.raises(rg.RaggedError, match="only nulls"):
        rg.check(records, optional="x", rules=rule)
    assert not rg.check(records, fill={"x": 0}, rules=rule)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda r: (r["ids"] < 50).values, "gave 6 values, but must give bools for its 3 records"),
        (lambda r: (r["ids"] < 50).values.all(), "gave True"),
        (lambda r: None, "gave None"),
        (lambda r: r["ids"][1:] < 50, "gave 2 sequences"),
        (lambda r: r["id"], "gave values of int64"),
        (lambda r: [True, None, True], "lists that make no tensor"),
        (lambda r: r["idz"] < 50, "no field 'idz'; the fields are 'ids', "),
        (lambda r: sys.exit(0), "raised SystemExit"),
        (lambda r: r["id"].fill(0), "read-only"),
        (lambda r: [1 // (n - 1) < 9 for n in r["id"].tolist()], "row 1: .* ZeroDivisionError"),
    ],
)
def test_a_rule_that_goes_wrong_is_refused_by_name(rule, message):
    with pytest.raises(rg.RaggedError, match=message) as caught:
        rg.check(numbered({}, {}, {}), rules={"mine": rule})
    assert "the rule 'mine'" in str(caught.value)


def test_a_path_goes_only_as_far_as_the_field_has_it():
    report = rg.check(
        {"x": [[1, 2, 2]]}, rules={"rising": lambda r: r["x"][:, 1:] > r["x"][:, :-1]}
    )
    assert str(report.faults[0]) == "row 0, x: [1, 2, 2] fails at [1] of the result: rising"
    report = rg.check({"x": [1]}, rules={"never": lambda r: [False] * r.num_rows})
    assert str(report.faults[0]) == "row 0: the record fails: never"


def test_one_rule_or_record_does_not_crowd_out_the_others():
    records = [{"x": [9] * 50, "y": 0}] * 10 + [{"x": [0], "y": 1}] + [{"x": [0], "y": 0}] * 30
    report = rg.check(records, range={"x": (0, 1), "y": (0, 0)})
    assert [row for row, *_ in places(report)] == [*sorted([*range(6)] * 3), 6, 10]
    assert "... and 481 more" in str(report)
    report = rg.check(records, range={"x": (1, 9)})
    assert [(fault.row, fault.count) for fault in report.faults] == [(10, 31)]
    assert len(rg.check(records, range={"x": (0, 1)}, limit=999).faults) == 500


def test_a_file_of_rules(run, write, tmp_path, capsys):
    (tmp_path / "my_limits.py").write_text("MOST = 50\ndef imported(r): return r['id'] < 0")
    (rules := tmp_path / "rules.py").write_text(
        "from my_limits import MOST, imported\n"
        "def _private(r): return r['id'] < 0\n"
        "def vocabulary(r):\n"
        "    '''Ids are in\n    the vocabulary.\n\n    More words.'''\n"
        "    print('noise')\n"
        "    return r['ids'] < MOST\n"
        "def undocumented(r): return r['id'] != 1\n"
    )
    path = write(numbered({}, {"ids": [99]}))
    assert [fault.reason for fault in rg.check(path, rules=rules).faults] == [
        "99 fails: Ids are in the vocabulary.",
        "1 fails: undocumented",
    ]
    assert "noise" in capsys.readouterr().out
    assert main(["check", str(path), "--rules", str(rules), "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["bad_records"] == 1
    for text, message in (("X = 1", "no public function"), ("def (", "SyntaxError")):
        rules.write_text(text)
        code, output = run("check", path, "--rules", rules)
        assert (code, message in output) == (2, True)


def test_values_are_escaped_in_python_too():
    name = "\x1b[2J\u202e"
    assert str(rg.check({name: [name]}, allow={name: ["a"]})).replace("\n", "").isprintable()


@pytest.mark.parametrize("form", ["tensors", "lists", "dicts", "table", "batch", "Records"])
def test_records_in_memory(form, monkeypatch):
    monkeypatch.setattr("ragged._io.tensors.ROWS_PER_BLOCK", 2)
    dicts = numbered({}, {}, {"ids": [1]}, {"ids": [1, 60]}, {"role": "bot"})
    table = pa.Table.from_pylist(dicts)
    records = rg.from_arrow(table)
    tensors = {name: x.copy() for name, x in records.items()}
    forms = {"tensors": tensors, "lists": table.to_pydict(), "dicts": iter(dicts), "table": table}
    data = (forms | {"batch": table.to_batches()[0], "Records": records})[form]
    report = rg.check(data, aligned=[("ids", "labels")], allow={"role": "user"}, rules=RULES)
    assert places(report) == [(2, "labels", ()), (3, "ids", (1,)), (4, "role", ())]
    assert tensors["ids"].values.flags.writeable
    assert rg.check(records, ["id"]).unexamined == ["ids", "labels", "role"]


def test_lists_and_objects_beside_arrays_are_judged_by_record(tmp_path):
    floats = [np.array([0.1], "f4")] * 3
    for x in ([[1], [None], [2]], [[1], [True], [2]], np.array(["a", None, "b"], object)):
        data = {"id": np.arange(3, dtype="i1"), "x": x, "f": floats}
        report = rg.check(data, range={"f": (0, 0.1)}, keep=tmp_path / "x.arrow")
        assert [(fault.row, fault.field) for fault in report.faults] == [(1, "x")]
        kept = rg.load(tmp_path / "x.arrow")
        assert (kept["id"].tolist(), kept["id"].dtype, kept["f"].dtype) == ([0, 2], "i1", "f4")
        del kept  # Windows cannot replace a file that is mapped
    assert rg.check([{"f": floats[0], "when": object()}], ["f"], allow={"f": [0.1]})
    with pytest.raises(rg.RaggedError, match="row 0: JSON has no datetime64"):
        rg.check([{"when": np.datetime64(0, "ns")}])
    with pytest.raises(rg.RaggedError, match="strings or bytes"):
        rg.check({"x": rg.tensor([[None]], object)})


def test_a_null_list_hides_no_other_misalignment(write):
    tokens = [["a"], ["b", "c"]]
    labels = ([None, [1, 2]], [None, [1]], [None, [1, 2], [3]], None)
    path = write([{"t": tokens, "l": each} for each in labels])
    report = rg.check(path, optional="l", aligned=("t", "l"))
    assert places(report, write.first) == [(1, "l", (1,)), (2, "l", ())]
    padded = {"ids": np.ones((2, 3)), "labels": rg.tensor([[1, 2, 3], [4]])}
    assert places(rg.check(padded, aligned=("ids", "labels"))) == [(1, "labels", ())]


def test_an_object_that_is_counted_is_not_read_whole():
    calls = [{"t": [{"name": "a", "arguments": each}]} for each in (1, "x", None)]
    assert rg.check(calls, ["t.name"], optional="t", length={"t": (1, 1)})
    assert not rg.check(calls, ["t.name"], unique="t")


def test_values_as_the_command_gives_them(run, write_as):
    path = write_as("x.jsonl", [{"t": "-LRB-", "x": x} for x in (None, 1, float("nan"))])
    flags = "--allow t O -LRB- --type x float --fill x 0.5 --allow x 0.5 1 nan inf"
    assert run("check", path, *flags.split())[0] == 0
    assert rg.check([{"x": None}, {"x": 1}], type={"x": float}, fill={"x": 0.5})


def test_flat_items_never_pass_for_records():
    with pytest.raises(rg.RaggedError, match="gave 2 values, but must give bools for its 1 record"):
        rg.check({"x": [[1, 99], []]}, rules=lambda r: r["x"].values < 50)


def test_fields_in_memory_must_be_equally_many():
    for ids in ([[1], [2]], rg.tensor([[1], [2]])):
        with pytest.raises(rg.AlignmentError, match="ids and n differ in batch size"):
            rg.check({"ids": ids, "n": [1]})


def chat(*roles, **last):
    messages = [{"role": role, "content": "H\u00e9", "spans": []} for role in roles]
    return {"messages": [*messages[:-1], *[message | last for message in messages[-1:]]]}


def test_the_example_rules(write):
    good = [chat("system", "user", "assistant"), chat("user", "assistant", "user", "assistant")]
    assert rg.check(write(good), rules=CHAT_RULES)
    bad = [
        chat("user", "assistant", spans=[{"start": 0, "end": 2}, {"start": 1, "end": 3}]),
        chat("human", "user", "assistant"),
        chat("user", "user", "assistant"),
        chat("system", "assistant"),
        chat("user", "assistant", "user"),
        chat(),
        chat("user", "assistant", content=" \n"),
    ]
    report = rg.check(write(bad + good), rules=CHAT_RULES)
    assert [
        (*place, f.reason.split(": ")[-1][:9])
        for place, f in zip(places(report, write.first), report.faults, strict=True)
    ] == [
        (0, "messages.spans.end", (1, 1), "A span li"),
        (1, "messages.role", (0,), "A role is"),
        (2, "messages.role", (1,), "After any"),
        (3, "messages.role", (1,), "After any"),
        (4, "messages.role", (), "A chat en"),
        (5, "messages.role", (), "A chat en"),
        (6, "messages.content", (1,), "No messag"),
    ]
    assert report.faults[0].reason.startswith("3, with messages.spans.start 1 and ")
