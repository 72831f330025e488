"""Attention on a GPU against torch's, with a new LoD at each call."""

import re
from functools import partial
from importlib import import_module
from itertools import product
from typing import Any

import numpy as np
import torch

import ragged as rg
from benchmarks import gpu
from benchmarks.lengths import draw_lengths
from benchmarks.timing import Call
from benchmarks.torch_attention import attend, attend_one_by_one, passes
from ragged._backend.torch.attention import varlen

HEADS, WIDTH = 12, 64
WORKLOADS = {
    "32 sentences": draw_lengths("sentences", 10_000, np.random.default_rng(0))[:32],
    "256 sentences": draw_lengths("sentences", 10_000, np.random.default_rng(0))[:256],
    "4 of 512 to 2,048": np.random.default_rng(0).integers(512, 2049, 4),
}
_TOLERANCES = {"bfloat16": 2e-2, "float32": 1e-3}


def _contenders(lengths: Any, dtype: str, with_gradients: bool) -> dict[str, Call]:
    """All start from flat values and lengths on the host, except the padded one."""
    torch.manual_seed(0)
    total, sizes = int(lengths.sum()), lengths.tolist()
    *flat, upstream = (
        torch.randn(total, HEADS, WIDTH).to(gpu.DEVICE, getattr(torch, dtype)) for _ in range(4)
    )
    *dense, dense_upstream = (
        torch.nn.utils.rnn.pad_sequence(x.split(sizes), batch_first=True) for x in (*flat, upstream)
    )
    mask = torch.from_numpy(np.arange(max(sizes)) < lengths[:, None]).to(gpu.DEVICE)

    def ours() -> Any:
        lod = rg.LoD.from_lengths(lengths)
        q, k, v = (rg.RaggedTensor(x, lod) for x in flat)
        return rg.attention(q, k, v).values

    def loop() -> Any:
        return attend_one_by_one(flat, sizes)

    def jagged() -> Any:
        return attend(*map(gpu.TorchLevel(lengths, total).jagged, flat)).values()

    def varlen_attn() -> Any:
        ends = np.append(0, lengths).cumsum(dtype=np.int32)
        offsets, longest = torch.from_numpy(ends).to(gpu.DEVICE, non_blocking=True), max(sizes)
        module = import_module("torch.nn.attention.varlen")
        return module.varlen_attn(*flat, offsets, offsets, longest, longest, scale=WIDTH**-0.5)

    both_passes = partial(passes, with_gradients=with_gradients)
    has_flash = dtype == "bfloat16" and varlen.has_flash_attention(upstream)
    forwards = [ours, loop, jagged, *([varlen_attn] if has_flash else [])]
    calls = {forward.__name__: both_passes(forward, flat, upstream) for forward in forwards}
    calls["padded"] = both_passes(
        lambda: attend(*dense, attn_mask=mask[:, None, None]), dense, dense_upstream
    )
    expected = calls["ours"]()
    for name, call in calls.items():
        for wanted, found in zip(expected, call(), strict=True):
            error = (found[mask] if name == "padded" else found).float() - wanted.float()
            if not error.norm() <= _TOLERANCES[dtype] * wanted.float().norm():
                raise AssertionError(f"{name} disagrees with ragged")
    return calls


def report(only: str) -> None:
    print("\n| attention | ms | fastest in torch, ms | ratio |\n|---|--:|--:|--:|")
    for with_gradients, dtype, workload in product((False, True), _TOLERANCES, WORKLOADS):
        name = f"{workload}, {dtype}" + (", with gradients" if with_gradients else "")
        if re.search(only, f"attention {name}"):
            peers = _contenders(WORKLOADS[workload], dtype, with_gradients)
            time, versus = gpu.race(peers.pop("ours"), peers)
            print(f"| {name} | {1e3 * time:.3g} | {versus} |", flush=True)
