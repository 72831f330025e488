"""Hands attention on a GPU to torch's own variable-length kernel, where that computes the same."""

from importlib import import_module

import torch

from ragged._backend.dtypes import INT32_MAX
from ragged._backend.primitives.attending import AttentionOptions, attention
from ragged._backend.torch.backend import TORCH
from ragged._protocols.hooks import modes
from ragged._types import Array

_WIDEST_HEAD = 192  # for a wider one, the kernel has no backward pass on some cards
_NO_LIMIT = -1


def _attention(q: Array, k: Array, v: Array, options: AttentionOptions, seeds: Array) -> Array:
    levels = options.queries, options.keys
    return import_module("torch.nn.attention.varlen").varlen_attn(
        *(array.contiguous() for array in (q, k, v)),
        *(TORCH.offsets(level, q).int() for level in levels),
        # A traced outer level does not know its longest sequence, and any bound will do.
        *(getattr(level, "longest", level.total) for level in levels),
        scale=options.scale,
        window_size=_window(options),
        enable_gqa=q.shape[1] != k.shape[1],
    )


def has_flash_attention(like: Array) -> bool:
    """Whether torch has the kernel for this device, and `sdpa_kernel` has not turned it off."""
    return bool(
        like.is_cuda
        and not torch.version.hip
        and torch.__version__ >= "2.13"
        and torch.backends.cuda.is_flash_attention_available()
        and torch.backends.cuda.flash_sdp_enabled()
        and torch.cuda.get_device_capability(like.device) >= (8, 0)
    )


def _suits(q: Array, k: Array, v: Array, options: AttentionOptions, seeds: Array) -> bool:
    if not has_flash_attention(q):
        return False
    width, queries, keys = q.shape[2], options.queries, options.keys
    # torch does not say where a query stands among keys of another length, or what no keys give.
    sees_all = _window(options) == (_NO_LIMIT, _NO_LIMIT) and not keys.has_empty
    return (
        q.dtype in (torch.float16, torch.bfloat16)
        and (0 < width <= _WIDEST_HEAD and width % 8 == 0 and v.shape[2] == width)
        and (options.dropout == 0 and options.scale > 0)
        and all(0 < level.total <= INT32_MAX for level in (queries, keys))
        and (sees_all or queries.same_as(keys))
        and not modes.is_transformed()
    )


def _window(options: AttentionOptions) -> tuple[int, ...]:
    return tuple(_NO_LIMIT if size >= INT32_MAX else size for size in (options.left, options.right))


attention.add_kernel("torch", _attention, when=_suits)
