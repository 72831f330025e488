"""Other libraries' programs whose rows share a prompt, with `enable` added and without it."""

import logging
import re
from collections.abc import Callable
from typing import Any

import datasets
import numpy as np
import transformers
import trl
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from benchmarks.enabled import Program, one_epoch, race, sentences, smollm
from benchmarks.timing import Call

_TRAINING = {"bf16": False, "logging_steps": 1}


def _passages(texts: list[str], count: int) -> list[str]:
    """Of eight sentences each, from the end of the list."""
    return [" ".join(texts[::-1][8 * i : 8 * i + 8]) for i in range(count)]


def _losses(trainer: Any) -> Call:
    trainer.remove_callback(transformers.PrinterCallback)

    def train() -> Any:
        transformers.set_seed(0)
        trainer.train()
        steps = (step for step in trainer.state.log_history if "loss" in step)
        return np.array([[step["loss"], step["grad_norm"]] for step in steps])

    return train


def _dpo(line: Callable[[Any], Any], texts: list[str]) -> Call:
    answers = [f" {text}" for text in texts[:8]]
    pairs = {"prompt": _passages(texts, 4), "chosen": answers[:4], "rejected": answers[4:]}
    settings = one_epoch(trl.DPOConfig, per_device_train_batch_size=4, **_TRAINING)
    data = datasets.Dataset.from_dict(pairs)
    return _losses(trl.DPOTrainer(line(smollm()), line(smollm()), settings, train_dataset=data))


def _grpo(line: Callable[[Any], Any], texts: list[str]) -> Call:
    def reward(completions: list[str], **_: Any) -> list[float]:
        return [float(len(text)) for text in completions]

    sizes = {"per_device_train_batch_size": 8, "num_generations": 8, "max_completion_length": 32}
    settings = one_epoch(trl.GRPOConfig, **sizes, **_TRAINING)
    data = datasets.Dataset.from_dict({"prompt": _passages(texts, 1)})
    return _losses(trl.GRPOTrainer(line(smollm()), reward, settings, data))


def _lm_eval(line: Callable[[Any], Any], texts: list[str]) -> Call:
    """After one passage, each of eight sentences is a question. Its options are a few words."""
    (passage,), options = _passages(texts, 1), [" ".join(x.split()[:3]) for x in texts[8:40]]
    pairs = [(f"{passage}\n{texts[i // 4]}\nAnswer:", f" {x}") for i, x in enumerate(options)]
    requests = [Instance("loglikelihood", {}, pair, 0) for pair in pairs]
    model = line(HFLM(smollm(), batch_size=16))
    return lambda: np.array(model.loglikelihood(requests, disable_tqdm=True))


_PROGRAMS: dict[str, Program] = {
    "TRL's `DPOTrainer`, a step of 4 pairs": _dpo,
    "TRL's `GRPOTrainer`, a step of 8 completions": _grpo,
    "lm-eval's `loglikelihood`, 32 requests": _lm_eval,
}


def report(only: str, path: str | None) -> None:
    datasets.disable_progress_bars()
    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    print("\n| Program | places | computed | s | without, s | ratio |\n|---|--:|--:|--:|--:|--:|")
    for name, program in _PROGRAMS.items():
        if re.search(only, name):
            (places, computed, _), times = race(program, sentences(path))
            print(f"| {name} | {places:,} | {computed:,} | {times} |", flush=True)
