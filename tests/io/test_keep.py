import gzip
import os
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ragged as rg

RECORDS = [{"m": [{"id": n, "text": "a" * n}], "n": n} for n in (1, 9, 2, 3, 9, 9, 4)]
SMALL = {"range": {"n": (0, 5)}}


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_lines_are_kept_byte_for_byte(saved, tmp_path, ending):
    good = [
        b'{ "n":1, "x": 1.10e0}',
        b'\t{"x": [null], "n": 2, "\\u00e9": "\xc3\xa9"} ',
        b'{"n":3}',
    ]
    lines = [good[0], b'{"n": 9}', b"", b'{"n": ', good[1], b'{"n": "1"}', good[2]]
    paths = [saved(ending.join(lines), name) for name in ("a.jsonl", "b.json")]
    for name, read in (("good.jsonl", bytes), ("good.jsonl.gz", gzip.decompress)):
        assert rg.check(paths, ["n"], keep=tmp_path / name, **SMALL).bad_records == 6
        assert read((tmp_path / name).read_bytes()) == b"\n".join([ending.join(good)] * 2)


@pytest.mark.parametrize("suffix", ["jsonl", "arrow", "parquet"])
def test_from_any_format_to_any(run, write, tmp_path, suffix):
    path = tmp_path / f"good.{suffix}"
    for fields in ([], ["--fields", "n"]):
        assert run("check", write(RECORDS), "--range", "n", 0, 5, "--keep", path, *fields)[0] == 1
        assert rg.load(path).tolist() == [record for record in RECORDS if record["n"] <= 5]
    assert run("check", write(RECORDS), "--range", "n", 0, 0, "--keep", path)[0] == 1
    assert rg.load(path).num_rows == 0


@pytest.mark.parametrize("suffix", ["arrow", "parquet"])
def test_arrow_keeps_its_types_and_nulls(tmp_path, suffix):
    table = pa.table(
        {
            "n": pa.array([1, 9, 2, 3], pa.int8()),
            "zoned": pa.array([0, 1, None, 3], pa.timestamp("us", "Asia/Tokyo")),
            "clock": pa.array([0, 1, 2, 3], pa.time64("us")),
            "kind": pa.array(["a", "b", "c", None]),
        }
    )
    table = table.set_column(
        3,
        "kind",
        pa.chunked_array([table["kind"].chunk(0)[i : i + 2].dictionary_encode() for i in (0, 2)]),
    )
    pq.write_table(table, tmp_path / "x.parquet", row_group_size=2)
    rg.check(
        tmp_path / "x.parquet", optional="kind", keep=(path := tmp_path / f"good.{suffix}"), **SMALL
    )
    kept = pq.read_table(path) if suffix == "parquet" else pa.ipc.open_stream(path).read_all()
    assert (kept.schema, kept.to_pylist()) == (table.schema, table.take([0, 2, 3]).to_pylist())


def test_a_conversion_loses_nothing(write_as, tmp_path):
    write_as("data/lang=en/x.jsonl", [{"n": 1, "w": [None]}, {"n": 2.5, "w": [1]}])
    path, options = tmp_path / "good.jsonl", {"type": {"n": int}, "optional": "w"}
    with pytest.raises(rg.RaggedError, match=r"cannot convert .* line 1, w\[0\]: null.*fill="):
        rg.check(tmp_path / "data", keep=path, **options)
    assert os.listdir(tmp_path) == ["data"]
    rg.check(tmp_path / "data", keep=path, fill={"w": -1}, **options)
    assert path.read_text() == '{"n":1,"w":[-1],"lang":"en"}\n'


def test_records_in_memory(tmp_path):
    for data in (RECORDS, rg.from_arrow(pa.Table.from_pylist(RECORDS))):
        rg.check(data, keep=tmp_path / "good.parquet", **SMALL)
        assert rg.load(tmp_path / "good.parquet").tolist() == [r for r in RECORDS if r["n"] <= 5]


def test_the_input_is_never_overwritten(run, write_as, tmp_path, monkeypatch):
    path = write_as("data/x.jsonl", RECORDS)
    os.link(path, link := tmp_path / "link.jsonl")
    with path.open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        for source, target in ((path, path), (path.parent, path), (path, link), ("-", path)):
            code, output = run("check", source, "--range", "n", 0, 5, "--keep", target)
            assert (code, "would overwrite" in output) == (2, True)
    assert rg.load(path).tolist() == RECORDS


@pytest.mark.parametrize("later", [RECORDS * 2, RECORDS[:2]])
def test_an_old_file_stays_if_the_input_changes(write_as, later):
    path, old = write_as("x.arrow", RECORDS), write_as("good.arrow", RECORDS[:1])

    def meddle(batch):
        if 4 in batch["n"]:
            os.replace(write_as("y.arrow", later), path)
        return batch["n"] > 0

    with pytest.raises(
        (rg.RaggedError, PermissionError) if sys.platform == "win32" else rg.RaggedError
    ):
        rg.check(path, rules=meddle, keep=old)
    assert rg.load(old).tolist() == RECORDS[:1]


def test_records_in_memory_keep_their_nulls_in_their_own_format(tmp_path):
    records = [{"n": 1, "w": None}, {"n": 9, "w": 1}]
    rg.check(records, optional="w", keep=tmp_path / "x.jsonl", **SMALL)
    assert (tmp_path / "x.jsonl").read_text() == '{"n": 1, "w": null}\n'
    rg.check(pa.Table.from_pylist(records), optional="w", keep=tmp_path / "x.parquet", **SMALL)
    assert pq.read_table(tmp_path / "x.parquet").to_pylist() == records[:1]
