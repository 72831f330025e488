"""Works out the keywords with which a model treats each sequence as if it were alone."""

from typing import Any

import numpy as np
import torch

from ragged._arguments import MAX_SIZE
from ragged._backend import to_host
from ragged._backend.dtypes import is_float
from ragged._errors import AlignmentError, EmptySequenceError, RaggedError
from ragged._lod import describe_at, innermost
from ragged._lod.alignment import check_batch_sizes, first_longer
from ragged._ops.expand import expand
from ragged._ops.levels import positions
from ragged._ops.operands import as_operand
from ragged._ops.reduce import max as greatest
from ragged._ops.scans import cumsum
from ragged._tensor.tensor import RaggedTensor
from ragged._types import Array, HostArray
from ragged.transformers._layout import Layout
from ragged.transformers._models import Config, Head, Positions, family_of, is_given_boundaries

NO_LOSS = -100
_FIELDS = ("input_ids", "labels", "token_type_ids", "attention_mask", "position_ids")
_PASSED_ON = ("output_hidden_states", "num_items_in_batch")
_CHANGE_NOTHING = {"use_cache": False, "output_attentions": False, "return_dict": True}


def keywords_for(
    config: Config, head: Head, layout: Layout, fields: dict[str, Any]
) -> dict[str, Any]:
    """The keywords, on the CPU. Those for the offsets have the names that flash attention uses."""
    _check_fields(fields, head, layout)
    ids = _table_rows(layout, fields, "input_ids", config.vocab_size)
    per_token = {"input_ids": ids, "position_ids": _position_ids(config, layout, ids, fields)}
    if "token_type_ids" in fields:
        # GPT-2 looks token types up in its table of tokens.
        types = getattr(config, "type_vocab_size", config.vocab_size)
        per_token["token_type_ids"] = _table_rows(layout, fields, "token_type_ids", types)
    keywords = {name: fields[name] for name in _PASSED_ON if name in fields}
    if head is Head.SEQUENCE:
        per_token["pooled_tokens"] = _pooled_tokens(config, layout, ids)
        if "labels" in fields:
            keywords["labels"] = _sequence_labels(layout, fields["labels"])
    elif "labels" in fields:
        labels = layout.place(layout.read(fields["labels"], "labels"), NO_LOSS)
        if head is Head.NEXT_TOKEN:
            # The first of each segment, which would be predicted from the segment before.
            labels[:, :1] = NO_LOSS
        per_token["labels"] = labels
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
        if name not in _FIELDS + _PASSED_ON and field is not _CHANGE_NOTHING.get(name):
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


def _table_rows(layout: Layout, fields: dict[str, Any], name: str, size: int) -> RaggedTensor:
    """A field whose items the model looks up in a table of that size."""
    ids = layout.read(fields[name], name)
    if (is_outside := (ids < 0) | (ids >= size)).any():
        raise RaggedError(
            f"{name} has {ids[is_outside][0]} at {_first_token(layout, is_outside)}, but the model "
            f"takes only 0 to {size - 1}"
        )
    return layout.place(ids, 0)


def _position_ids(
    config: Config, layout: Layout, ids: RaggedTensor, fields: dict[str, Any]
) -> RaggedTensor:
    kind = family_of(config).positions
    size = MAX_SIZE if kind is Positions.ROTARY else config.max_position_embeddings
    if "position_ids" in fields:
        if not is_given_boundaries(config):
            raise RaggedError('position_ids of your own need attn_implementation="ragged"')
        return _table_rows(layout, fields, "position_ids", size)
    room = size - (config.pad_token_id + 1 if kind is Positions.AFTER_PAD else 0)
    if min(innermost(layout.sequences).longest, layout.shape[1]) > room:
        too_long = first_longer(layout.sequences, 0, room, f"the model's {room} positions")
        raise RaggedError(f"{too_long}; use ragged.truncate or ragged.windows")
    is_counted = layout.place(np.ones(layout.lod.num_items, bool), False)
    if kind is not Positions.AFTER_PAD:
        return positions(ids) * is_counted
    # With a pad id of 1, the ids [0, 7, 1, 2] have the positions [2, 3, 1, 4].
    is_counted &= ids != config.pad_token_id
    found: RaggedTensor = cumsum(is_counted) * is_counted + config.pad_token_id
    return found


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
    field = as_operand(field, "labels")
    if isinstance(field, RaggedTensor):
        lengths = field.lod.lengths()
        if field.depth != 1 or (lengths != lengths[:1]).any():
            raise AlignmentError("labels must have one label for each sequence, or equally many")
        field = field.values.reshape(len(field), -1)
    labels = to_host(field)
    check_batch_sizes(len(layout.lod), len(labels), ("input_ids", "labels"))
    if labels.dtype.kind not in "biu" and not is_float(labels.dtype):
        raise TypeError(f"labels must be numbers, not {labels.dtype}")
    return torch.from_numpy(labels.astype(np.float32 if is_float(labels.dtype) else np.int64))
