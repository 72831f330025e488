"""Works out the keywords with which a model treats each sequence as if it were alone."""

from typing import Any

import numpy as np
import torch

from ragged._backend import is_array, to_host
from ragged._errors import AlignmentError, EmptySequenceError, RaggedError
from ragged._lod import describe_at, innermost
from ragged._lod.alignment import check_batch_sizes, check_longest
from ragged._ops.expand import expand
from ragged._ops.levels import positions
from ragged._ops.operands import as_operand
from ragged._ops.reduce import max as greatest
from ragged._ops.scans import cumsum
from ragged._tensor.tensor import RaggedTensor
from ragged._types import Array, HostArray
from ragged.transformers._layout import Layout
from ragged.transformers._models import (
    Config,
    Head,
    Positions,
    check_settings,
    family_of,
    reads_offsets,
)

NO_LOSS = -100
_FIELDS = ("input_ids", "labels", "token_type_ids", "attention_mask", "position_ids")
_PASSED_ON = ("output_hidden_states", "num_items_in_batch")


def keywords_for(
    config: Config, head: Head, layout: Layout, fields: dict[str, Any]
) -> dict[str, Any]:
    """They are on the CPU. Flash attention has the same names for offsets and their longest."""
    check_settings(config)
    _check_fields(fields, head, layout)
    ids = layout.place(_token_ids(config, layout, fields["input_ids"]), 0)
    per_token = {"input_ids": ids, "position_ids": _position_ids(config, layout, ids, fields)}
    if "token_type_ids" in fields:
        types = layout.read(fields["token_type_ids"], "token_type_ids")
        per_token["token_type_ids"] = layout.place(types, 0)
    keywords = {name: fields[name] for name in _PASSED_ON if name in fields}
    if head is Head.SEQUENCE:
        per_token["pooled_tokens"] = _pooled_tokens(config, layout, ids)
        if "labels" in fields:
            keywords["labels"] = _sequence_labels(layout, fields["labels"])
    elif "labels" in fields:
        per_token["labels"] = labels = layout.place(
            layout.read(fields["labels"], "labels"), NO_LOSS
        )
        if head is Head.NEXT_TOKEN:  # or the token before, of another sequence, would predict it
            labels[:, :1] = NO_LOSS
    if family_of(config).is_decoder or getattr(config, "is_decoder", False):
        keywords["use_cache"] = False  # with one, sdpa and eager attention ignore the boundaries

    offsets = torch.from_numpy(layout.segments.offsets().astype(np.int32))
    longest = innermost(layout.segments).longest
    return {
        **{name: torch.from_numpy(x.values.reshape(layout.shape)) for name, x in per_token.items()},
        **keywords,
        "cu_seq_lens_q": offsets,
        "cu_seq_lens_k": offsets,
        "max_length_q": longest,
        "max_length_k": longest,
    }


def _check_fields(fields: dict[str, Any], head: Head, layout: Layout) -> None:
    for name, field in fields.items():
        if name not in _FIELDS + _PASSED_ON and not (name == "use_cache" and field is False):
            known = ", ".join(_FIELDS + _PASSED_ON)
            raise TypeError(f"a batch with no padding cannot have {name}; it can have {known}")
    if head is Head.NONE and "labels" in fields:
        raise TypeError("this model has no head that takes labels")
    if not layout.lod.num_items:
        raise RaggedError("input_ids has no tokens, and a model needs at least one")
    if "attention_mask" in fields:  # a tokenizer gives one even when it does not pad
        is_hidden = layout.read(fields["attention_mask"], "attention_mask") == 0
        if is_hidden.any():
            raise RaggedError(
                f"attention_mask hides {_first_token(layout, is_hidden)}; tokenize without padding"
            )


def _first_token(layout: Layout, is_at_fault: HostArray) -> str:
    return describe_at(layout.lod, layout.lod.depth, int(is_at_fault.argmax()))


def _token_ids(config: Config, layout: Layout, field: Any) -> HostArray:
    ids = layout.read(field, "input_ids")
    if (is_unknown := (ids < 0) | (ids >= config.vocab_size)).any():
        raise RaggedError(
            f"input_ids has {ids[is_unknown][0]} at {_first_token(layout, is_unknown)}, but the "
            f"model's vocabulary has {config.vocab_size} tokens"
        )
    return ids


def _position_ids(
    config: Config, layout: Layout, ids: RaggedTensor, fields: dict[str, Any]
) -> RaggedTensor:
    if "position_ids" in fields:
        if not reads_offsets(config):
            raise RaggedError('position_ids of your own need attn_implementation="ragged"')
        return layout.place(layout.read(fields["position_ids"], "position_ids"), 0)
    kind = family_of(config).positions
    first = config.pad_token_id + 1 if kind is Positions.AFTER_PAD else 0
    room = config.max_position_embeddings - first
    if kind is not Positions.ROTARY and layout.shape[1] > room:
        advice = "the model has no more positions, so use ragged.truncate or ragged.windows"
        check_longest(layout.sequences, room, "the limit", advice)
    is_counted = layout.place(np.ones(layout.lod.num_items, bool), False)
    if kind is not Positions.AFTER_PAD:
        return positions(ids) * is_counted
    is_counted &= ids != config.pad_token_id
    return cumsum(is_counted) * is_counted + (first - 1)


def _pooled_tokens(config: Config, layout: Layout, ids: RaggedTensor) -> RaggedTensor:
    """Marks the tokens of each sequence whose mean the classifier is to see."""
    if layout.packed is not None:
        raise RaggedError("a sequence classifier takes the tensor itself, and not a Packed")
    if innermost(ids.lod).has_empty:
        index = int(ids.lod.lengths().argmin())
        message = f"{describe_at(ids.lod, 0, index)} has no tokens, so it cannot be classified"
        raise EmptySequenceError(message, (index,))
    places = positions(ids)
    if not family_of(config).is_decoder:
        return places >= 0 if getattr(config, "classifier_pooling", "") == "mean" else places == 0
    not_pads = places if config.pad_token_id is None else places * (ids != config.pad_token_id)
    return places == expand(greatest(not_pads), places)


def _sequence_labels(layout: Layout, field: Any) -> Array:
    """A class, a number or a row of numbers for each sequence."""
    if not is_array(field) and isinstance(field := as_operand(field, "labels"), RaggedTensor):
        lengths = field.lod.lengths()
        if field.depth != 1 or (lengths != lengths[:1]).any():
            raise AlignmentError("labels must have one label for each sequence, or equally many")
        field = field.values.reshape(len(field), -1)
    labels = to_host(field)
    check_batch_sizes(len(layout.lod), len(labels), ("input_ids", "labels"))
    if labels.dtype.kind not in "biuf":
        raise TypeError(f"labels must be numbers, not {labels.dtype}")
    return torch.from_numpy(labels.astype(np.float32 if labels.dtype.kind == "f" else np.int64))
