"""Hooks on a base model, for what its keywords alone cannot put right.

They do nothing unless a call has `cu_seq_lens_q`. A pickled model names them, so they cannot move.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import torch

from ragged._ops.reduce import first, mean
from ragged._tensor.tensor import RaggedTensor
from ragged._types import Array
from ragged.transformers._attention import segments_in
from ragged.transformers._models import IMPLEMENTATION, Model, family_of, implementation_of

# Their places in the output of a base model.
_HIDDEN_STATES, _POOLER_OUTPUT = 0, 1


def prepare(model: Model) -> None:
    base = model.base_model
    if not hasattr(base, "has_ragged_hooks"):
        base.register_forward_pre_hook(read_segments, with_kwargs=True)
        base.register_forward_hook(pool_each_sequence, with_kwargs=True)
        base.has_ragged_hooks = True


def read_segments(base: Model, arguments: Any, keywords: dict[str, Any]) -> Any:
    """Reads the offsets once for all the layers, and stops a mask of all pairs from being built."""
    if keywords.get("cu_seq_lens_q") is None:
        return None
    keywords = keywords | {"ragged_segments": segments_in(keywords)}
    if implementation_of(base.config) == IMPLEMENTATION and keywords.get("attention_mask") is None:
        # transformers passes on a mask with four axes as it is.
        keywords["attention_mask"] = torch.ones((1, 1, 0, 0), dtype=torch.bool)
    return arguments, keywords


def pool_each_sequence(base: Model, arguments: Any, keywords: dict[str, Any], output: Any) -> Any:
    """Pools each sequence for a pooler or a classifier, which would pool each row of the batch."""
    pooler, chosen = getattr(base, "pooler", None), keywords.get("pooled_tokens")
    if "ragged_segments" not in keywords or (pooler is None and chosen is None):
        return None
    hidden = RaggedTensor(output[_HIDDEN_STATES].flatten(0, 1), keywords["ragged_segments"])
    if pooler is not None:
        output = _replaced(output, _POOLER_OUTPUT, pooler_output(pooler, hidden))
    if chosen is not None:
        pooled = mean(hidden[RaggedTensor(chosen.flatten().to(hidden.device), hidden.lod)])
        is_decoder = family_of(base.config).is_decoder
        output = _replaced(
            output, _HIDDEN_STATES, _Pooled(pooled) if is_decoder else pooled[:, None]
        )
    return output


def pooler_output(pooler: Model, hidden: RaggedTensor) -> Array:
    return pooler(first(hidden, 0, empty=0)[:, None])


def _replaced(output: Any, index: int, value: Array) -> Any:
    if isinstance(output, tuple):
        return *output[:index], value, *output[index + 1 :]
    output[list(output)[index]] = value
    return output


class _Pooled:
    """Stands in for the hidden states, so that a decoder's classifier does not pool them again.

    It applies a linear layer, and then takes `scores[row, last_token]` for the one row of ids that
    it was given. This lets the layer through, and ignores that index.
    """

    def __init__(self, rows: Array) -> None:
        self.rows, self.device = rows, rows.device

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Array], types: Any, arguments: Any, options: Any = None
    ) -> "_Pooled":
        pooled, *others = arguments
        return cls(function(pooled.rows, *others, **(options or {})))

    def __getitem__(self, _: object) -> Array:
        return self.rows

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"with no padding, the classifier of a decoder must be a plain layer, but it asked its "
            f"input for {name}. Under LoRA, list it in modules_to_save and not target_modules"
        )
