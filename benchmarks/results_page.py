"""Writes the manual's page of results: every benchmark of the CPU, each in a process of its own."""

import os
import subprocess
import sys
from importlib.metadata import version
from typing import NamedTuple

import ragged as rg
from ragged import _core

_LIBRARIES = "numpy", "torch", "transformers", "awkward", "polars", "pyarrow", "numba"


class Section(NamedTuple):
    title: str
    arguments: list[str]
    legend: str
    simd: str = ""


_SECTIONS = [
    Section(
        "A batch of 32 sentences",
        ["--batch"],
        "Every public operation, on NumPy values and then on torch's. Items are single numbers "
        "unless a row gives a width; `x @ w`, `linear` and attention have width 64. A row that "
        'starts with "copy" copies the tensor and then assigns, on both sides. The peer called '
        '"checks" is a few array calls that validate the input as we do. † marks a ratio '
        "below our aim: 0.33x against a bare call, 0.5x against our own call without `empty=`, "
        "1.5x for the first row and for `corpus[...]`, and otherwise 1x.",
    ),
    Section(
        "Large inputs",
        [],
        "Numba is a hand-written parallel loop, and the floor is a copy, fill or read of the same "
        "bytes on one thread, both in ms. Neither counts as a peer. Memory is the peak beyond the "
        "result, as a share of the workload's bytes; ids take twice the bytes of float32, and "
        'strings four times. A row "after a pause" is the median of 15 single calls, each after '
        "10 ms of sleep. The loops for text start from lists of Python strings, and we start from "
        "a tensor. Words are drawn from 30,000 by Zipf's law, and one in five is in an entity.",
    ),
    Section(
        "In copies",
        ["--copies"],
        "Each kernel's time over that of torch's threaded copy of the same 4 million float32, so "
        "less is better.",
    ),
    Section(
        "With AVX2 alone",
        ["^(softmax|expand|sum) (short|sentences|long)$"],
        "`RAGGED_SIMD=avx2` narrows our kernels, and leaves the peers as they were.",
        simd="avx2",
    ),
    Section(
        "Attention",
        ["--attention"],
        "This is for 12 heads of 64 in float32. Its peers, in ms, are torch's "
        "`scaled_dot_product_attention` in a loop over the sequences, on a batch that was padded "
        "beforehand, and on jagged tensors.",
    ),
    Section(
        "One added line",
        ["--enabled"],
        "Each program runs with `ragged.transformers.enable` and without it, on shuffled "
        "sentences in batches of 32. The peer in the last row is `model_inputs`.",
    ),
    Section(
        "Shared prompts",
        ["--prefixes"],
        "The model is SmolLM2-135M. In the first table, each ratio is the time of the stock model "
        "on one padded batch over that column's.",
    ),
    Section(
        "Streaming files",
        ["--streams"],
        "The least time and peak resident memory of three runs, each in a process of its own. "
        "Batches have 32 records. `Writer` copies the file, 1,000 records at a time, and its "
        "figures include the reading. The rules for ids are a length, a vocabulary and that a "
        "label is left; those for chats are known roles, the last role and no empty message.",
    ),
    Section(
        "A whole corpus",
        ["--corpus"],
        "The first three rows take 100 million uint16 tokens, in documents of 500 on average, and "
        "rows of 2,048. The writers take 20 million int32 in batches of 1,000 documents, and both "
        "wait for the disk. The rest take 4 million int64, or for MinHash a quarter of that, and "
        "run the code of `examples/cleaning.py`. Their peers find Python lists or shingles ready. "
        "Memory is the peak that Python and NumPy hold, result included.",
    ),
    Section(
        "Growth",
        ["--growth"],
        "The time for ten times the input over that for the input, so linear is 10. In the last "
        "table a sequence has 20 items of width 16, and the last two columns sum each sequence.",
    ),
]


def _output(section: Section, conllu_path: str | None) -> str:
    """What the section's command prints, from its first table or caption on."""
    corpus = ["--conllu", conllu_path] if conllu_path else []
    command = [sys.executable, "-m", "benchmarks", *section.arguments, *corpus]
    simd = {"RAGGED_SIMD": section.simd} if section.simd else {}
    env = os.environ | simd | {"PYTHONUTF8": "1"}
    _versions, _, results = subprocess.check_output(command, env=env, encoding="utf-8").partition(
        "\n\n"
    )
    return results.strip()


def write(path: str, conllu_path: str | None) -> None:
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    parts = [
        "# Benchmark results",
        "`python -m benchmarks --page FILE` wrote this page. [Performance](performance.md) has the "
        "highlights and [the method](performance.md#the-benchmark). A ratio is the fastest peer's "
        "time over ours, so above 1x we are faster.",
        f"ragged {rg.__version__} ran with {_core.simd_level()} on {rg.get_num_threads()} threads, "
        f"with Python {sys.version.split()[0]}, {libraries}.",
    ]
    for section in _SECTIONS:
        if section.simd and section.simd not in _core.simd_levels()[1:]:
            continue
        print(section.title, flush=True)
        parts += f"## {section.title}", section.legend, _output(section, conllu_path)
        with open(path, "w", encoding="utf-8") as page:  # each time, since the next may fail
            print(*parts, sep="\n\n", file=page)
