"""Reading Arrow and JSON Lines."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.json

import ragged as rg
from benchmarks.harness import Contest
from benchmarks.workloads import Workload

_BYTES_PER_ITEM = 100  # which makes 100 MB of the million ids


def from_arrow(w: Workload) -> Contest:
    """Against one pass over the offsets, which is the least that checking them can cost."""

    def one_pass() -> Any:
        np.subtract(w.offsets[1:], w.offsets[:-1])
        return w.values

    return Contest(lambda: rg.from_arrow(w.arrow), {"np.diff": one_pass})


def json_lines(as_words: bool) -> Callable[[Workload], Contest]:
    def build(w: Workload) -> Contest:
        folder = tempfile.TemporaryDirectory()  # removed with the last call that refers to it

        def path() -> Path:
            return Path(folder.name, "corpus.jsonl")

        tokens = w.x
        if as_words:
            words = ["".join(map(chr, w.rng.integers(97, 123, 1 + i % 9))) for i in range(30_000)]
            tokens = w.x.with_values(np.array(words)[w.values])
        rg.save(path(), {"tokens": tokens, "labels": w.x % 9})
        text = path().read_bytes()
        path().write_bytes(text * round(_BYTES_PER_ITEM * w.total / len(text)))
        return Contest(
            lambda: rg.load(path()),
            {"pyarrow": lambda: pyarrow.json.read_json(path())},
            input_bytes=path().stat().st_size,
        )

    return build
