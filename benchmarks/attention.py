"""Attention within sequences against torch's."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from transformers import AutoTokenizer

import ragged as rg
from benchmarks.harness import Contest, check_agreement
from benchmarks.lengths import draw_lengths
from benchmarks.timing import Call, time_in_turn
from benchmarks.torch_attention import attend, attend_one_by_one, passes

_HEADS, _WIDTH = 12, 64


def _corpus(path: str | None) -> tuple[rg.RaggedTensor, rg.RaggedTensor]:
    """The ids of each sentence and of each document: those of a file, or else random ones."""
    if path is None:
        rng = np.random.default_rng(0)
        lengths = draw_lengths("sentences", 50_000, rng)[:2040]
        ids = rg.from_lengths(rng.integers(1000, 30_000, lengths.sum()), lengths)
        return ids, rg.flatten(rg.group(ids, [6] * 340))
    words = rg.load(path, "form")["form"]
    tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    sentences, documents = (
        rg.tensor(tokenizer(texts.tolist(), verbose=False).input_ids)
        for texts in (rg.join(words).values, rg.join(words, level=0))
    )
    return sentences, documents


def _contest(lengths: Any, with_gradients: bool) -> Contest:
    """All start from flat values and end with them, except the padded one, which is spared that."""
    torch.manual_seed(0)
    lod = rg.LoD.from_lengths(lengths)
    *flat, upstream = (torch.randn(lod.num_items, _HEADS, _WIDTH) for _ in range(4))
    *dense, dense_upstream = (rg.pad(rg.RaggedTensor(x, lod)).values for x in (*flat, upstream))
    mask = torch.arange(lengths.max()) < torch.tensor(lengths)[:, None]
    sizes, offsets = lengths.tolist(), torch.tensor(lod.offsets())

    def ours() -> Any:
        fresh = rg.LoD.from_lengths(lengths)
        q, k, v = (rg.RaggedTensor(x, fresh) for x in flat)
        return rg.attention(q, k, v).values

    def loop() -> Any:
        return attend_one_by_one(flat, sizes)

    def jagged() -> Any:
        nest = torch.nested.nested_tensor_from_jagged
        return attend(*(nest(x, offsets, max_seqlen=max(sizes)) for x in flat)).values()

    both_passes = partial(passes, with_gradients=with_gradients)
    padded = both_passes(
        lambda: attend(*dense, attn_mask=mask[:, None, None]), dense, dense_upstream
    )
    peers = {f.__name__: both_passes(f, flat, upstream) for f in (loop, jagged)}
    timed = both_passes(ours, flat, upstream)
    check_agreement(Contest(timed, peers | {"padded": _unpadded(padded, mask)}))
    return Contest(timed, peers | {"padded": padded})


def _unpadded(call: Callable[[], tuple[Any, ...]], mask: Any) -> Call:
    return lambda: tuple(x[mask] for x in call())


def _row(name: str, contest: Contest) -> str:
    times = time_in_turn(contest.peers | {"ours": contest.ours}, contest.rounds, 0.1)
    cells = [f"{1e3 * times[each]:.3g}" for each in ("ours", "loop", "padded", "jagged")]
    ratio = min(times[peer] for peer in contest.peers) / times["ours"]
    return f"| {name} | {' | '.join(f'{float(cell):,g}' for cell in cells)} | **{ratio:.2f}x** |"


def report(only: str, check_only: bool, path: str | None) -> None:
    sentences, documents = _corpus(path)
    rng = np.random.default_rng(0)
    workloads = {
        "32 sentences": rng.choice(sentences.lod.lengths(), 32),
        "256 sentences": rng.choice(sentences.lod.lengths(), 256),
        "32 documents": rng.choice(documents.lod.lengths(), 32),
        "4 of 512 to 2,048": rng.integers(512, 2049, 4),
    }
    if check_only:
        for with_gradients in (False, True):
            _contest(workloads["32 sentences"][:4], with_gradients)
        print("attention: the peers agree", flush=True)
        return
    print("\n| attention | ms | loop | padded | jagged | ratio |\n|---|--:|--:|--:|--:|--:|")
    for with_gradients in (False, True):
        for workload, lengths in workloads.items():
            name = workload + (", with gradients" if with_gradients else "")
            if re.search(only, name):
                print(_row(name, _contest(lengths, with_gradients)), flush=True)
