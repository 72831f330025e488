"""The ways to score prompts that have several completions."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
import transformers

import ragged as rg
from benchmarks.timing import Call
from ragged.transformers import enable, log_probs

WORDS = 49_000


class Job(NamedTuple):
    prompts: list[list[int]]
    completions: list[list[list[int]]]
    trains: bool


# From a model to the log-probability of each token of the completions, flat.
Scorer: TypeAlias = Callable[[Any, Job], Any]


def draw_job(common: int, prompts: list[int], count: int, lengths: range, trains: bool) -> Job:
    """Random ids, since only their number and what they share decide the time."""
    rng = np.random.default_rng(0)

    def ids(length: int) -> list[int]:
        return list(rng.integers(100, WORDS, length).tolist())

    start = ids(common)
    completions = [[ids(rng.choice(lengths)) for _ in range(count)] for _ in prompts]
    return Job([start + ids(length - common) for length in prompts], completions, trains)


def _padded(model: Any, rows: list[list[Any]], side: Any = "right") -> tuple[Any, Any]:
    return rg.pad(rg.tensor(rows).to(model.device), side=side)


def _picked(logits: Any, targets: Any) -> Any:
    return logits.float().log_softmax(-1).gather(1, targets[:, None])[:, 0]


def _by_padding(model: Any, job: Job) -> Any:
    pairs = [(p, c) for p, each in zip(job.prompts, job.completions, strict=True) for c in each]
    ids, mask = _padded(model, [p + c for p, c in pairs])
    is_scored, _ = _padded(model, [[False] * len(p) + [True] * len(c) for p, c in pairs])
    rows, columns = is_scored.nonzero().T
    logits = model(ids, attention_mask=mask.long()).logits
    return _picked(logits[rows, columns - 1], ids[rows, columns])


def _by_cache(model: Any, job: Job) -> Any:
    """The prompts once, and then their completions on the repeated cache."""
    (ids, mask), count = _padded(model, job.prompts, "left"), len(job.completions[0])
    tails, is_tail = _padded(model, [c for each in job.completions for c in each])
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
    return scores.detach().cpu().numpy()


def ways_to_score(stock: Any, job: Job) -> tuple[dict[str, Call], Any]:
    """A call for each way, the stock model's first; and the enabled model."""
    model = enable(copy.deepcopy(stock))
    calls: dict[str, Call] = {
        "padded": partial(_run, _by_padding, stock, job),
        "cache": partial(_run, _by_cache, stock, job),
        "enabled": partial(_run, _by_padding, model, job),
        "log_probs": partial(_run, _by_log_probs, model, job),
    }
    return calls, model
