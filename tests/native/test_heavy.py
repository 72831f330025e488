"""Run with --heavy: these need 12 GB of memory, and some minutes."""

import gc
import sys
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import ragged as rg
from tests.support.helpers import random_tensor
from tests.support.operations import OPERATIONS


@pytest.fixture(autouse=True)
def heavy(request):
    if not request.config.getoption("heavy"):
        pytest.skip("needs --heavy")


@pytest.mark.parametrize("lengths", [[1000] * 2_150_000, [2**31 + 1000, 1000]], ids=["many", "one"])
def test_past_two_billion_items(lengths):
    lod, lengths = rg.LoD.from_lengths(lengths), np.array(lengths)
    rows = (np.arange(len(lod)) % 7 + 1).astype("f4")
    x = rg.expand(rows, lod)
    firsts, lasts = lod.offsets()[:-1], lod.offsets()[1:] - 1
    assert lod.num_items > 2**31
    assert (x.values[firsts] == rows).all()
    assert (x.values[lasts] == rows).all()
    np.testing.assert_allclose(rg.sum(x), rows * lengths, 1e-6)

    x.values[lasts] += 2
    rg.softmax(x, out=x)
    np.testing.assert_allclose(x.values[firsts], 1 / (lengths - 1 + np.e**2), 2e-6)
    np.testing.assert_allclose(x.values[lasts], np.e**2 / (lengths - 1 + np.e**2), 2e-6)
    np.testing.assert_allclose(rg.sum(x), 1, 2e-6)


def resident_bytes():
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) * 1024


def test_a_hundred_thousand_calls_leak_nothing(tmp_path):
    x, word = random_tensor([3, 0, 70]), "a word too long to be stored inline"
    good, bad, shrunk = tmp_path / "good.jsonl", tmp_path / "bad.jsonl", x.copy()
    rg.save(good, {"x": [[word], []]})
    bad.write_text('{"x": [1]}\n{"x": [null]}')
    shrunk.values.resize(5, refcheck=False)
    failing = [
        lambda: rg.tensor([[word], [1]]),
        lambda: rg.tensor([[1000], [2**70]], "i8"),
        lambda: rg.from_offsets(x.values, [0, 9, 1]),
        lambda: rg.max(x),
        lambda: rg.expand(x.values, x),
        lambda: rg.softmax(shrunk),
        lambda: x[[[9], [], []]],
        lambda: rg.load(bad),
    ]
    passing = [
        *(lambda operation=operation: operation(x) for operation in OPERATIONS.values()),
        lambda: rg.tensor([[1000, 5] * 20, []]).tolist(),
        lambda: rg.from_arrow(rg.to_arrow([[word]])),
        lambda: rg.load(good),
    ]

    def call(times):
        for _ in range(times // len(passing + failing) + 1):
            for each in passing:
                each()
            for each in failing:
                with suppress(ValueError, TypeError, IndexError):
                    each()
                    pytest.fail("it should have failed")
        gc.collect()
        references = [sys.getrefcount(thing) for thing in (x, x.values, x.lod, x.dtype, word)]
        return references, tracemalloc.get_traced_memory()[0], resident_bytes()

    tracemalloc.start()
    try:
        rounds = [call(10_000), *(call(20_000) for _ in range(5))]
    finally:
        tracemalloc.stop()
    before, after, growths = rounds[0], rounds[-1], np.diff([each[2] for each in rounds])
    print(f"traced memory grew by {after[1] - before[1]}, resident by {growths}")
    assert after[0] == before[0]
    # One small object for each call of any one kind would be 50 KB.
    assert after[1] - before[1] < 30_000
    # A leak grows in every round. With none, resident memory can still move once by a megabyte.
    assert np.median(growths) < 200_000
