"""The route for any model that obeys its mask: a few groups of sequences of similar length."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ragged._core import range_indices
from ragged._lod import innermost
from ragged._types import Integers
from ragged.transformers._families import Model
from ragged.transformers._host import on_device
from ragged.transformers._outputs import Part
from ragged.transformers._tokens import (
    PER_TOKEN,
    Call,
    Tokens,
    inputs_of,
    padded_on,
)

# What one more call of a model costs, in places. A GPU is idle unless it has thousands.
_CALL_ON_A_CPU, _CALL_ELSEWHERE = 24, 4096


def run(body: Model, forward: Callable[..., Any], call: Call, tokens: Tokens) -> list[Part]:
    flat = {k: tokens.gather(call[k]) for k in PER_TOKEN if call.get(k) is not None}
    fills = {"input_ids": getattr(body.config, "pad_token_id", None) or 0}
    inputs, lengths, parts = inputs_of(flat), tokens.sequences.lengths(), []
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    for group in _split(order, lengths, _CALL_ON_A_CPU if inputs.is_cpu else _CALL_ELSEWHERE):
        layout = padded_on("right", lengths[group])
        chosen = range_indices(tokens.sequences.offsets()[group], innermost(layout.sequences))
        index = on_device(chosen, inputs)
        batch = {k: layout.scatter(x[index], fills.get(k, 0)) for k, x in flat.items()}
        batch["attention_mask"] = on_device(layout.mask, inputs).long()
        parts.append(Part(forward(**call | batch), layout, chosen, group))
    return parts


def _split(order: Integers, lengths: Integers, cost: int) -> list[Integers]:
    """Cuts sequences, the longest first, wherever that saves more places than a call costs."""
    savings = (lengths[order[0]] - lengths[order]) * np.arange(len(order), 0, -1)
    if savings[cut := savings.argmax()] <= cost:
        return [order]
    return _split(order[:cut], lengths, cost) + _split(order[cut:], lengths, cost)
