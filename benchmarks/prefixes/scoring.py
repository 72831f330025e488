"""Prompts with several completions: computed once, against the stock model's padded batch."""

import copy
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
import transformers

import ragged as rg
from benchmarks.enabled import smollm
from benchmarks.harness import Contest, check_agreement
from benchmarks.timing import Call, time_in_turn
from ragged.transformers import enable, log_probs, usage


class Job(NamedTuple):
    prompts: list[list[int]]
    completions: list[list[list[int]]]
    trains: bool


# From a model to the log-probability of each token of the completions, flat.
Scorer: TypeAlias = Callable[[Any, Job], Any]


def _job(common: int, prompts: list[int], count: int, lengths: range, trains: bool) -> Job:
    """Random ids, since only their number and what they share decide the time."""
    rng = np.random.default_rng(0)

    def ids(length: int) -> list[int]:
        return list(rng.integers(100, 49_000, length).tolist())

    start = ids(common)
    completions = [[ids(rng.choice(lengths)) for _ in range(count)] for _ in prompts]
    return Job([start + ids(length - common) for length in prompts], completions, trains)


_JOBS = {
    "Few-shot: 4 questions of 4 options": _job(120, [132, 135, 138, 141], 4, range(1, 6), False),
    "Both passes: 1 prompt, 8 completions": _job(0, [128], 8, range(8, 49), True),
    "Both passes: 4 prompts, 2 completions each": _job(
        0, [68, 88, 108, 128], 2, range(8, 49), True
    ),
}


def _padded(rows: list[list[Any]], side: Any = "right") -> tuple[Any, Any]:
    return rg.pad(rg.tensor(rows).to("torch"), side=side)


def _picked(logits: Any, targets: Any) -> Any:
    return logits.log_softmax(-1).gather(1, targets[:, None])[:, 0]


def _by_padding(model: Any, job: Job) -> Any:
    pairs = [(p, c) for p, each in zip(job.prompts, job.completions, strict=True) for c in each]
    ids, mask = _padded([p + c for p, c in pairs])
    rows, columns = _padded([[False] * len(p) + [True] * len(c) for p, c in pairs])[0].nonzero().T
    logits = model(ids, attention_mask=mask.long()).logits
    return _picked(logits[rows, columns - 1], ids[rows, columns])


def _by_cache(model: Any, job: Job) -> Any:
    """The prompts once, and then their completions on the repeated cache."""
    (ids, mask), count = _padded(job.prompts, "left"), len(job.completions[0])
    tails, is_tail = _padded([c for each in job.completions for c in each])
    first = model(ids, attention_mask=mask.long(), use_cache=True, logits_to_keep=1)
    cache = next(x for x in first.values() if isinstance(x, transformers.Cache))
    cache.batch_repeat_interleave(count)
    mask = torch.cat([mask.repeat_interleave(count, 0), is_tail[:, :-1]], 1).long()
    rest = model(tails[:, :-1], mask, None, cache).logits
    logits = torch.cat([first.logits.repeat_interleave(count, 0), rest], 1)
    return _picked(logits[is_tail], tails[is_tail])


def _by_log_probs(model: Any, job: Job) -> Any:
    return log_probs(model, job.prompts, job.completions).values


def _run(scorer: Scorer, model: Any, job: Job) -> Any:
    with torch.set_grad_enabled(job.trains):
        scores = scorer(model, job)
    if job.trains:
        scores.sum().backward()
        model.zero_grad()
    return scores.detach().numpy()


def _row(name: str, job: Job, stock: Any, rounds: int) -> str:
    model = enable(copy.deepcopy(stock))
    ways: dict[str, tuple[Scorer, Any]] = {
        "padded": (_by_padding, stock),
        "cache": (_by_cache, stock),
        "enabled": (_by_padding, model),
        "log_probs": (_by_log_probs, model),
    }
    calls: dict[str, Call] = {
        way: partial(_run, scorer, m, job) for way, (scorer, m) in ways.items()
    }
    found = calls["enabled"]()
    places, computed, _ = usage(model)
    others: dict[str, Any] = {way: call for way, call in calls.items() if way != "enabled"}
    check_agreement(Contest(lambda: found, others, tolerance=1e-3))
    if not rounds:
        return "prefixes: the stock model agrees"
    padded, *times = time_in_turn(calls, rounds, 0).values()
    ratios = [f"{padded / times[0]:.2f}x", *(f"**{padded / x:.2f}x**" for x in times[1:])]
    return f"| {name} | {places:,} | {computed:,} | {padded:.2f} | {' | '.join(ratios)} |"


def report(only: str, check_only: bool) -> None:
    stock = smollm()
    if check_only:
        print(_row("", _job(8, [10, 12], 2, range(2, 4), False), stock, 0), flush=True)
        return
    print("\n| Job | places | computed | padded, s | repeated cache | `enable` | `log_probs` |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, job in _JOBS.items():
        if re.search(only, name):
            print(_row(name, job, stock, 5), flush=True)
