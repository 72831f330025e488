"""Threads for work that runs Python, which the native pool must not: its threads have no GIL."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextvars import copy_context
from functools import lru_cache, partial
from itertools import pairwise
from typing import TYPE_CHECKING, TypeVar

from ragged import _core

if TYPE_CHECKING:  # slow to import, and seldom needed
    from concurrent.futures import Executor, Future

_Result = TypeVar("_Result")


@lru_cache(maxsize=1)
def _executor(process: int, threads: int) -> Executor:
    """A new one for a new thread count, or for a forked child, which inherits no threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(threads, "ragged")


def start(work: Callable[[], _Result]) -> Future[_Result]:
    """Runs `work` on another thread or, once the main thread has ended, on this one."""
    try:
        executor = _executor(os.getpid(), _core.thread_count())
        return executor.submit(copy_context().run, work)  # the context carries np.errstate
    except RuntimeError:
        from concurrent.futures import Future

        done: Future[_Result] = Future()
    done.set_result(work())
    return done


def share_rows(work: Callable[[int, int], None], rows: int, most_parts: int) -> None:
    """Calls work(begin, end) on consecutive parts of the rows, in parallel."""
    parts = max(1, min(most_parts, _core.thread_count(), rows))
    own, *others = pairwise(rows * part // parts for part in range(parts + 1))
    pending = []
    try:
        for bounds in others:
            pending.append(start(partial(work, *bounds)))
        work(*own)
    finally:
        for future in pending:
            future.exception()  # nothing may still be writing when an error is raised
    for future in pending:
        future.result()


def interruptibly(kernel: Callable[[_core.Stop], _Result]) -> _Result:
    """Runs a kernel on another thread, since Python handles Ctrl-C only between its own steps."""
    from concurrent.futures import wait
    from threading import current_thread, main_thread

    stop = _core.Stop()
    if current_thread() is not main_thread():  # which alone gets signals
        return kernel(stop)
    try:
        future = start(partial(kernel, stop))
        while not wait([future], timeout=0.1).done:  # Windows cannot interrupt a wait
            pass
        return future.result()
    finally:
        stop.set()
