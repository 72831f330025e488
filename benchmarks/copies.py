"""The CPU's kernels against the speed of memory, since ratios to peers flatter them."""

import re
from functools import partial

import torch

import ragged as rg
from benchmarks.timing import Call, time_in_turn
from benchmarks.workloads import Workload, corpus_lengths

_WORKLOADS = "short", "sentences", "corpus", "long"


def _calls(w: Workload) -> dict[str, Call]:
    values, rows = w.tensors[0], w.draw(w.count)
    return {
        "copy": partial(torch.empty_like(values).copy_, values),
        "new copy": values.clone,
        "softmax": partial(rg.softmax, w.x),
        "softmax of 100 * x": partial(rg.softmax, 100 * w.x),
        "expand": partial(rg.expand, rows, w.x),
        "sum": partial(rg.sum, w.x),
    }


def report(only: str, check_only: bool, conllu_path: str | None) -> None:
    corpus = corpus_lengths(conllu_path)
    if check_only:
        for call in _calls(Workload("short", 0.01)).values():
            call()
        print("copies: every call runs", flush=True)
        return
    print("\n| workload | a copy, ms | softmax | softmax of `100 * x` | expand | sum |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in _WORKLOADS:
        if re.search(only, name) and (name != "corpus" or corpus is not None):
            times = time_in_turn(_calls(Workload(name, 1, corpus)), 5, 0.06)
            copy = min(times.pop("copy"), times.pop("new copy"))
            cells = [f"{time / copy:.1f}" for time in times.values()]
            print(f"| {name} | {1e3 * copy:.2f} | {' | '.join(cells)} |", flush=True)
