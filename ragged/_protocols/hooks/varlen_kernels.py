"""torch's CUDA kernels for attention over offsets. Its public `varlen_attn` calls the first.

That function has no dropout and no float32. These are looked up by a trial, which expects failure.
"""

from functools import cache

from ragged._protocols.hooks.patching import private
from ragged._types import Array

_operator = cache(private)
_NO_MASK, _CAUSAL_FROM_THE_END = 0, 2


def flash(
    arrays: list[Array],
    offsets: list[Array],
    longest: list[int],
    window: tuple[int | None, int | None],
    scale: float,
    dropout: float,
) -> Array:
    forward = _operator("torch:ops.aten._flash_attention_forward").default
    left, right = (-1 if size is None else size for size in window)
    options = {"scale": scale, "window_size_left": left, "window_size_right": right}
    return forward(*arrays, *offsets, *longest, dropout, window == (None, 0), False, **options)[0]


def efficient(
    arrays: list[Array],
    offsets: list[Array],
    longest: list[int],
    is_causal: bool,
    scale: float,
    dropout: float,
) -> Array:
    forward = _operator("torch:ops.aten._efficient_attention_forward").default
    mask, batches = _CAUSAL_FROM_THE_END if is_causal else _NO_MASK, [x[None] for x in arrays]
    outputs = forward(*batches, None, *offsets, *longest, dropout, mask, True, scale=scale)
    return outputs[0].squeeze(0)
