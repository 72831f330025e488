"""Which of torch's transforms and tracers are at work. None of them can see into a kernel."""

from torch import _C
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from ragged._types import Array

_BEFORE_DISPATCH = _C.DispatchKey.PreDispatch
_dispatch_modes, _is_tracing = _C._len_torch_dispatch_stack, _C._is_tracing
_is_included = _C._dispatch_tls_is_dispatch_key_included

# Whether tensors may be the wrappers of `torch.func`, which have no memory of their own.
is_transformed = _C._are_functorch_transforms_active

# A context in which an op skips its autograd step.
below_autograd = _C._AutoDispatchBelowAutograd
# A context in which a new tensor is a plain one, even under `torch.func`.
outside_transforms = _C._DisableFuncTorch


def is_intercepted() -> bool:
    """Whether something looks at every op, as tracers do. Tensors may then have no contents."""
    return bool(_dispatch_modes() or _is_tracing() or _is_included(_BEFORE_DISPATCH))


def is_tracked(tensors: list[Array]) -> bool:
    """Whether any kind of autograd is recording what is done with any of these."""
    for tensor in tensors:
        if tensor.requires_grad and _C.is_grad_enabled():
            return True
    return bool(is_transformed() or forward_ad._current_level >= 0)


def is_recorded() -> bool:
    """Whether ops are being written down to be replayed, as by `jit.trace` and `make_fx`."""
    return is_intercepted() and bool(_is_tracing() or get_proxy_mode())
