"""Trains a classifier that attends from words to sentences to documents, with no padding.

The toy task is to tell whether a document's words are longer than is usual in the corpus.
"""

import argparse
from functools import partial
from typing import Any

import numpy as np
import torch
from attention_pooling import words_from_command_line
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as loss_of
from tqdm import trange

import ragged as rg

WIDTH = 32


def scorer() -> nn.Module:
    """Ordinary layers, which give each item a score."""
    project, query = nn.Linear(WIDTH, WIDTH, bias=False), nn.Linear(WIDTH, 1, bias=False)
    return nn.Sequential(project, nn.Tanh(), query)


class Classifier(nn.Module):  # type: ignore[misc]
    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(vocabulary_size, WIDTH)
        self.scorers = nn.ModuleList([scorer(), scorer()])
        self.classify = nn.Linear(WIDTH, 1)

    def forward(self, ids: rg.RaggedTensor) -> Any:
        x = self.embed(ids)
        for score in self.scorers:  # words into sentences, then sentences into documents
            x = rg.sum(x, weights=rg.softmax(score(x)[..., 0]))
        return self.classify(x)[:, 0]

    def forward_padded(self, ids: Any, mask: Any) -> Any:
        """The same model as it is usually written, to compare with."""
        x = self.embed(ids)
        for score in self.scorers:
            weights = score(x)[..., 0].masked_fill(~mask, -1e30).softmax(-1) * mask
            x, mask = (x * weights[..., None]).sum(-2), mask.any(-1)
        return self.classify(x)[:, 0]


def gap_from_padded(model: Classifier, ids: rg.RaggedTensor, labels: Any) -> float:
    """The largest difference between the gradients with padding and without."""
    ragged, padded = (
        torch.autograd.grad(loss_of(logits, labels), list(model.parameters()))
        for logits in (model(ids), model.forward_padded(*rg.pad(ids)))
    )
    return max(float((a - b).abs().max()) for a, b in zip(ragged, padded, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true", help="train through torch.compile")
    words = words_from_command_line(parser)
    vocabulary, numbers = np.unique(words.values, return_inverse=True)
    word_lengths = rg.mean(words.map(np.strings.str_len), "doc", empty=0)
    samples = list(
        zip(words.with_values(numbers), word_lengths > np.median(word_lengths), strict=True)
    )
    collate = partial(rg.collate, backend="torch", dtypes={0: "int64", 1: "float64"})

    torch.manual_seed(0)
    model = Classifier(len(vocabulary)).double()
    gap = gap_from_padded(model, *collate(samples[:64]))
    print(f"gradients differ from those of the padded model by at most {gap:.1e}")

    loader = torch.utils.data.DataLoader(samples, 32, shuffle=True, collate_fn=collate)
    forward = torch.compile(model, fullgraph=True) if parser.parse_args().compile else model
    optimiser, losses = torch.optim.Adam(model.parameters(), lr=0.01), []
    for _ in trange(20, disable=None):
        total = 0.0
        for ids, labels in loader:
            optimiser.zero_grad()
            loss = loss_of(forward(ids), labels)
            loss.backward()
            optimiser.step()
            total += loss.item() * len(ids)
        losses.append(total / len(samples))
    print(f"the loss falls from {losses[0]:.4f} to {losses[-1]:.4f}")


if __name__ == "__main__":
    main()
