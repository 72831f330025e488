"""The route for listed models: all the tokens as one row, with attention within each sequence."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ragged._errors import RaggedError
from ragged._lod import LoD, innermost
from ragged._ops.reduce import first
from ragged._tensor.tensor import RaggedTensor
from ragged.transformers import _attention
from ragged.transformers._families import FAMILIES, Model
from ragged.transformers._outputs import Part
from ragged.transformers._parts import is_watched
from ragged.transformers._positions import positions_in_batch
from ragged.transformers._tokens import (
    PER_TOKEN,
    Call,
    Obstacle,
    Tokens,
    empty_mask,
    packed,
)


def run(body: Model, forward: Callable[..., Any], call: Call, tokens: Tokens) -> list[Part]:
    config, sequences = body.config, tokens.sequences
    if getattr(config, "sliding_window", None) and tokens.has_gaps:
        raise Obstacle("the mask has gaps, which a sliding window would count")
    call = call | _embedded(body, call) | {"position_ids": positions_in_batch(config, call, tokens)}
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
