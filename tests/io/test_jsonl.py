import gzip
import itertools
import json
import tracemalloc
from collections import deque

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from ragged._io.jsonl import block as json_block
from ragged._io.jsonl import text as json_text
from tests.support.helpers import assert_identical, lists
from tests.support.strategies import NUMBERS, tensors

CLEAN = (
    '{"words": ["2020-01-01", "caf\u00e9\u2028"], "scores": [1.0, 2.5], "id": 7}\n'
    '{"words": [], "scores": [], "id": 9007199254740993}\n'
    '{"words": ["\U0001f600"], "scores": [-3.0], "id": -1}\n'
)
EXPECTED = {
    "words": rg.tensor([["2020-01-01", "caf\u00e9\u2028"], [], ["\U0001f600"]]),
    "scores": rg.tensor([[1.0, 2.5], [], [-3.0]]),
    "id": np.array([7, 2**53 + 1, -1]),
}
FIRST, *REST = CLEAN.split("\n")[:-1]


@pytest.fixture
def read(saved):
    return lambda data, *arguments, **options: rg.load(
        saved(data, "x.jsonl"), *arguments, **options
    )


VARIANTS = {
    "clean": CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \t\r\n\n"),
    "no last newline": CLEAN[:-1],
    "spaces": CLEAN.replace("{", " {\t").replace("}", " } ").replace(",", " ,"),
    "joined files": "".join(f"\ufeff{line}\n" for line in (FIRST, *REST)),
    "integers among floats": CLEAN.replace(".0", ""),
    "exponents": CLEAN.replace("2.5", "25E-1").replace("-3.0", "-0.3e+1"),
    "escapes": "\n".join(json.dumps(json.loads(line)) for line in (FIRST, *REST)),
    "an escaped key": CLEAN.replace('"id": 7', r'"\u0069d": 7'),
    "key order": "\n".join([FIRST, *(json.dumps(json.loads(x), sort_keys=True) for x in REST)]),
    "gzip": gzip.compress(FIRST.encode()) + gzip.compress("\n".join(["", *REST]).encode()),
    "gzipped UTF-16": gzip.compress(CLEAN.encode("utf-16")),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")},
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them(read, variant):
    assert_identical(read(VARIANTS[variant]), EXPECTED)


@pytest.mark.parametrize("suffix", ["jsonl", "jsonl.gz"])
@given(x=tensors(dtypes=[*NUMBERS, np.dtypes.StringDType()], special=True))
def test_round_trip(tmp_path, suffix, x):
    rg.save(tmp_path / f"x.{suffix}", {"x": x})
    assert json.dumps(rg.load(tmp_path / f"x.{suffix}", "x")["x"].tolist()) == json.dumps(
        x.tolist()
    )


def test_a_large_file_round_trips(tmp_path):
    x = rg.from_lengths(np.arange(400_000), [200_000] + [2] * 100_000)
    rg.save(tmp_path / "x.jsonl", {"x": x, "text": x.astype(np.dtypes.StringDType())})
    assert_identical(
        rg.load(tmp_path / "x.jsonl"), {"x": x, "text": x.astype(np.dtypes.StringDType())}
    )


@given(
    items=st.sampled_from([st.text(), st.floats(), st.integers(-(2**63), 2**63 - 1), st.booleans()])
    .map(lambda item: st.lists(st.lists(item, max_size=4), max_size=4))
    .flatmap(lambda rows: rows),
    ascii_only=st.booleans(),
)
def test_it_reads_what_python_writes(read, items, ascii_only):
    text = "".join(json.dumps({"x": row}, ensure_ascii=ascii_only) + "\n" for row in items)
    assert json.dumps(read(text, ["x"])["x"].tolist()) == json.dumps(items)


@pytest.mark.parametrize(
    ("values", "dtype", "depth"),
    [
        ([[], [[]], [[], [1]]], "i8", 2),
        ([[], [[]]], "f8", 2),
        ([[], ["a"]], "T", 1),
        ([[], [True]], "?", 1),
        ([[1], [2**64 - 1]], "u8", 1),
        ([[-(2**63)], [2**63 - 1]], "i8", 1),
        ([[-1, 2**60], [0.5]], "f8", 1),
        ([[2**63], [0.5]], "f8", 1),
        ([[0.5, 10**20], [-(2**64), -1, 2**63]], "f8", 1),
        ([[1e-310], [0.1, 1e22, 1e23, 9007199254740993.0]], "f8", 1),
        ([[5e-324], [1.7976931348623157e308]], "f8", 1),
    ],
)
def test_later_lines_widen_a_field(read, values, dtype, depth):
    x = read("\n".join(json.dumps({"x": value}) for value in values))["x"]
    assert (x.tolist(), x.dtype, x.depth) == (values, np.dtype(dtype), depth)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"x": [1, 2', ": the record is cut short"),
        ('{"x": [1,]}', ": not JSON: .* at column"),
        ('{"x": [01]}', ": not JSON"),
        ("```json", ": not JSON: .* at column 1, where it has '```json'"),
        ('{"x": [1.]}', ": not JSON"),
        ('{"x": [1]} {"x": [2]}', ": not JSON: Extra data at column 12"),
        ('{"x": [1]}\0', ": not JSON"),
        ("[1, 2]", r": \[1, 2\] is not a record"),
        ("null", ": null is not a record"),
        (b'{"x": ["caf\xe9"]}', ": byte 12 is not UTF-8"),
        ("{}", ', x: the field is missing, though line 1 has it; nulls="empty" reads it as \\[]$'),
        ('{"x": [1], "x": [2]}', ", x: the field is given 2 times"),
        ('{"x": null}', ', x: null in place of a list; nulls="empty"'),
        ('{"x": [1, null]}', r', x\[1\]: null in place of a value; fill={"x": float\("nan"\)}'),
        ('{"x": 1}', ", x: 1 is not a list, but line 1 has one there"),
        ('{"x": [[1]]}', r", x\[0\]: a list, but line 1 has a float at that depth"),
        ('{"x": ["1"]}', r", x\[0\]: '1' is a string, but line 1 has a float"),
        ('{"x": [true]}', r", x\[0\]: true is true or false, but line 1 has a float"),
        ('{"x": [{}]}', r", x\[0\]: {\.\.\.} is an object, but line 1 has a float"),
        ('{"x": [9007199254740993]}', r", x\[0\]: 9007199254740993 is .* float64 would round"),
        ('{"x": [18446744073709551617]}', r", x\[0\]: \d+ does not fit in 64 bits"),
        ('{"x": [' + "9" * 5000 + "]}", r", x\[0\]: 9+\.\.\.9+ does not fit in 64 bits"),
        ('{"x": [1e400]}', r", x\[0\]: 1e400 does not fit"),
        (r'{"x": ["\udc00"]}', r", x\[0\]: .* half of a surrogate pair"),
        ('{"x": ' + "[" * 100_000 + "]" * 100_000 + "}", ": it is nested too deeply"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_line_is_named(read, line, message):
    line = line if isinstance(line, bytes) else line.encode()
    with pytest.raises(rg.RaggedError, match=rf"x\.jsonl: line 3{message}"):
        read(b'{"x": [0.5]}\n\n' + line + b'\n{"x": "also bad"')


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ('{"x": 9007199254740993}\n{"x": 0.5}', "line 2, x: 0.5 is a float, but line 1 has an int"),
        ('{"x": [-1, 9223372036854775808]}', r"line 1, x\[1\]: .* beyond int64, .* negative"),
        ('{"x": ' + "[" * 33 + "]" * 33 + "}", "line 1, x.* more than 32 deep"),
        ('{"x": [null, 1]}', r'line 1, x\[0\]: null in place of a value; fill={"x": -1}'),
        ('{"x": [100000000000000000000]}', r"line 1, x\[0\]: 10+ does not fit in 64 bits"),
        ('{"x": 1}\n{"x": 1, "y": 2}', "line 1, y: the field is missing, though line 2 has it"),
        (json.dumps([{"x": 1}], indent=1), "it is one JSON array"),
        (json.dumps([{"x": 1}]), "it is one JSON array"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "the gzip data is damaged"),
        (CLEAN.encode("utf-16")[:-1], "it starts as utf-16, but is not"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_other_bad_files(read, data, message):
    with pytest.raises(rg.RaggedError, match=message):
        read(data)


@pytest.mark.parametrize("padding", [0, 7, 15, 40])
def test_only_valid_utf8_is_taken(tmp_path, run, padding):
    starts = itertools.product(range(0x7F, 0x100), (0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0))
    texts = [bytes(start) + b"\x80" * more for start in starts for more in range(3)]
    texts = [b"a" * padding + text + b"a" * padding for text in [*texts, b"\x1f", b"\t"]]
    (tmp_path / "x.jsonl").write_bytes(b"".join(b'{"x":"%s"}\n' % text for text in texts))
    report = json.loads(run("check", tmp_path / "x.jsonl", "--json", "--limit", 9999)[1])
    is_bad = [t.decode(errors="ignore").encode() != t or min(t) < 32 for t in texts]
    assert [fault["line"] - 1 for fault in report["faults"]] == np.flatnonzero(is_bad).tolist()


def test_a_long_first_line_that_ends_in_a_return(read):
    assert len(read(f'{{"x": "{"a" * 70_000}"}}\r{{"x": ""}}\r')["x"]) == 2


def test_a_broken_line_leaves_nothing_behind(tmp_path, run):
    lines = ['{"x": [["a"]]}', '{"x": [["b", 1], [2]], "x": 0, "y": {"z": [', '{"x": [["c"], []]}']
    (tmp_path / "x.jsonl").write_text("\n".join(lines))
    fields = json.loads(run("describe", tmp_path / "x.jsonl", "--json")[1])["fields"]
    assert [(name, f["items"], f["bad_records"]) for name, f in fields.items()] == [("x", 2, 0)]


def test_other_fields_may_hold_anything_but_must_be_json(read):
    text = '{"m": {"a": [null, "\\ud800", 1e999]}, "x": [1]}\n{"x": [2], "n": 1, "n": 2}\n'
    assert read(text, ["x"])["x"].tolist() == [[1], [2]]
    with pytest.raises(rg.RaggedError, match="line 3: not JSON"):
        read(text + '{"x": [3], "m": [tru]}', ["x"])


def test_null_lists_can_be_empty(read):
    text = '{"x": null}\n{"x": [null, [1]]}\n{"x": null}\n'
    assert lists(read(text, nulls="empty")["x"]) == [[], [[], [1]], []]
    with pytest.raises(rg.RaggedError, match=r"line 4, x\[0\]\[0\]: null in place of a value"):
        read(text + '{"x": [[null]]}', nulls="empty")


def test_a_null_that_turns_out_to_be_an_item(read):
    with pytest.raises(rg.RaggedError, match=r"line 1, x\[0\]: null in place of a value; fill="):
        read('{"x": [null]}\n' * 30 + '{"x": [1]}', nulls="empty")


def test_a_file_with_no_records(read):
    assert read("") == read("\ufeff\n") == {}
    assert read("\n", ["x"])["x"].shape == (0, None)


def test_what_json_cannot_hold_is_refused(tmp_path):
    for values in (np.ones(1, complex), np.ones(1, "M8[s]"), np.array([None])):
        with pytest.raises(TypeError, match="x has dtype"):
            rg.save(tmp_path / "x.jsonl", {"x": values})
    assert not list(tmp_path.iterdir())


def test_floats_after_lines_with_no_items_have_a_dtype_of_their_own(read):
    x = read('{"x": []}\n{"x": [0.5]}\n')["x"]
    assert rg.pad(x[:1], 7).values.dtype == np.float64


def test_a_number_too_small_for_a_float_rounds_to_zero(read):
    numbers = [
        "1e-400",
        "-1.5E-400",
        "2e-324",
        "3e-324",
        "1e-310",
        f"0.{'0' * 400}1",
        "1e-" + "9" * 30,
    ]
    found = read(f'{{"x": [{", ".join(numbers)}]}}')["x"].values
    assert found.tobytes() == np.array(list(map(float, numbers))).tobytes()


@pytest.mark.parametrize("size", range(1, 20))
def test_a_line_ending_that_is_split_between_two_reads(tmp_path, monkeypatch, size):
    monkeypatch.setattr(json_text, "BLOCK_SIZE", size)
    (tmp_path / "x.jsonl").write_bytes(b'{"x":1}\r\n' * 9 + b'{"x":null}\r\n')
    with pytest.raises(rg.RaggedError, match="line 10, x: null"):
        list(rg.iter_batches(tmp_path / "x.jsonl", 100))


def sparse_records(count, keys, is_nested):
    records = [{f"k{i * 7 % keys}": [i]} for i in range(count)]
    return [{"all": records[i : i + 10]} for i in range(0, count, 10)] if is_nested else records


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_block_that_is_cut_into_parts_reads_alike(tmp_path, monkeypatch, run, is_nested):
    path, lines = tmp_path / "x.jsonl", list(map(json.dumps, sparse_records(200, 9, is_nested)))
    path.write_text("\r\n\r\n".join(lines))
    (tmp_path / "bad.jsonl").write_text("\n\n".join([*lines[:13], "{", *lines[13:]]))
    report = run("check", tmp_path / "bad.jsonl", "--limit", "300")
    monkeypatch.setattr(json_block, "_MOST_SLOTS", 50)
    assert_identical(next(rg.iter_batches(path, 500, nulls="empty")), rg.load(path, nulls="empty"))
    assert run("check", tmp_path / "bad.jsonl", "--limit", "300") == report


@pytest.mark.parametrize("is_nested", [False, True])
def test_rare_keys_do_not_take_room_in_a_whole_block(tmp_path, monkeypatch, run, is_nested):
    count, keys, path = 20_000, 100, tmp_path / "x.jsonl"
    path.write_text("\n".join(map(json.dumps, sparse_records(count, keys, is_nested))))
    monkeypatch.setattr(json_block, "_MOST_SLOTS", 100_000, raising=False)
    for read in (
        lambda: run("check", path),
        lambda: deque(rg.iter_batches(path, 50, nulls="empty"), 0),
    ):
        tracemalloc.start()
        try:
            read()
            assert tracemalloc.get_traced_memory()[1] < 8 * count * keys  # one int64 for each
        finally:
            tracemalloc.stop()
