"""Puts the outputs of a base model's calls on parts of a batch together, in the batch's shape."""

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch
from transformers import Cache
from transformers.utils import ModelOutput

from ragged._errors import RaggedError
from ragged._types import Integers
from ragged.transformers._tokens import Obstacle, Tokens, picked, placed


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
            "this cache is empty, because the call that made it skipped its padding or shared a "
            "prefix among its rows; pass use_cache=True to that call, which must not be packed"
        )


def checked(output: Any) -> Any:
    if not isinstance(output, ModelOutput):
        raise Obstacle(f"its output is a {type(output).__name__}, whose parts have no names")
    return output


def merged(parts: Sequence[Part], tokens: Tokens, wanted: Integers | None) -> Any:
    """The output for the whole batch, with zeros at the places that were not computed.

    If only some tokens are `wanted`, its last hidden states are one row of those.
    """
    output, *others = (checked(part.output) for part in parts)
    for name, first in list(output.items()):
        values = [first, *(other[name] for other in others)]
        if name == "last_hidden_state" and wanted is not None:
            if first.shape[:2] != parts[0].layout.shape:
                raise Obstacle(f"its output {name} has no row for each token")
            output[name] = _of_tokens(values, parts, tokens, wanted)[None]
        else:
            output[name] = _merge(name, values, parts, tokens)
    return output


def _merge(name: str, values: Sequence[Any], parts: Sequence[Part], tokens: Tokens) -> Any:
    if (first := values[0]) is None:
        return None
    if isinstance(first, Cache):
        return NoCache()
    if isinstance(first, tuple | list):
        return type(first)(_merge(name, each, parts, tokens) for each in zip(*values, strict=True))
    if name == "router_logits" and first.ndim == 2:  # which has its rows end to end
        rows = [x.unflatten(0, p.layout.shape) for x, p in zip(values, parts, strict=True)]
        return _merge(name, rows, parts, tokens).flatten(0, 1)
    if torch.is_tensor(first) and first.ndim > 2 and first.shape[:2] == parts[0].layout.shape:
        return tokens.scatter(_of_tokens(values, parts, tokens, slice(None)))
    if torch.is_tensor(first) and first.shape[:-1] == parts[0].sequences.shape:
        numbers = np.concatenate([part.sequences for part in parts])
        return placed(torch.cat(list(values)), numbers, len(tokens.sequences))
    raise Obstacle(f"its output {name} has no row for each token or for each sequence")


def _of_tokens(
    values: Sequence[Any], parts: Sequence[Part], tokens: Tokens, wanted: Integers | slice
) -> Any:
    """The rows of the tokens with those numbers, from the places of all the parts."""
    flat, places, start = [x.flatten(0, 1) for x in values], np.empty_like(tokens.places), 0
    for rows, part in zip(flat, parts, strict=True):
        places[part.tokens], start = part.layout.places + start, start + len(rows)
    rows, places = torch.cat(flat) if len(flat) > 1 else flat[0], places[wanted]
    return rows if np.array_equal(places, np.arange(start)) else picked(rows, places)
