import os
import signal
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

import ragged as rg
from ragged._io import writer as writer_module
from ragged._io.arrow import saving

SUFFIXES = ["arrow", "parquet", "jsonl", "jsonl.gz", "conll", "idx"]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and resource limits")


def tokens_in(path):
    return rg.load(path)["tokens"].astype("int64").tolist()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_file_appears_whole_when_the_writer_closes(tmp_path, suffix):
    rg.save(path := tmp_path / f"x.{suffix}", {"tokens": [[[9]]]})
    x = rg.tensor([[[1, 2], [3]]], "int32")
    with rg.Writer(path) as writer:
        writer.write({"tokens": rg.tensor([[]], depth=2) if suffix == "conll" else [[]]})
        for _ in range(2):
            writer.write({"tokens": x})
            writer.write({"tokens": x[:0]})
            x += 10  # which must not reach what has been written
        writer.write({"tokens": [[[4]], []]})
        assert tokens_in(path) == [[[9]]]
    assert tokens_in(path) == [[], [[1, 2], [3]], [[11, 12], [13]], [[4]], []]
    assert suffix.startswith(("json", "conll")) or rg.load(path)["tokens"].dtype == "int32"
    with pytest.raises(rg.RaggedError, match="has closed"):
        writer.write({"tokens": x})
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_error_leaves_the_old_file(tmp_path, suffix):
    rg.save(path := tmp_path / f"x.{suffix}", {"tokens": [[[9]]]})

    def fail():
        with rg.Writer(path) as writer:
            writer.write({"tokens": [[[1]]]})
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert (tokens_in(path), list(tmp_path.glob(".*"))) == ([[[9]]], [])
    rg.Writer(path).close()
    assert rg.load(path).num_rows == 0


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ({"y": [[1]]}, "the fields are 'y', but the first batch had 'x'"),
        ({"x": [["a"]]}, "x has string items at depth 1, but the first batch had number items"),
        ({"x": [[[1]]]}, "at depth 2"),
        ({"x": [[1], [300]]}, "300 at sequence 1, item 0 of x does not fit int8.*first batch"),
    ],
)
def test_a_batch_that_does_not_fit_is_refused_and_loses_nothing(tmp_path, later, message):
    with rg.Writer(tmp_path / "x.parquet") as writer:
        writer.write({"x": rg.tensor([[1]], "int8")})
        with pytest.raises(rg.RaggedError, match=message):
            writer.write(later)
        writer.write({"x": [[2]]})
    assert rg.load(tmp_path / "x.parquet")["x"].tolist() == [[1], [2]]


def test_floats_are_not_rounded_to_the_first_dtype(tmp_path):
    with rg.Writer(tmp_path / "x.arrow") as writer:
        writer.write({"x": np.zeros(1, "float32")})
        with pytest.raises(rg.RaggedError, match=r"0\.1 at .* does not fit float32"):
            writer.write({"x": [0.5, 0.1]})
        writer.write({"x": [0.5, np.nan]})
    np.testing.assert_equal(rg.load(tmp_path / "x.arrow")["x"], [0, 0.5, np.nan])


def test_a_dtype_is_never_guessed(tmp_path, monkeypatch):
    monkeypatch.setattr(writer_module, "_MOST_WAITING", 2)
    with rg.Writer(tmp_path / "x.arrow") as arrow, rg.Writer(tmp_path / "x.jsonl") as text:
        for writer in (arrow, text):
            writer.write({"x": [[], []]})
        with pytest.raises(rg.RaggedError, match="its dtype was unknown"):
            arrow.write({"x": [[1]]})
        text.write({"x": [[1]]})
        text.write({"x": [[0.5]]})
    assert (tmp_path / "x.jsonl").read_text().split()[2:] == ['{"x":[1]}', '{"x":[0.5]}']


def test_small_batches_share_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "_BYTES_PER_ROW_GROUP", 100_000)
    with rg.Writer(tmp_path / "x.parquet") as writer:
        for start in range(0, 50_000, 500):
            writer.write({"x": np.arange(start, start + 500)})
    assert 3 < pq.read_metadata(tmp_path / "x.parquet").num_row_groups < 8
    assert np.array_equal(rg.load(tmp_path / "x.parquet")["x"], np.arange(50_000))


ACCIDENT = """
import os, resource, signal, sys, numpy as np, ragged as rg
path, accident = sys.argv[1:]
x = rg.from_lengths(np.random.default_rng(0).integers(0, 2**40, 20_000), [[1], [20_000]])
if accident == "full":
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
with rg.Writer(path) as writer:
    for _ in range(3):
        try:
            writer.write({"tokens": x})
        except (OSError, ValueError):  # a careless program, which goes on
            pass
    if accident == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
"""


@on_linux
@pytest.mark.parametrize("accident", ["kill", "full"])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_kill_or_a_full_disk_leaves_the_old_data(tmp_path, suffix, accident):
    rg.save(path := tmp_path / f"x.{suffix}", {"tokens": [[[9]]]})
    names = sorted(os.listdir(tmp_path))
    result = subprocess.run([sys.executable, "-c", ACCIDENT, path, accident], capture_output=True)
    assert result.returncode == (-signal.SIGKILL if accident == "kill" else 1)
    assert tokens_in(path) == tokens_in(tmp_path) == [[[9]]]
    if accident == "full":
        assert b"File too large" in result.stderr or b"a write failed" in result.stderr
        assert sorted(os.listdir(tmp_path)) == names
