import mmap
import os
import struct
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import ragged as rg
from ragged._io.megatron import reading

STORED = Path(__file__).parents[1] / "data/stored"
DOCUMENTS = [[[1, 2], [3]], [], [[], [4, 5, 6]]]


@pytest.fixture
def path(tmp_path):
    rg.save(tmp_path / "x.idx", {"tokens": rg.tensor(DOCUMENTS, "uint16")})
    return tmp_path / "x.idx"


def test_the_tokens_are_mapped(path, run):
    for source in (path, path.parent, path.parent / "x.*", STORED / "corpus.idx"):
        tokens = rg.load(source)["tokens"]
        assert (tokens.tolist(), tokens.dtype) == (DOCUMENTS, "uint16")
        base = tokens.values
        while isinstance(base, np.ndarray):
            base = base.base
        assert isinstance(base.obj, mmap.mmap)
    assert [batch.num_rows for batch in rg.iter_batches([path, path], 4)] == [4, 2]
    assert run("check", path, "--range", "tokens", 0, 5)[1].startswith("row 2, tokens[1][2]: 6 ")


def test_shards_of_other_dtypes_and_depths(path):
    rg.save(other := path.with_name("y.idx"), {"input_ids": rg.tensor([[70_000], []], ">i4")})
    assert rg.load([path, other])["tokens"].tolist() == [*DOCUMENTS, [[70_000]], [[]]]
    rg.save(other, {"tokens": [[1]], "modes": [2]})
    with pytest.raises(rg.RaggedError, match="row 0, modes: the field is missing"):
        rg.load([path, other])


@pytest.mark.parametrize(
    "dtype", ["uint8", "int8", "int16", "int32", "int64", "f8", "f4", "uint16"]
)
@pytest.mark.parametrize("has_modes", [False, True])
def test_against_megatron(optional, torch, tmp_path, dtype, has_modes):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the GPU libraries that it lacks
        megatron = optional("megatron.core.datasets.indexed_dataset")
    records = rg.Records(tokens=rg.tensor(DOCUMENTS, dtype))
    records |= {"modes": rg.tensor([[0, 1], [], [2, 0]])} if has_modes else {}
    theirs, ours = (str(tmp_path / name) for name in ("theirs", "ours"))
    builder = megatron.IndexedDatasetBuilder(f"{theirs}.bin", np.dtype(dtype).type, has_modes)
    with rg.Writer(f"{ours}.idx") as writer:
        for row, document in enumerate(records.tolist()):
            writer.write(records.select([row]))
            for number, tokens in enumerate(document["tokens"]):
                builder.add_item(
                    torch.tensor(tokens), document["modes"][number] if has_modes else 0
                )
            builder.end_document()
    builder.finalize(f"{theirs}.idx")
    assert rg.load(f"{theirs}.idx").tolist() == records.tolist()
    for suffix in (".idx", ".bin"):
        assert Path(ours + suffix).read_bytes() == Path(theirs + suffix).read_bytes()
    last = megatron.IndexedDataset(ours, has_modes, mmap=False)[3]
    assert (last[0] if has_modes else last).tolist() == [4, 5, 6]


def patched(at, kind, value):
    return lambda data: data[:at] + struct.pack(kind, value) + data[at + struct.calcsize(kind) :]


@pytest.mark.parametrize(
    ("suffix", "damage", "message"),
    [
        (".idx", lambda data: b"", "not a Megatron index"),
        (".idx", patched(0, "B", 0), "not a Megatron index"),
        (".idx", patched(9, "<Q", 2), "version 2"),
        (".idx", patched(17, "B", 9), "dtype 9"),
        (".idx", patched(17, "B", 4), "sequence 1 starts at byte 4"),
        (".idx", patched(18, "<Q", 2**62), "but describes"),
        (".idx", lambda data: data[:-1], "but describes"),
        (".idx", patched(34, "<i", -2), "damaged: .*negative"),
        (".idx", patched(58, "<q", 2), "sequence 1 starts at byte 2"),
        (".idx", patched(90, "<q", 3), "damaged: .*go back"),
        (".idx", patched(106, "<q", 3), "damaged: .*end at 3"),
        (".bin", lambda data: data[:-2], r"12 bytes of tokens, but .*x\.bin has 10"),
        (".bin", lambda data: data * 2, "belongs to another index"),
    ],
)
def test_a_damaged_or_mismatched_pair(path, monkeypatch, suffix, damage, message):
    file = path.with_suffix(suffix)
    file.write_bytes(damage(file.read_bytes()))
    monkeypatch.delattr(mmap, "mmap")  # so no token can be read
    with pytest.raises(rg.RaggedError, match=rf"x\.idx: .*{message}"):
        rg.load(path)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"a": [[1]], "b": [[1]]}, "one field of tokens"),
        ({"a": [1]}, "depth 1 or 2"),
        ({"a": rg.tensor([[1]], "uint32")}, "astype"),
        ({"a": [["x"]]}, "astype"),
        ({"a": [[[1]]], "modes": [[1, 2]]}, "one number for each sequence"),
        ({"a": [[1]], "modes": [300]}, "does not fit"),
    ],
)
def test_what_an_index_cannot_hold(path, fields, message):
    with pytest.raises((rg.RaggedError, TypeError), match=message):
        rg.save(path, fields)
    assert rg.load(path)["tokens"].tolist() == DOCUMENTS
    assert sorted(os.listdir(path.parent)) == ["x.bin", "x.idx"]


# As many tokens as the old ones, so that a mixed pair would pass every check.
NEW = [[[9, 8, 7], [6, 5, 4]]]
CUT_SHORT = f"""
import os, sys, ragged as rg
path, step, how = sys.argv[1], int(sys.argv[2]), sys.argv[3]
steps, replace = iter(range(9)), os.replace
def maybe_stop():
    if next(steps) == step:
        os._exit(9) if how == "kill" else sys.exit(9)
os.replace = lambda *paths: (maybe_stop(), replace(*paths), maybe_stop())
rg.save(path, dict(tokens=rg.tensor({NEW}, "uint16")))
"""


@pytest.mark.parametrize("how", ["kill", "raise"])
@pytest.mark.parametrize("step", range(4))
def test_the_pair_is_never_half_new(path, step, how):
    assert subprocess.run([sys.executable, "-c", CUT_SHORT, path, str(step), how]).returncode == 9
    assert rg.load(path)["tokens"].tolist() == (NEW if step else DOCUMENTS)
    assert path.read_bytes().startswith(b"MMIDIDX") == (step == 0)  # or Megatron would trust it
    rg.save(path, {"tokens": [[1]]})
    assert rg.load(path)["tokens"].tolist() == [[[1]]]


@pytest.mark.skipif(sys.platform == "win32", reason="needs to replace a file that is open")
def test_a_pair_that_is_replaced_while_it_is_opened(path, monkeypatch):
    open_tokens = reading._open_tokens

    def after_a_writer(*arguments):
        monkeypatch.undo()
        rg.save(path, {"tokens": rg.tensor(NEW, "uint16")})
        return open_tokens(*arguments)

    monkeypatch.setattr(reading, "_open_tokens", after_a_writer)
    assert rg.load(path)["tokens"].tolist() == NEW
