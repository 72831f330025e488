"""Writes the manual's page of results: every benchmark of the CPU, each in a process of its own."""

import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import ragged as rg
from ragged import _core

_LIBRARIES = "numpy", "torch", "transformers", "awkward", "polars", "pyarrow", "numba"
_HEAD = """# Benchmark results

[The benchmark](performance.md#the-benchmark) wrote this page, with Python {python}, {libraries}.
A ratio is the fastest peer's time over ours, so above 1x we are faster.

Each peer's result is checked against ours, and then they are timed in turn in one process. Times
include allocating the result, and everyone may use all cores. Unless a section says otherwise, a
time is the median of a burst of calls, in the best of several rounds.
"""
_WORKLOADS = """

The peers are NumPy (`reduceat`, `repeat`), torch (`segment_reduce`, `repeat_interleave`, jagged
tensors, `embedding_bag`), Awkward, Polars, pyarrow and, below 10,000 sequences, a Python loop over
them. They find their offsets and lengths ready. A compiled step is ten passes, forward and
backward, of `examples/hierarchical_attention.py` at width 32, each on 32 new documents. Padding
gives those 17 places for each word; sorting them first would narrow the gap.

| Workload | Lengths, of 4 million float32 unless it says otherwise |
|---|---|
| short | Geometric, p = 0.6, like pieces per word |
| sentences | Ceiling of lognormal(2.75, 0.7), mean 20 |
| long | Uniform, 512 to 4,096 |
| skewed | Zipf 1.8 capped at 10,000 for half the items, and one sequence for the rest |
| corpus | The sentences of the `--conllu` file, repeated |
| ones | All 1 |
| sparse | Four in five are empty, and the rest have mean 5 |
| documents | The outer level, over a mean of 6 sentences |
| wide | As sentences, of 100,000 items of 256 float32 |
| ids | As sentences, of 1 million int64 |"""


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
        "1.5x for the first row and for `corpus[...]`, and otherwise 1x. A time is the mean "
        "over 50 batches, in the best of 25 rounds, and each call gets a LoD that no other has "
        "used. An idiom is the few array calls that an expert would write, and a bare call checks "
        "nothing.",
    ),
    Section(
        "Large inputs",
        [],
        "Numba is a hand-written parallel loop, and the floor is a copy, fill or read of the same "
        "bytes on one thread, both in ms. Neither counts as a peer. Memory is the peak beyond the "
        "result, as a share of the workload's bytes; ids take twice the bytes of float32, and "
        'strings four times. A row "after a pause" is the median of 15 single calls, each after '
        "10 ms of sleep. The loops for text start from lists of Python strings, and we start from "
        "a tensor. Words are drawn from 30,000 by Zipf's law, and one in five is in an entity."
        + _WORKLOADS,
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
        "beforehand, and on jagged tensors. The lengths are the word pieces of the `--conllu` "
        "file's sentences and documents.",
    ),
    Section(
        "One added line",
        ["--enabled"],
        "Each program runs with `ragged.transformers.enable` and without it, on shuffled "
        "sentences of the `--conllu` file in batches of 32, in float32 with `sdpa`. Times include "
        "tokenizing, and training has dropout and a step of AdamW. The peer in the last row is "
        "`model_inputs`.",
    ),
    Section(
        "Shared prompts",
        ["--prefixes"],
        "The model is SmolLM2-135M in float32. For a job, each ratio is the time of the "
        "stock model on one padded batch over that column's. The repeated cache runs each prompt "
        "once, and then its completions on copies of its cache. The questions have 12 to 21 "
        "tokens after 120 that all share, and their options 1 to 5; the prompts have 68 to 128, "
        "and their completions 8 to 48. The programs have only `enable` added, "
        "and a prompt is eight sentences. Their times include the optimiser, and for GRPO "
        "`generate`. The last table scores 8,192 tokens over 150,000 words, whose logits would "
        "take 4,915 MB, with one layer of width 576; both passes add the head's 346 MB gradient.",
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
        "MB is the peak that Python and NumPy hold, result included, and in brackets that over the "
        "input's size.",
    ),
    Section(
        "Recipes",
        ["--recipes"],
        "These run the functions of [the recipes](recipes.md) on 10,000 sequences of 20 to 180 "
        "tokens, or 1,000 with vectors of 384. Question answering has 1,000 contexts of 100 to "
        "1,200 tokens, in rows of 384. Late interaction has queries of 4 to 32 tokens and passages "
        "of 40 to 180, of width 128. Each peer finds its lists or padded arrays ready. MB is our "
        "peak, result included.",
    ),
    Section(
        "Planning for a GPU",
        ["--planning"],
        "The host's work before a GPU can use a new LoD, on one core. `batch` is 32 sentences, and "
        "the other workloads have 32 million float32. In brackets is each time over that of "
        "copying the offsets once, so less is better.",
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


def _machine(section: Section) -> str:
    processor = platform.processor()
    if (linux := Path("/proc/cpuinfo")).exists():
        processor = next(iter(re.findall(r"model name\s*: (.*)", linux.read_text())), processor)
    simd, threads = section.simd or _core.simd_level(), rg.get_num_threads()
    return f"*ragged {rg.__version__} on {processor}, with {simd} and {threads} threads.*"


def write(path: str, only: str, conllu_path: str | None) -> None:
    """Runs the sections whose titles match `only`, and keeps what the page has of the others."""
    page = Path(path)
    old = page.read_text(encoding="utf-8") if page.exists() else ""
    bodies = dict(re.findall(r"(?ms)^## (.*?)\n\n(.*?)\s*(?=^## |\Z)", old))
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    head = _HEAD.format(python=platform.python_version(), libraries=libraries)
    for section in _SECTIONS:
        can_run = not section.simd or section.simd in _core.simd_levels()[1:]
        if not can_run or not re.search(only, section.title):
            continue
        print(section.title, flush=True)
        parts = section.legend, _machine(section), _output(section, conllu_path)
        bodies[section.title] = "\n\n".join(parts)
        done = (f"## {title}\n\n{bodies[title]}\n" for title, *_ in _SECTIONS if title in bodies)
        page.write_text("\n".join([head, *done]), encoding="utf-8")  # now, since the next may fail
