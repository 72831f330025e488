"""Training steps of the hierarchical attention example, compiled and not."""

import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import binary_cross_entropy_with_logits as loss_of

import ragged as rg
from benchmarks.harness import Contest
from benchmarks.timing import Call
from benchmarks.workloads import Workload

sys.path.append(str(Path(__file__).parents[1] / "examples"))

from hierarchical_attention import Classifier

_STEPS, _DOCUMENTS, _VOCABULARY = 10, 32, 10_000


@cache
def _model() -> Classifier:
    torch.manual_seed(0)
    return Classifier(_VOCABULARY)


def _batches(w: Workload) -> list[rg.RaggedTensor]:
    ids = w.x.with_values(torch.from_numpy(w.rng.integers(0, _VOCABULARY, w.total)))
    return [ids[step * _DOCUMENTS : (step + 1) * _DOCUMENTS].copy() for step in range(_STEPS)]


def _steps(forward: Callable[..., Any], batches: list[Any]) -> Call:
    """Forward and backward on each batch. It returns the last gradients."""
    parameters, labels = list(_model().parameters()), (torch.arange(_DOCUMENTS) % 2).float()

    def call() -> object:
        for batch in batches:
            logits = forward(*batch)
            gradients = torch.autograd.grad(loss_of(logits, labels[: len(logits)]), parameters)
        return gradients

    return call


def _ragged_steps(forward: Callable[..., Any], batches: list[rg.RaggedTensor]) -> Call:
    """Each step builds its LoD afresh, as one in a training loop does."""
    parts = [(x.values, [x.lod.lengths(0), x.lod.lengths(1)]) for x in batches]
    return _steps(lambda values, lengths: forward(rg.from_lengths(values, lengths)), parts)


def _against(peer: str, steps: Call, batches: list[rg.RaggedTensor]) -> Contest:
    ours = _ragged_steps(torch.compile(_model(), fullgraph=True), batches)
    return Contest(ours, {peer: steps}, tolerance=1e-3, keeps_result=False, rounds=30)


def against_eager(w: Workload) -> Contest:
    batches = _batches(w)
    return _against("eager", _ragged_steps(_model(), batches), batches)


def against_padded(w: Workload) -> Contest:
    """The peer is compiled too, and its batches are padded beforehand."""
    batches = _batches(w)
    forward = torch.compile(_model().forward_padded, fullgraph=True, dynamic=True)
    return _against("padded", _steps(forward, list(map(rg.pad, batches))), batches)
