"""The binary formats, and what all formats share."""

import inspect
import os
import pickle
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given

import ragged as rg
import ragged.paddle
from ragged._cli import main
from tests.io.test_arrow import STORABLE
from tests.support.helpers import assert_identical
from tests.support.strategies import BFLOAT16, tensors

STORED = Path(__file__).parents[1] / "data/stored"
BINARY = ["arrow", "parquet"]
EVERY = [*BINARY, "jsonl", "jsonl.gz"]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and resource limits")


def stored_fields():
    """What the files under stored/ hold. Those files must never be written again."""
    return {
        "words": rg.tensor(
            [[["Hi", "caf\u00e9"], []], [], [["2020-01-01"]]], names=("doc", "sent")
        ),
        "ids": rg.tensor([[1, 2**53 + 1], [], [-3]]),
        "vectors": rg.from_lengths(np.arange(12).reshape(3, 2, 2).astype(BFLOAT16), [0, 2, 1]),
        "scores": rg.tensor([[0.5], [-np.inf], []], "float16", names="sent"),
        "mask": rg.tensor([[True, False], [], [True]]),
        "topic": np.array(["a", "bc", ""]),
        "matrix": np.arange(6, dtype="u1").reshape(3, 2),
    }


@pytest.mark.parametrize("suffix", [*BINARY, "jsonl", "pickle"])
def test_files_of_format_1_still_open(suffix):
    path, expected = STORED / f"format1.{suffix}", stored_fields()
    found = pickle.loads(path.read_bytes()) if suffix == "pickle" else rg.load(path)
    assert {k: x.tolist() for k, x in found.items()} == {k: x.tolist() for k, x in expected.items()}
    if suffix != "jsonl":
        assert_identical(found, expected)


def stand_in_fields():
    """What stored/format2.arrow and format2.parquet hold: dtypes that Arrow lacks."""
    counts = np.array([0, -3, 50])
    times = {unit: counts.astype(unit) for unit in ("M8[s]", "M8[h]", "M8[M]", "m8[W]", "m8[Y]")}
    times["M8[s]"][0] = "NaT"
    return stored_fields() | times | {"bytes": rg.tensor([[b"a", b""], [], [b"a\0c"]])}


@pytest.mark.parametrize("suffix", BINARY)
def test_files_of_format_2_still_open(suffix):
    assert_identical(rg.load(STORED / f"format2.{suffix}"), stand_in_fields())


@pytest.mark.parametrize(
    ("dtype", "version"),
    [("i8", b"1"), ("U2", b"1"), ("c16", b"1"), ("bfloat16", b"2"), ("M8[s]", b"2")],
)
def test_a_file_has_the_oldest_format_that_will_do(tmp_path, dtype, version):
    rg.save(tmp_path / "x.parquet", {"x": rg.from_lengths(np.ones((2, 3), int).astype(dtype), [2])})
    assert pq.read_schema(tmp_path / "x.parquet").metadata[b"ragged.format"] == version


@pytest.mark.parametrize("suffix", BINARY)
@pytest.mark.parametrize("unit", ["Y", "W", "D", "m", "10s", "s", "3ms", "ps", "as"])
@pytest.mark.parametrize("kind", ["M8", "m8"])
@pytest.mark.parametrize("largest", [7, 2**62])
def test_every_time_comes_back(tmp_path, suffix, unit, kind, largest):
    fields = {"x": np.array([0, -5, largest]).view(f"{kind}[{unit}]")}
    rg.save(tmp_path / f"x.{suffix}", fields)
    found = rg.load(tmp_path / f"x.{suffix}")["x"]
    assert (found.dtype, found.tobytes()) == (fields["x"].dtype, fields["x"].tobytes())


def test_values_that_no_longer_fit_their_metadata_are_not_rounded():
    field = rg.to_arrow({"x": np.ones(1, BFLOAT16)}).schema.field("x")
    changed = pa.table([pa.array([1.001, None], pa.float32())], schema=pa.schema([field]))
    with pytest.raises(rg.RaggedError, match="says bfloat16, which does not hold"):
        rg.from_arrow(changed, fill={"x": 0})
    assert rg.from_arrow(changed[1:], fill={"x": 2})["x"].tolist() == [2]


def test_int96_with_the_negative_time_of_day_that_pyarrow_18_writes(tmp_path):
    path, noon, half_a_day = (
        tmp_path / "x.parquet",
        np.array(["1970-01-01T12"], "M8[ns]"),
        432 * 10**11,
    )
    plain = {"compression": None, "use_dictionary": False}
    pq.write_table(pa.table({"t": noon}), path, use_deprecated_int96_timestamps=True, **plain)
    path.write_bytes(
        path.read_bytes().replace(*(np.int64(n).tobytes() for n in (half_a_day, -half_a_day)))
    )
    assert_identical(rg.load(path), {"t": np.array(["1969-12-31T12"], "M8[ns]")})


def test_int96_timestamps(tmp_path):
    def saved(**columns):
        table = pa.table(columns)
        pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
        return path

    path = tmp_path / "x.parquet"
    distant, fine = np.array(["9999-12-31", "0001-01-01"], "M8[us]"), np.array([1, -1], "M8[ns]")
    for times in (distant, fine):
        nested = pa.ListArray.from_arrays([0, 2], pa.StructArray.from_arrays([times], ["t"]))
        assert_identical(rg.load(saved(t=times)), {"t": times})
        assert_identical(next(rg.iter_batches(saved(a=nested), 5)), {"a.t": rg.tensor([times])})
    with pytest.raises(rg.RaggedError, match="both nanoseconds and years outside"):
        rg.load(saved(distant=distant, fine=fine))
    assert_identical(next(rg.iter_batches(path, 5, "fine")), {"fine": fine})


@pytest.mark.parametrize(
    ("start", "cause"), [(b"FEA1", "Feather version 1"), (b"PARE", "encrypted")]
)
def test_a_valid_file_that_we_cannot_read_is_not_called_damaged(tmp_path, start, cause):
    (tmp_path / "x.feather").write_bytes(start + bytes(20))
    with pytest.raises(rg.RaggedError, match=cause):
        rg.load(tmp_path / "x.feather")


@pytest.mark.parametrize("suffix", EVERY)
def test_all_of_a_file_is_on_disk_before_it_is_renamed(tmp_path, monkeypatch, suffix):
    path, synced = tmp_path / f"x.{suffix}", []
    monkeypatch.setattr(
        os, "fsync", lambda fd: synced.append((os.fstat(fd).st_size, path.exists()))
    )
    rg.save(path, {"x": [[1, 2]]})
    assert synced == [(path.stat().st_size, False)]


def test_a_pickle_with_offsets_as_bytes_still_opens():
    assert_identical(pickle.loads((STORED / "format2.pickle").read_bytes()), stored_fields())


def stored_results():
    """What stored/results1.pickle holds: everything else that the library hands out."""
    x = stored_fields()["ids"]
    with pytest.raises(rg.LoDError) as caught:
        rg.validate([], offsets=[0.5])
    sampler = rg.TokenBudgetSampler([2, 5, 1, 2], 6, shuffle=False)
    return rg.pad(x), rg.topk(x, 1), rg.windows(x, 1), rg.pack({"x": x}, 2), sampler, caught.value


def test_pickled_functions_and_errors_name_only_what_is_public():
    functions = [value for name in rg.__all__ if inspect.isfunction(value := getattr(rg, name))]
    data = pickle.dumps([functions, rg.arrow_udf(rg.collate), rg.AlignmentError("")])
    assert b"ragged._" not in data
    assert b"._" not in pickle.dumps(ragged.paddle.load)
    assert pickle.loads(data)[0] == functions


def test_the_source_of_each_class_can_be_found():
    for name, kind in inspect.getmembers(rg, inspect.isclass):
        if not issubclass(kind, Exception):
            assert re.match(rf"(@.*\n)?class {name}\b", inspect.getsource(kind))


def test_a_pickle_that_names_the_homes_of_the_classes_still_opens():
    fields, spans = pickle.loads((STORED / "format3.pickle").read_bytes())
    assert_identical(fields, stored_fields())
    assert spans.labels.tolist() == [["X"]]


def test_pickled_results_still_open():
    x = stored_fields()["ids"]
    stored = [(STORED / f"results{number}.pickle").read_bytes() for number in (1, 3)]
    for pickled in (*stored, pickle.dumps(stored_results())):
        padded, top, windows, packed, sampler, error = pickle.loads(pickled)
        assert rg.array_equal(rg.unpad(padded.values, mask=padded.mask), x)
        assert top.indices.tolist() == [[1], [], [0]]
        assert rg.array_equal(windows.merge(windows.cut(x), "center"), x)
        assert rg.array_equal(packed.unpack(packed.fields["x"]), x)
        assert list(sampler) == [[1], [0, 3, 2]]
        assert error.problems[0].reason == "0.5 is not an integer"


@pytest.mark.parametrize("suffix", BINARY)
@given(x=tensors(dtypes=STORABLE, item_shapes=[(), (1,), (3,), (2, 3)]))
def test_round_trip(tmp_path, suffix, x):
    names = [f"level {level}" if level != 1 else None for level in range(x.depth)]
    x = rg.from_offsets(x.values, [x.lod.offsets(i) for i in range(x.depth)], names=names)
    for fields in ({"x": x, "a.b": np.arange(len(x))}, {"plain": x.values}):
        rg.save(tmp_path / f"x.{suffix}", fields)
        assert_identical(rg.load(tmp_path / f"x.{suffix}"), fields)


def test_items_with_no_elements_need_arrow(tmp_path):
    fields = {"x": rg.from_lengths(np.ones((3, 0)), [1, 2])}
    rg.save(tmp_path / "x.arrow", fields)
    assert_identical(rg.load(tmp_path / "x.arrow"), fields)
    with pytest.raises(rg.RaggedError, match=r"save it as \.arrow"):
        rg.save(tmp_path / "x.parquet", fields)


@pytest.mark.parametrize("suffix", EVERY)
def test_the_deepest_tensor(tmp_path, suffix):
    fields = {"x": rg.from_lengths([7], [[1]] * 32)}
    rg.save(tmp_path / f"x.{suffix}", fields)
    assert_identical(rg.load(tmp_path / f"x.{suffix}"), fields)


def test_any_arrow_reader_opens_them(tmp_path):
    fields = stored_fields()
    for suffix, read in (
        ("arrow", lambda p: pa.ipc.open_file(p).read_all()),
        ("parquet", pq.read_table),
    ):
        rg.save(tmp_path / f"x.{suffix}", fields)
        table = read(tmp_path / f"x.{suffix}")
        assert table["words"].to_pylist() == fields["words"].tolist()
        assert table["vectors"].to_pylist() == fields["vectors"].tolist()


@pytest.mark.parametrize("new_writer", [pa.ipc.new_stream, pa.ipc.new_file])
@pytest.mark.parametrize("compression", [None, "lz4"])
@pytest.mark.parametrize("batches", [0, 3])
def test_foreign_arrow_files(tmp_path, new_writer, compression, batches):
    batch = pa.record_batch({"x": [[1], [2, 3]], "meta": [{"a": 1}, None]})
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with new_writer(tmp_path / "x.arrow", batch.schema, options=options) as writer:
        for _ in range(batches):
            writer.write(batch)
    assert rg.load(tmp_path / "x.arrow", ["x"])["x"].tolist() == [[1], [2, 3]] * batches


@pytest.mark.parametrize("suffix", EVERY)
def test_columns(tmp_path, suffix):
    path = tmp_path / f"caf\u00e9.{suffix.upper()}"
    rg.save(path, {"a": [[1]], "b": ["x"], "c": [[2.5]]})
    assert list(rg.load(path, ["c", "a"])) == ["c", "a"]
    assert rg.load(path, []) == {}
    assert rg.load(path)["a"].values.flags.writeable == (suffix != "arrow")
    with pytest.raises(rg.RaggedError, match=r"caf.*d.*'a', 'b', 'c'"):
        rg.load(path, "d")


@pytest.mark.parametrize("suffix", BINARY)
def test_damaged_files_are_refused(tmp_path, suffix):
    whole, path = (STORED / f"format1.{suffix}").read_bytes(), tmp_path / f"x.{suffix}"
    for size in (0, 3, 7, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(rg.RaggedError, match=r"x\..*(empty|damaged)"):
            rg.load(path)


def test_a_later_format_is_refused(tmp_path):
    table = pa.table({"x": [1]}, metadata={"ragged.format": "3"})
    pq.write_table(table, tmp_path / "x.parquet")
    with pytest.raises(rg.RaggedError, match="format '3' needs a newer ragged"):
        rg.load(tmp_path / "x.parquet")


def test_unknown_extensions_and_missing_files(tmp_path):
    for call in (rg.load, lambda path: rg.save(path, {})):
        with pytest.raises(rg.RaggedError, match=r"\.arrow, \.parquet, .*\.jsonl"):
            call(tmp_path / "x.csv")
        for suffix in EVERY:
            with pytest.raises(FileNotFoundError, match=rf"x\.{suffix}"):
                call(tmp_path / "nowhere" / f"x.{suffix}")


@on_linux
def test_a_batch_of_a_mapped_file_reads_little_else(tmp_path):
    path, size = tmp_path / "x.arrow", 1 << 26
    rg.save(path, {"x": rg.from_lengths(np.ones(size // 4, "f4"), [1024] * (size // 4096))})
    x = rg.load(path)["x"]
    assert rg.sum(x[5000:5032]).tolist() == [1024] * 32
    mapping = Path("/proc/self/smaps").read_text().split(str(path))[1]
    assert 128 <= int(mapping.split("Rss:")[1].split()[0]) < size // 1024 // 8
    rg.save(path, {"x": x[:1]})  # over the file that is still in use
    assert (x.values[-1], len(rg.load(path)["x"])) == (1, 1)


@pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")
def test_windows_says_why_it_cannot_replace_a_mapped_file(tmp_path):
    path = tmp_path / "x.arrow"
    rg.save(path, {"x": [[1, 2], [3]]})
    x = rg.load(path)["x"]
    with pytest.raises(PermissionError, match=r"copy those tensors.*x\.arrow"):
        rg.save(path, {"x": x[:1]})
    assert (x.tolist(), os.listdir(tmp_path)) == ([[1, 2], [3]], ["x.arrow"])
    x = x.copy()
    rg.save(path, {"x": x[:1]})
    assert rg.load(path)["x"].tolist() == [[1, 2]]


@on_linux
@pytest.mark.parametrize("suffix", EVERY)
@pytest.mark.parametrize("action", ["SIG_IGN", "SIG_DFL"], ids=["no room", "killed"])
def test_a_save_that_stops_halfway_leaves_the_old_file(tmp_path, suffix, action):
    path = tmp_path / f"x.{suffix}"
    rg.save(path, {"x": [[1]]})
    code = (
        "import resource as r, signal as s, sys, numpy as np, ragged as rg\n"
        f"s.signal(s.SIGXFSZ, s.{action}); r.setrlimit(r.RLIMIT_CORE, (0, 0))\n"
        "r.setrlimit(r.RLIMIT_FSIZE, (200_000, 200_000))\n"
        "rg.save(sys.argv[1], {'x': np.random.default_rng(0).random(100_000)})"
    )
    result = subprocess.run([sys.executable, "-B", "-c", code, path], capture_output=True)
    assert rg.load(path)["x"].tolist() == [[1]]
    if action == "SIG_IGN":
        assert b"File too large" in result.stderr
        assert os.listdir(tmp_path) == [path.name]
    else:
        assert result.returncode < 0


SAVERS = {
    **{suffix: lambda path, x: rg.save(path, {"x": x}) for suffix in EVERY},
    "bin": lambda path, x: rg.paddle.save(x, path),
}
as_root = pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root")
NOBODY = 65534


@contextmanager
def unprivileged():
    is_root = sys.platform == "linux" and os.geteuid() == 0
    if is_root:
        os.seteuid(NOBODY)
    try:
        yield
    finally:
        if is_root:
            os.seteuid(0)


@pytest.fixture
def open_folder():
    """Unlike `tmp_path`, one that any user can write in."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)


@pytest.mark.parametrize("suffix", SAVERS)
def test_a_read_only_file_is_not_replaced(open_folder, suffix):
    path = open_folder / f"x.{suffix}"
    SAVERS[suffix](path, rg.tensor([[1]]))
    path.chmod(0o444)
    before = path.read_bytes()
    with unprivileged():
        SAVERS[suffix](open_folder / f"other.{suffix}", rg.tensor([[2]]))
        with pytest.raises(PermissionError, match=rf"x\.{suffix}"):
            SAVERS[suffix](path, rg.tensor([[2]]))
    assert (path.read_bytes(), len(os.listdir(open_folder))) == (before, 2)


@as_root
@pytest.mark.parametrize("suffix", SAVERS)
def test_a_replaced_file_keeps_its_owner_and_mode(tmp_path, suffix):
    path = tmp_path / f"x.{suffix}"
    path.touch(0o640)
    os.chown(path, NOBODY, NOBODY - 1)
    os.utime(path, (0, 0))
    SAVERS[suffix](path, rg.tensor([[1]]))
    found = path.stat()
    assert (found.st_uid, found.st_gid, found.st_mode & 0o777) == (NOBODY, NOBODY - 1, 0o640)
    assert min(found.st_size, found.st_mtime) > 0


@as_root
def test_anothers_file_can_be_replaced_if_it_is_writable(open_folder):
    path = open_folder / "x.jsonl"
    rg.save(path, {"x": [[1]]})
    path.chmod(0o666)
    with unprivileged():
        rg.save(path, {"x": [[2]]})
    assert (rg.load(path)["x"].tolist(), path.stat().st_mode & 0o777) == ([[2]], 0o666)


@pytest.mark.parametrize("suffix", BINARY)
@pytest.mark.parametrize(
    "dtype", ["M8[us]", "M8[s]", "M8[D]", "M8[h]", ">M8[ms]", "m8[ns]", "m8[W]"]
)
def test_nat_is_stored_as_a_null(tmp_path, suffix, dtype):
    path, times = tmp_path / f"x.{suffix}", np.arange(12).astype(dtype)
    times[[1, 8, 11]] = "NaT"
    fields = {"flat": times[:3], "wide": rg.from_lengths(times.reshape(6, 2), [4, 0, 2])}
    rg.save(path, fields)
    table = pq.read_table(path) if suffix == "parquet" else pa.ipc.open_file(path).read_all()
    assert table["flat"].is_null().to_pylist() == [False, True, False]
    assert table["wide"].chunk(0).values.values.null_count == 3
    native = times.dtype.newbyteorder("=")
    assert_identical(rg.load(path), {name: x.astype(native) for name, x in fields.items()})
    assert_identical(rg.from_arrow(table[2:])["wide"], fields["wide"][2:].astype(native))
    assert main(["check", str(path)]) == 0


def test_nat_that_was_stored_as_a_number_still_loads(tmp_path):
    bits = pa.array([0, -(2**63)])
    days = pa.field("days", pa.int64(), metadata={"ragged.dtype": "<M8[D]"})
    schema = pa.schema([days, ("times", pa.timestamp("us"))], {"ragged.format": "1"})
    pq.write_table(
        pa.table([bits, bits.view(pa.timestamp("us"))], schema=schema), tmp_path / "x.parquet"
    )
    for found in rg.load(tmp_path / "x.parquet").values():
        assert np.isnat(found).tolist() == [False, True]
