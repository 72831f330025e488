"""torch's attention, as a peer for the benchmarks of both the CPU and the GPU."""

from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

from benchmarks.timing import Call


def attend(*arrays: Any, **options: Any) -> Any:
    """For queries, keys and values of the shape (batch, items, heads, width)."""
    heads_first = (x.transpose(1, 2) for x in arrays)
    return scaled_dot_product_attention(*heads_first, **options).transpose(1, 2)


def attend_one_by_one(flat: list[Any], sizes: list[int]) -> Any:
    parts = zip(*(x[None].split(sizes, 1) for x in flat), strict=True)
    return torch.cat([attend(*part) for part in parts], 1)[0]


def passes(forward: Call, leaves: list[Any], upstream: Any, with_gradients: bool) -> Call:
    """A call that gives a tuple: the gradients of `leaves`, or else just the result."""
    if not with_gradients:
        return lambda: (forward(),)
    tracked = [x.requires_grad_() for x in leaves]
    return lambda: torch.autograd.grad(forward(), tracked, upstream)
