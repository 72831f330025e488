"""No input may crash the process, or make it read or write memory that is not the input's."""

import ctypes
import gc
import mmap
import random
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import ragged as rg
from ragged import _core
from tests.conftest import running_on
from tests.support import fuzz
from tests.support.helpers import random_tensor
from tests.support.operations import OPERATIONS, outcome
from tests.support.strategies import laid_out

each_operation = pytest.mark.parametrize("operation", OPERATIONS.values(), ids=list(OPERATIONS))
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


def guarded(values, side):
    """A copy that ends, or starts, at a page which faults when it is touched."""
    page = mmap.PAGESIZE
    size = -(-values.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for start in (0, page + size):
        address = ctypes.c_void_p(memory.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page + (size - values.nbytes if side == "end" else 0)
    copy = memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


@pytest.fixture(params=_core.simd_levels())
def simd_level(request):
    with running_on(request.param):
        yield


@needs_posix
@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "i8", "u1"])
@pytest.mark.parametrize("item_shape", [(), (2,), (19,)])
def test_values_between_guard_pages(simd_level, dtype, item_shape):
    for lengths in ([1], [1, 2, 0] * 70, [40, 300, 17]):
        x = random_tensor(lengths, "f4", item_shape)
        x = abs(x).astype(dtype)
        for side in ("start", "end"):
            fenced = x.with_values(guarded(x.values, side))
            for operation in OPERATIONS.values():
                assert outcome(operation(fenced)) == outcome(operation(x))
            rows = guarded(rg.first(x, empty=0), side)
            assert rg.array_equal(rg.expand(rows, x, out=fenced), rg.expand(rows.copy(), x))
            if dtype[0] == "f":
                assert rg.array_equal(rg.softmax(x, out=fenced), rg.softmax(x))


@each_operation
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "i8"])
def test_swapped_and_unaligned_values(operation, dtype):
    x = random_tensor([3, 0, 70, 1], dtype)
    swapped = x.values.astype(x.dtype.newbyteorder())
    for values in (swapped, laid_out(x.values, "unaligned"), laid_out(swapped, "unaligned")):
        assert outcome(operation(x.with_values(values))) == outcome(operation(x))


@each_operation
@pytest.mark.parametrize("size", [0, 5, 5000])
def test_values_that_are_resized_later(operation, size):
    values = np.ones(1000, "f4")
    x = rg.from_lengths(values, [400, 600])
    values.resize(size, refcheck=False)
    with pytest.raises(rg.LoDError, match=f"cover 1000 items, but the values have {size}"):
        operation(x)


HUGE = 2**46  # items: more bytes than a process can address
GROWING = "softmax cumsum sort argsort reverse row_ids positions pad expand concat join add slice"


@pytest.mark.parametrize("name", [*GROWING.split(), "wrap", "copy", "tolist", "Arrow", "pickle"])
def test_a_result_too_large_for_memory(name):
    x = rg.from_lengths(np.broadcast_to(np.float32(1), HUGE), [HUGE - 1, 1])
    with pytest.raises(MemoryError):
        OPERATIONS[name](x)


def test_lengths_whose_sum_overflows():
    for lengths in ([2**62] * 2, [2**62] * 4, [2**63 - 1, 2**63 - 1, 2]):
        with pytest.raises(rg.LoDError, match="index 1: their sum overflows"):
            rg.LoD.from_lengths(lengths)
    x = rg.from_lengths(np.broadcast_to(np.int8(1), 2**62), [2**62])
    for too_long in (lambda: rg.concat([x, x]), lambda: rg.concat([x, x], 0), lambda: x[[0, 0]]):
        with pytest.raises(rg.LoDError, match="more items than int64 can count"):
            too_long()


def test_a_list_that_an_item_changes_while_it_is_converted():
    class Meddler:
        shape = (1,)

        def __array__(self, dtype=None, copy=None):
            nested[0].clear()
            nested.clear()
            return np.ones(1)

    nested = [[Meddler(), [2.0] * 99], [[3.0]]]
    assert rg.tensor(nested).tolist() == [[[1.0], [2.0] * 99], [[3.0]]]


@pytest.mark.parametrize("item", [1000, 0.5, "word"])
def test_a_list_that_changes_at_any_moment(item):
    nested, rng, stop = [[[item]] for _ in range(50)], random.Random(0), threading.Event()

    def meddle(*_):
        rng.choice(nested)[0][:] = [item] * rng.choice([1, 300])

    def keep_meddling():
        while not stop.is_set():
            meddle()

    thread, before = (
        threading.Thread(target=keep_meddling),
        (sys.getswitchinterval(), gc.get_threshold()),
    )
    sys.setswitchinterval(1e-6), gc.set_threshold(1), gc.callbacks.append(meddle), thread.start()
    try:
        results = [rg.tensor(nested) for _ in range(100)]
        # On a busy machine, the other thread may not have had a turn yet.
        while len({x.lod.num_items for x in results}) == 1 and len(results) < 5000:
            results.append(rg.tensor(nested))
    finally:
        stop.set(), thread.join(), gc.callbacks.remove(meddle)
        sys.setswitchinterval(before[0]), gc.set_threshold(*before[1])
    assert len({x.lod.num_items for x in results}) > 1
    for x in results:
        assert set(x.lod.lengths()) <= {1, 300}
        assert x.values.tolist() == [item] * x.lod.num_items


@needs_posix
def test_lists_that_share_their_children_can_be_interrupted():
    nested = [1]
    for _ in range(60):
        nested = [nested, nested]
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            rg.tensor(nested)
    finally:
        signal.signal(signal.SIGALRM, before)


def test_tolist_leaves_the_collector_as_it_was():
    x = rg.tensor([[1]])
    gc.disable()
    try:
        x.tolist()
        assert not gc.isenabled()
    finally:
        gc.enable()
    x.tolist()
    assert gc.isenabled()


@pytest.mark.parametrize("name", ["nested_lists", "offsets"])
def test_the_fuzz_targets_on_random_bytes(name):
    rng = random.Random(0)
    for _ in range(3000):
        fuzz.TARGETS[name](bytes(rng.randrange(32) * 8 + rng.randrange(4) for _ in range(20)))


@pytest.mark.parametrize(("name", "runs"), [("json_scanner", 3000), ("json_lines", 60)])
def test_the_fuzz_targets_on_spoilt_records(monkeypatch, name, runs):
    monkeypatch.setattr(fuzz.json_text, "BLOCK_SIZE", 1)  # to undo the target's own change
    rng = random.Random(0)
    for _ in range(runs):
        fuzz.TARGETS[name](fuzz.spoilt_records(rng))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux, for a process's peak memory")
def test_attention_never_holds_all_the_scores():
    """In a process of its own. Its `ru_maxrss` would start from this one's, and hide the growth."""
    code = """
import pathlib, numpy as np, ragged as rg
from ragged import _core
from ragged._backend.primitives.attending import AttentionOptions
peak = lambda: int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
rg.set_num_threads(2)
x, level, before = np.ones((8000, 1, 1), "f4"), _core.Segments(np.array([0, 8000])), peak()
options = AttentionOptions(level, level, 8000, 8000, 1, 0)
_core.attention(x, x, x, options, None)
_core.attention_gradients(x, x, x, x, options, None)
print(peak() - before)
"""
    kilobytes = int(subprocess.check_output([sys.executable, "-c", code]))
    assert kilobytes < 64_000  # a quarter of what the scores would take
