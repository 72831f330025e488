"""Through the real `Trainer`, `Collator` gives the loss curve of padded batches."""

import copy
import json
import os
import pickle
import pickletools
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ragged as rg
from tests.transformers.models import PAD, assert_close, some_ids

ROOT = Path(__file__).parents[2]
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


@pytest.mark.parametrize("family", ["llama", "mamba", "roberta"])
def test_samples_that_are_packed_rows(rt, tiny, family):
    model = tiny(family, "MaskedLM" if family == "roberta" else "CausalLM")
    stock, packed = copy.deepcopy(model), rg.pack({"input_ids": IDS, "labels": IDS}, 22)
    fields = packed.fields | {"position_ids": packed.position_ids}
    samples = [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]
    samples[0] = {name: x[: len(max(IDS, key=len))] for name, x in samples[0].items()}
    ids = packed.unpack(packed.fields["input_ids"]).tolist()
    samples.append({"input_ids": [5, 6], "labels": [5, 6], "position_ids": [0, 1]})
    cut = packed.sequence_ids[0, len(samples[0]["input_ids"]) :]
    ids = [row for number, row in enumerate(ids) if number not in cut] + [[5, 6]]
    batch, expected = rt.Collator(model)(samples), rt.forward(model, ids, labels=ids).loss
    for each in (model, stock) if family == "llama" else (model,):
        assert_close(each(**batch).loss, expected)


@pytest.mark.parametrize("head", ["TokenClassification", "SequenceClassification"])
def test_a_collator_serves_a_model_that_was_loaded_again(rt, tiny, tmp_path, head):
    model = tiny("distilbert", head).eval()
    batch = rt.Collator(model)([{"input_ids": row} for row in IDS])
    model.save_pretrained(tmp_path)
    found, expected = (m(**batch).logits for m in (type(model).from_pretrained(tmp_path), model))
    kept = batch["attention_mask"].bool() if found.ndim == 3 else ...
    assert_close(found[kept], expected[kept])


@pytest.mark.skipif(
    sys.platform != "linux", reason="needs Linux, for the name of the loopback interface"
)
def test_training_and_evaluation_on_two_processes(transformers, optional, tmp_path):
    optional("accelerate")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"}
    shared |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "tests.transformers.two_processes", tmp_path]
    environments = [os.environ | shared | {"RANK": n, "LOCAL_RANK": n} for n in "01"]
    processes = [subprocess.Popen(command, env=each, cwd=ROOT) for each in environments]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    results = json.loads((tmp_path / "results.json").read_text())
    for family, (stock, *ours) in results.items():
        assert stock["tokens"] == sum(map(len, IDS[:17]))
        assert [each.pop("skips") for each in (stock, *ours)] == [False, True, True], family
        assert ours == [pytest.approx(stock, rel=1e-5)] * 2
