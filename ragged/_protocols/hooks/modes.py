"""Detects torch's transforms and tracers, none of which can see into a kernel.

Every eager call asks, so the private names that it needs are only fast paths, each with a public
fallback. Those at the end, which only tracers need, have none.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

import torch
from torch.autograd import forward_ad

from ragged._protocols.hooks.patching import private
from ragged._types import Array


def _is_recorded() -> bool:
    from torch.fx.experimental.proxy_tensor import get_proxy_mode  # slow to import

    return bool(torch.jit.is_tracing()) or get_proxy_mode() is not None


def _is_intercepted_in_public() -> bool:
    is_fake = type(torch.empty(0, device="cpu")) is not torch.Tensor
    return is_fake or _is_recorded()


def _is_intercepted_in_private() -> bool:
    return bool(_dispatch_modes() or _is_tracing() or _is_included(_BEFORE_DISPATCH))


def _is_transformed_in_public() -> bool:
    with suppress(RuntimeError):
        return bool(_RefusedByTransforms.apply())
    return True


class _RefusedByTransforms(torch.autograd.Function):  # type: ignore[misc]
    forward = staticmethod(lambda context: False)  # they need a `setup_context` too


# Whether something looks at every op, as tracers do. Tensors may then have no contents.
is_intercepted: Callable[[], bool] = _is_intercepted_in_public
with suppress(NotImplementedError):
    _dispatch_modes = private("torch._C:_len_torch_dispatch_stack")
    _is_tracing = private("torch._C:_is_tracing")
    _is_included = private("torch._C:_dispatch_tls_is_dispatch_key_included")
    _BEFORE_DISPATCH = private("torch._C:DispatchKey.PreDispatch")
    is_intercepted = _is_intercepted_in_private

# Whether tensors may be the wrappers of `torch.func`, which have no memory of their own.
is_transformed: Callable[[], bool] = _is_transformed_in_public
with suppress(NotImplementedError):
    is_transformed = private("torch._C:_are_functorch_transforms_active")


def _stream_handle_in_public(device: int) -> int:
    return int(torch.cuda.current_stream(device).cuda_stream)


# CUDA's own name for the current stream of a device.
stream_handle: Callable[[int], int] = _stream_handle_in_public
with suppress(NotImplementedError):
    stream_handle = private("torch._C:_cuda_getCurrentRawStream")

_has_dual_level = False
with suppress(NotImplementedError):
    _has_dual_level = isinstance(private("torch.autograd.forward_ad:_current_level"), int)


def is_tracked(tensors: list[Array]) -> bool:
    """Whether any kind of autograd is recording what is done with any of these."""
    for tensor in tensors:
        if tensor.requires_grad and torch.is_grad_enabled():
            return True
    if _has_dual_level and forward_ad._current_level < 0:
        return is_transformed()
    return is_transformed() or any(forward_ad.unpack_dual(x).tangent is not None for x in tensors)


def is_recorded() -> bool:
    """Whether ops are being written down to be replayed, as by `jit.trace` and `make_fx`."""
    return is_intercepted() and _is_recorded()


def _when_called(name: str) -> Callable[..., Any]:
    function = cache(partial(private, name))
    return lambda *arguments: function()(*arguments)


# Only tracers need these, so they are not looked up until one does.
below_autograd = _when_called("torch._C:_AutoDispatchBelowAutograd")  # an op skips that step
outside_transforms = _when_called("torch._C:_DisableFuncTorch")  # a new tensor is a plain one
mark_dynamic = _when_called("torch._dynamo:maybe_mark_dynamic")
keep_in_graph = _when_called("torch:_assert_async")  # of a bool, which may not then be dropped
