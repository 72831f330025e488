"""One of two processes that train and evaluate a tagger: stock, enabled, and through `Collator`."""

import json
import sys
from pathlib import Path

import transformers

from ragged.transformers import Collator, enable, usage
from tests.transformers.models import tiny_model
from tests.transformers.test_trainer import IDS, padded

SAMPLES = [{"input_ids": ids, "labels": [x % 3 for x in ids]} for ids in IDS[:17]]


def accuracy(prediction):
    counts = prediction.label_ids != -100
    is_right = (prediction.predictions.argmax(-1) == prediction.label_ids)[counts]
    return {"tokens": len(is_right), "accuracy": float(is_right.mean())}


def run(family, how, folder):
    model = tiny_model(family, "TokenClassification")
    collator = Collator(model) if how == "collator" else padded
    settings = transformers.TrainingArguments(
        folder,
        use_cpu=True,
        ddp_backend="gloo",
        max_steps=2,
        learning_rate=0.01,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    model = enable(model) if how == "enabled" else model
    trainer = transformers.Trainer(
        model, settings, collator, SAMPLES, SAMPLES, compute_metrics=accuracy
    )
    trainer.train()
    metrics = trainer.evaluate()
    skips = how != "stock" and usage(model).computed < usage(model).places
    return {name: metrics[f"eval_{name}"] for name in ("loss", "tokens", "accuracy")} | {
        "skips": skips
    }


if __name__ == "__main__":
    folder, ways = sys.argv[1], ("stock", "enabled", "collator")
    results = {family: [run(family, how, folder) for how in ways] for family in ("bert",)}
    if transformers.TrainingArguments(folder, use_cpu=True).process_index == 0:
        Path(folder, "results.json").write_text(json.dumps(results))
