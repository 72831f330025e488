"""Threads for work that calls NumPy, which the native pool must not: its threads have no GIL."""

import os
from collections.abc import Callable
from contextvars import copy_context
from functools import cache
from itertools import pairwise
from typing import Any

from ragged import _core


@cache
def _executor(process: int) -> Any:
    """One for each process, since a forked child has none of its parent's threads."""
    from concurrent.futures import ThreadPoolExecutor  # slow to import, and seldom needed

    return ThreadPoolExecutor(os.cpu_count(), "ragged")


def share_rows(work: Callable[[int, int], None], rows: int, most_parts: int) -> None:
    """Calls work(begin, end) on consecutive parts of the rows, in parallel."""
    parts = max(1, min(most_parts, _core.thread_count(), rows))
    own, *others = pairwise(rows * part // parts for part in range(parts + 1))
    pending = []
    try:
        for bounds in others:
            try:
                # The context carries np.errstate.
                pending.append(_executor(os.getpid()).submit(copy_context().run, work, *bounds))
            except RuntimeError:  # the interpreter is shutting down
                work(*bounds)
        work(*own)
    finally:
        for future in pending:
            future.exception()  # nothing may still be writing when an error is raised
    for future in pending:
        future.result()
