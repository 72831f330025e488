"""Many files as one, and a batch at a time."""

import json
import lzma
import os
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ragged as rg
from tests.support.helpers import assert_identical
from tests.support.records import as_lists


@pytest.fixture
def folder(write_as, tmp_path):
    names = ["b.parquet", "a.jsonl", "c/d.json", "_hidden.jsonl", ".git/e.jsonl"]
    names += ["_temporary/0/a.jsonl", "dataset_infos.json"]
    for number, name in enumerate(names):
        write_as(f"data/{name}", [{"n": number}])
    for name in ("README.md", "_SUCCESS", "empty.jsonl"):
        (tmp_path / "data" / name).touch()
    return tmp_path / "data"


def test_folders_globs_and_lists(folder):
    def numbers(path):
        return rg.load(path)["n"].tolist()

    assert numbers(folder) == numbers(folder / "*") == numbers(f"{folder}/**") == [1, 0, 2]
    assert numbers(folder / "*.jsonl") == numbers(folder / "**/*.jsonl") == [1]
    assert numbers(folder / "_h*") == [3]
    assert numbers([folder / "c", folder / "[ab].*", folder / "_hidden.jsonl"]) == [2, 1, 0, 3]
    assert numbers(folder.glob("b.*")) == numbers(os.fsencode(folder / "b.parquet")) == [0]


def test_shards_come_in_one_order_whatever_separates_folders(write_as, tmp_path, monkeypatch):
    for number in (1, 10):
        write_as(f"part{number}\\x.jsonl", [{"n": number}])
    monkeypatch.setattr(os, "sep", "\\")
    assert rg.load(tmp_path)["n"].tolist() == [1, 10]


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
def test_a_folder_that_is_linked_to_is_read_once(folder):
    (folder / "latest").symlink_to(folder / "c")
    assert rg.load(folder / "*/*.json")["n"].tolist() == [2]
    (folder / "self").symlink_to(folder)
    assert rg.load(folder)["n"].tolist() == [1, 0, 2]


def test_a_shard_with_none_of_the_columns_keeps_its_rows(write, write_as):
    paths = [write([{"a": 1}] * 4), write_as("y.parquet", [{"b": 7}])]
    assert rg.load(paths, "b", fill={"b": -1})["b"].tolist() == [-1, -1, -1, -1, 7]


@pytest.mark.parametrize("columns", [None, "a", "a.b"])
def test_shards_that_spell_a_name_in_two_ways(write, write_as, columns):
    paths = [write([{"a": {"b": [1]}}]), write_as("y.parquet", [{"a.b": [2]}])]
    with pytest.raises(rg.RaggedError, match=r"would both be called 'a\.b'"):
        rg.load(paths, columns, nulls="empty")


def test_a_number_that_another_shards_dtype_cannot_hold(write_as, tmp_path):
    rg.save(tmp_path / "a.parquet", {"x": np.ones(1, "u8")})
    write_as("b.jsonl", [{"x": 1}, {"x": -1}])
    with pytest.raises(rg.RaggedError, match=r"line 2, x: -1 is .*, but .*a\.parquet has uint64"):
        rg.load(tmp_path)


def test_a_file_whose_name_looks_like_a_glob(write_as):
    write_as("x1.jsonl", [{"n": 1}])
    assert rg.load(write_as("x[1].jsonl", [{"n": 2}]))["n"].tolist() == [2]


def test_paths_with_no_shards(folder, tmp_path):
    for read in (rg.load, lambda path: rg.iter_batches(path, 2)):
        with pytest.raises(FileNotFoundError, match=r"\*\.ipc"):
            read(folder / "*.ipc")
        with pytest.raises(rg.RaggedError, match="has no shards"):
            read(folder / "*.md")
        with pytest.raises(rg.RaggedError, match="list of files is empty"):
            read([])


def test_a_shard_that_cannot_be_unpacked_is_not_passed_over(folder):
    (folder / "f.jsonl.xz").write_bytes(lzma.compress(b"{}"))
    with pytest.raises(rg.RaggedError, match=r"f\.jsonl\.xz: the format is unknown"):
        rg.load(folder)


@pytest.mark.parametrize(
    "name",
    [
        "part-00001",
        "b.csv",
        "c/notes.txt",
        "a.jsonl.bak",
        "authors.csv",
        "license-00001",
        "readme_1.jsonl.bz2",
    ],
)
def test_a_file_that_may_hold_records_is_not_passed_over(folder, run, name):
    (folder / name).write_text('{"n": 9}')
    for path in (folder, folder / "**"):
        with pytest.raises(rg.RaggedError, match=f"{name[-5:]}: the format is unknown"):
            rg.load(path)
    assert run("check", folder)[0] == 2
    assert rg.load(folder / "*.jsonl")["n"].tolist() == [1]


def test_documents_and_markers_are_passed_over(folder):
    for name in ("README", "LICENSE.txt", "licence-CC", "notes.md", "SHA256SUMS", "a.jsonl.md5"):
        (folder / name).write_text("text")
    (folder / "DONE").touch()
    assert rg.load(folder)["n"].tolist() == [1, 0, 2]


def test_a_name_alone_does_not_make_a_file_one_of_datasets(write_as, tmp_path):
    write_as("cache-0123456789abcdef.arrow", [{"n": 0}])
    write_as("state.json", [{"n": 1}])
    assert rg.load(tmp_path)["n"].tolist() == [0, 1]


def test_the_shards_of_a_dataset_are_those_in_its_state(write_as, tmp_path):
    for number in range(3):
        write_as(f"{number}.arrow", [{"n": number}])
    (tmp_path / "dataset_info.json").write_text("{}")
    with pytest.raises(rg.RaggedError, match=r"no state\.json says which"):
        rg.load(tmp_path)
    state = {"_data_files": [{"filename": "2.arrow"}, {"filename": "0.arrow"}]}
    (tmp_path / "state.json").write_text(json.dumps(state))
    assert rg.load(tmp_path)["n"].tolist() == rg.load(tmp_path / "*.arrow")["n"].tolist() == [2, 0]
    assert rg.load(tmp_path / "1*.arrow")["n"].tolist() == [1]
    (tmp_path / "0.arrow").unlink()
    with pytest.raises(
        rg.RaggedError, match=r"'0\.arrow' is part of this dataset, but is not there"
    ):
        rg.load(tmp_path)


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        ("metadata/00001-5f2c.gz.metadata.json", "Iceberg"),
        (".hoodie/0.json", "Hudi"),
        ("_spark_metadata/0.json", "Spark stream"),
    ],
)
def test_a_table_with_a_log_is_refused(write_as, tmp_path, log, kind):
    shard = write_as("table/data/lang=en/0.parquet", [{"n": 1}])
    write_as(f"table/{log}", [])
    for path in (tmp_path, tmp_path / "table", shard.parent, tmp_path / "**/*.parquet"):
        with pytest.raises(rg.RaggedError, match=f"table is .*{kind}.* from_arrow"):
            rg.load(path)
    assert rg.load(shard)["n"].tolist() == [1]


def test_the_names_of_partitions_are_fields(tmp_path, run):
    columns = {
        "n": [0, 1, 2],
        "lang": ["a/b", "en", "en"],
        "_year": [-1, 7, None],
        "zip": ["007", "1", "1"],
    }
    pq.write_to_dataset(pa.table(columns), tmp_path, ["lang", "_year", "zip"])
    expected = columns | {"_year": [-1, 7, 0]}
    files = sorted(tmp_path.rglob("*.parquet"), key=str)
    (tmp_path / "_draft=2.jsonl").write_text('{"n": 9}')
    for path in (tmp_path, tmp_path / "*/**/*.parquet", files, sorted(tmp_path.glob("lang=*"))):
        assert as_lists(rg.load(path, fill={"_year": 0})) == expected
        assert as_lists(next(rg.iter_batches(path, 9, fill={"_year": 0}))) == expected
    assert as_lists(rg.load(tmp_path, "lang")) == {"lang": columns["lang"]}
    assert list(rg.load(tmp_path / "lang=en", fill={"_year": 0})) == ["n", "_year", "zip"]
    assert "row 0, _year: null in place of a value" in run("check", tmp_path)[1]
    assert "not examined: 'lang', '_year', 'zip'" in run("check", tmp_path, "--fields", "n")[1]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_partition_beside_a_field_of_its_name(write_as, tmp_path, suffix):
    write_as(f"k=1/x.{suffix}", [{"n": 0}])
    write_as(f"k=2/x.{suffix}", [{"n": 1, "k": 2.5}] * 2)
    assert as_lists(rg.load(tmp_path)) == {"n": [0, 1, 1], "k": [1, 2.5, 2.5]}
    write_as(f"k=2/x.{suffix}", [{"n": 1, "k": [2]}] * 2)
    with pytest.raises(rg.RaggedError, match=r"k: its folder gives an integer, but .* has a list"):
        rg.load(tmp_path)


def test_check_says_which_files_it_passed_over(folder, run):
    readme = str(folder / "README.md")
    assert run("check", folder)[1].startswith(f"not examined: {readme!r}")
    assert readme in json.loads(run("check", folder, "--json")[1])["unexamined"]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "arrow"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_field_that_is_empty_in_one_shard_takes_its_type_from_the_others(tmp_path, suffix, order):
    full = {"words": rg.tensor([[["a"]]], names=("doc", "sent")), "ids": rg.tensor([[1]], "int8")}
    paths = [tmp_path / "full.arrow", tmp_path / f"empty.{suffix}"]
    rg.save(paths[0], full)
    rg.save(paths[1], {"words": [[]], "ids": [[]]})
    expected = {
        "words": rg.tensor([[["a"]], []][::order], names=("doc", "sent")),
        "ids": rg.tensor([[1], []][::order], "int8"),
    }
    assert_identical(rg.load(paths[::order]), expected)
    assert_identical(next(rg.iter_batches(paths[::order], 2)), expected)


@pytest.mark.parametrize(
    ("dtypes", "expected"),
    [(("i1", "i4"), "i4"), (("i8", "u8"), "u8"), (("i8", "f4"), "f8"), (("U1", "T"), "T")],
)
def test_shards_of_several_dtypes(tmp_path, dtypes, expected):
    for number, dtype in enumerate(dtypes):
        rg.save(tmp_path / f"{number}.parquet", {"x": np.array([number]).astype(dtype)})
    assert_identical(rg.load(tmp_path), {"x": np.arange(2).astype(expected)})


def test_shards_that_cannot_share_a_type(write_as, run):
    ids, floats = write_as("a.parquet", [{"x": 2**53 + 1}]), write_as("b.parquet", [{"x": 0.5}] * 2)
    with pytest.raises(rg.RaggedError, match=r"a\.parquet: \d+ at row 0, x does not fit float64"):
        rg.load([ids, floats])
    assert run("check", ids, floats)[0] == 2
    for name, place in (("c.arrow", "row 0"), ("c.jsonl", "line 1")):
        paths = [write_as(name, [{"x": "a"}]), floats]
        with pytest.raises(rg.RaggedError, match=rf"{name}: {place}, x: .*b\.parquet has float64"):
            rg.load(paths)
        fault = json.loads(run("check", *paths, "--json")[1])["faults"][0]
        assert fault["file"] == str(paths[0])


def test_a_time_that_a_shard_lacks_is_nat(tmp_path):
    pq.write_table(pa.table({"n": [1], "t": np.ones(1, "M8[ms]")}), tmp_path / "0.parquet")
    pq.write_table(pa.table({"n": [2]}), tmp_path / "1.parquet")
    assert np.isnat(rg.load(tmp_path)["t"]).tolist() == [False, True]


def test_every_batch_has_the_fields_of_the_whole(write):
    path = write([{"x": [1], "late": None}] * 20 + [{"x": [0.5], "late": [{"a": "b"}]}])
    batches = list(rg.iter_batches(path, 8, nulls="empty"))
    assert [len(batch["late.a"]) for batch in batches] == [8, 8, 5]
    assert_identical(batches[0], {k: x[:8] for k, x in rg.load(path, nulls="empty").items()})
    assert (batches[0]["x"].dtype.kind, batches[0]["late.a"].dtype.kind) == ("f", "T")


def test_a_fault_ends_the_batches(write):
    batches = rg.iter_batches(write([{"x": [1]}] * 30 + [{"x": [None]}]), 2)
    assert next(batches)["x"].tolist() == [[1], [1]]
    with pytest.raises(rg.RaggedError, match=rf"x\..*: {write.unit} {write.first + 30}, x\[0\]"):
        list(batches)


def test_no_records_give_no_batches(tmp_path):
    for suffix in ("jsonl", "parquet", "arrow"):
        rg.save(tmp_path / f"x.{suffix}", {"x": rg.tensor([])})
        assert list(rg.iter_batches(tmp_path / f"x.{suffix}", 2, "x")) == []
    with pytest.raises(rg.RaggedError, match="batch_size must be at least 1"):
        rg.iter_batches(tmp_path, 0)
