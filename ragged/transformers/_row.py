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
from ragged.transformers._host import moved, on_device
from ragged.transformers._outputs import Part
from ragged.transformers._parts import is_watched
from ragged.transformers._positions import positions_in_batch
from ragged.transformers._sharing import Shared
from ragged.transformers._tokens import (
    PER_TOKEN,
    Call,
    Obstacle,
    Tokens,
    empty_mask,
)


def run(
    body: Model,
    forward: Callable[..., Any],
    call: Call,
    tokens: Tokens,
    shared: Shared | None = None,
) -> list[Part]:
    config, sequences, numbers = body.config, tokens.sequences, np.arange(len(tokens.places))
    if getattr(config, "sliding_window", None) and tokens.has_gaps:
        raise Obstacle("the mask has gaps, which a sliding window would count")
    call = call | _embedded(body, call) | {"position_ids": positions_in_batch(config, call, tokens)}
    computed = Tokens(tokens.shape, tokens.places[shared.tokens], shared.runs) if shared else tokens
    call |= {k: computed.gather(call[k])[None] for k in PER_TOKEN if call.get(k) is not None}
    if shared:
        call["position_ids"] = on_device(shared.positions, call["position_ids"])[None]
    if _attention.implementation_of(config) in _attention.REPLACED:
        row = _attention.Row(computed.sequences, config)
        if shared:
            row.continue_from(shared.parents, call["position_ids"])
        output = _with_our_attention(body, forward, call, row)
    else:
        boundaries = flash_keywords(sequences, call["position_ids"].device)
        output = forward(**call | boundaries | {"attention_mask": None})
    layout = Tokens((1, len(computed.places)), shared.items if shared else numbers, sequences)
    if output.get("pooler_output") is not None:  # which so far is of the first sequence alone
        firsts = first(RaggedTensor(layout.gather(output.last_hidden_state), sequences), empty=0)
        output["pooler_output"] = FAMILIES[config.model_type].pool(body, firsts)
    return [Part(output, layout, numbers, np.arange(len(sequences)))]


def flash_keywords(sequences: LoD, device: Any = "cpu") -> Call:
    offsets = moved(torch.tensor(sequences.offsets(), dtype=torch.int32, device="cpu"), device)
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


def _with_our_attention(
    body: Model, forward: Callable[..., Any], call: Call, row: _attention.Row
) -> Any:
    layers = _attention.attention_layers(body)
    _attention.redirect(layers)
    output = forward(**call | {"attention_mask": empty_mask(), "ragged_row": row})
    expected = min(len(layers), body.config.num_hidden_layers)
    if row.layers_done < expected or not layers:
        raise RaggedError(
            f"only {row.layers_done} of the {expected} attention layers of {type(body).__name__} "
            "kept the sequences apart; call ragged.transformers.disable(model), and pad its batches"
        )
    return output
