"""Attention by torch's own kernels, on a device where ours do not run."""

import torch

from ragged._backend.primitives.attending import AttentionOptions, attend
from ragged._backend.torch import differentiable
from ragged._backend.torch.attention import padded, trial, varlen
from ragged._backend.torch.backend import TORCH
from ragged._protocols.hooks import modes
from ragged._types import Array

# For float64, torch would keep all the weights for the backward pass, and our definition does not.
_DTYPES = torch.float16, torch.bfloat16, torch.float32


def _attend(q: Array, k: Array, v: Array, options: AttentionOptions) -> Array:
    if _suits_torch(q, v, options):
        if varlen.may_suit(q, k, v, options) and trial.passes(q, k, options):
            return varlen.attend(q, k, v, options)
        if (plan := padded.plan_for(q, options)) is not None:
            return padded.attend(q, k, v, options, plan)
    return attend.portable(TORCH, q, k, v, options)


def _suits_torch(q: Array, v: Array, options: AttentionOptions) -> bool:
    return (
        "attention" not in differentiable.engine_for(q)
        and q.dtype in _DTYPES
        and (options.scale > 0 and options.dropout < 1)
        and (options.dropout == 0 or q.is_cuda or q.is_cpu)  # Apple's MPS may ignore it
        and (0 not in q.shape and 0 not in v.shape)
        and not modes.is_transformed()
    )


attend.add_kernel("torch", _attend)
