"""The positions that a listed model gives to its tokens."""

import numpy as np
import torch

from ragged._lod import LoD
from ragged._ops.levels import positions
from ragged._ops.scans import cumsum
from ragged._tensor.tensor import RaggedTensor
from ragged._types import Array
from ragged.transformers._families import FAMILIES, Config, Family
from ragged.transformers._host import moved
from ragged.transformers._tokens import Call, Tokens, inputs_of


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


def positions_in_batch(config: Config, call: Call, tokens: Tokens) -> Array:
    """In the shape of the batch. A padded row counts its padding too, as the stock model does."""
    if call.get("position_ids") is not None:
        return call["position_ids"]
    (rows, length), ids = tokens.shape, call.get("input_ids")
    sequences = tokens.sequences if tokens.is_packed else LoD.from_lengths(np.full(rows, length))
    found = own_positions(config, sequences, None if ids is None else ids.flatten())
    return moved(found, inputs_of(call).device).view(tokens.shape)
