import os
import queue
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ragged as rg
from ragged import _config, _core
from ragged._backend import cpu
from tests.support.helpers import bits, random_tensor


def run(code, tmp_path, **environment):
    script = tmp_path / "script.py"
    script.write_text("import ragged as rg\n" + textwrap.dedent(code))
    env = {k: v for k, v in os.environ.items() if not k.startswith(("RAGGED_", "OMP_"))}
    env |= environment
    return subprocess.run(
        [sys.executable, script], env=env, capture_output=True, text=True, timeout=120
    )


def test_set_num_threads(threads):
    rg.set_num_threads(3)
    assert rg.get_num_threads() == 3
    for bad, error in [(0, ValueError), (10**6, ValueError), (2.0, TypeError)]:
        with pytest.raises(error, match="number of threads"):
            rg.set_num_threads(bad)
    assert rg.get_num_threads() == 3


def test_the_environment(tmp_path):
    shown = run("rg.show_config()", tmp_path, RAGGED_NUM_THREADS="7", RAGGED_SIMD="baseline").stdout
    assert "SIMD: baseline" in shown
    assert "threads: 7" in shown
    assert f"SIMD: {_core.simd_levels()[0]}" in run("rg.show_config()", tmp_path).stdout


@pytest.mark.parametrize(
    ("built", "chosen"),
    [
        ("avx512 avx2 baseline portable", "avx512 avx2 baseline portable"),
        ("avx512 baseline", "avx512 baseline baseline baseline"),
        ("avx2", "avx2 avx2 avx2 avx2"),
    ],
)
def test_every_simd_ceiling_is_accepted_by_every_build(monkeypatch, threads, built, chosen):
    found = []
    monkeypatch.setattr(_core, "simd_levels", built.split)
    monkeypatch.setattr(_core, "set_simd_level", found.append)
    monkeypatch.delenv("RAGGED_NUM_THREADS", raising=False)
    for ceiling in ("avx512", "avx2", "baseline", "portable"):
        monkeypatch.setenv("RAGGED_SIMD", ceiling)
        _config._apply_environment()
    assert found == chosen.split()


def test_the_launchers_limit_is_the_default(tmp_path):
    def count(**environment):
        return int(run("print(rg.get_num_threads())", tmp_path, **environment).stdout)

    assert (count(OMP_NUM_THREADS="1"), count(OMP_NUM_THREADS="97,2")) == (1, 97)
    assert count(OMP_NUM_THREADS="1", RAGGED_NUM_THREADS="5") == 5
    assert count(OMP_NUM_THREADS="0") == count(OMP_NUM_THREADS="many") == count()


@pytest.mark.parametrize("variable", ["RAGGED_NUM_THREADS", "RAGGED_SIMD"])
def test_a_bad_environment_is_named(tmp_path, variable):
    assert f"{variable} must be" in run("", tmp_path, **{variable: "many"}).stderr


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "max 100000", "a/cpu.max": "300000 100000", "a/b/cpu.max": "max 1"}, 3),
        ({"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 1024),
    ],
)
def test_cgroup_quotas(tmp_path, files, cores):
    for name, text in (files | {"membership": "0::/a/b\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert _config._cgroup_cores(str(tmp_path), str(tmp_path / "membership")) == cores


@pytest.mark.parametrize(
    "files",
    [
        {"memory.max": "4096"},
        {"memory.max": "max", "a/memory.max": "4096", "a/b/memory.max": "8192"},
        {"memory/a/memory.limit_in_bytes": "4096", "memory/memory.limit_in_bytes": str(2**63)},
    ],
)
def test_cgroup_memory_limits(tmp_path, files):
    for name, text in (files | {"membership": "0::/a/b\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert _config.memory_limit(str(tmp_path), str(tmp_path / "membership")) == 4096


@pytest.mark.parametrize("method", ["fork", "spawn"] if hasattr(os, "fork") else ["spawn"])
def test_workers_default_to_one_thread(tmp_path, method):
    code = f"""
        import multiprocessing
        if __name__ == "__main__":
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                print(pool.apply(rg.get_num_threads))
    """
    assert run(code, tmp_path).stdout == "1\n"
    assert run(code, tmp_path, OMP_NUM_THREADS="4").stdout == "1\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_while_the_pool_is_busy(tmp_path):
    code = """
        import os, signal, threading
        import numpy as np
        rg.set_num_threads(3)
        x = rg.from_lengths(np.arange(400_000.0) % 7, [20] * 20_000)
        expected = rg.softmax(x).values.tobytes()
        def keep_busy():
            while True:
                rg.softmax(x)
        threading.Thread(target=keep_busy, daemon=True).start()
        for _ in range(20):
            if os.fork() == 0:
                signal.alarm(30)
                os._exit(rg.softmax(x).values.tobytes() != expected)
            print(os.wait()[1], end="")
    """
    assert run(code, tmp_path).stdout == "0" * 20


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("call", ["rg.shift(words)", "words[mask]", "rg.ngrams(words, 2)"])
def test_fork_while_strings_are_being_moved(tmp_path, call):
    code = f"""
        import os, signal, threading, time
        import numpy as np
        words = rg.from_lengths((np.arange(200_000) * 10**12).astype("T"), [20] * 10_000)
        mask = rg.positions(words) > 3
        def keep_busy():
            while True:
                {call}
        threading.Thread(target=keep_busy, daemon=True).start()
        for _ in range(8):
            time.sleep(0.01)
            if os.fork() == 0:
                signal.alarm(10)
                os._exit(words[0, 0] != "0")
        for _ in range(8):
            print(os.wait()[1], end="")
    """
    assert run(code, tmp_path).stdout == "0" * 8


def test_a_build_that_is_left_with_its_fallback_says_so(monkeypatch, threads):
    monkeypatch.setattr(_core, "simd_levels", lambda: ["baseline"])
    monkeypatch.setattr(_core, "set_simd_level", lambda _: None)
    monkeypatch.setattr(_core, "baseline_is_a_fallback", lambda: False)
    _config._apply_environment()
    monkeypatch.setattr(_core, "baseline_is_a_fallback", lambda: True)
    with pytest.warns(RuntimeWarning, match="built for a newer processor.*--no-cache-dir"):
        _config._apply_environment()


def test_many_python_threads_at_once(threads):
    threads(3)
    inputs = [random_tensor([20] * 8000 + [200_000], seed=seed) for seed in range(6)]
    expected = [bits(rg.softmax(x)) for x in inputs]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda x: bits(rg.softmax(x)), inputs * 5)) == expected * 5


def test_threads_end_cleanly(tmp_path):
    """A fault in freeing a thread's scratch memory comes after its result, which is still right."""
    code = """
        import faulthandler, threading
        faulthandler.enable()
        x = rg.tensor([[1.0, 2.0], [3.0]])
        for _ in range(50):
            team = [threading.Thread(target=rg.softmax, args=[x]) for _ in range(6)]
            for thread in team:
                thread.start()
            for thread in team:
                thread.join()
    """
    result = run(code, tmp_path)
    assert (result.returncode, result.stderr) == (0, "")


def test_the_gil_is_released():
    x, inside, seen = random_tensor([20] * 100_000), [False], threading.Event()

    def watch():
        while not seen.wait(0.0005):
            if inside[0]:
                seen.set()

    # With a switch interval this long, the watcher only runs when the GIL is given up.
    before = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        watcher = threading.Thread(target=watch)
        watcher.start()
        for _ in range(500):
            inside[0] = True
            rg.softmax(x, out=x)
            inside[0] = False
            if released := seen.is_set():
                break
    finally:
        seen.set()
        sys.setswitchinterval(before)
        watcher.join()
    assert released


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("suffix", ["jsonl", "jsonl.gz", "arrow", "parquet"])
def test_a_thread_that_outlives_the_main_one(tmp_path, suffix, warm):
    code = f"""
        import threading
        import numpy as np
        path = __file__ + ".{suffix}"
        def work():
            rg.save(path, {{"x": [[1, 2], [3]]}})
            x = rg.load(path)["x"]
            print(x.tolist(), rg.sum(rg.from_lengths(np.ones(1 << 21), [1 << 21]) + 1)[0])
        if {warm}:
            work()
        threading.Thread(target=lambda: (threading.main_thread().join(), work())).start()
    """
    result = run(code, tmp_path, RAGGED_NUM_THREADS="2")
    assert result.stdout == "[[1, 2], [3]] 4194304.0\n" * (1 + warm), result.stderr


@pytest.fixture
def ctrl_c_raises():
    """A shell starts a background job with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("ctrl_c_raises")
@pytest.mark.parametrize("operation", [rg.sort, rg.argsort, lambda x: rg.topk(x, 50).values])
@pytest.mark.parametrize("lengths", [[3000], [30] * 100])
def test_ctrl_c_gets_through_a_long_sort(monkeypatch, operation, lengths):
    x = rg.from_lengths(np.random.default_rng(0).normal(size=3000), lengths)
    expected = operation(x)
    monkeypatch.setattr(cpu.kernels, "_LONG_SORT", 1000)
    assert rg.array_equal(operation(x), expected)

    was_handled, results, kernel = threading.Event(), queue.Queue(), _core.sort

    def interrupted(values, segments, descending, kept, items, order, stop):
        signal.raise_signal(signal.SIGINT)
        is_in_time = was_handled.wait(60)
        fresh = np.random.default_rng(1).normal(size=3000)
        results.put((is_in_time, kernel(fresh, segments, False, segments, True, False, stop)[0]))

    monkeypatch.setattr(_core, "sort", interrupted)
    with pytest.raises(KeyboardInterrupt):
        operation(x)
    was_handled.set()
    is_in_time, unfinished = results.get(timeout=60)
    assert is_in_time
    fresh = np.random.default_rng(1).normal(size=3000)
    assert not np.array_equal(unfinished[: lengths[0]], np.sort(fresh[: lengths[0]]))
