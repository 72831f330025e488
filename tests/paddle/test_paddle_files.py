"""The files in `tests/data/paddle/bin` were written by Paddle 2.6.2."""

import json
import os
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

import ragged as rg
import ragged.paddle as rp
from tests.paddle.test_paddle import assert_same, build
from tests.support import strategies
from tests.support.helpers import bits, host, random_tensor

SAMPLES = Path(__file__).parents[1] / "data/paddle/bin"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
DTYPES = [d for d in strategies.NUMBERS if d.name not in ("uint16", "uint32", "uint64")] + [
    np.dtype("c8"),
    np.dtype("c16"),
]


def file_of(levels=((0, 2),), description=b"\x08\x05\x10\x02", values=b"\0" * 8):
    lod = b"".join(struct.pack(f"<{len(level) + 1}Q", 8 * len(level), *level) for level in levels)
    return (
        struct.pack("<IQ", 0, len(levels))
        + lod
        + struct.pack("<Ii", 0, len(description))
        + description
        + values
    )


def load_bytes(folder, data):
    (folder / "x.bin").write_bytes(data)
    return rp.load(folder / "x.bin")


def assert_identical(a, b):
    assert (getattr(a, "lod", None), a.dtype, a.shape) == (
        getattr(b, "lod", None),
        b.dtype,
        b.shape,
    )
    assert bits(a) == bits(b)


@pytest.mark.parametrize("name", EXPECTED)
def test_samples_byte_for_byte(on_each, tmp_path, name):
    expected = build(EXPECTED[name])
    assert_same(rp.load(SAMPLES / name), expected)
    rp.save(on_each(expected), tmp_path / name)
    assert (tmp_path / name).read_bytes() == (SAMPLES / name).read_bytes()


@given(x=strategies.tensors(dtypes=DTYPES))
def test_round_trip(tmp_path, x):
    for saved in (x, x.values, np.ones((), x.dtype)):
        rp.save(saved, tmp_path / "x.bin")
        assert_identical(rp.load(tmp_path / "x.bin"), saved)


def test_every_truncation_is_refused(tmp_path):
    data = (SAMPLES / "lod2_float32_w3.bin").read_bytes()
    for size in range(len(data)):
        with pytest.raises(rg.RaggedError, match=r"x.bin.*cut short"):
            load_bytes(tmp_path, data[:size])


def test_a_changed_header_is_refused_or_read_as_it_says(tmp_path):
    data = (SAMPLES / "lod2_float32_w3.bin").read_bytes()
    for at in range(len(data) - 60):
        for byte in (0, 2, 0x7F, 0x80, 0xFF):
            changed = data[:at] + bytes([byte]) + data[at + 1 :]
            try:
                rp.save(load_bytes(tmp_path, changed), tmp_path / "again.bin")
            except rg.RaggedError:
                continue
            assert (tmp_path / "again.bin").read_bytes() == changed


HUGE = b"\x10" + b"\xff" * 8 + b"\x3f"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (file_of() + b"\0", "1 bytes follow"),
        (file_of(levels=[(0, 3)]), "end at 3, but the values have 2"),
        (file_of(levels=[(0, 2**63)]), "int64"),
        (file_of(levels=[()]), "no offsets"),
        (file_of(description=b"\x08\x05" + HUGE), "are left"),
        (file_of((), b"\x08\x05\x10\x00" + HUGE * 2, b""), "no array"),
        (file_of(description=b"\x08\x05", values=b"\0" * 4), "scalar"),
        (file_of(description=b"\x08\x07\x10\x02"), "code 7"),
        (file_of(description=b""), "description"),
        (struct.pack("<IQ", 0, 2**60), "limit is 32"),
        (struct.pack("<IQQ", 0, 1, 2**60), "are left"),
        (b"\x80\x04\x95 a pickle", "use_binary_format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(tmp_path, data, message):
    assert load_bytes(tmp_path, file_of()).tolist() == [[0, 0]]
    with pytest.raises(rg.RaggedError, match=message):
        load_bytes(tmp_path, data)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "x.bin"
    path.write_bytes(b"old")
    with pytest.raises(TypeError, match="bfloat16"):
        rp.save(np.ones(1, "u2"), path)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        rp.save([[1]], path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_saving_keeps_links_and_modes(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    rp.save([[1]], tmp_path / "link")
    assert rp.load(tmp_path / "real").tolist() == [[1]]
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


def test_to_paddle_without_paddle(monkeypatch):
    monkeypatch.setitem(sys.modules, "paddle", None)
    with pytest.raises(rg.BackendError, match="pip install paddlepaddle"):
        rp.to_paddle([[1]])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("lengths", [[2, 0, 200], [[1, 2], [2, 0, 1]]])
def test_with_real_paddle(real_paddle, tmp_path, dtype, lengths):
    x = abs(random_tensor(lengths, item_shape=(3,))).astype(dtype)[..., ::-1]
    for ours in (x, x.values):
        theirs = rp.to_paddle(ours)
        assert_identical(rp.from_paddle(theirs), ours)
        real_paddle.save(theirs, str(tmp_path / "theirs"), use_binary_format=True)
        rp.save(ours, tmp_path / "ours")
        assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()


@pytest.mark.parametrize("data", [[[1, 2], [3]], [[0.5, 1.5], [2.5]], np.arange(6).reshape(3, 2)])
def test_create_lod_tensor_against_real_paddle(real_paddle, data):
    arguments = data, [[2, 1]], real_paddle.CPUPlace()
    theirs = real_paddle.base.create_lod_tensor(*arguments)
    assert_identical(rp.create_lod_tensor(*arguments), rp.from_paddle(theirs))
    assert rp.create_lod_tensor(theirs, [[3]]).lod.lengths().tolist() == [3]


def test_other_real_paddle_tensors(real_paddle):
    assert host(rp.from_paddle(real_paddle.to_tensor([[1, 2], [3, 4]]).t())).tolist() == [
        [1, 3],
        [2, 4],
    ]
    assert rp.from_paddle(rp.to_paddle([[], []])).tolist() == [[], []]
    with pytest.raises(rg.RaggedError, match="no sequences"):
        rp.to_paddle(rg.tensor([]))
