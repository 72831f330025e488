"""Programs that people already run, with `enable` added and without it."""

import re
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import datasets
import numpy as np
import sentence_transformers as st
import transformers
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

from benchmarks.harness import Contest, check_agreement
from benchmarks.timing import Call, time_in_turn
from ragged.transformers import Collator, Usage, enable, model_inputs, usage

MINILM, MPNET = "sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/all-mpnet-base-v2"
_SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
_SAMPLE = Path(__file__).parents[1] / "examples/sample.conllu"
_BATCH = 32

# From the line that is added, or one that does nothing, and the texts.
Program: TypeAlias = Callable[[Callable[[Any], Any], list[str]], Call]


def smollm() -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(_SMOLLM, dtype="float32")


def _encoding(name: str, per_call: int, line: Callable[[Any], Any], texts: list[str]) -> Call:
    """`encode` sorts what it is given by length, so calls of one batch leave it shuffled."""
    model = line(st.SentenceTransformer(name, device="cpu"))
    calls = [texts[start : start + per_call] for start in range(0, len(texts), per_call)]
    return lambda: np.concatenate([model.encode(each) for each in calls])


def _unpadded(line: Callable[[Any], Any], texts: list[str]) -> Call:
    return _encoding(MINILM, _BATCH, line, [text for text in texts for _ in range(_BATCH)])


def _reranking(line: Callable[[Any], Any], texts: list[str]) -> Call:
    model = line(st.CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2", device="cpu"))
    counts = np.random.default_rng(0).integers(1, 6, len(texts) // 5)
    passages = [" ".join(texts[5 * i : 5 * i + count]) for i, count in enumerate(counts)]
    return lambda: model.predict([("Where can I get a good meal?", text) for text in passages])


def _pipeline(task: str, name: str, line: Callable[[Any], Any], texts: list[str]) -> Call:
    pipeline = line(transformers.pipeline(task, name, device="cpu"))
    options = {"top_k": None} if task == "text-classification" else {}
    return lambda: np.array(
        [each["score"] for text in pipeline(texts, batch_size=_BATCH, **options) for each in text]
    )


def one_epoch(kind: Any = transformers.TrainingArguments, **options: Any) -> Any:
    """One epoch. The learning rate is 0, so that each is like the first."""
    return kind(
        tempfile.gettempdir(),
        use_cpu=True,
        num_train_epochs=1,
        learning_rate=0.0,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        **{"per_device_train_batch_size": _BATCH} | options,
    )


def _epoch(trainer: Any) -> Call:
    trainer.remove_callback(transformers.PrinterCallback)
    return lambda: trainer.train() and None  # dropout keeps the two from agreeing


def _training_on_pairs(line: Callable[[Any], Any], texts: list[str]) -> Call:
    model = line(st.SentenceTransformer(MINILM, device="cpu"))
    data = datasets.Dataset.from_dict({"anchor": texts[::2], "positive": texts[1::2]})
    settings = one_epoch(st.SentenceTransformerTrainingArguments)
    loss = MultipleNegativesRankingLoss(model)
    return _epoch(st.SentenceTransformerTrainer(model, settings, data, loss=loss))


def _training_a_classifier(line: Callable[[Any], Any], texts: list[str]) -> Call:
    model = line(transformers.AutoModelForSequenceClassification.from_pretrained(MINILM))
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    samples = [{**tokenizer(text), "label": len(text) % 2} for text in texts]
    collator = transformers.DataCollatorWithPadding(tokenizer)
    return _epoch(transformers.Trainer(model, one_epoch(), collator, samples))


def _training_a_language_model(line: Callable[[Any], Any], texts: list[str]) -> Call:
    """The peer is not the stock model, but the one row that `model_inputs` makes."""
    model = smollm()
    ids = transformers.AutoTokenizer.from_pretrained(_SMOLLM)(texts).input_ids

    def one_row(samples: list[dict[str, list[int]]]) -> Any:
        rows = [sample["input_ids"] for sample in samples]
        return model_inputs(model, rows, labels=rows)

    collator = one_row if line is _unchanged else Collator(line(model))
    samples = [{"input_ids": row, "labels": row} for row in ids]
    return _epoch(transformers.Trainer(model, one_epoch(), collator, samples))


# With the number of sentences that each takes.
_PROGRAMS: dict[str, tuple[Program, int]] = {
    "MiniLM, `encode` of 2,001 sentences": (partial(_encoding, MINILM, 2001), 2001),
    "MiniLM, `encode` of 32 at a time": (partial(_encoding, MINILM, _BATCH), 512),
    "MPNet, `encode` of 32 at a time": (partial(_encoding, MPNET, _BATCH), 256),
    "`CrossEncoder.predict`, 48 passages": (_reranking, 240),
    "NER pipeline, BERT": (partial(_pipeline, "ner", "dslim/bert-base-NER"), 256),
    "Classification pipeline, DistilBERT": (
        partial(_pipeline, "text-classification", _SENTIMENT),
        256,
    ),
    "MiniLM, sentence-transformers' trainer": (_training_on_pairs, 512),
    "MiniLM, `Trainer`": (_training_a_classifier, 512),
    "MiniLM, batches with no padding": (_unpadded, 8),
    "MiniLM, one sentence at a time": (partial(_encoding, MINILM, 1), 64),
    "SmolLM2, `Collator` against one row": (_training_a_language_model, 64),
}


def _unchanged(model: Any) -> Any:
    return model


def sentences(path: str | None) -> list[str]:
    """Shuffled, and repeated if the file has too few."""
    texts = re.findall(r"(?m)^# text = (.+)", Path(path or _SAMPLE).read_text(encoding="utf-8"))
    return [texts[i % len(texts)] for i in np.random.default_rng(0).permutation(2001)]


def race(program: Program, texts: list[str]) -> tuple[Usage, str]:
    """What one run computed; and the cells of a table, for the two times and their ratio."""
    enabled = []

    def line(model: Any) -> Any:
        enabled.append(enable(model))
        return model

    calls = {"ours": program(line, texts), "stock": program(_unchanged, texts)}
    if (found := calls["ours"]()) is not None:
        check_agreement(Contest(lambda: found, {"stock": calls["stock"]}, tolerance=1e-3))
    counts = usage(enabled[0])
    rounds = int(np.clip(15 / time_in_turn({"": calls["ours"]}, 1, 0)[""], 3, 15))
    ours, stock = time_in_turn(calls, rounds, 0.1).values()
    return counts, f"{ours:.2f} | {stock:.2f} | **{stock / ours:.2f}x**"


def report(only: str, check_only: bool, path: str | None) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    texts = sentences(path)
    if check_only:
        ours, stock = (_encoding(MINILM, _BATCH, line, texts[:40]) for line in (enable, _unchanged))
        check_agreement(Contest(ours, {"stock": stock}, tolerance=1e-3))
        print("enabled: the stock model agrees", flush=True)
        return
    print("\n| Program | places computed | s | without, s | ratio |\n|---|--:|--:|--:|--:|")
    for name, (program, count) in _PROGRAMS.items():
        if re.search(only, name):
            (places, computed, _), times = race(program, texts[:count])
            print(f"| {name} | {computed / places:.0%} | {times} |", flush=True)
