"""Models on a GPU, enabled and not. The weights are random, since they do not change the time."""

import copy
import re
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
import transformers

import ragged as rg
from benchmarks import gpu
from benchmarks.lengths import draw_lengths
from benchmarks.scorers import draw_job, ways_to_score
from benchmarks.timing import Call, time_in_turn
from ragged.transformers import enable, usage

BERT_BASE = transformers.BertConfig()
HALF_A_BILLION = transformers.Qwen2Config(  # the shape of Qwen2.5-0.5B
    hidden_size=896,
    intermediate_size=4864,
    num_hidden_layers=24,
    num_attention_heads=14,
    num_key_value_heads=2,
    tie_word_embeddings=True,
)
BATCH_SIZES, BATCHES = (256, 32), 4
SHARED_PROMPTS = draw_job(0, [500] * 4, 8, range(140, 141), trains=True)
_WAYS = {"enabled": "`enable`", "log_probs": "`log_probs`", "cache": "stock on a repeated cache"}


def seconds(calls: dict[str, Call]) -> dict[str, float]:
    return time_in_turn(calls, rounds=3, seconds=0.15, wait=torch.cuda.synchronize)


def _built(kind: Any, config: Any, dtype: str) -> Any:
    torch.manual_seed(0)
    with torch.device(gpu.DEVICE):
        return kind.from_config(config, dtype=dtype)


def _batches(size: int) -> list[dict[str, Any]]:
    """Padded to the longest of each, and on the device, as a trainer gives them."""
    rng = np.random.default_rng(0)
    lengths = draw_lengths("sentences", 50 * size * BATCHES, rng)[: size * BATCHES]
    ids = rg.from_lengths(rng.integers(1, BERT_BASE.vocab_size, lengths.sum()), lengths)
    padded = (rg.pad(ids[i * size : (i + 1) * size].to(gpu.DEVICE)) for i in range(BATCHES))
    return [{"input_ids": values, "attention_mask": mask.long()} for values, mask in padded]


def _embed(model: Any, batches: list[dict[str, Any]]) -> Any:
    with torch.inference_mode():
        return torch.cat([model(**batch).pooler_output for batch in batches])


def _train(model: Any, batches: list[dict[str, Any]]) -> None:
    """Both passes, with dropout. An optimiser would take the same time either way."""
    for batch in batches:
        model(**batch).pooler_output.float().square().mean().backward()
        model.zero_grad()


def _check(name: str, found: Any, expected: Any) -> None:
    """The rounding of bfloat16 adds up over the layers."""
    found, expected = torch.as_tensor(found).float(), torch.as_tensor(expected).float()
    if not (found - expected).norm() <= 0.1 * expected.norm():
        raise AssertionError(f"{name} disagrees with the stock model")


def _row(name: str, model: Any, stock: float, ours: float) -> None:
    share = "" if model is None else f"{usage(model).computed / usage(model).places:.0%}"
    cells = share, f"{1e3 * stock:.3g}", f"{1e3 * ours:.3g}"
    print(f"| {name} | {' | '.join(cells)} | **{stock / ours:.2f}x** |", flush=True)


def _bert_rows(only: str, dtype: str) -> None:
    stock = None
    for (job, run), size in product({"embedding": _embed, "training": _train}.items(), BATCH_SIZES):
        if not re.search(only, name := f"BERT-base, {dtype}: {job} on {size} sentences"):
            continue
        stock = stock or _built(transformers.AutoModel, BERT_BASE, dtype)
        model, batches = enable(copy.deepcopy(stock.eval())), _batches(size)
        _check(name, _embed(model, batches), _embed(stock, batches))
        models = {"stock": stock.train(run is _train), "ours": model.train(run is _train)}
        times = seconds({side: partial(run, each, batches) for side, each in models.items()})
        _row(name, model, times["stock"] / BATCHES, times["ours"] / BATCHES)


def _decoder_rows(only: str) -> None:
    if not re.search(only, name := "0.5B decoder, bfloat16: shared prompts"):
        return
    stock = _built(transformers.AutoModelForCausalLM, HALF_A_BILLION, "bfloat16")
    calls, model = ways_to_score(stock, SHARED_PROMPTS)
    expected = calls["padded"]()
    for way, call in calls.items():
        found = call()
        _check(way, found - expected.mean(), expected - expected.mean())
    for way, title in _WAYS.items():
        times = seconds({each: calls[each] for each in ("padded", way)})
        _row(f"{name}, {title}", model if way != "cache" else None, times["padded"], times[way])


def report(only: str) -> None:
    print("\n| model | places computed | stock, ms | ours, ms | ratio |\n|---|--:|--:|--:|--:|")
    for dtype in ("bfloat16", "float32"):
        _bert_rows(only, dtype)
    _decoder_rows(only)
