"""Puts the outputs of a base model's calls on parts of a batch together, in the batch's shape."""

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch
from transformers import Cache
from transformers.utils import ModelOutput

from ragged._errors import RaggedError
from ragged._types import Integers
from ragged.transformers._tokens import Obstacle, Tokens, placed


class Part(NamedTuple):
    """One call: where its own batch has tokens, and their numbers and their sequences' in ours."""

    output: Any
    layout: Tokens
    tokens: Integers
    sequences: Integers


class NoCache(Cache):  # type: ignore[misc]
    """Stands for a cache that was not kept. A decoding loop would take None for a fresh start."""

    def __init__(self) -> None:
        pass

    def __repr__(self) -> str:
        return "NoCache()"

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or name not in vars(Cache(layers=[])):
            raise AttributeError(name)
        self.refuse()

    def refuse(self) -> NoReturn:
        raise RaggedError(
            "this cache is empty, because the call that made it skipped its padding; pass "
            "use_cache=True to that call, with a padded batch and its attention_mask"
        )


def checked(output: Any) -> Any:
    if not isinstance(output, ModelOutput):
        raise Obstacle(f"its output is a {type(output).__name__}, whose parts have no names")
    return output


def merged(parts: Sequence[Part], tokens: Tokens) -> Any:
    """The output for the whole batch, with zeros at the places that were not computed."""

    def merge(name: str, values: Sequence[Any]) -> Any:
        first, shape = values[0], parts[0].layout.shape
        if first is None:
            return None
        if isinstance(first, Cache):
            return NoCache()
        if isinstance(first, tuple | list):
            return type(first)(merge(name, each) for each in zip(*values, strict=True))
        if name == "router_logits" and first.ndim == 2:  # which has its rows end to end
            rows = [x.unflatten(0, p.layout.shape) for x, p in zip(values, parts, strict=True)]
            return merge(name, rows).flatten(0, 1)
        if torch.is_tensor(first) and first.ndim > 2 and first.shape[:2] == shape:
            flat = [p.layout.gather(x) for x, p in zip(values, parts, strict=True)]
            return tokens.scatter(_in_order(flat, [p.tokens for p in parts], len(tokens.places)))
        if torch.is_tensor(first) and first.shape[:-1] == parts[0].sequences.shape:
            return _in_order(values, [p.sequences for p in parts], len(tokens.sequences))
        raise Obstacle(f"its output {name} has no row for each token or for each sequence")

    outputs = [checked(part.output) for part in parts]
    fields = {name: merge(name, [x[name] for x in outputs]) for name in outputs[0]}
    for name, value in fields.items():
        outputs[0][name] = value
    return outputs[0]


def _in_order(values: Sequence[Any], numbers: list[Integers], size: int) -> Any:
    if len(values) == 1 and np.array_equal(numbers[0], np.arange(size)):
        return values[0]
    return placed(torch.cat(list(values)), np.concatenate(numbers), size)
