"""The attention function that keeps the sequences of one row apart, and how layers come to call it.

The row comes as a keyword, and not from a global, so that a checkpointed layer finds it again.
"""

import sys
import warnings
from typing import Any

from transformers import AttentionInterface, AttentionMaskInterface

from ragged._errors import RaggedError
from ragged._lod import LoD, innermost, trusted_lod
from ragged._ops.ancestors import with_ancestors
from ragged._ops.attention import attention
from ragged._protocols.hooks.containers import modules_in
from ragged._tensor.tensor import RaggedTensor
from ragged._types import Array, Integers
from ragged.transformers._families import FAMILIES, Config, Model, masks_causally
from ragged.transformers._host import on_device
from ragged.transformers._tokens import Obstacle, is_empty_mask

IMPLEMENTATION = "ragged"
REPLACED = ("sdpa", "eager", IMPLEMENTATION)

_NOT_IMPLEMENTED = ("softcap", "s_aux", "position_bias", "head_mask")
_CALL_ENABLE = "call ragged.transformers.enable(model)"


class Row:
    """The sequences of one call, and the attention layers that have kept them apart."""

    def __init__(self, sequences: LoD, config: Config) -> None:
        self.sequences, self.is_causal, self.layers_done = sequences, masks_causally(config), 0
        self.keys, self.key_numbers = sequences, None
        self.window: Any = getattr(config, "sliding_window", None)
        self.layer_types = getattr(config, "layer_types", None)

    def continue_from(self, parents: Integers, like: Array) -> None:
        """What `attention` makes of `parents`, but once for all layers, and outside their graph."""
        numbers, level = with_ancestors(innermost(self.sequences), parents)
        self.keys, self.key_numbers = trusted_lod((level,), (None,)), on_device(numbers, like)

    def as_keys(self, values: Array) -> RaggedTensor:
        if self.key_numbers is not None:
            # The gradients of a key's copies are added up in float32 at least.
            is_short = values.requires_grad and values.itemsize < 4
            wide = values.float() if is_short else values
            values = wide.index_select(0, self.key_numbers.to(values.device)).to(values.dtype)
        return RaggedTensor(values, self.keys)

    def has_window(self, layer: Model, size: int | None) -> bool:
        """A layer keeps the window that it was built with, but a mask is made from the config."""
        if self.layer_types is None:
            return size is None or size == self.window
        if self.layer_types[layer.layer_idx] != "sliding_attention":
            return size is None
        # A layer that sees both ways adds the token itself to the config's radius.
        return size == self.window or (not layer.is_causal and size == self.window + 1)


class LayerConfig:
    """A model's config, as an attention layer of an enabled model sees it.

    The config itself stays as it was, for the masks, for trainers and for whoever shares it.
    """

    def __init__(self, config: Config) -> None:
        object.__setattr__(self, "original", config)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.original, name, value)

    def __getattr__(self, name: str) -> Any:
        if name == "original" or name.startswith("__"):  # as while it is copied or unpickled
            raise AttributeError(name)
        return getattr(self.original, name)

    @property
    def _attn_implementation(self) -> str:
        usual = implementation_of(self.original)
        return IMPLEMENTATION if usual in REPLACED else usual


def implementation_of(config: Config) -> str:
    return str(config._attn_implementation)  # noqa: SLF001 (it has no public name)


def attention_layers(body: Model) -> list[Model]:
    return [m for m in modules_in(body) if "Attention" in type(m).__name__ and "config" in vars(m)]


def redirect(layers: list[Model]) -> None:
    for layer in layers:
        if not isinstance(layer.config, LayerConfig):
            layer.config = LayerConfig(layer.config)


def restore(layers: list[Model]) -> None:
    for layer in layers:
        if isinstance(layer.config, LayerConfig):
            layer.config = layer.config.original


def register() -> None:
    AttentionInterface.register(IMPLEMENTATION, _attend)
    AttentionMaskInterface.register(IMPLEMENTATION, _mask)


def _check_listed(config: Config) -> None:
    """Other models choose their masks and their code by the name of the implementation."""
    if (kind := getattr(config, "model_type", "such a")) not in FAMILIES:
        raise RaggedError(
            f'a {kind} model cannot run with attn_implementation="ragged"; load it without that, '
            f"and {_CALL_ENABLE}"
        )


def _mask(*arguments: Any, **options: Any) -> Array:
    _check_listed(options["config"])
    return AttentionMaskInterface()["sdpa"](*arguments, **options)


def _attend(module: Model, *arguments: Any, **options: Any) -> tuple[Array, Array | None]:
    if options.get("ragged_row") is not None:
        return _attend_within_sequences(module, *arguments, **options), None
    config = getattr(module, "config", None)
    if not isinstance(config, LayerConfig):
        _check_listed(config)
        if options.get("cu_seq_lens_q") is not None or any(map(is_empty_mask, arguments)):
            raise RaggedError(f"to keep packed sequences apart, first {_CALL_ENABLE}")
        message = f'attn_implementation="ragged" skips no padding by itself; {_CALL_ENABLE}'
        warnings.warn(message, stacklevel=1)  # which shows it once, whatever the model
    if isinstance(config, LayerConfig) and implementation_of(config.original) == "eager":
        usual = sys.modules[type(module).forward.__module__].eager_attention_forward
    else:
        usual = AttentionInterface()["sdpa"]
    result: tuple[Array, Array | None] = usual(module, *arguments, **options)
    return result


def _attend_within_sequences(
    module: Model,
    query: Array,
    key: Array,
    value: Array,
    attention_mask: Array | None,
    ragged_row: Row,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    sliding_window: int | None = None,
    **options: Any,
) -> Array:
    """From `(1, heads, tokens, width)` to `(1, tokens, heads, width)`."""
    for name in _NOT_IMPLEMENTED:
        if options.get(name) is not None:
            raise Obstacle(f"ragged attention has no {name}")
    has_window = ragged_row.has_window(module, sliding_window)
    if module.is_causal != ragged_row.is_causal or not has_window:
        raise Obstacle("its attention layers and its config disagree on what a token sees")
    causal, window = module.is_causal and is_causal is not False, None
    if sliding_window is not None:
        # The size counts the token itself, except in a decoder that was told to see both ways.
        reach = sliding_window - (causal == module.is_causal)
        window = reach, reach
    q = RaggedTensor(query.squeeze(0).transpose(0, 1), ragged_row.sequences)
    k, v = (ragged_row.as_keys(x.squeeze(0).transpose(0, 1)) for x in (key, value))
    result = attention(q, k, v, causal=causal, window=window, scale=scaling, dropout=dropout)
    ragged_row.layers_done += 1
    return result.values[None]
