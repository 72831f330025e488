"""Reading Arrow and JSON Lines."""

import json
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


def _random_words(rng: np.random.Generator) -> list[str]:
    return ["".join(map(chr, rng.integers(97, 123, 1 + i % 9))) for i in range(30_000)]


def json_lines(as_words: bool) -> Callable[[Workload], Contest]:
    def build(w: Workload) -> Contest:
        tokens = w.x.with_values(np.array(_random_words(w.rng))[w.values]) if as_words else w.x
        with tempfile.TemporaryDirectory() as folder:
            rg.save(Path(folder, "x.jsonl"), {"tokens": tokens, "labels": w.x % 9})
            return _loading(Path(folder, "x.jsonl").read_bytes(), w)

    return build


def chat_lines(mean_words: int, size: int) -> bytes:
    """About `size` bytes of conversations, with some line breaks, quotes and accents in them."""
    rng = np.random.default_rng(0)
    words = np.array(_random_words(rng) + ["\n"] * 600 + ['"', "caf\u00e9", "\u2014"] * 100, object)
    lines, total = [], 0
    while total < size:
        lengths = rng.geometric(1 / mean_words, 2 * rng.integers(1, 4))
        messages = [
            {
                "role": ("user", "assistant")[turn % 2],
                "content": " ".join(rng.choice(words, length)),
            }
            for turn, length in enumerate(lengths)
        ]
        record = {"messages": messages, "labels": (lengths % 2).tolist()}
        lines.append(json.dumps(record, ensure_ascii=False).encode() + b"\n")
        total += len(lines[-1])
    return b"".join(lines)


def chat(mean_words: int) -> Callable[[Workload], Contest]:
    return lambda w: _loading(chat_lines(mean_words, _BYTES_PER_ITEM * w.total // 20), w)


def _loading(text: bytes, w: Workload) -> Contest:
    folder = tempfile.TemporaryDirectory()  # removed with the last call that refers to it

    def path() -> Path:
        return Path(folder.name, "corpus.jsonl")

    path().write_bytes(text * round(_BYTES_PER_ITEM * w.total / len(text)))
    return Contest(
        lambda: rg.load(path()),
        {"pyarrow": lambda: pyarrow.json.read_json(path())},
        input_bytes=path().stat().st_size,
        rounds=7,
    )
