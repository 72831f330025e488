"""The table of CPU times, as ratios to the fastest peer."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable

import awkward
import numba
import numpy as np
import polars
import pyarrow
import torch

from benchmarks import arrays, core, files, nlp, reductions, training
from benchmarks.batch import everyday
from benchmarks.harness import Contest, after_a_pause, check_agreement, memory_beyond_result
from benchmarks.timing import time_after_pauses, time_in_turn
from benchmarks.workloads import Workload, corpus_lengths

_EVERY_SHAPE = ", ".join(
    [
        "short, sentences, long, skewed, wide, corpus, ones, sparse, documents",
        *(f"sentences x{width}" for width in (2, 8, 768, 1024)),
        *(f"sentences {dtype}" for dtype in ("float64", "float16", "bfloat16")),
    ]
)
_OTHER_REDUCTIONS = "prod var std max min argmax argmin first last any all logsumexp"
_REARRANGEMENTS = "from_row_ids row_ids positions reverse cumsum sort argsort topk"
_STRIDED = (np.maximum, np.minimum, np.floor_divide, np.heaviside, np.fmax, np.fmin)

# Each operation, and the workloads that it runs on.
ROWS: list[tuple[str, Callable[[Workload], Contest], str]] = [
    ("softmax", core.softmax, _EVERY_SHAPE),
    ("log_softmax", core.log_softmax, "sentences"),
    ("expand", core.expand, _EVERY_SHAPE),
    ("sum", reductions.reduction("sum"), _EVERY_SHAPE),
    ("sum, weighted", reductions.weighted_sum, "sentences, wide"),
    ("mean", reductions.reduction("mean"), "sentences, wide, sentences x384"),
    ("softmax, after a pause", after_a_pause(core.softmax), "short, sentences, long"),
    ("sum, after a pause", after_a_pause(reductions.reduction("sum")), "short, sentences, long"),
    *((name, reductions.reduction(name), "sentences") for name in _OTHER_REDUCTIONS.split()),
    ("x + y", arrays.add, "sentences"),
    ("x - rows[:, None]", arrays.subtract_rows, "sentences, wide"),
    *((f"{f.__name__}, strided", arrays.strided(f), "sentences") for f in _STRIDED),
    ("where", arrays.where, "sentences"),
    ("x @ w", arrays.matmul, "wide"),
    *((name, arrays.compare(name), "sentences") for name in ("array_equal", "allclose")),
    ("x[indices]", arrays.pick_sequences, "sentences"),
    ("x[:, a:b]", arrays.slice_sequences, "sentences"),
    ("x[ragged_bool]", arrays.filter_items, "sentences"),
    ("x[ragged_int]", arrays.gather_items, "sentences"),
    ("concat", arrays.concat, "sentences"),
    ("concat at a level", arrays.join, "sentences"),
    *((name, arrays.levels(name), "sentences") for name in ("flatten", "group", "regroup")),
    *((name, getattr(arrays, name), "sentences") for name in _REARRANGEMENTS.split()),
    ("sort", arrays.sort, "short, long"),
    ("pad", arrays.pad, "ids"),
    ("unpad", arrays.unpad, "ids"),
    ("truncate", nlp.truncate, "ids"),
    ("wrap", nlp.wrap, "ids"),
    *((row.name, everyday.at_scale(row), "sentences") for row in everyday.ROWS),
    ("pack 1M sentences", nlp.pack, "ids"),
    ("attention pooling, with gradients", nlp.attention_pooling, "sentences, wide"),
    ("compiled step, against eager", training.against_eager, "documents"),
    ("compiled step, against padded", training.against_padded, "documents"),
    ("tensor", core.from_lists, "ids"),
    ("tolist", core.to_lists, "ids"),
    ("from_arrow", files.from_arrow, "short, sentences"),
    ("load 100 MB of JSON Lines", files.json_lines(False), "ids"),
    ("load 100 MB of JSON Lines, words", files.json_lines(True), "ids"),
    ("load 100 MB of JSON Lines, chat", files.chat(20), "ids"),
    ("load 100 MB of JSON Lines, long chat", files.chat(150), "ids"),
]


def import_milliseconds() -> float:
    """With the bytecode cached, as it is after an install."""
    code = "import numpy, timeit; print(timeit.timeit('import ragged', number=1))"
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        runs = [subprocess.check_output([sys.executable, "-c", code], env=env) for _ in range(6)]
    return 1e3 * min(map(float, runs))


def table_row(contest: Contest, w: Workload) -> list[str]:
    check_agreement(contest)
    beside = {"ours": contest.ours, "Numba": contest.numba, "floor": contest.floor}
    calls = contest.peers | {name: call for name, call in beside.items() if call}
    if contest.pause:
        times = time_after_pauses(calls, contest.pause)
    else:
        times = time_in_turn(calls, contest.rounds, 0.06)
    input_bytes = contest.input_bytes or w.values.nbytes + w.offsets.nbytes
    peer = min(contest.peers, key=times.__getitem__)
    shown = {name: f"{float(f'{1e3 * time:.3g}'):,g}" for name, time in times.items()}
    return [
        shown["ours"],
        f"{peer} {shown[peer]}",
        f"**{times[peer] / times['ours']:.2f}x**",
        shown.get("Numba", ""),
        shown.get("floor", ""),
        f"{memory_beyond_result(contest.ours) / input_bytes:.0%}" if contest.keeps_result else "",
    ]


def report(only: str, check_only: bool, conllu_path: str | None) -> None:
    corpus = corpus_lengths(conllu_path)
    print(
        ", ".join(f"{m.__name__} {m.__version__}" for m in (torch, awkward, pyarrow, polars, numba))
    )
    if not check_only:
        if not only:
            print(f"\n`import ragged` adds {import_milliseconds():.0f} ms to NumPy's import.")
        print("\n| operation | workload | ms | fastest peer, ms | ratio | Numba | floor | memory |")
        print("|---|---|--:|--:|--:|--:|--:|--:|")
    for operation, build, workloads in ROWS:
        for name in workloads.split(", "):
            if not re.search(only, f"{operation} {name}") or (name == "corpus" and corpus is None):
                continue
            if check_only:
                check_agreement(build(Workload(name, 0.01, corpus)))
                print(f"{operation} on {name}: the peers agree", flush=True)
            else:
                workload = Workload(name, 1, corpus)
                cells = table_row(build(workload), workload)
                print(f"| {' | '.join([f'`{operation}`', name, *cells])} |", flush=True)
