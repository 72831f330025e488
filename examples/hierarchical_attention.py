"""Trains a classifier that attends from words to sentences to documents, with no padding.

The toy task is to tell whether a document's words are longer than is usual in the corpus.
"""

from typing import Any

import numpy as np
import torch
from attention_pooling import documents_from_command_line
from torch.nn.functional import binary_cross_entropy_with_logits as loss_of
from tqdm import trange

import ragged as rg

WIDTH = 16


class Classifier(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.embed = torch.nn.Embedding(vocabulary_size, WIDTH)
        self.queries = torch.nn.Parameter(torch.randn(2, WIDTH) / WIDTH)
        self.classify = torch.nn.Linear(WIDTH, 1)

    def forward(self, ids: rg.RaggedTensor) -> Any:
        x = ids.with_values(self.embed(ids.values))
        for query in self.queries:  # words into sentences, then sentences into documents
            x = rg.sum(x, weights=rg.softmax(np.tanh(x) @ query))
        return self.classify(x)[:, 0]

    def forward_padded(self, ids: rg.RaggedTensor) -> Any:
        """The same model as it is usually written, to compare gradients with."""
        padded, mask = rg.pad(ids)
        x = self.embed(padded)
        for query in self.queries:
            scores = (x.tanh() @ query).masked_fill(~mask, -1e30)
            x, mask = (x * (scores.softmax(-1) * mask)[..., None]).sum(-2), mask.any(-1)
        return self.classify(x)[:, 0]


def main() -> None:
    words = rg.tensor(documents_from_command_line(__doc__), depth=2, names=("doc", "sent"))
    vocabulary, numbers = np.unique(words.values, return_inverse=True)
    ids = words.with_values(numbers).to("torch")
    word_lengths = rg.mean(words.with_values(np.strings.str_len(words.values)), "doc", empty=0)
    labels = torch.tensor(word_lengths > np.median(word_lengths)).double()
    torch.manual_seed(0)
    model = Classifier(len(vocabulary)).double()

    ragged, padded = (
        torch.autograd.grad(loss_of(forward(ids[:64]), labels[:64]), list(model.parameters()))
        for forward in (model.forward, model.forward_padded)
    )
    gap = max((a - b).abs().max() for a, b in zip(ragged, padded, strict=True))
    print(f"gradients differ from those of the padded model by at most {gap:.1e}")

    optimiser, losses = torch.optim.Adam(model.parameters(), lr=0.03), []
    for _ in trange(60, disable=None):
        optimiser.zero_grad()
        loss = loss_of(model(ids), labels)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    print(f"the loss falls from {losses[0]:.4f} to {losses[-1]:.4f}")


if __name__ == "__main__":
    main()
