"""A real sentence encoder with no padding, against padded batches. All start from lists of ids."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel

import ragged as rg
from benchmarks.harness import Contest, check_agreement
from benchmarks.timing import Call, time_in_turn
from ragged.transformers import forward

NAME = "sentence-transformers/all-MiniLM-L6-v2"
_SENTENCES, _BATCH = 512, 32

Ids: TypeAlias = list[list[int]]
Embed: TypeAlias = Callable[[Ids], Any]


def _embed_ragged(model: Any, ids: Ids) -> Any:
    return rg.mean(forward(model, ids).last_hidden_state)


def _embed_padded(model: Any, ids: Ids) -> Any:
    padded = pad_sequence([torch.tensor(row) for row in ids], batch_first=True)
    mask = torch.arange(padded.shape[1]) < torch.tensor(list(map(len, ids)))[:, None]
    hidden = model(input_ids=padded, attention_mask=mask).last_hidden_state
    return (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def _batches(ids: Ids) -> list[Ids]:
    return [ids[start : start + _BATCH] for start in range(0, len(ids), _BATCH)]


def _in_turn(embed: Embed, ids: Ids) -> Any:
    with torch.inference_mode():
        return torch.cat([embed(batch) for batch in _batches(ids)])


def _by_length(embed: Embed, ids: Ids) -> Any:
    order = np.argsort([-len(row) for row in ids])
    return _in_turn(embed, [ids[i] for i in order])[order.argsort()]


def _models() -> tuple[Any, Any]:
    ours, theirs = (
        AutoModel.from_pretrained(NAME, attn_implementation=x) for x in ("ragged", "sdpa")
    )
    return ours, theirs


def _embedding(ids: Ids) -> Contest:
    ours, theirs = _models()
    padded = partial(_embed_padded, theirs)
    return Contest(
        partial(_in_turn, partial(_embed_ragged, ours), ids),
        {"padded": partial(_in_turn, padded, ids), "sorted": partial(_by_length, padded, ids)},
        tolerance=1e-3,
    )


def _epoch(model: Any, embed: Callable[[Any, Ids], Any], ids: Ids) -> Call:
    """With dropout. The learning rate is 0, so that every epoch is like the first."""
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=0, fused=True)

    def call() -> None:
        for batch in _batches(ids):
            embed(model, batch).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()

    return call


def _training(ids: Ids) -> Contest:
    ours, theirs = _models()
    return Contest(_epoch(ours, _embed_ragged, ids), {"padded": _epoch(theirs, _embed_padded, ids)})


def check(sentences: rg.RaggedTensor) -> None:
    check_agreement(_embedding(sentences.tolist()))


def report(only: str, sentences: rg.RaggedTensor) -> None:
    shuffled = sentences[np.random.default_rng(0).permutation(len(sentences))[:_SENTENCES]]
    rows = {
        "embedding, in the file's order": (_embedding, sentences[:_SENTENCES]),
        "embedding, shuffled": (_embedding, shuffled),
        "training, shuffled": (_training, shuffled),
    }
    print("\n| MiniLM | s | padded as they come, s | padded after sorting, s |\n|---|--:|--:|--:|")
    for name, (build, ids) in rows.items():
        if not re.search(only, f"MiniLM {name}"):
            continue
        contest = build(ids.tolist())
        if build is _embedding:  # dropout keeps the two from agreeing in training
            check_agreement(contest)
        times = time_in_turn(contest.peers | {"ours": contest.ours}, contest.rounds, 0.1)
        cells = [
            f"{times[peer]:.2f}: **{times[peer] / times['ours']:.2f}x**" if peer in times else ""
            for peer in ("padded", "sorted")
        ]
        print(f"| {name} | {times['ours']:.2f} | {' | '.join(cells)} |", flush=True)
