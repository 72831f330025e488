"""The attention and mask functions behind `attn_implementation="ragged"`."""

import sys
from typing import Any

from ragged._errors import RaggedError
from ragged._lod import LoD
from ragged._ops.attention import attention
from ragged._tensor.tensor import RaggedTensor
from ragged._types import Array
from ragged.transformers._models import FAMILIES, IMPLEMENTATION, Config, Model, family_of

try:
    import torch
    import transformers
    from transformers import AttentionInterface, AttentionMaskInterface
except ImportError as error:
    message = f"ragged.transformers needs the transformers extra: {error}"
    raise ImportError(message, name=error.name) from error

_NOT_IMPLEMENTED = ("softcap", "s_aux", "position_bias", "head_mask", "output_attentions")


def register() -> None:
    version = transformers.__version__
    if tuple(map(int, version.split(".")[:2])) < (5, 5):  # GPT-2 would be wrong, with no error
        raise ImportError(f"ragged.transformers needs transformers 5.5 or later, not {version}")
    AttentionInterface.register(IMPLEMENTATION, _attend)
    AttentionMaskInterface.register(IMPLEMENTATION, _mask)


def segments_in(keywords: dict[str, Any]) -> LoD:
    """The sequences that flash attention's keywords describe, counted over all rows in turn."""
    offsets, key_offsets = keywords["cu_seq_lens_q"], keywords.get("cu_seq_lens_k")
    if key_offsets is not None and not torch.equal(offsets, key_offsets):
        raise RaggedError("cu_seq_lens_q and cu_seq_lens_k differ, which needs a cache")
    return LoD.from_offsets(offsets)


def _usual_implementation(config: Config) -> str:
    """For a padded batch. Only a model's own eager attention is sure to have all its options."""
    return "sdpa" if getattr(config, "model_type", None) in FAMILIES else "eager"


def _mask(*arguments: Any, **options: Any) -> Array:
    return AttentionMaskInterface()[_usual_implementation(options["config"])](*arguments, **options)


def _attend(module: Model, *arguments: Any, **options: Any) -> tuple[Array, Array | None]:
    if options.get("cu_seq_lens_q") is not None:
        return _attend_within_sequences(module, *arguments, **options), None
    if _usual_implementation(getattr(module, "config", None)) == "sdpa":
        usual = AttentionInterface()["sdpa"]
    else:
        usual = getattr(sys.modules[type(module).__module__], "eager_attention_forward", None)
    if usual is None:
        raise RaggedError(f"{type(module).__name__} needs another attn_implementation than ragged")
    result: tuple[Array, Array | None] = usual(module, *arguments, **options)
    return result


def _attend_within_sequences(
    module: Model,
    query: Array,
    key: Array,
    value: Array,
    attention_mask: Array | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    sliding_window: int | None = None,
    ragged_segments: LoD | None = None,
    **options: Any,
) -> Array:
    """From `(rows, heads, length, width)` to `(rows, length, heads, width)`."""
    family_of(module.config)
    _check_options(options, attention_mask, has_hooks=ragged_segments is not None)
    segments = segments_in(options) if ragged_segments is None else ragged_segments
    rows, _, length, _ = query.shape
    if key.shape[2] != length:
        raise RaggedError("a batch with cu_seq_lens_q cannot follow a cache")
    if rows * length != segments.num_items:
        raise RaggedError(
            f"cu_seq_lens_q covers {segments.num_items} tokens, but the model was given "
            f"{rows * length}. Was the batch split, as by DataParallel or dispatch_batches=True?"
        )
    q, k, v = (RaggedTensor(x.transpose(1, 2).flatten(0, 1), segments) for x in (query, key, value))
    causal = module.is_causal if is_causal is None else is_causal
    window = None if sliding_window is None else _window(module.config, causal, sliding_window)
    result = attention(q, k, v, causal=causal, window=window, scale=scaling, dropout=dropout)
    return result.values.unflatten(0, (rows, length))


def _window(config: Config, causal: bool, size: int) -> tuple[int, int]:
    """The window as transformers' masks have it: a causal one's size counts the token itself."""
    return (size - 1, 0) if causal else (config.sliding_window, config.sliding_window)


def _check_options(options: dict[str, Any], mask: Array | None, has_hooks: bool) -> None:
    for name in _NOT_IMPLEMENTED:
        if options.get(name) is not None and options[name] is not False:
            raise RaggedError(f"ragged attention has no {name}; pad the batch, and use eager")
    if options.get("pooled_tokens") is not None and not has_hooks:
        raise RaggedError(
            "this model would pool the whole batch as one sequence, since these inputs were made "
            "for another; give this one to model_inputs or Collator"
        )
    # transformers builds a mask even if it was given none. That one hides no token from itself.
    if mask is not None and mask.numel():
        own = mask.diagonal(dim1=-2, dim2=-1)
        if not (own if own.dtype == torch.bool else own == 0).all():
            raise RaggedError("give either an attention_mask or cu_seq_lens_q, not both")
