"""Reads a call's ids, mask and labels on the host, with one wait for their device."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch

from ragged._backend import backend_of
from ragged._types import Array, HostArray

_READ = (
    *("input_ids", "attention_mask", "position_ids", "token_type_ids", "logits_to_keep"),
    *("cu_seq_lens_q", "cu_seq_lens_k", "labels", "shift_labels"),
    *("start_positions", "end_positions"),
)

# By the id of each tensor that may be read: the tensor, and its copy once it has been.
_COPIES: ContextVar[dict[int, tuple[Array, Array | None]]] = ContextVar("copies")


@contextmanager
def reading(call: Mapping[str, Any], inherits: bool) -> Iterator[None]:
    """If it `inherits`, nothing has changed the tensors since the enclosing call read them."""
    given = [call[k] for k in _READ if torch.is_tensor(call.get(k)) and call[k].ndim <= 3]
    token = _COPIES.set({id(x): (x, None) for x in given} | (_COPIES.get({}) if inherits else {}))
    try:
        yield
    finally:
        _COPIES.reset(token)


def on_host(tensor: Array) -> Array:
    """As a tensor on the CPU. The call's other tensors come with it."""
    if is_near(tensor):
        return tensor
    copies = _COPIES.get({})
    if copies.setdefault(id(tensor), (tensor, None))[1] is None:
        wanted = [x for x, copy in copies.values() if copy is None and not is_near(x)]
        copies |= {id(x): (x, copy) for x, copy in zip(wanted, fetch(wanted), strict=True)}
    return copies[id(tensor)][1]


def is_near(tensor: Array) -> bool:
    return bool(tensor.is_cpu)


def fetch(tensors: list[Array]) -> list[Array]:
    copies = [x.detach().to("cpu", non_blocking=x.is_cuda) for x in tensors]
    for device in {x.device for x in tensors if x.is_cuda}:
        torch.cuda.current_stream(device).synchronize()
    return copies


def on_device(array: HostArray, like: Array) -> Array:
    return backend_of(like).from_host(array, like)


def moved(tensor: Array, device: Any) -> Array:
    """Unlike `Tensor.to`, it does not wait for the device; nor will `on_host`, in this call."""
    if not tensor.is_cpu or tensor.requires_grad or torch.device(device).type == "cpu":
        return tensor.to(device)
    uploaded = on_device(backend_of(tensor).to_host(tensor), torch.empty(0, device=device))
    if (copies := _COPIES.get(None)) is not None:
        copies[id(uploaded)] = uploaded, tensor
    return uploaded
