"""JSON that is not plain JSON Lines, and the limits on any."""

import gzip
import json
import struct

import pyarrow as pa
import pytest

import ragged as rg
from ragged._io.jsonl import text as json_text
from ragged._io.records.fields import MOST_FIELDS
from tests.support.records import as_lists

FILE_NAME = "x.json"
RECORDS = [{"x": [-1.5e-7, 12345.0], "s": '\u00e9\U0001f600 "],\n', "b": False}] * 3
EXPECTED = {key: [record[key] for record in RECORDS] for key in RECORDS[0]}
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS).encode()


def test_an_array_of_records(saved):
    pretty = json.dumps(RECORDS, indent=2, ensure_ascii=False)
    for data in (
        json.dumps(RECORDS),
        f"\n{pretty}\n".replace("\n", "\r\n").encode("utf-16"),
        LINES,
    ):
        assert as_lists(rg.load(saved(data))) == EXPECTED
    assert (
        as_lists(rg.load(saved(gzip.compress(pretty.encode("utf-8-sig")), "x.json.gz"))) == EXPECTED
    )
    assert as_lists(rg.load(saved(" [ ] "))) == {}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ('[{"x": 1}, {"x": 1e400}]', "row 1, x: 1e400 does not fit"),
        ('[{"x": 1}, {"x": 1, "x": 2}]', "row 1, x: the field is given 2 times"),
        ('[{"x": 1}, 12345]', "row 1: 12345 is not a record"),
        ('[{"x": 1}, {"x": oops, "y": 1234567}]', "row 1: not JSON: Expecting value at 'oops"),
        ('[{"x": 1}, {"x": "a', "row 1: the JSON is cut short"),
        ('[{"x": 1}', "after row 0: the array is cut short"),
        ('[{"x": 1} {"x": 2}]', "after row 0: '{' stands where a comma should"),
        ('[{"x": 1}] 7', "more text follows the array"),
        ('[{"x": 1}]\n[{"x": 2}]', "line 1: .* is not a record"),
        ("[" * 100_000, "row 0: it is nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_array(saved, data, message):
    with pytest.raises(rg.RaggedError, match=message):
        rg.load(saved(data))


@pytest.mark.parametrize(
    ("data", "layout"),
    [
        (json.dumps({"text": {"0": "a", "1": "b"}}, indent=2), "pandas"),
        ('{"text":{"0":"a","1":"b"},"ids":{"0":[1],"1":[2]}}', "pandas"),
        ('{"0":{"text":"a"},"1":{"text":"b"}}\n', "pandas"),
    ],
    ids=["indented", "by column", "by row"],
)
def test_a_layout_that_has_no_records_is_named(saved, run, data, layout):
    with pytest.raises(rg.RaggedError, match=layout):
        rg.load(saved(data))
    for command in ("check", "describe"):
        code, output = run(command, saved(data))
        assert (code, layout in output, output.count("\n")) == (2, True, 1)


SQUAD = {"version": "1.1", "data": [{"title": "caf\u00e9", "qas": [{"id": [1]}]}] * 2, "n": [2]}
SPACINGS = [
    lambda x: json.dumps(x, separators=(",", ":")),
    lambda x: json.dumps(x, indent=2, ensure_ascii=False),
    lambda x: json.dumps(x, indent=0).replace("\n", "\r\n"),
    lambda x: json.dumps(x, separators=("\n,", ":")),
    lambda x: json.dumps(x, separators=(",", ":\n")),
    lambda x: json.dumps(x).replace("[{", "[\n{"),
    lambda x: "\n" * 100 + json.dumps(x, indent=1).replace("{", "{" + " " * 70_000, 1),
]


@pytest.mark.parametrize("spaced", SPACINGS)
def test_white_space_never_decides(saved, run, spaced):
    for count in (1, 2):
        path = saved("\n".join([spaced(SQUAD)] * count))
        assert rg.load(path).tolist() == [SQUAD] * count
        assert rg.load(path, field="data").tolist() == SQUAD["data"] * count
    assert next(rg.iter_batches(path, 3, field="data")).num_rows == 3
    assert run("check", path, "--field", "data") == (0, "4 records, no faults\n")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ('{"a": 1, "b": []}', "no key 'data'; the keys are 'a', 'b'"),
        ("{}", "the keys are none"),
        ('[{"data": []}]', "not a JSON object"),
        ('{"data": {"x": 1}}', "with an array of records"),
        ('{"data": [], "data": []}', "must come once"),
        ('{"data": [{"x": 1}], "n": 1', "cut short"),
        ('{"data": [{"x": 1}, {"x": null}]}', "row 1, x: null"),
    ],
)
def test_a_key_with_no_records(saved, data, message):
    with pytest.raises(rg.RaggedError, match=message):
        rg.load(saved(data), field="data")


def test_records_that_only_look_like_those(saved):
    assert as_lists(rg.load(saved('{"m":{"0":1}}\n{"m":{"0":2}}\n'))) == {"m.0": [1, 2]}
    assert as_lists(rg.load(saved('{"m":{"0":1},"n":2}'))) == {"m.0": [1], "n": [2]}
    with pytest.raises(rg.RaggedError, match="line 1: the record is cut short"):
        rg.load(saved('{"x": [1,\n{"x": [1]}'))
    with pytest.raises(rg.RaggedError, match="line 1: "):
        rg.load(saved('{"x": "one,\n two"}\n{"x": ""}'))
    assert as_lists(rg.load(saved('{"m":{"2019":1}}'))) == {"m.2019": [1]}


def test_zstd(saved):
    frames = [pa.compress(part, "zstd", asbytes=True) for part in (LINES[:9], LINES[9:])]
    assert as_lists(rg.load(saved(b"".join(frames), "x.jsonl.zst"))) == EXPECTED
    with pytest.raises(rg.RaggedError, match="the zstd data is damaged"):
        rg.load(saved(b"".join(frames)[:-9], "x.jsonl.zst"))


@pytest.mark.parametrize("kind", [0, 7, 15])
def test_zstd_that_starts_with_a_skippable_frame(saved, kind):
    skipped = struct.pack("<II", 0x184D2A50 + kind, 3) + b"abc"
    data = skipped + pa.compress(LINES, "zstd", asbytes=True)
    assert as_lists(rg.load(saved(data, "x.jsonl.zst"))) == EXPECTED


def test_zstd_with_a_long_window_is_not_called_damaged(saved):
    header = b"\x28\xb5\x2f\xfd\x00" + bytes([(31 - 10) << 3])  # a window of 2**31
    data = header + (len(LINES) << 3 | 1).to_bytes(3, "little") + LINES
    with pytest.raises(rg.RaggedError, match="unpack it with zstd -d --long=31"):
        rg.load(saved(data, "x.jsonl.zst"))


@pytest.mark.parametrize(
    ("start", "name", "place"),
    [
        (b'{"x": 1}\r\n\r\n{"x": "', "x.jsonl", "line 3"),
        (b'[{"x": 1}, {"x": "', "x.json", "row 1"),
        (b"# a\n1\t", "x.conllu", "line 2"),
    ],
)
def test_an_endless_line_is_refused(tmp_path, monkeypatch, start, name, place):
    monkeypatch.setattr(json_text, "BLOCK_SIZE", 100)
    monkeypatch.setattr(json_text, "LONGEST_LINE", 1000)
    # The end is damaged, to show that the reading stops before it.
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(start + b"a" * 300_000)[:-9])
    with pytest.raises(rg.RaggedError, match=f"{place}: it is longer than 1,000 bytes"):
        rg.load(tmp_path / f"{name}.gz")


def test_the_limits_on_fields_and_nesting(tmp_path):
    def load(*records, columns=None):
        (tmp_path / "x.jsonl").write_text("\n".join(map(json.dumps, records)))
        return rg.load(tmp_path / "x.jsonl", columns)

    wide = dict.fromkeys(map("k{}".format, range(MOST_FIELDS + 1)), 1)
    with pytest.raises(rg.RaggedError, match="line 2: there are over 250,000 fields"):
        load({"k0": 0}, wide)
    assert load(wide, columns="k250000")["k250000"].tolist() == [1]
    with pytest.raises(rg.RaggedError, match="the records have over 1,000 different keys"):
        load(*({f"k{n}": n} for n in range(1001)))
    deep = 1
    for _ in range(256):
        deep = {"a": deep}
    assert list(load(deep)) == [".".join("a" * 256)]
    for columns in (None, "b"):
        with pytest.raises(rg.RaggedError, match="line 1: it is nested too deeply"):
            load({"a": deep, "b": 1}, columns=columns)
