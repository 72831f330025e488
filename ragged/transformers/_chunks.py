"""The log-probability of one word for each hidden state, with a chunk of the logits at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.autograd.function import once_differentiable
from torch.nn.functional import linear
from torch.utils.checkpoint import checkpoint

from ragged._backend import backend_of
from ragged._types import Array
from ragged.transformers._families import Model

# So many logits are kept for the backward pass. More are cut up, and worked out again there.
_MOST_KEPT, _CHUNK = 1 << 24, 1 << 22


class Scaling(NamedTuple):
    """What becomes of the output layer's numbers on their way to the softmax."""

    factor: float = 1.0
    cap: float | None = None
    temperature: float = 1.0

    def of(self, logits: Array) -> Array:
        logits, factor = backend_of(logits).at_least_float32(logits), self.factor
        if self.cap is not None:
            logits, factor = torch.tanh(logits * (factor / self.cap)), self.cap
        return logits if factor == self.temperature else logits * (factor / self.temperature)


def chosen_log_probs(
    layer: Model, hidden: Array, targets: Array, scaling: Scaling, words: int
) -> Array:
    """`layer` gives a logit for each of so many `words`."""

    def of_rows(hidden: Array, targets: Array) -> Array:
        every = scaling.of(layer(hidden[None])[0]).log_softmax(1)
        return every.gather(1, targets[:, None].to(every.device))[:, 0]

    if len(hidden) * words <= _MOST_KEPT:
        return of_rows(hidden, targets)
    is_plain = type(layer) is nn.Linear and "forward" not in vars(layer)
    if is_plain and type(layer.weight) is nn.Parameter:
        return _ByWords.apply(hidden, layer.weight, layer.bias, targets.to(hidden.device), scaling)
    size = max(_MOST_KEPT // words, 1)
    chunks = zip(hidden.split(size), targets.split(size), strict=True)
    return torch.cat([checkpoint(of_rows, *chunk, use_reentrant=False) for chunk in chunks])


class _ByWords(torch.autograd.Function):  # type: ignore[misc]
    """Cuts the vocabulary, since each chunk of rows would have a gradient for all the weights."""

    @staticmethod
    def forward(
        context: Any, hidden: Array, weight: Array, bias: Array, targets: Array, scaling: Scaling
    ) -> Array:
        hidden = hidden.to(linear(hidden[:0], weight[:0]).dtype)  # which autocast may decide
        chosen = scaling.of(hidden.new_zeros(len(hidden)))
        totals = torch.full_like(chosen, -torch.inf)
        for words, _, raw in _chunks(hidden, weight, bias):
            logits, (columns, is_here) = scaling.of(raw), _within(words, targets)
            chosen = torch.where(is_here, logits.gather(1, columns[:, None])[:, 0], chosen)
            totals = torch.logaddexp(totals, logits.logsumexp(1))
        context.save_for_backward(hidden, weight, bias, targets, totals)
        context.scaling = scaling
        return chosen - totals

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, upstream: Array) -> tuple[Array, ...]:
        hidden, weight, bias, targets, totals = context.saved_tensors
        for_hidden = torch.zeros_like(hidden, dtype=totals.dtype)
        for_weight = torch.empty_like(weight) if context.needs_input_grad[1] else None
        for_bias = torch.empty_like(bias) if context.needs_input_grad[2] else None
        for words, part, raw in _chunks(hidden, weight, bias):
            with torch.enable_grad():
                logits = context.scaling.of(raw.requires_grad_())
            columns, is_here = _within(words, targets)
            slopes = (logits - totals[:, None]).exp_().mul_(-upstream[:, None])
            slopes.scatter_add_(1, columns[:, None], (upstream * is_here)[:, None])
            (slopes,) = torch.autograd.grad(logits, raw, slopes)
            for_hidden += slopes @ part
            if for_weight is not None:
                for_weight[words] = slopes.T @ hidden
            if for_bias is not None:
                for_bias[words] = slopes.sum(0)
        return for_hidden, for_weight, for_bias, None, None


def _chunks(hidden: Array, weight: Array, bias: Array) -> Iterator[tuple[slice, Array, Array]]:
    """Some words, their weights in the dtype of `hidden`, and their logits."""
    size = max(_CHUNK // len(hidden), 1)
    for first in range(0, len(weight), size):
        words = slice(first, min(first + size, len(weight)))
        part, offsets = (x if x is None else x[words].to(hidden.dtype) for x in (weight, bias))
        yield words, part, linear(hidden, part, offsets)


def _within(words: slice, targets: Array) -> tuple[Array, Array]:
    """The column of each target among those words, and whether it is among them at all."""
    nearest = targets.clamp(words.start, words.stop - 1)
    return nearest - words.start, nearest == targets
