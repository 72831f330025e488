"""The route for listed models: all the tokens as one row, with attention within each sequence."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ragged._errors import RaggedError
from ragged._lod import LoD, innermost
from ragged._ops.levels import positions
from ragged._ops.reduce import first
from ragged._ops.scans import cumsum
from ragged._tensor.tensor import RaggedTensor
from ragged._types import Array
from ragged.transformers import _attention
from ragged.transformers._families import FAMILIES, Config, Family, Model
from ragged.transformers._outputs import Part
from ragged.transformers._parts import is_watched
from ragged.transformers._tokens import (
    PER_TOKEN,
    Call,
    Obstacle,
    Tokens,
    empty_mask,
    inputs_of,
    packed,
)


def run(body: Model, forward: Callable[..., Any], call: Call, tokens: Tokens) -> list[Part]:
    config, sequences = body.config, tokens.sequences
    if getattr(config, "sliding_window", None) and tokens.has_gaps:
        raise Obstacle("the mask has gaps, which a sliding window would count")
    call = call | _embedded(body, call) | {"position_ids": _positions(config, call, tokens)}
    call |= {k: tokens.gather(call[k])[None] for k in PER_TOKEN if call.get(k) is not None}
    if _attention.implementation_of(config) in _attention.REPLACED:
        output = _with_our_attention(body, forward, call, sequences)
    else:
        boundaries = flash_keywords(sequences, call["position_ids"].device)
        output = forward(**call | boundaries | {"attention_mask": None})
    if output.get("pooler_output") is not None:  # which so far is of the first sequence alone
        firsts = first(RaggedTensor(output.last_hidden_state[0], sequences), empty=0)
        output["pooler_output"] = FAMILIES[config.model_type].pool(body, firsts)
    layout = packed((1, len(tokens.places)), sequences)
    return [Part(output, layout, layout.places, np.arange(len(sequences)))]


def flash_keywords(sequences: LoD, device: Any = "cpu") -> Call:
    offsets = torch.tensor(sequences.offsets(), dtype=torch.int32, device=device)
    longest = innermost(sequences).longest
    return {
        "cu_seq_lens_q": offsets,
        "cu_seq_lens_k": offsets,
        "max_length_q": longest,
        "max_length_k": longest,
    }


def own_positions(config: Config, sequences: LoD, ids: Array | None) -> Array:
    """The positions that a model gives to the flat ids of sequences, each run alone."""
    places = positions(RaggedTensor(torch.empty(sequences.num_items, 0, device="cpu"), sequences))
    if not FAMILIES.get(config.model_type, Family()).counts_from_pad:
        return places.values
    if ids is None:
        return places.values + config.pad_token_id + 1
    # With a pad id of 1, the ids [0, 7, 1, 2] have the positions [2, 3, 1, 4].
    is_counted = ids != config.pad_token_id
    return cumsum(RaggedTensor(is_counted, sequences)).values * is_counted + config.pad_token_id


def _positions(config: Config, call: Call, tokens: Tokens) -> Array:
    """In the shape of the batch. A padded row counts its padding too, as the stock model does."""
    if call.get("position_ids") is not None:
        return call["position_ids"]
    (rows, length), ids = tokens.shape, call.get("input_ids")
    sequences = tokens.sequences if tokens.is_packed else LoD.from_lengths(np.full(rows, length))
    found = own_positions(config, sequences, None if ids is None else ids.flatten())
    return found.to(inputs_of(call).device).view(tokens.shape)


def _embedded(body: Model, call: Call) -> Call:
    """Gives hooks on the embeddings a padded batch. NEFTune scales its noise by the length."""
    embeddings, ids = body.get_input_embeddings(), call.get("input_ids")
    if ids is None or not is_watched(embeddings):
        return {}
    return {"input_ids": None, "inputs_embeds": embeddings(ids)}


def _with_our_attention(body: Model, forward: Callable[..., Any], call: Call, lod: LoD) -> Any:
    row, layers = _attention.Row(lod, body.config), _attention.attention_layers(body)
    _attention.redirect(layers)
    output = forward(**call | {"attention_mask": empty_mask(), "ragged_row": row})
    expected = min(len(layers), body.config.num_hidden_layers)
    if row.layers_done < expected or not layers:
        raise RaggedError(
            f"only {row.layers_done} of the {expected} attention layers of {type(body).__name__} "
            "kept the sequences apart; call ragged.transformers.disable(model), and pad its batches"
        )
    return output
