"""A table of whole jobs, each checked against one peer, and then timed and weighed."""

import re
import tracemalloc
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.timing import Call, time_in_turn


class Job(NamedTuple):
    name: str
    ours: Call
    peer_name: str
    peer: Call
    input_bytes: int = 0  # if memory is also to be given as a multiple of that
    agree: Callable[[Any, Any], bool] = np.array_equal
    is_traced: bool = True  # which pyarrow's own buffers are not


def _memory(job: Job) -> str:
    tracemalloc.start()
    try:
        job.ours()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    return f"{peak / 1e6:.1f}" + (f" ({peak / job.input_bytes:.2f})" if job.input_bytes else "")


def report(jobs: Iterable[Job], only: str, check_only: bool) -> None:
    if not check_only:
        print("\n| job | ms | peer, ms | ratio | MB |\n|---|--:|--:|--:|--:|")
    for job in jobs:
        if not re.search(only, job.name):
            continue
        if not job.agree(job.ours(), job.peer()):
            raise SystemExit(f"{job.name}: {job.peer_name} disagrees with ragged")
        if check_only:
            print(f"{job.name}: the peer agrees", flush=True)
            continue
        ours, peer = time_in_turn({"ours": job.ours, "peer": job.peer}, 5, 0.3).values()
        times = f"{1e3 * ours:.3g} | {job.peer_name} {1e3 * peer:,.4g}"
        memory = _memory(job) if job.is_traced else ""
        print(f"| {job.name} | {times} | {peer / ours:.2f}x | {memory} |", flush=True)
