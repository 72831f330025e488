"""Through the real `Trainer`, `Collator` gives the loss curve of padded batches."""

import pickle
import pickletools

import numpy as np
import pytest

import ragged as rg
from tests.transformers.models import PAD, assert_close, some_ids

IDS = some_ids(np.random.default_rng(0).integers(4, 20, 24))
LABELS = {
    "CausalLM": lambda ids: ids,
    "MaskedLM": lambda ids: [x if x % 2 else -100 for x in ids[:-1]] + ids[-1:],
    "TokenClassification": lambda ids: [x % 3 for x in ids],
    "SequenceClassification": lambda ids: ids[0] % 3,
}


def padded(samples):
    batch = rg.collate(samples, backend="torch")
    ids, mask = rg.pad(batch["input_ids"], PAD)
    labels = batch["label"] if "label" in batch else rg.pad(batch["labels"], -100).values
    return {"input_ids": ids, "attention_mask": mask.long(), "labels": labels}


def losses(transformers, model, collator, samples, folder):
    settings = transformers.TrainingArguments(
        folder,
        use_cpu=True,
        per_device_train_batch_size=4,
        per_device_eval_batch_size=6,
        gradient_accumulation_steps=2,
        num_train_epochs=4,
        learning_rate=0.01,
        logging_steps=1,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    if type(model).__name__ == "GPT2LMHeadModel":
        model.loss_type = "ForCausalLM"  # or Trainer counts each padded row's first label too
    trainer = transformers.Trainer(model, settings, collator, samples, samples)
    trainer.train()
    curve = [step["loss"] for step in trainer.state.log_history if "loss" in step]
    return curve, trainer.evaluate()["eval_loss"]


@pytest.mark.parametrize(
    ("family", "head"),
    [
        ("llama", "CausalLM"),
        ("gpt2", "CausalLM"),
        ("modernbert", "MaskedLM"),
        ("bert", "TokenClassification"),
        ("roberta", "SequenceClassification"),
        ("qwen3", "SequenceClassification"),
    ],
)
def test_the_loss_curve(transformers, rt, tiny, optional, tmp_path, family, head):
    optional("accelerate")
    name = "label" if head == "SequenceClassification" else "labels"
    samples = [{"input_ids": x, "attention_mask": [1] * len(x), name: LABELS[head](x)} for x in IDS]
    model = tiny(family, head)
    collator = pickle.loads(pickle.dumps(rt.Collator(model)))
    found = losses(transformers, model, collator, samples, tmp_path)
    expected = losses(transformers, tiny(family, head, "sdpa"), padded, samples, tmp_path)
    assert_close(found, expected, 1e-4)
    assert len(found[0]) == 12
    assert sum(found[0][-3:]) < 0.9 * sum(found[0][:3])


def test_a_pickled_collator_has_no_weights_and_no_private_names(rt, tiny):
    stored = pickle.dumps(rt.Collator(tiny("llama", "CausalLM", vocab_size=10_000)))
    assert len(stored) < 3000
    names = [x for _, x, _ in pickletools.genops(stored) if str(x).startswith("ragged.")]
    assert names == ["ragged.transformers"]
