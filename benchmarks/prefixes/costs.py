"""The time to find a prefix tree, and the memory of `log_probs`. The second needs Linux."""

import re
import subprocess
import sys
from functools import partial

import numpy as np

import ragged as rg
from benchmarks.timing import time_in_turn

# Prompts, the completions of each, the length of a prompt and the most of a completion.
_TREES = {
    "Tree of 4 questions of 4 options": (4, 4, 130, 5),
    "Tree of 2,000 such questions": (2000, 4, 130, 5),
    "Tree of 64 prompts of 512, with 8 completions each": (64, 8, 512, 256),
    "Tree of 100,000 sequences of about 12": (100_000, 1, 2, 20),
}

# 8,192 tokens over 150,000 words. The model has one thin layer, so that its head stands out.
_SCRIPT = """
import torch, transformers, ragged as rg, ragged.transformers as rt

def megabytes(name):
    return int(open("/proc/self/status").read().split(name)[1].split()[0]) / 1e3

sizes = dict(hidden_size=576, intermediate_size=64, num_attention_heads=9, num_hidden_layers=1)
model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=150_000, **sizes))
model.model.embed_tokens.requires_grad_(False)
ids = rg.from_lengths(torch.randint(150_000, [32 * 257]), [257] * 32)
before = megabytes("VmRSS:")
with torch.set_grad_enabled({trains}):
    values = {code}.values
if values.requires_grad:
    values.sum().backward()
print(megabytes("VmHWM:") - before)
"""
_CODES = (
    "rt.forward(model.model, ids[:, :-1]).last_hidden_state",
    "rt.log_probs(model, ids[:, :1], ids[:, 1:])",
)


def _peak(code: str, trains: bool) -> float:
    script = _SCRIPT.format(code=code, trains=trains)
    return float(subprocess.check_output([sys.executable, "-c", script]))


def _ids(prompts: int, count: int, length: int, longest: int) -> rg.RaggedTensor:
    """The first half of every prompt is the same."""
    rng = np.random.default_rng(0)
    starts = rng.integers(50_000, size=(prompts, length))
    starts[:, : length // 2] = starts[0, : length // 2]
    lengths = rng.integers(1, longest + 1, prompts * count)
    heads = rg.from_lengths(starts.repeat(count, 0).reshape(-1), np.full(len(lengths), length))
    return rg.concat([heads, rg.from_lengths(rng.integers(50_000, size=lengths.sum()), lengths)], 0)


def report(only: str) -> None:
    print("\n| `prefix_tree` | ids | µs | a copy of the ids, µs | copies |\n|---|--:|--:|--:|--:|")
    for name, sizes in _TREES.items():
        if re.search(only, name):
            ids = _ids(*sizes)
            calls = {"tree": partial(rg.prefix_tree, ids), "copy": ids.values.copy}
            tree, copy = time_in_turn(calls, 5, 0.1).values()
            cells = f"{ids.lod.num_items:,} | {tree * 1e6:,.0f} | {copy * 1e6:,.1f}"
            print(f"| {name} | {cells} | {tree / copy:.1f} |", flush=True)
    print("\n| Peak memory, MB | the base model | `log_probs` | added |\n|---|--:|--:|--:|")
    for name, trains in (("The forward pass", False), ("Both passes", True)):
        if re.search(only, f"Memory: {name}"):
            base, ours = (_peak(code, trains) for code in _CODES)
            print(f"| {name} | {base:.0f} | {ours:.0f} | {ours - base:.0f} |", flush=True)
