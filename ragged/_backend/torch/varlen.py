"""Hands attention on a GPU to torch's own variable-length kernel, where that computes the same."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import torch

from ragged._backend.dtypes import INT32_MAX
from ragged._backend.primitives.attending import AttentionCall
from ragged._backend.protocol import Backend
from ragged._core import Segments
from ragged._protocols.hooks import modes
from ragged._types import Array

_WIDEST_HEAD = 192  # for a wider one, the kernel has no backward pass on some cards
_NO_LIMIT = -1


def attention(backend: Backend, primitive: Callable[..., Array], *arguments: Any) -> Array:
    call = AttentionCall(*arguments)
    if not (has_flash_attention(call.q) and _suits(call)):
        return primitive(*arguments)
    levels = call.queries, call.keys
    return import_module("torch.nn.attention.varlen").varlen_attn(
        *(array.contiguous() for array in (call.q, call.k, call.v)),
        *(backend.offsets(level, call.q).int() for level in levels),
        *map(_at_least_the_longest, levels),
        scale=call.scale,
        window_size=_window(call),
        enable_gqa=call.q.shape[1] != call.k.shape[1],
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


def _suits(call: AttentionCall) -> bool:
    width = call.q.shape[2]
    # torch does not say where a query stands among keys of another length, or what no keys give.
    sees_all = _window(call) == (_NO_LIMIT, _NO_LIMIT) and not call.keys.has_empty
    return (
        call.q.dtype in (torch.float16, torch.bfloat16)
        and (0 < width <= _WIDEST_HEAD and width % 8 == 0 and call.v.shape[2] == width)
        and (call.dropout == 0 and call.scale > 0)
        and all(0 < level.total <= INT32_MAX for level in (call.queries, call.keys))
        and (sees_all or call.queries.same_as(call.keys))
        and not modes.is_transformed()
    )


def _window(call: AttentionCall) -> tuple[int, ...]:
    return tuple(_NO_LIMIT if size >= INT32_MAX else size for size in (call.left, call.right))


def _at_least_the_longest(level: Segments) -> int:
    return getattr(level, "longest", level.total)  # which a traced outer level does not know
