"""Settings for threads and instruction sets, and the machine's limits on cores and memory."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

import numpy as np

from ragged import _core
from ragged._arguments import as_integer
from ragged._errors import RaggedError
from ragged._version import __version__

_MAX_THREADS = 1024
_SIMD_LEVELS = ("avx512", "avx2", "baseline", "portable")
_CGROUP_ROOT, _CGROUP_MEMBERSHIP = "/sys/fs/cgroup", "/proc/self/cgroup"
# pip would reuse a wheel from its cache, whatever machine or RAGGED_TARGET that was built for.
_REBUILD = "reinstall it with pip's --no-cache-dir, either here or with RAGGED_TARGET=all"

_threads_were_chosen = False


def set_num_threads(n: int) -> None:
    """Sets how many threads an operation may use. Results do not depend on it.

    The default is `RAGGED_NUM_THREADS`. Without it, a forked or `multiprocessing` worker has 1, and
    any other process has `OMP_NUM_THREADS`, or else the cores that it may use.

    >>> before = rg.get_num_threads()
    >>> rg.set_num_threads(1)
    >>> rg.get_num_threads()
    1
    >>> rg.set_num_threads(before)
    """
    global _threads_were_chosen
    n = as_integer(n, "the number of threads", minimum=1)
    if n > _MAX_THREADS:
        raise RaggedError(f"the number of threads must be at most {_MAX_THREADS}, not {n}")
    _core.set_thread_count(n)
    _threads_were_chosen = True


def get_num_threads() -> int:
    """How many threads an operation may use.

    >>> rg.get_num_threads() >= 1
    True
    """
    return _core.thread_count()


def show_config() -> None:
    """Prints the versions, instruction set and threads in use, as for a bug report.

    >>> rg.show_config()
    ragged ...
    SIMD: ...
    threads: ...
    """
    python = sys.version.split()[0]
    print(f"ragged {__version__}, NumPy {np.__version__}, Python {python} on {sys.platform}")
    print(
        f"SIMD: {_core.simd_level()} (built and able to run here: {', '.join(_core.simd_levels())})"
    )
    print(f"threads: {get_num_threads()}")


def _read_words(*paths: str) -> list[str]:
    words = []
    for path in paths:
        with open(path) as file:
            words += file.read().split()
    return words


def _cgroup_limits(
    controller: str, file: str, old_files: list[str], root: str, membership: str
) -> Iterator[list[int]]:
    """The numbers that limit this process, for its control group and each one above that.

    They are in `file` under cgroup v2, and in `old_files` under v1.
    """
    groups = {""}
    with suppress(OSError):
        for line in _read_words(membership):
            parts = line.split(":")[-1].split("/")
            groups |= {"/".join(parts[: end + 1]) for end in range(len(parts))}
    for group in groups:
        for folder, names in ((root + group, [file]), (f"{root}/{controller}{group}", old_files)):
            with suppress(OSError, ValueError):  # no such file, or a limit of "max"
                yield list(map(int, _read_words(*(f"{folder}/{name}" for name in names))))


def _cgroup_cores(root: str = _CGROUP_ROOT, membership: str = _CGROUP_MEMBERSHIP) -> int:
    """The tightest CPU quota on this process, rounded up to whole cores."""
    old_files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
    quotas = _cgroup_limits("cpu", "cpu.max", old_files, root, membership)
    return min([_MAX_THREADS, *(-(-q[0] // q[1]) for q in quotas if len(q) == 2 and q[0] > 0)])


@cache
def memory_limit(root: str = _CGROUP_ROOT, membership: str = _CGROUP_MEMBERSHIP) -> int:
    """The bytes of memory that the machine has, or that this process is limited to."""
    limits = _cgroup_limits("memory", "memory.max", ["memory.limit_in_bytes"], root, membership)
    sizes = [size for limit in limits for size in limit]
    with suppress(AttributeError, OSError, ValueError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return min(sizes, default=sys.maxsize)


def _is_worker_process() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is None:
        return False
    # A spawned worker has its name already while it imports, but does not yet know its parent.
    is_named = multiprocessing.current_process().name != "MainProcess"
    return is_named or multiprocessing.parent_process() is not None


def _default_threads() -> int:
    if _is_worker_process():
        return 1
    # torchrun and Spark set this. It is not our variable, so a bad value is not ours to refuse.
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        return min(int(limit), _MAX_THREADS)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, _cgroup_cores())


def _after_fork() -> None:
    if not _threads_were_chosen:
        _core.set_thread_count(1)


def _apply_environment() -> None:
    threads = os.environ.get("RAGGED_NUM_THREADS", "").strip()
    if not threads:
        _core.set_thread_count(_default_threads())
    elif threads.isdecimal() and 1 <= int(threads) <= _MAX_THREADS:
        set_num_threads(int(threads))
    else:
        raise RaggedError(f"RAGGED_NUM_THREADS must be from 1 to {_MAX_THREADS}, not {threads!r}")

    ceiling = os.environ.get("RAGGED_SIMD", "").strip().lower() or _SIMD_LEVELS[0]
    if ceiling not in _SIMD_LEVELS:
        raise RaggedError(f"RAGGED_SIMD must be one of {', '.join(_SIMD_LEVELS)}, not {ceiling!r}")
    permitted = _SIMD_LEVELS[_SIMD_LEVELS.index(ceiling) :]
    runnable = _core.simd_levels()
    if not runnable:
        raise RaggedError(f"no kernels of this build can run here; {_REBUILD}")
    if runnable == ["baseline"] and _core.baseline_is_a_fallback():
        message = f"ragged was built for a newer processor, and runs slowly on this one; {_REBUILD}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    # A build need not have every level. If it has none so narrow, its narrowest comes nearest.
    _core.set_simd_level(next((name for name in runnable if name in permitted), runnable[-1]))


_apply_environment()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
