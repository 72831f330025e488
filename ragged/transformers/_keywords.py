"""Checks the fields of a ragged batch, and turns them into the keywords for a model."""

from typing import Any

import numpy as np
import torch

from ragged._arguments import MAX_SIZE
from ragged._backend import is_torch, to_host
from ragged._backend.dtypes import is_float
from ragged._errors import AlignmentError, EmptySequenceError, RaggedError
from ragged._lod import describe_at, innermost
from ragged._lod.alignment import check_batch_sizes, first_longer
from ragged._ops.operands import as_operand
from ragged._tensor.tensor import RaggedTensor
from ragged._types import Array, HostArray
from ragged.transformers._families import FAMILIES, Config, Family, Model
from ragged.transformers._host import moved
from ragged.transformers._layout import Layout
from ragged.transformers._models import VOCABULARY_HEADS, Head, head_of, is_decoder, parameters_of
from ragged.transformers._positions import own_positions
from ragged.transformers._row import flash_keywords
from ragged.transformers._tokens import NO_LOSS, PER_TOKEN, Call, empty_mask, without_firsts

_FIELDS = (*PER_TOKEN, "labels", "attention_mask")
_PASSED_ON = ("output_hidden_states", "num_items_in_batch")
_CHANGE_NOTHING = {"use_cache": False, "output_attentions": False, "return_dict": True}


def keywords_for(kind: type, config: Config, layout: Layout, fields: dict[str, Any]) -> Call:
    """For a model of that class. All but `inputs_embeds` are on the CPU."""
    head, tokens, config = head_of(kind), layout.tokens, config.get_text_config()
    _check_fields(fields, head, layout)
    keywords = {name: fields[name] for name in _PASSED_ON if name in fields}
    if "inputs_embeds" in fields:
        vectors = layout.aligned(fields["inputs_embeds"], "inputs_embeds")
        keywords["inputs_embeds"] = layout.place(vectors)
    pad, words = getattr(config, "pad_token_id", None), config.vocab_size
    # The size of each table, and the padding. GPT-2 looks token types up in its table of tokens.
    tables = {
        "input_ids": (words, pad if pad is not None and 0 <= pad < words else 0),
        "token_type_ids": (getattr(config, "type_vocab_size", words) or MAX_SIZE, 0),
        "position_ids": (_positions_in(config), 0),
    }
    for name, (size, fill) in tables.items():
        if name in fields:
            keywords[name] = layout.place(table_rows(layout, fields[name], name, size), fill)
    if "position_ids" not in fields:
        keywords |= _positions(kind, config, layout, keywords.get("input_ids"))
    if "labels" in fields:
        keywords["labels"] = _labels(head, layout, fields["labels"])
    if "use_cache" in parameters_of(kind) and is_decoder(config):
        keywords["use_cache"] = False
    if not tokens.is_packed:
        return keywords | {"attention_mask": torch.from_numpy(tokens.mask).long()}
    apart = guard(config, tokens.shape[0], has_own_positions="position_ids" in fields)
    return keywords | flash_keywords(tokens.sequences) | apart


def call_for(model: Model, layout: Layout, fields: dict[str, Any]) -> Call:
    """`keywords_for` that model, on its device."""
    keywords, device = keywords_for(type(model), model.config, layout, fields), model.device
    return {name: moved(x, device) if is_torch(x) else x for name, x in keywords.items()}


def guard(config: Config, rows: int, has_own_positions: bool = False) -> Call:
    """Stops a model that is not enabled from taking packed rows, if it would mix them."""
    family = FAMILIES.get(config.model_type, Family())
    is_causal = getattr(config, "is_causal", not getattr(config, "use_bidirectional_attention", 0))
    is_safe = family.reads_restarts and is_causal and not has_own_positions
    return {} if is_safe else {"attention_mask": empty_mask(rows)}


def _check_fields(fields: dict[str, Any], head: Head, layout: Layout) -> None:
    for name, field in fields.items():
        if name not in _FIELDS + _PASSED_ON and field is not _CHANGE_NOTHING.get(name):
            known = ", ".join(_FIELDS + _PASSED_ON)
            raise TypeError(f"a ragged batch cannot have {name}; it can have {known}")
    if head not in (Head.TOKEN, Head.SEQUENCE, *VOCABULARY_HEADS) and "labels" in fields:
        raise TypeError("this model has no head that takes labels")
    if not layout.lod.num_items:
        raise RaggedError("input_ids has no tokens, and a model needs at least one")
    if head is Head.SEQUENCE and innermost(layout.sequences).has_empty:
        index = int(layout.sequences.lengths().argmin())
        message = f"{describe_at(layout.lod, 0, index)} has no tokens, so it cannot be classified"
        raise EmptySequenceError(message, (index,))
    if "attention_mask" in fields:  # a tokenizer gives one even when it does not pad
        is_hidden = layout.integers(fields["attention_mask"], "attention_mask") == 0
        if is_hidden.any():
            raise RaggedError(
                f"attention_mask hides {_first_token(layout, is_hidden)}; tokenize without padding"
            )


def _first_token(layout: Layout, is_at_fault: HostArray) -> str:
    return describe_at(layout.lod, layout.lod.depth, int(is_at_fault.argmax()))


def table_rows(layout: Layout, field: Any, name: str, size: int) -> HostArray:
    """A field whose items the model looks up in a table of that size."""
    ids = layout.integers(field, name)
    if (is_outside := (ids < 0) | (ids >= size)).any():
        raise RaggedError(
            f"{name} has {ids[is_outside][0]} at {_first_token(layout, is_outside)}, but the model "
            f"takes only 0 to {size - 1}"
        )
    return ids


def _positions_in(config: Config) -> int:
    """The size of the table of positions, if it is known that there is one."""
    has_table = config.model_type in FAMILIES and not getattr(config, "rope_parameters", None)
    return getattr(config, "max_position_embeddings", MAX_SIZE) if has_table else MAX_SIZE


def longest_for(config: Config) -> int:
    """How many tokens of one sequence have a place in the table of positions."""
    counts_from_pad = FAMILIES.get(config.model_type, Family()).counts_from_pad
    return _positions_in(config) - (config.pad_token_id + 1 if counts_from_pad else 0)


def _positions(kind: type, config: Config, layout: Layout, ids: Array | None) -> Call:
    """Those of each sequence alone, unless the model will count them so itself."""
    tokens, family, room = layout.tokens, FAMILIES.get(config.model_type), longest_for(config)
    if min(innermost(layout.sequences).longest, tokens.shape[1]) > room:
        too_long = first_longer(layout.sequences, 0, room, f"the model's {room} positions")
        raise RaggedError(f"{too_long}; use ragged.truncate or ragged.windows")
    is_needed = family is not None if tokens.is_packed else tokens.side == "left"
    if not is_needed or "position_ids" not in parameters_of(kind):
        return {}
    found = own_positions(config, tokens.sequences, None if ids is None else tokens.gather(ids))
    # A packed row's padding may be longer than the table.
    return {"position_ids": layout.place(layout.ragged(tokens.scatter(found)).values)}


def _labels(head: Head, layout: Layout, field: Any) -> Array:
    if head is Head.SEQUENCE:
        return _sequence_labels(layout, field)
    labels, tokens = layout.place(layout.integers(field, "labels"), NO_LOSS), layout.tokens
    return without_firsts(labels, tokens) if head is Head.NEXT_WORD and tokens.is_packed else labels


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
