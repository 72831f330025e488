"""A small job for each trainer: `python training.py NAME FOLDER` writes what each process saw."""

import json
import os
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from torch import nn

import ragged as rg

LENGTHS, EPOCHS, RATE = [1 + i % 5 for i in range(24)], 3, 0.15
SAMPLES = [
    {"number": i, "ids": [i] * n, "labels": [i % 2] * n, "words": ["word"] * n}
    for i, n in enumerate(LENGTHS)
]


class Tagger(nn.Module):
    """Notes each batch that it is given."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Embedding(len(SAMPLES), 4), nn.Tanh(), nn.Linear(4, 2))
        self.batches, self.losses = [], []

    def forward(self, number, ids, labels, words):
        assert ids.device == labels.device == self.layers[0].weight.device
        assert rg.first(ids).tolist() == number.tolist()
        assert words.lod == ids.lod
        loss = nn.functional.cross_entropy(self.layers(ids), labels)
        self.batches.append(number.tolist())
        self.losses.append(loss.item())
        return {"loss": loss}


def loader(collate=rg.collate, **options):
    sampler = rg.TokenBudgetSampler(LENGTHS, 10)
    return torch.utils.data.DataLoader(
        SAMPLES, batch_sampler=sampler, collate_fn=collate, **options
    )


def train(model, batches, optimiser, backward, set_epoch=lambda epoch: None):
    for epoch in range(EPOCHS):
        set_epoch(epoch)
        for batch in batches:
            optimiser.zero_grad()
            backward(model(**batch)["loss"])
            optimiser.step()


def with_workers(model, _):
    collate = partial(rg.collate, backend="torch")
    batches = loader(collate, num_workers=2, persistent_workers=True, timeout=100)
    optimiser = torch.optim.Adam(model.parameters(), RATE)
    train(model, batches, optimiser, torch.Tensor.backward, batches.batch_sampler.set_epoch)


def check_gathering(accelerator):
    collate, gathered = partial(rg.collate, backend="torch"), []
    for batch in accelerator.prepare(
        torch.utils.data.DataLoader(SAMPLES[:5], 2, collate_fn=collate)
    ):
        gathered += accelerator.gather_for_metrics(batch["ids"])
        with pytest.raises(TypeError, match="pass each one by itself"):
            accelerator.gather_for_metrics(batch)
    assert [ids.tolist() for ids in gathered] == [sample["ids"] for sample in SAMPLES[:5]]


def with_accelerate(model, _):
    from accelerate import Accelerator

    accelerator, optimiser = Accelerator(cpu=True), torch.optim.Adam(model.parameters(), RATE)
    train(*accelerator.prepare(model, loader(), optimiser), accelerator.backward)
    if accelerator.num_processes > 1:
        check_gathering(accelerator)
    accelerator.end_training()


def with_lightning(model, folder):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = model

        def training_step(self, batch):
            loss = self.model(**batch)["loss"]
            self.log("loss", loss, on_epoch=True)
            return loss

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), RATE)

    quiet = ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"]
    options = dict.fromkeys(quiet, False) | {"accelerator": "cpu", "default_root_dir": folder}
    lightning.Trainer(max_epochs=EPOCHS, **options).fit(Module(), loader())


def with_trainer(model, folder):
    from transformers import Trainer, TrainingArguments

    arguments = TrainingArguments(
        folder,
        num_train_epochs=EPOCHS,
        per_device_train_batch_size=4,
        learning_rate=RATE,
        lr_scheduler_type="constant",
        use_cpu=True,
        report_to="none",
        save_strategy="no",
        disable_tqdm=True,
    )
    Trainer(model, arguments, data_collator=rg.collate, train_dataset=SAMPLES).train()


if __name__ == "__main__":
    name, folder = sys.argv[1:]
    model = Tagger()
    globals()[f"with_{name}"](model, folder)
    weights = model.layers[0].weight.tolist()
    report = {"batches": model.batches, "losses": model.losses, "weights": weights}
    Path(folder, f"{os.environ.get('RANK', '0')}.json").write_text(json.dumps(report))
